// Asking the host to act, and showing what has come of it.
import { onSilence, post } from './api.js';
import { h, paint } from './dom.js';
import { outcomeRow } from './outcomes.js';
import { cause, t } from './words.js';

/** @import { Conversation, Outcome } from './types.js' */
/** @typedef {ReturnType<typeof actionBar>} Actions */

/** @param {() => Promise<void>} refresh */
export function actionBar(refresh) {
  /** @type {Conversation | null} */
  let conversation = null;
  /** Presses that the host has no record of: not yet answered, or refused. @type {Outcome[]} */
  let unrecorded = [];
  /** @type {string | null} */
  let openBlock = null;

  const note = h('span', { class: 'hint' });
  const buttons = ['distill', 'commit', 'compact-all'].map((action) => {
    const click = () => (action === 'compact-all' ? question.showModal() : perform(action));
    return { action, button: h('button', { 'data-action': action, click }, t(`action.${action}`)) };
  });
  const bar = h('div', { class: 'actions', hidden: true }, note, ...buttons.map(({ button }) => button));
  const outcomes = h('div', { id: 'outcomes', class: 'outcomes', role: 'status' });
  const ofBlock = h('div', { class: 'outcomes', role: 'status' });
  const silence = h('div', { id: 'silence', class: 'banner', role: 'alert' });
  const question = confirmation(() => perform('compact-all'));
  onSilence((silent) => (silence.textContent = silent ? t('error.silent') : ''));

  /**
   * @param {string} action
   * @param {string[]} [blocks]
   * @returns {Promise<boolean>} Whether the host has taken it on.
   */
  async function perform(action, blocks = []) {
    unrecorded = unrecorded.filter((one) => one.state === 'asking');
    if (unrecorded.some((one) => one.action === action && String(one.blocks) === String(blocks)))
      return false;
    const blank = { error: '', made: [], dropped: [], numbers: {} };
    /** @type {Outcome} */
    const press = { ...blank, action, blocks, at: Date.now() / 1000, state: 'asking' };
    unrecorded.push(press);
    draw();
    /** @type {Pick<Outcome, 'state' | 'error'> | undefined} */
    const refused = await post('action', { action, blocks, id: conversation?.id }).then(
      ({ why }) => why && { state: 'needless', error: why },
      (error) => ({ state: 'failed', error: cause(error) }),
    );
    await refresh();
    if (refused) Object.assign(press, refused);
    else unrecorded = unrecorded.filter((one) => one !== press);
    draw();
    return !refused;
  }

  function draw() {
    const { steerable, obstacles = {}, actions = [], blocks = [] } = conversation ?? {};
    bar.hidden = !conversation;
    note.textContent = steerable ? '' : t('action.readOnly');
    for (const { action, button } of buttons) {
      // It keeps its place in the tab order, so that a press can tell why.
      const why = steerable && obstacles[action];
      button.disabled = !steerable;
      button.ariaDisabled = String(Boolean(why));
      button.title = why ? t('action.needless', { why }) : t(`action.${action}.about`);
    }
    unrecorded = unrecorded.filter((one) => one.state !== 'needless' || one.error === obstacles[one.action]);
    const recorded = actions.filter((one) => !unrecorded.length || one.state === 'under way');
    const show = (/** @type {Element} */ place, /** @type {Outcome[]} */ some) => {
      const rows = some.map((one) => outcomeRow(one, blocks));
      paint(
        place,
        rows.map((row) => row.textContent),
        () => rows,
      );
    };
    const all = [...recorded, ...unrecorded];
    show(outcomes, all);
    show(
      ofBlock,
      all.filter((one) => one.action === 'redo' && one.blocks[0] === openBlock),
    );
  }

  /** @param {Conversation | null} next */
  function update(next) {
    if (next?.id !== conversation?.id) unrecorded = [];
    conversation = next;
    draw();
  }

  /** @param {string | null} id The block whose redo `ofBlock` is to tell of. */
  function follow(id) {
    openBlock = id;
    draw();
  }

  const element = h('div', { class: 'steering' }, bar, outcomes, silence);
  return { element, overlays: [question], update, perform, ofBlock, follow };
}

/**
 * Compacting all conversations can spend many tokens, so it is asked about first.
 * @param {() => void} proceed
 */
function confirmation(proceed) {
  const agree = () => {
    dialog.close();
    proceed();
  };
  const dialog = h(
    'dialog',
    { class: 'question', 'aria-labelledby': 'question-title' },
    h('h2', { id: 'question-title' }, t('action.compact-all.ask')),
    h('p', { class: 'hint' }, t('action.compact-all.about')),
    h(
      'div',
      { class: 'actions' },
      h('button', { click: () => dialog.close() }, t('action.cancel')),
      h('button', { class: 'primary', click: agree }, t('action.compact-all')),
    ),
  );
  return dialog;
}
