// Changes on their way to the settings file. Each is held until it is saved, so none is lost or passes for saved.
import { get, post, Refusal } from '../api.js';

/** @import { Form } from '../types.js' */

/**
 * @typedef {object} Change
 * @property {() => object} request Made when its turn comes, since an earlier change may have renamed a row.
 * @property {unknown} [value] As it was entered. A reset has none.
 * @property {() => void} saved
 * @property {unknown} [error] Why it is not saved.
 */
/** @typedef {ReturnType<typeof saving>} Saving */

/** @param {unknown} error Whether Stepwell was not reached, or could not take the call just then. */
export const isPassing = (error) => error instanceof Refusal && (error.status === 0 || error.status > 500);

/**
 * @param {() => string} conversationId
 * @param {(form: Form) => void} show Called whenever the form, or what is held, may have changed.
 */
export function saving(conversationId, show) {
  /** @type {Form | undefined} */
  let form;
  /** By a setting's key, or by a row. @type {Map<unknown, Change>} */
  const held = new Map();
  let queue = Promise.resolve();

  /** One call at a time, so that answers cannot overtake each other. @param {() => Promise<void>} work */
  function inTurn(work) {
    const done = queue.then(work).finally(() => form && show(form));
    queue = done.catch(() => {});
    return done;
  }

  /**
   * @param {unknown} slot
   * @param {Change} change
   */
  function submit(slot, change) {
    held.set(slot, change);
    if (form) show(form);
    void inTurn(async () => {
      // One that clashed with this may be good now, as when both the trigger and the target go down.
      if (await send(slot, change)) await sendAgain(Boolean);
    });
  }

  /**
   * @param {unknown} slot
   * @param {Change} change
   */
  async function send(slot, change) {
    if (held.get(slot) !== change) return false;
    try {
      form = await post('settings', { id: conversationId(), ...change.request() });
    } catch (error) {
      change.error = error;
      return false;
    }
    if (held.get(slot) === change) held.delete(slot);
    change.saved();
    return true;
  }

  /** @param {(error: unknown) => boolean} wanted */
  async function sendAgain(wanted) {
    for (const [slot, change] of [...held]) if (wanted(change.error)) await send(slot, change);
  }

  async function read() {
    /** @type {Form} */
    const next = await get('settings', { id: conversationId() });
    const values = (/** @type {Form | undefined} */ of, /** @type {unknown[]} */ keys) =>
      JSON.stringify(of?.fields.filter((field) => keys.includes(field.key)).map((field) => field.value));
    // A refusal no longer holds once a setting that it tells of has been changed elsewhere.
    for (const [slot, { error }] of held) {
      if (!(error instanceof Refusal) || isPassing(error)) continue;
      const keys = [slot, ...Object.entries(error.causes).flatMap(([key, { high }]) => [key, high])];
      if (values(form, keys) !== values(next, keys)) held.delete(slot);
    }
    form = next;
    await sendAgain(isPassing);
  }

  return { held, submit, refresh: () => inTurn(read) };
}
