// Originals to read, with more of them a click away.
import { get } from './api.js';
import { h } from './dom.js';
import { explain, t } from './words.js';

/** @import { Pinning } from './pinning.js' */
/** @import { Entry, Marked, Originals } from './types.js' */

/** @param {Marked} marked */
export function withMarks({ pieces, best }) {
  return pieces.map((piece, at) => (at % 2 ? h('mark', { class: at === best && 'best' }, piece) : piece));
}

/**
 * Each of its two functions fills the element, which is for one opening only.
 * @param {string} id The conversation.
 * @param {Pinning} pins
 */
export function messages(id, pins) {
  const element = h('div');

  /** @param {Entry} entry */
  function article({ ref, origin, text, said, marked }) {
    const speaker = h('h4', {}, t(`origin.${origin}`), h('span', {}, ref));
    return h(
      'article',
      { 'data-origin': origin, 'data-ref': ref, tabindex: -1 },
      h('header', {}, speaker, said && pins.toggle(said, ref)),
      h('pre', {}, ...(marked ? withMarks(marked) : [text])),
    );
  }

  /**
   * A button that gives way to what it loads. The focus goes to the nearest of that.
   * @param {'earlier' | 'more'} side
   * @param {string} ref
   * @param {() => Promise<HTMLElement[]>} load
   */
  function further(side, ref, load) {
    const problem = h('span', { class: 'problem', role: 'alert' });
    const click = async () => {
      try {
        const loaded = await load();
        if (!row.isConnected) return;
        row.replaceWith(...loaded);
        const nearest = loaded.at(side === 'earlier' ? -1 : 0);
        nearest?.focus({ preventScroll: true });
        nearest?.scrollIntoView({ block: side === 'earlier' ? 'end' : 'nearest' });
      } catch (error) {
        problem.textContent = explain(error);
      }
    };
    const button = h('button', { click }, t(`inspector.${side}`, { ref }));
    const row = h('p', { class: 'actions further' }, button, problem);
    return row;
  }

  /**
   * @param {string} first
   * @param {string} last
   * @returns {Promise<HTMLElement[]>}
   */
  async function page(first, last) {
    /** @type {Originals} */
    const { entries, next } = await get('originals', { id, first, last });
    return [...entries.map(article), ...(next ? [further('more', next, () => page(next, last))] : [])];
  }

  /**
   * @param {string} ref
   * @param {string} query
   * @param {'earlier' | 'more'} [only] The side of the message to show.
   * @returns {Promise<HTMLElement[]>}
   */
  async function near(ref, query, only) {
    /** @type {Originals} */
    const { entries, previous, next } = await get('around', { id, ref, query });
    const at = entries.findIndex((entry) => entry.marked);
    /** @type {(side: 'earlier' | 'more', from?: string | null) => HTMLElement[]} */
    const beyond = (side, from) => (from ? [further(side, from, () => near(from, '', side))] : []);
    const articles = entries.map(article);
    articles[at]?.classList.toggle('hit', !only);
    return [
      ...(only === 'more' ? [] : [...beyond('earlier', previous), ...articles.slice(0, at)]),
      ...articles.slice(at, at + 1),
      ...(only === 'earlier' ? [] : [...articles.slice(at + 1), ...beyond('more', next)]),
    ];
  }

  /** @param {Promise<HTMLElement[]>} loading */
  async function fill(loading) {
    element.append(...(await loading.catch((error) => [h('p', { class: 'problem' }, explain(error))])));
    const best = element.querySelector('.best');
    const hit = element.querySelector('.hit');
    if (hit instanceof HTMLElement) hit.focus({ preventScroll: true });
    (best ?? hit)?.scrollIntoView({ block: best ? 'center' : 'start' });
  }

  return {
    element,
    /** @type {(first: string, last: string) => Promise<void>} */
    showRange: (first, last) => fill(page(first, last)),
    /** @type {(ref: string, query: string) => Promise<void>} */
    showHit: (ref, query) => fill(near(ref, query)),
  };
}
