// What has come of a press, in words.
import { h } from './dom.js';
import { parentOf } from './inspector.js';
import { t, when } from './words.js';

/** @import { Block, Outcome } from './types.js' */

const TONES = { asking: 'busy', 'under way': 'busy', done: 'calm', failed: 'failure', needless: 'neutral' };
const MOST_NAMED = 4;

/**
 * @param {Outcome} outcome
 * @param {Block[]} blocks As they are now.
 */
export function outcomeRow(outcome, blocks) {
  const { action, state, at } = outcome;
  return h(
    'p',
    { class: 'outcome', 'data-action': action, 'data-state': state },
    h('span', { class: 'badge', 'data-tone': TONES[state] }, t(`outcome.${state}`)),
    h('b', {}, `${t(`outcome.of.${action}`, { blocks: named(outcome.blocks) })} `),
    h('span', {}, story(outcome, blocks).filter(Boolean).join(' ')),
    h('time', { class: 'hint' }, when(at * 1000)),
  );
}

/**
 * What happened is told in the past tense. What is still to come is read from the blocks.
 * @param {Outcome} outcome
 * @param {Block[]} blocks
 */
function story({ action, state, error, made, dropped, numbers }, blocks) {
  if (state === 'asking') return [];
  if (state === 'under way') return [t(`outcome.${action}.begun`, numbers)];
  const waits = blocks.some((block) => made.includes(block.id) && (block.state === 'ready' || block.redone));
  const merged = action === 'redo' && blocks.find((one) => made.includes(one.id) && one.state === 'merged');
  const parent = merged && parentOf(merged, blocks)?.id;
  return [
    error && t('outcome.cause', { error: error.replace(/[.。]$/, '') }),
    (state === 'done' || made.length > 0) && t(`outcome.${action}.done`, { ...numbers, made: named(made) }),
    dropped.length > 0 && t('outcome.dropped', { dropped: named(dropped) }),
    waits && t('outcome.waits'),
    parent && t('outcome.covered', { parent }),
  ];
}

/** @param {string[]} ids */
function named(ids) {
  const all = [...new Set(ids)].sort();
  return all.length > MOST_NAMED ? t('outcome.blocks', { blocks: all.length }) : all.join(t('outcome.comma'));
}
