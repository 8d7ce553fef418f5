// The settings, drawn from the schema. A change is saved as soon as it is made; one made elsewhere shows here.
import { get } from '../api.js';
import { card, h, refill, write } from '../dom.js';
import { explain, t } from '../words.js';
import { fieldRow } from './field.js';
import { isPassing, saving } from './saving.js';

/** @import { Choices, Form } from '../types.js' */

/**
 * What a field needs to know of the others.
 * @typedef {object} Context
 * @property {Form} form
 * @property {Choices} choices
 * @property {(key: string) => unknown} value As the user last entered it, even if it was refused.
 */

const POLL_MS = 1000;

/** @param {() => string} conversationId */
export function settings(conversationId) {
  /** @type {Choices | undefined} */
  let choices;
  /** @type {Map<string, ReturnType<typeof fieldRow>>} */
  const rows = new Map();
  const changes = saving(conversationId, draw);
  let [fault, unreachable, asking] = ['', '', false];

  const banner = h('div', { class: 'banner', role: 'alert' });
  const lead = h('p', { class: 'hint' });
  const groups = h('div', { class: 'groups' });
  const element = h('div', { class: 'settings' }, banner, lead, groups);
  setTimeout(poll, POLL_MS);

  async function poll() {
    const owed = [...changes.held.values()].some(({ error }) => isPassing(error));
    if (owed || (!document.hidden && element.offsetParent)) await refresh();
    setTimeout(poll, POLL_MS);
  }

  async function refresh() {
    unreachable = await changes.refresh().then(() => '', explain);
    write(banner, unreachable || fault);
    if (!choices && !unreachable) void askForChoices();
  }

  function load() {
    return Promise.all([refresh(), askForChoices()]);
  }

  /** The form does not wait for these. Without them, any name can be typed. */
  async function askForChoices() {
    if (asking) return;
    asking = true;
    choices = await get('choices').catch((error) =>
      isPassing(error) ? choices : { models: {}, instruction: '' },
    );
    asking = false;
    if (choices) await refresh();
  }

  /** @param {Form} form */
  function draw(form) {
    const { fields, model } = form;
    if (!rows.size) {
      for (const field of fields) rows.set(field.key, fieldRow(field, changes));
      const members = (/** @type {string} */ group) =>
        fields.map((field) => field.group === group && rows.get(field.key)?.element);
      const names = [...new Set(fields.map((field) => field.group))];
      refill(
        groups,
        ...names.map((group) => card(`group-${group}`, t(`group.${group}`), null, ...members(group))),
      );
    }
    fault = form.fault && t('settings.fault', { fault: form.fault });
    write(banner, unreachable || fault);
    const about = model ? (model.name ? 'settings.leadFor' : 'settings.leadForWindow') : 'settings.lead';
    write(lead, t(about, { ...model }));
    /** @type {Context} */
    const context = {
      form,
      choices: choices ?? { models: {}, instruction: '' },
      value(key) {
        const entered = changes.held.get(key)?.value;
        return entered === undefined ? fields.find((field) => field.key === key)?.value : entered;
      },
    };
    for (const field of fields) rows.get(field.key)?.update(field, context);
  }

  return { load, element };
}
