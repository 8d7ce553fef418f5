// A field whose words are part of the place.
import { h } from './dom.js';
import { amend, place } from './place.js';

const PAUSE_MS = 200;
/** A Chinese character takes nine bytes of an address, and a request line holds about 8,000. */
const LONGEST = 400;

/** @param {'q' | 'filter'} name */
export function queryField(name) {
  let timer = 0;
  const element = h('input', { type: 'search', class: 'query', maxlength: LONGEST, input, blur: keep });

  function input() {
    clearTimeout(timer);
    timer = window.setTimeout(keep, PAUSE_MS);
  }

  function keep() {
    if (!timer) return;
    clearTimeout(timer);
    timer = 0;
    amend({ [name]: element.value, ...(name === 'filter' && { page: '' }) });
  }

  /** @param {string} label */
  function show(label) {
    element.placeholder = element.ariaLabel = label;
    if (!timer && element.value !== place()[name]) element.value = place()[name];
  }

  return { element, show };
}
