// The panel's routes, behind DSH's own login. Only `health` is answered here, so that it outlives the sidecar.
/** @import { Bridge } from './bridge.js' */
/** @import { Faults } from './faults.js' */
/** @import { Context, Json } from './types.js' */
import { DIAGNOSE, REINSTALL, UPGRADE, warn } from './faults.js';
import { catchUp, offerSteering } from './steering.js';

const PREFIX = '/api/stepwell/';
/** The fixes that client.js can also say in Chinese. @type {Record<string, string>} */
const ADVICE = { [REINSTALL]: 'reinstall', [UPGRADE]: 'upgrade', [DIAGNOSE]: 'diagnose' };
const FRESH = { 'Cache-Control': 'no-store' };

/** @param {Context} ctx @param {Faults} faults @param {Bridge | undefined} bridge */
export function servePanel(ctx, faults, bridge) {
  if (bridge) offerSteering(ctx, bridge);
  ctx.inject(['connection'], (/** @type {Context} */ web) => {
    const served = new Set();
    /** @param {string} path @param {(request: Request) => Promise<Response>} fetch */
    const serve = (path, fetch) => {
      if (served.has(path)) return;
      const methods = ['GET', 'POST'];
      web.connection.fetch.register({ path: PREFIX + path, methods, requestBody: 'buffered', fetch });
      served.add(path);
    };

    /** DSH routes by exact path, and only the sidecar knows the page's files. @param {Bridge} running */
    const servePage = async (running) => {
      for (const path of await running.sidecar.call('panel/paths', {}, 0))
        serve(path, (request) => forward(running, path, request));
    };

    /** @param {Request} request */
    const health = async (request) => {
      const id = new URL(request.url).searchParams.get('id') ?? '';
      let [up, problem] = [false, ''];
      try {
        if (bridge) {
          await servePage(bridge);
          up = true;
          await catchUp(ctx, bridge, id);
        }
      } catch (error) {
        problem = messageOf(error);
      }
      const fault = faults.current && { ...faults.current, advice: ADVICE[faults.current.fix] };
      return Response.json({ up, fault, notice: problem || bridge?.find(id)?.notice }, { headers: FRESH });
    };

    try {
      serve('health', health);
      if (bridge) servePage(bridge).catch(() => {}); // `health` tries again, and tells of the fault.
    } catch (error) {
      warn(`The panel cannot be served (${messageOf(error)}). ${UPGRADE}`);
    }
  });
}

/**
 * With no time limit: a slow page is no reason to replace the sidecar.
 * @param {Bridge} bridge @param {string} path @param {Request} request
 */
async function forward(bridge, path, request) {
  try {
    const query = Object.fromEntries(new URL(request.url).searchParams);
    const asked = { method: request.method, path, query, body: await request.text() };
    /** @type {Json} */
    const { status, headers, body } = await bridge.sidecar.call('panel/serve', asked, 0);
    return new Response(body, { status, headers });
  } catch (error) {
    return Response.json({ error: messageOf(error) }, { status: 503, headers: FRESH });
  }
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
