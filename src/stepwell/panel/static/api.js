// Calling the routes. Addresses are relative, since each host serves the page under a prefix of its own.
import { language } from './host.js';

/** @typedef {{ code?: string, high?: string }} Cause `high` is the setting that a value must stay below. */

const TOKEN = `stepwell-token:${location.pathname}`;
const SILENCE_MS = 4000;
/** Past the longest that a host takes over an action, so that a dead connection cannot hold the page for good. */
const PATIENCE_MS = 200_000;

// The token leaves the address bar, so that it is not in a screenshot or a shared link.
const address = new URL(location.href);
const given = address.searchParams.get('token');
if (given) {
  sessionStorage.setItem(TOKEN, given);
  address.searchParams.delete('token');
  history.replaceState(null, '', address);
}

export class Refusal extends Error {
  /**
   * @param {number} status 0 when nothing answered.
   * @param {{ error?: string, problems?: Record<string, string>, causes?: Record<string, Cause> }} body
   */
  constructor(status, body) {
    super(body.error ?? `HTTP ${status}`);
    this.status = status;
    this.problems = body.problems ?? {};
    this.causes = body.causes ?? {};
  }
}

let [unanswered, silenceTimer] = [0, 0];
let tellSilence = (/** @type {boolean} */ _) => {};

/** @param {(silent: boolean) => void} listener Told when calls wait and nothing comes back, as from a frozen host. */
export function onSilence(listener) {
  tellSilence = listener;
}

function listen() {
  clearTimeout(silenceTimer);
  if (unanswered) silenceTimer = window.setTimeout(() => tellSilence(true), SILENCE_MS);
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {RequestInit} request
 * @returns {Promise<any>}
 */
async function call(path, query, request) {
  const headers = new Headers(request.headers);
  const token = sessionStorage.getItem(TOKEN);
  if (token) headers.set('Authorization', `Bearer ${token}`);
  const url = `api/${path}?${new URLSearchParams({ ...query, language })}`;
  if (++unanswered === 1) listen();
  const response = await fetch(url, { ...request, headers, signal: AbortSignal.timeout(PATIENCE_MS) })
    .catch((error) => {
      throw new Refusal(0, { error: error.message });
    })
    .finally(() => {
      unanswered -= 1;
      tellSilence(false);
      listen();
    });
  if (response.ok) return response.json();
  throw new Refusal(response.status, await response.json().catch(() => ({})));
}

/**
 * @param {string} route
 * @param {Record<string, string>} [query]
 */
export function get(route, query = {}) {
  return call(route, query, {});
}

/**
 * @param {string} route
 * @param {object} body
 */
export function post(route, body) {
  return call(
    route,
    {},
    {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
    },
  );
}
