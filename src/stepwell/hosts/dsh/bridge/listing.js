// Every session, with its title and the time of its last turn, opening as few logs as possible.
// In DSH's SQLite store, even opening to read imports an old log, restores an archived one and puts off its
// next archiving (packages/session/session-persistence-sqlite: src/persistence.ts, src/sqlite.ts).
/** @import { Context, Json, Listed } from './types.js' */
import { readdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { readLog } from './stored.js';

export class Listing {
  /** What each log said when it was last read. A revision means nothing to another store. */
  #known = {
    store: undefined,
    logs: /** @type {Map<string, {revision: unknown, facts: Json}>} */ (new Map()),
  };

  /** @param {Context} ctx @param {(header: Json) => boolean} ours Whether we may open that stored session. */
  constructor(ctx, ours) {
    this.ctx = ctx;
    this.ours = ours;
  }

  /**
   * For a log that is not read, `used` is an estimate.
   * @param {number} since Logs that were last used before it are not read. @param {AbortSignal} signal
   * @returns {Promise<Listed[]>}
   */
  async read(since, signal) {
    const { ctx } = this;
    const persistence = ctx.get('sessionPersistence');
    if (this.#known.store !== persistence?.identity) {
      this.#known = { store: persistence?.identity, logs: new Map() };
    }
    const found = new Map();
    for (const stored of (await persistence?.list({ signal })) ?? []) {
      const { header } = stored;
      if (!ctx.agents.get(header.id))
        found.set(header.id, { header, ...(await this.#stored(stored, since, signal)) });
    }
    for (const { session } of ctx.agents.list()) {
      const { header } = session;
      found.set(session.id, { header, live: true, ...factsOf(header, session.snapshotEvents()) });
    }
    return [...found.values()];
  }

  /** @param {Json} stored @param {number} since @param {AbortSignal} signal */
  async #stored(stored, since, signal) {
    const { ctx } = this;
    const { header, revision } = stored;
    const known = this.#known.logs.get(header.id);
    if (known && known.revision === revision) return known.facts;
    const { title, prompted } = sidebarRow(ctx, header);
    const written = await lastWritten(ctx, stored).catch(() => undefined);
    const guess = { title, used: Math.max(header.createdAt, written ?? prompted ?? Date.now()) };
    if (guess.used < since || !this.ours(header)) return guess;
    try {
      const facts = factsOf(header, (await readLog(ctx, header.id, signal)).events);
      this.#known.logs.set(header.id, { revision, facts });
      return facts;
    } catch (error) {
      return { ...guess, error };
    }
  }
}

/** @param {Json} header @param {Json[]} events */
function factsOf(header, events) {
  const last = events.findLast(({ type }) => type === 'turn/start' || type === 'assistant/message');
  const title = events.findLast(({ type }) => type === 'session/title')?.data.title;
  return { title, used: last?.time ?? header.createdAt, blank: !last };
}

/**
 * What DSH's sidebar shows of a session that is not open (packages/api/session-controller/src/list.ts).
 * @param {Context} ctx @param {Json} header @returns {{title?: string, prompted?: number}}
 */
function sidebarRow(ctx, header) {
  try {
    const cache = ctx.get('sessionProjectionCache');
    const { values } = cache.cachedSnapshot(header) ?? cache.cachedPredecessorTitle(header);
    return { title: values.title, prompted: values.sessionListMetadata?.lastPromptAt };
  } catch {
    return {}; // There is no cache, or no row in it.
  }
}

/**
 * Opening a session writes to it, and so does a sweep, so this is only an upper bound. Nothing for a session
 * without a file of its own (`location` in packages/session/session-persistence/src/index.ts).
 * @param {Context} ctx @param {Json} stored
 */
async function lastWritten(ctx, { header, location }) {
  const file = location ?? ctx.get('sessionPersistence').locate?.(header);
  if (file?.kind !== 'jsonl') return undefined;
  const folder = dirname(file.path); // The log's name depends on its format's version.
  const files = await Promise.all((await readdir(folder)).map((name) => stat(join(folder, name))));
  return Math.max(...files.map((one) => one.mtimeMs));
}
