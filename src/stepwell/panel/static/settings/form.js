// The settings, drawn from the schema. A change is saved, and in force, as soon as it is made.
import { get, post, Refusal } from '../api.js';
import { card, h, refill } from '../dom.js';
import { explain, t } from '../words.js';
import { fieldRow } from './field.js';
import { problemText } from './wording.js';

/** @import { Choices, Form } from '../types.js' */

/**
 * What a field needs to know of the others.
 * @typedef {object} Context
 * @property {Form} form
 * @property {Choices} choices
 * @property {(key: string) => unknown} value As the user last entered it, even if it was refused.
 * @property {(key: string) => string} problem
 */

/** @param {() => string} conversationId */
export function settings(conversationId) {
  /** @type {Form | undefined} */
  let form;
  /** @type {Choices} */
  let choices = { models: {}, instruction: '' };
  /** @type {Map<string, { value: unknown, problem: string }>} */
  const refused = new Map();
  /** @type {Map<string, ReturnType<typeof fieldRow>>} */
  const rows = new Map();
  let queue = Promise.resolve();

  const banner = h('div', { class: 'banner', role: 'alert' });
  const lead = h('p', { class: 'hint' });
  const groups = h('div', { class: 'groups' });

  async function load() {
    try {
      form = await get('settings', { id: conversationId() });
      draw();
      choices = await get('choices');
      draw();
    } catch (error) {
      banner.textContent = explain(error);
    }
  }

  function draw() {
    if (!form) return;
    const { fields, model, fault } = form;
    if (!rows.size) {
      for (const field of fields) rows.set(field.key, fieldRow(field, enter, reset));
      const members = (/** @type {string} */ group) =>
        fields.map((field) => field.group === group && rows.get(field.key)?.element);
      const names = [...new Set(fields.map((field) => field.group))];
      refill(
        groups,
        ...names.map((group) => card(`group-${group}`, t(`group.${group}`), null, ...members(group))),
      );
    }
    banner.textContent = fault && t('settings.fault', { fault });
    lead.textContent = t(
      model ? (model.name ? 'settings.leadFor' : 'settings.leadForWindow') : 'settings.lead',
      { ...model },
    );
    /** @type {Context} */
    const context = {
      form,
      choices,
      value: (key) => (refused.get(key) ?? fields.find((field) => field.key === key))?.value,
      problem: (key) => refused.get(key)?.problem ?? '',
    };
    for (const field of fields) rows.get(field.key)?.update(field, context);
  }

  /**
   * @param {string} key
   * @param {unknown} value
   */
  function enter(key, value) {
    inTurn(key, value, { set: { [key]: value } });
  }

  /** @param {string} key */
  function reset(key) {
    inTurn(key, form?.fields.find((field) => field.key === key)?.value, { reset: key });
  }

  /**
   * One change at a time, so that answers cannot overtake each other.
   * @param {string} key
   * @param {unknown} value
   * @param {object} change
   */
  function inTurn(key, value, change) {
    queue = queue.then(async () => {
      if (await save(key, value, change)) {
        // A value that clashed with this one may be good now, as when both the trigger and the target go down.
        for (const [other, held] of [...refused])
          await save(other, held.value, { set: { [other]: held.value } });
      }
      draw();
    });
  }

  /**
   * @param {string} key
   * @param {unknown} value
   * @param {object} change
   */
  async function save(key, value, change) {
    try {
      form = await post('settings', { id: conversationId(), ...change });
      refused.delete(key);
      rows.get(key)?.confirm();
      return true;
    } catch (error) {
      const named = error instanceof Refusal && Object.keys(error.problems).length > 0;
      refused.set(key, { value, problem: named && form ? problemText(form, key, error) : explain(error) });
      return false;
    }
  }

  return { load, element: h('div', { class: 'settings' }, banner, lead, groups) };
}
