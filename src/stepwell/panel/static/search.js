// Search over the whole history, of one conversation or of all.
import { get, Refusal } from './api.js';
import { h, paint } from './dom.js';
import { withMarks } from './messages.js';
import { go, place } from './place.js';
import { queryField } from './query.js';
import { explain, t } from './words.js';

/** @import { Hit } from './types.js' */

const KINDS = ['exact', 'complete', 'partial', 'near'];

export function search() {
  let [shown, sought] = ['', ''];
  const field = queryField('q');
  const summary = h('p', { class: 'hint', role: 'status' });
  const groups = h('div', { class: 'stack' });

  /** @param {string} version Of what is searched. Hits are sought again when it changes. */
  async function refresh(version) {
    const { id, q: query } = place();
    const about = t(id ? 'search.about' : 'search.all.about');
    field.show(t(id ? 'search.label' : 'search.all.label'));
    if (shown !== id) show(id, [], about);
    const mine = JSON.stringify([id, query, version]);
    if (mine === sought) return;
    sought = mine;
    try {
      /** @type {Hit[] | ''} */
      const hits = query.trim() && (await get(id ? 'search' : 'search-all', { id, query }));
      if (mine === sought) show(id, hits || [], hits ? verdict(hits) : about);
    } catch (error) {
      if (mine !== sought) return;
      sought = '';
      show(id, [], error instanceof Refusal && error.status === 404 ? t('search.none') : explain(error));
    }
  }

  /**
   * @param {string} id
   * @param {Hit[]} hits
   * @param {string} said
   */
  function show(id, hits, said) {
    shown = id;
    if (summary.textContent !== said) summary.textContent = said;
    paint(groups, hits, () =>
      KINDS.map((kind) => {
        const alike = hits.filter((hit) => kindOf(hit) === kind);
        const heading = h('h2', {}, t(`search.${kind}`, { hits: alike.length }));
        const list = h('ol', { class: 'hits' }, ...alike.map(row));
        return alike.length > 0 && h('section', { 'data-match': kind }, heading, list);
      }),
    );
  }

  return { refresh, element: h('div', { class: 'search' }, field.element, summary, groups) };
}

/** @param {Hit} hit */
function kindOf({ exact, complete, marked }) {
  if (exact || complete) return exact ? 'exact' : 'complete';
  return marked.pieces.length > 1 ? 'partial' : 'near';
}

/** @param {Hit[]} hits */
function verdict(hits) {
  if (!hits.length) return t('search.none');
  if (hits.some((hit) => hit.exact)) return t('search.found');
  return t(hits.some((hit) => hit.complete) ? 'search.notExact' : 'search.onlyPartial');
}

/** @param {Hit} hit */
function row({ conversation: of = '', title, folder, ref, block, speaker, marked }) {
  const where = block ? t('search.inBlock', { block }) : t('state.in context');
  const button = h(
    'button',
    { 'data-key': `${ref} ${of}`, click: () => go({ of, ref, block: block ?? '' }) },
    of && h('span', { class: 'source' }, h('b', {}, title ?? ''), h('span', {}, folder), h('span', {}, of)),
    h('code', {}, ref),
    h('span', { class: 'badge', 'data-kind': block ? 'merged' : 'in context' }, where),
    h('span', { class: 'speaker' }, t(`speaker.${speaker}`)),
    h('span', { class: 'snippet' }, ...withMarks(marked)),
  );
  return h('li', {}, button);
}
