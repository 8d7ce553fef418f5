// A block's checkpoint beside its originals, or the originals from one message on.
import { get } from './api.js';
import { h, paint, refill } from './dom.js';
import { explain, refName, short, t } from './words.js';

/** @import { Actions } from './actions.js' */
/** @import { Block, Conversation, Originals } from './types.js' */
/** @typedef {ReturnType<typeof inspector>} Inspector */

/** @param {Actions} actions */
export function inspector(actions) {
  /** @type {Conversation | null} */
  let conversation = null;
  /** @type {string | null} */
  let shown = null;
  const title = h('h2', { id: 'inspector-title' });
  const facts = h('div', { class: 'facts' });
  const outcome = h('p', { class: 'hint', role: 'status' });
  const redo = h('button', { title: t('action.redo.about'), click: askRedo }, t('action.redo'));
  const close = h('button', { autofocus: true, click: () => element.close() }, t('inspector.close'));
  const checkpoint = h('section', {
    class: 'pane checkpoint',
    tabindex: 0,
    'aria-label': t('inspector.checkpoint'),
  });
  const originals = h('section', {
    class: 'pane originals',
    tabindex: 0,
    'aria-label': t('inspector.originals'),
  });
  /** @type {HTMLDialogElement} */
  const element = h(
    'dialog',
    {
      class: 'inspector',
      'aria-labelledby': title.id,
      click: (event) => event.target === element && element.close(),
    },
    h('header', {}, title, redo, close, facts, outcome, actions.ofBlock),
    h('div', { class: 'panes' }, checkpoint, originals),
  );

  /**
   * @param {string} id
   * @param {string} [from] The ref at which to begin the originals.
   */
  function openBlock(id, from) {
    const block = conversation?.blocks.find((one) => one.id === id);
    if (!block) return;
    open(id, from ?? block.range[0], block.range[1]);
    paint(checkpoint, null, () => []);
    void showBlock();
  }

  /** @param {string} ref */
  function openMessage(ref) {
    open(null, ref, refName(conversation?.lastRef ?? 0));
    title.textContent = ref;
    paint(facts, null, () => []);
  }

  /**
   * @param {string | null} id
   * @param {string} first
   * @param {string} last
   */
  function open(id, first, last) {
    actions.follow((shown = id));
    checkpoint.hidden = !id;
    redo.hidden = !id || !conversation?.steerable;
    outcome.textContent = '';
    const list = h('div');
    refill(originals, h('h3', {}, t('inspector.originals')), list);
    void addPage(list, first, last);
    if (element.open) close.focus();
    else element.showModal();
  }

  async function showBlock() {
    const blocks = conversation?.blocks ?? [];
    const block = blocks.find((one) => one.id === shown);
    if (!conversation || !block) return;
    const parent = blocks.findLast((one) => one.children.includes(block.id) && one.state !== 'stale');
    title.textContent = `${block.id} · T${block.tier}`;
    redo.disabled = block.state === 'stale';
    paint(facts, [block, parent?.id], () => [
      ...badges(block),
      h('span', {}, block.range.join('–')),
      h(
        'span',
        {},
        t('inspector.tokens', { before: short(block.tokensBefore), after: short(block.tokensAfter) }),
      ),
      block.children.length > 0 && h('span', {}, t('inspector.children'), ...block.children.map(link)),
      parent && h('span', {}, t('inspector.parent'), link(parent.id)),
    ]);
    try {
      /** @type {{ summary: string, checkpoint: string | null }} */
      const found = await get('block', { id: conversation.id, block: block.id });
      if (shown === block.id)
        paint(checkpoint, [block.state, block.redone, found], () => texts(block, found));
    } catch (error) {
      outcome.textContent = explain(error);
    }
  }

  /** @param {string} id */
  function link(id) {
    return h('button', { class: 'link', 'data-key': id, click: () => openBlock(id) }, id);
  }

  /**
   * @param {HTMLElement} list
   * @param {string} first
   * @param {string} last
   */
  async function addPage(list, first, last) {
    try {
      /** @type {Originals} */
      const { entries, next } = await get('originals', { id: conversation?.id ?? '', first, last });
      for (const { ref, origin, text } of entries) {
        const speaker = h('h4', {}, t(`origin.${origin}`), h('span', {}, ref));
        list.append(h('article', { 'data-origin': origin }, speaker, h('pre', {}, text)));
      }
      if (!next) return;
      const click = () => {
        originals.focus({ preventScroll: true });
        more.remove();
        return addPage(list, next, last);
      };
      const more = list.appendChild(h('button', { click }, t('inspector.more', { ref: next })));
    } catch (error) {
      list.append(h('p', { class: 'problem' }, explain(error)));
    }
  }

  function askRedo() {
    if (shown) void actions.perform('redo', [shown]);
  }

  /** @param {Conversation | null} next */
  function update(next) {
    if (next?.id !== conversation?.id) element.close();
    conversation = next;
    if (element.open) void showBlock();
  }

  return { element, update, openBlock, openMessage };
}

/**
 * @param {Block} block
 * @param {{ summary: string, checkpoint: string | null }} found
 */
function texts(block, { summary, checkpoint }) {
  if (checkpoint === null) {
    return [
      h('h3', {}, t('inspector.summary')),
      h('p', { class: 'hint' }, t('inspector.unseen')),
      h('pre', {}, summary),
    ];
  }
  const heading = h(
    'h3',
    {},
    t(block.state === 'in context' ? 'inspector.checkpoint' : 'inspector.formerCheckpoint'),
  );
  const newer = block.redone ?? !checkpoint.includes(summary);
  const redone = newer ? [h('h3', {}, t('inspector.redone')), h('pre', {}, summary)] : [];
  return [heading, h('pre', {}, checkpoint), ...redone];
}

/** @param {Block} block */
export function badges(block) {
  return [
    h('span', { class: 'badge', 'data-kind': block.state }, t(`state.${block.state}`)),
    block.digest &&
      h('span', { class: 'badge', 'data-kind': 'digest', title: t('state.digest.about') }, t('state.digest')),
    block.redone &&
      h('span', { class: 'badge', 'data-kind': 'ready', title: t('inspector.redone') }, t('state.redone')),
  ];
}
