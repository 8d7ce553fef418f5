// Asking the host to act, and telling the user what came of it.
import { post } from './api.js';
import { h } from './dom.js';
import { explain, t } from './words.js';

/** @import { Conversation } from './types.js' */
/** @typedef {ReturnType<typeof actionBar>} Actions */

const TOAST_MS = 7000;

/** @param {() => Promise<void>} refresh */
export function actionBar(refresh) {
  /** @type {Conversation | null} */
  let conversation = null;
  let busy = false;
  let timer = 0;
  const toast = h('div', { class: 'toast', role: 'status' });
  const note = h('span', { class: 'hint' });
  const buttons = ['distill', 'commit', 'compact-all'].map((action) => {
    const attributes = { title: t(`action.${action}.about`) };
    return h('button', { ...attributes, click: () => press(action) }, t(`action.${action}`));
  });
  const element = h('div', { class: 'actions', hidden: true }, note, ...buttons);

  const question = confirmation(async () => say(await perform('compact-all')));

  /** @param {string} action */
  async function press(action) {
    if (action === 'compact-all') question.showModal();
    else say(await perform(action));
  }

  /**
   * @param {string} action
   * @param {string[]} [blocks]
   */
  async function perform(action, blocks) {
    if (busy) return { done: false, text: t('outcome.busy') };
    element.ariaBusy = String((busy = true));
    try {
      const { outcome } = await post('action', { action, blocks, id: conversation?.id });
      await refresh();
      return { done: true, text: t(`outcome.${outcome}`) };
    } catch (error) {
      return { done: false, text: explain(error) };
    } finally {
      element.ariaBusy = String((busy = false));
    }
  }

  /** @param {{ done: boolean, text: string }} outcome */
  function say({ done, text }) {
    toast.textContent = text;
    toast.classList.toggle('failed', !done);
    clearTimeout(timer);
    timer = window.setTimeout(() => toast.replaceChildren(), TOAST_MS);
  }

  /** @param {Conversation | null} next */
  function update(next) {
    conversation = next;
    element.hidden = !next;
    note.textContent = next?.steerable ? '' : t('action.readOnly');
    for (const button of buttons) button.disabled = !next?.steerable;
  }

  return { element, overlays: [toast, question], update, perform, say };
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
