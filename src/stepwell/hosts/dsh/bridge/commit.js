// Writing a plan into the session.
// DSH checks a log more strictly on load than on append, so everything is checked here before the first write.
/** @import { Link } from './link.js' */
/** @import { Engine, Json, Plan, Swap } from './types.js' */
import { randomUUID } from 'node:crypto';

export const AUTHOR = { provider: 'stepwell', model: 'stepwell' };
/** DSH's wrapper, in its own count, with some to spare. */
const WRAPPER_TOKENS = 120;

/**
 * @param {Link} link @param {Engine} engine @param {Plan} plan
 * @param {number | null} turn The open turn; null only inside `runMaintenance`.
 * @param {AbortSignal} signal
 */
export async function carryOut(link, engine, plan, turn, signal) {
  const { session, host } = link;
  const swaps = plan.swaps ?? [];
  const prices = swaps.length ? host.ctx.tokenMeter.measure(session).nodes : [];
  const priced = new Map(prices.map((/** @type {Json} */ node) => [node.seq, node]));
  for (const swap of swaps) {
    const nodes = checkedSpan(link, swap).map((seq) => priced.get(seq));
    // DSH counts four characters to a token, so it can take a smaller checkpoint of Chinese history for a larger.
    if (turn !== null && swap.text.length / 4 + WRAPPER_TOKENS < total(nodes, 'tokens')) {
      link.prepared = swap.text;
      try {
        await engine.compactRegion(swap.start, swap.end, link.agent, signal);
      } finally {
        link.prepared = null;
      }
    } else {
      append(link, swap, nodes, turn);
    }
  }
  // A tool result that is clipped outside a turn leaves the session unopenable.
  if (turn !== null) for (const { seq, content } of plan.clips ?? []) clip(link, seq, content);
}

/** @param {Link} link @param {Swap} swap @returns {number[]} */
function checkedSpan({ session, host }, { start, end }) {
  const nodes = session.surface.nodes;
  const [first, last] = [nodes.indexOf(start), nodes.indexOf(end)];
  const isPrompt = first === 0 && session.eventAt(start).type === 'system/message';
  if (first < 0 || last < first || isPrompt) throw new Error(`events ${start} to ${end} cannot be replaced`);
  if (!host.toolPairingBalancedBefore(session, start) || !host.toolPairingBalancedAfter(session, end)) {
    throw new Error(`replacing events ${start} to ${end} would part a tool call from its result`);
  }
  return nodes.slice(first, last + 1);
}

/** @param {Json[]} nodes @param {string} key */
function total(nodes, key) {
  return nodes.reduce((sum, node) => sum + node[key], 0);
}

/**
 * The four events of a commit, for when `compactRegion` would refuse: while idle, or by its own size check.
 * @param {Link} link @param {Swap} swap @param {Json[]} nodes @param {number | null} turn
 */
function append({ session, host }, { start, end, text }, nodes, turn) {
  if (isCompacting(session)) throw new Error('another compaction of this session is under way');
  const compactionId = randomUUID();
  const summary = [{ type: 'text', text }];
  const shadowedSeqs = nodes.map((node) => node.seq);
  const message = host.createUserMessage({
    content: summary,
    source: host.compactCheckpointSource(compactionId),
  });
  const opened = session.append('compaction/start', { compactionId, turn });
  const summarized = session.append('compaction/summary', {
    compactionId,
    summary,
    shadowedRange: { start, end },
    shadowedSeqs,
    shadowedTokenCount: total(nodes, 'heuristicTokens'),
    ...AUTHOR,
  });
  session.append('user/message', message, {
    surfaceOp: { op: 'replace', startSeq: start, endSeq: end },
    sourceEventSeqs: [opened.seq, summarized.seq, ...shadowedSeqs],
  });
  session.append('compaction/end', { compactionId, turn });
}

/** @param {Json} session */
function isCompacting(session) {
  for (let seq = session.seq - 1; seq >= 0; seq -= 1) {
    const { type } = session.eventAt(seq);
    if (type === 'compaction/start') return true;
    if (['compaction/end', 'turn/start', 'session/end-seed'].includes(type)) break;
  }
  return false;
}

/** @param {Link} link @param {number} seq @param {Json[]} content */
function clip({ session, host }, seq, content) {
  const event = session.eventAt(seq);
  const isResult = event.type === 'tool/result';
  const isPlain = event.type === 'user/message' && event.data.source.kind !== 'compact-checkpoint';
  if (!(isResult || isPlain) || !session.surface.nodes.includes(seq)) return;
  const shadowedTokenCount = host.ctx.tokenMeter.estimateMessage(session.deriveEventMessage(event));
  const data = isResult
    ? { ...event.data, message: { ...event.data.message, content } }
    : { ...event.data, content };
  session.append('compaction/prune', {
    shadowedRange: { start: seq, end: seq },
    shadowedSeqs: [seq],
    shadowedTokenCount,
  });
  session.append(event.type, data, {
    surfaceOp: { op: 'replace', startSeq: seq, endSeq: seq },
    sourceEventSeqs: [seq],
  });
}
