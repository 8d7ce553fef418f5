// What the tower is drawn from: a brick for each block, each job and each run of messages.
import { numberOf } from '../words.js';

/** @import { Block, Conversation } from '../types.js' */
/** @typedef {{ first: number, last: number, tier: number, kind: string, block?: Block }} Brick */

/**
 * The messages are tier 0: archived where a checkpoint stands for them, verbatim elsewhere.
 * @param {Conversation} conversation
 * @returns {Brick[]}
 */
export function bricksOf({ blocks, pending, lastRef }) {
  const built = blocks
    .filter((block) => block.state !== 'stale')
    .map((block) => ({
      first: numberOf(block.range[0]),
      last: numberOf(block.range[1]),
      tier: block.tier,
      kind: block.state,
      block,
    }))
    .sort((a, b) => a.first - b.first);
  /** @type {Brick[]} */
  const base = [];
  let next = 1;
  for (const { first, last } of built.filter((brick) => brick.kind === 'in context')) {
    if (first > next) base.push({ first: next, last: first - 1, tier: 0, kind: 'verbatim' });
    const previous = base.at(-1);
    if (previous?.kind === 'archived') previous.last = last;
    else base.push({ first, last, tier: 0, kind: 'archived' });
    next = last + 1;
  }
  if (next <= lastRef) base.push({ first: next, last: lastRef, tier: 0, kind: 'verbatim' });
  return [...base, ...built, ...pending.map((job) => ({ ...job, kind: 'pending' }))].sort(
    (a, b) => a.tier - b.tier,
  );
}

/**
 * Neighbours too narrow to tell apart become one brick, so the drawing's size is bounded by its width.
 * @param {Brick[]} bricks
 * @param {number} narrowest In refs.
 */
export function gather(bricks, narrowest) {
  /** @type {Brick[]} */
  const gathered = [];
  for (const brick of bricks) {
    const run = gathered.at(-1);
    const alike =
      run?.tier === brick.tier && run.kind === brick.kind && brick.first - run.last <= narrowest + 1;
    if (alike && run.last - run.first + 1 < narrowest * 2 && brick.last - brick.first + 1 < narrowest) {
      gathered[gathered.length - 1] = { first: run.first, last: brick.last, tier: run.tier, kind: run.kind };
    } else gathered.push(brick);
  }
  return gathered;
}
