// Where the reader is. It lives in the address, so that Back and a reload return to it.
import './api.js'; // It takes the token out of the address first.
import { embedded } from './host.js';

/**
 * @typedef {object} Place What is not set is empty.
 * @property {string} id The conversation. With none, the views are about all of them.
 * @property {string} view
 * @property {string} filter Of the list.
 * @property {string} page
 * @property {string} q The query.
 * @property {string} block The open block,
 * @property {string} ref the open message,
 * @property {string} of and their conversation, when there is no `id`.
 */

const NAMES = ['id', 'view', 'filter', 'page', 'q', 'block', 'ref', 'of'];
export const NOTHING_OPEN = { block: '', ref: '', of: '' };

/** The page was opened just now, rather than reloaded or returned to. */
export const arrived = history.state === null;
/** DSH makes its frame anew at a reload, and whenever another of its tabs was in front. */
const KEPT = `stepwell-place:${place().id}`;
let follow = () => {};

/** @returns {Place} */
export function place() {
  const query = new URLSearchParams(location.search);
  return /** @type {Place} */ (Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ''])));
}

/** @param {() => void} listener Called now, and after each move. */
export function onMove(listener) {
  const kept = embedded && arrived && sessionStorage.getItem(KEPT);
  history.replaceState({}, '', kept || location.href);
  follow = () => {
    if (embedded) sessionStorage.setItem(KEPT, location.href);
    listener();
  };
  addEventListener('popstate', follow);
  follow();
}

/**
 * A step that Back undoes.
 * @param {Partial<Place>} changes
 */
export const go = (changes) => move('pushState', changes);

/**
 * A change within the step, as by typing.
 * @param {Partial<Place>} changes
 */
export const amend = (changes) => move('replaceState', changes);

/**
 * @param {'pushState' | 'replaceState'} how
 * @param {Partial<Place>} changes
 */
function move(how, changes) {
  const [from, to] = [place(), { ...place(), ...changes }];
  if (JSON.stringify(from) === JSON.stringify(to)) return;
  const query = new URLSearchParams(Object.entries(to).filter(([, value]) => value));
  history[how]({}, '', `?${query}`);
  follow();
}
