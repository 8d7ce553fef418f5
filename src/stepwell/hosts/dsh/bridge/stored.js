// Sessions that are on disk and not live: when each was used, reading one, and borrowing its agent.
/** @import { Agent, Context, Json } from './types.js' */
import { readdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';

const ORIGINAL = Symbol.for('cordis.original');

/**
 * Every session, with the time of its last turn. A log that was last written before `since` is not read.
 * @param {Context} ctx @param {number} since @param {AbortSignal} signal
 * @returns {Promise<{header: Json, used: number, live?: boolean, blank?: boolean, error?: unknown}[]>}
 */
export async function listSessions(ctx, since, signal) {
  const persistence = ctx.get('sessionPersistence');
  const found = new Map();
  for (const { header } of (await persistence?.list({ signal })) ?? []) {
    if (ctx.agents.get(header.id)) continue;
    // Opening a session writes to it, and so does a sweep, so the file's time is only an upper bound.
    const written = await lastWritten(persistence, header).catch(() => Date.now());
    try {
      const log = written < since ? null : await readLog(ctx, header.id, signal);
      found.set(header.id, { header, used: written, ...(log && lastTurn(header, log.events)) });
    } catch (error) {
      found.set(header.id, { header, used: written, error });
    }
  }
  for (const { session } of ctx.agents.list()) {
    const { header } = session;
    found.set(session.id, { header, live: true, ...lastTurn(header, session.snapshotEvents()) });
  }
  return [...found.values()];
}

/** @param {Json} header @param {Json[]} events */
function lastTurn(header, events) {
  const event = events.findLast(({ type }) => type === 'turn/start' || type === 'assistant/message');
  return { used: event?.time ?? header.createdAt, blank: !event };
}

/** The log's name depends on its format's version. @param {Json} persistence @param {Json} header */
async function lastWritten(persistence, header) {
  const folder = dirname(persistence.locate(header).path);
  const files = await Promise.all((await readdir(folder)).map((name) => stat(join(folder, name))));
  return Math.max(header.createdAt, ...files.map((file) => file.mtimeMs));
}

/** @param {Context} ctx @param {string} id @param {AbortSignal} signal */
async function readLog(ctx, id, signal) {
  const handle = await ctx.get('sessionPersistence').open(id, 'read', { signal });
  try {
    const { events, eventState } = await handle.read(0, undefined, { signal });
    return { events, eventState, meta: handle.header, inheritedEventCount: handle.inheritedEventCount };
  } finally {
    await handle.close();
  }
}

/**
 * A copy of the session that takes no lock and is never stored, so that anyone can still open the real one.
 * @param {Context} ctx @param {string} id @param {AbortSignal} signal
 */
export async function readSession(ctx, id, signal) {
  const { events, meta, ...rest } = await readLog(ctx, id, signal);
  if (ctx.sessions.get(id)) return null;
  return ctx.sessions.prepare(id, { seed: [...events], meta: structuredClone(meta), ...rest });
}

/** Changes with each write, by any process. @param {Context} ctx @param {string} id */
export async function revisionOf(ctx, id) {
  return (await ctx.get('sessionPersistence').stat(id))?.revision;
}

/**
 * Make a stored session live for one job. DSH refuses to resume a session that is live, so whoever asks
 * meanwhile aborts the job's signal, and gets the session as soon as we have let go of it.
 * @template T
 * @param {Context} ctx @param {string} id @param {Json} agentOptions
 * @param {(agent: Agent, wanted: AbortSignal) => Promise<T>} job
 */
export async function borrow(ctx, id, agentOptions, job) {
  const agents = ctx.agents[ORIGINAL] ?? ctx.agents;
  const { resume } = agents;
  const own = Object.hasOwn(agents, 'resume');
  const wanted = new AbortController();
  const loan = (async () => {
    const handle = await ctx.agents.resume({ resumeSessionId: id, agentOptions });
    try {
      return await job(handle.agent, wanted.signal);
    } finally {
      await handle.dispose();
    }
  })();
  agents.resume = async function (/** @type {Json} */ options) {
    if (options?.resumeSessionId === id) {
      wanted.abort();
      await loan.catch(() => {});
    }
    return resume.call(this, options);
  };
  try {
    return await loan;
  } finally {
    if (own) agents.resume = resume;
    else delete agents.resume;
  }
}
