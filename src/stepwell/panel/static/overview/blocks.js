// The list of blocks, and choosing checkpoints to merge.
import { h, paint } from '../dom.js';
import { badges } from '../inspector.js';
import { count, numberOf, short, t } from '../words.js';

/** @import { Actions } from '../actions.js' */
/** @import { Block, Conversation } from '../types.js' */

const STATES = ['in context', 'ready', 'merged', 'stale'];
const ROWS_AT_ONCE = 100;

/**
 * @param {Actions} actions
 * @param {(id: string) => void} open
 * @param {(id: string | null) => void} highlight
 */
export function blockList(actions, open, highlight) {
  /** @type {Conversation | undefined} */
  let conversation;
  /** @type {Set<string>} */
  const chosen = new Set();
  let rows = ROWS_AT_ONCE;

  const filter = h('select', { class: 'small', 'aria-label': t('blocks.filter'), change: restart });
  const obstacle = h('p', { id: 'merge-obstacle', class: 'hint' });
  const merge = h(
    'button',
    { class: 'small', 'aria-describedby': obstacle.id, click: askMerge },
    t('action.merge'),
  );
  const body = h('tbody', { pointerleave: () => highlight(null), focusout: () => highlight(null) });
  const heads = ['id', 'tier', 'range', 'tokens', 'state'].map((name) =>
    h('th', { scope: 'col' }, t(`blocks.${name}`)),
  );
  const scroller = h(
    'div',
    { class: 'scroller', scroll },
    h('table', {}, h('thead', {}, h('tr', {}, h('td'), ...heads)), body),
  );

  function restart() {
    rows = ROWS_AT_ONCE;
    scroller.scrollTop = 0;
    draw();
  }

  function scroll() {
    if (scroller.scrollTop + 2 * scroller.clientHeight < scroller.scrollHeight || body.rows.length < rows)
      return;
    rows += ROWS_AT_ONCE;
    draw();
  }

  function draw() {
    if (!conversation) return;
    const { blocks, steerable } = conversation;
    const wanted = filter.value;
    const tallies = STATES.map((state) => ({
      state,
      size: blocks.filter((block) => block.state === state).length,
    }));
    paint(filter, tallies, () => [
      h('option', { value: '' }, `${t('blocks.all')} (${count(blocks.length)})`),
      ...tallies.map(({ state, size }) =>
        h('option', { value: state }, `${t(`state.${state}`)} (${count(size)})`),
      ),
    ]);
    filter.value = wanted;
    const listed = blocks
      .filter((block) => !wanted || block.state === wanted)
      .sort(order)
      .slice(0, rows);
    paint(body, [conversation.id, listed, steerable, !blocks.length], () =>
      listed.length
        ? listed.map((block) => row(block, steerable))
        : [
            h(
              'tr',
              {},
              h('td', { colspan: 6, class: 'none' }, t(blocks.length ? 'blocks.noneOfThese' : 'blocks.none')),
            ),
          ],
    );
    const why = mergeObstacle(conversation, chosen);
    merge.ariaDisabled = String(Boolean(why)); // Not `disabled`, which would drop the focus after a press.
    obstacle.textContent = t(why || 'merge.possible', { blocks: chosen.size });
  }

  /**
   * @param {Block} block
   * @param {boolean} steerable
   */
  function row(block, steerable) {
    const { id } = block;
    const change = () => {
      if (!chosen.delete(id)) chosen.add(id);
      draw();
    };
    const box = {
      type: 'checkbox',
      checked: chosen.has(id),
      'data-key': `choose-${id}`,
      'aria-label': t('blocks.choose', { id }),
      change,
    };
    /** @param {MouseEvent} event */
    const click = (event) =>
      event.target instanceof Element && !event.target.closest('td:first-child') && open(id);
    return h(
      'tr',
      {
        'data-block': id,
        'data-state': block.state,
        click,
        pointerenter: () => highlight(id),
        focusin: () => highlight(id),
      },
      h('td', {}, steerable && block.state === 'in context' && h('input', box)),
      h('th', { scope: 'row' }, h('button', { class: 'link', 'data-key': id }, id)),
      h('td', {}, `T${block.tier}`),
      h('td', { class: 'range' }, block.range.join('–')),
      h('td', {}, `${short(block.tokensBefore)} → ${short(block.tokensAfter)}`),
      h('td', {}, ...badges(block)),
    );
  }

  async function askMerge() {
    if (merge.ariaDisabled === 'true' || !(await actions.perform('merge', [...chosen]))) return;
    chosen.clear();
    for (const box of body.querySelectorAll('input')) box.checked = false;
    draw();
  }

  /** @param {Conversation} next */
  function update(next) {
    const shown = new Set(
      next.id === conversation?.id ? next.blocks.filter(inContext).map((block) => block.id) : [],
    );
    for (const id of chosen) if (!shown.has(id)) chosen.delete(id);
    conversation = next;
    draw();
  }

  return {
    update,
    element: h('div', { id: 'blocks' }, h('div', { class: 'row' }, filter, merge), scroller, obstacle),
  };
}

/** @param {Block} block */
const inContext = (block) => block.state === 'in context';

/** @param {Block} block */
const span = (block) => ({
  first: numberOf(block.range[0]),
  last: numberOf(block.range[1]),
  tier: block.tier,
});

/**
 * What the model sees or soon will, in the conversation's order; then the past, newest first.
 * @param {Block} a
 * @param {Block} b
 */
function order(a, b) {
  const current = inContext(a) || a.state === 'ready';
  return (
    STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
    (current ? span(a).first - span(b).first : numberOf(b.id) - numberOf(a.id))
  );
}

/**
 * Why these cannot be merged, as the key of a text. The host checks again.
 * @param {Conversation} conversation
 * @param {Set<string>} chosen
 */
function mergeObstacle({ blocks, pending, steerable }, chosen) {
  if (!steerable) return 'merge.readOnly';
  const shown = blocks.filter(inContext).sort(order);
  if (shown.length < 2) return 'merge.tooFewShown';
  if (chosen.size < 2) return 'merge.tooFewChosen';
  const start = shown.findIndex((block) => chosen.has(block.id));
  const run = shown.slice(start, start + chosen.size);
  if (!run.every((block) => chosen.has(block.id))) return 'merge.apart';
  const spans = run.map(span);
  const highest = Math.max(...spans.map((one) => one.tier));
  const rivals = [...blocks.filter((block) => block.state === 'ready').map(span), ...pending];
  const taken = rivals.some(
    (rival) =>
      rival.tier > highest && spans.some((one) => rival.first <= one.last && one.first <= rival.last),
  );
  return taken ? 'merge.taken' : '';
}
