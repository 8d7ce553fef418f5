// The daily sweep: when each host last ran it, what came of that, and when it runs next.
import { card, h, paint } from '../dom.js';
import { count, t, when } from '../words.js';

/** @import { Sweep, SweepResult, SweepRun } from '../types.js' */

export function sweeps() {
  const body = h('div', { class: 'stack' });

  /** @param {Sweep[]} hosts */
  function update(hosts) {
    const upcoming = hosts.map(next);
    paint(body, [hosts, upcoming], () =>
      hosts.length
        ? hosts.map(({ label, last }, at) =>
            h(
              'div',
              { class: 'stack' },
              hosts.length > 1 && h('h3', {}, label),
              h('dl', {}, ...fact('sweep.next', upcoming[at] ?? ''), ...fact('sweep.last', previous(last))),
              last && outcomes(last),
            ),
          )
        : [h('p', { class: 'hint' }, t('sweep.none'))],
    );
  }

  return { update, element: card('sweep', t('sweep.title'), null, body) };
}

/**
 * @param {string} key
 * @param {string} value
 */
const fact = (key, value) => [h('dt', {}, t(key)), h('dd', {}, value)];

/** @param {Sweep} sweep */
function next({ next: at, off }) {
  if (at === null) return t('sweep.off', { off });
  return at * 1000 <= Date.now() ? t('sweep.due') : when(at * 1000);
}

/** @param {SweepRun | null} run */
function previous(run) {
  return run ? `${when(run.at * 1000)} · ${t(`sweep.trigger.${run.trigger}`)}` : t('sweep.never');
}

/** @param {SweepRun} run */
function outcomes({ tally, results }) {
  const totals = Object.entries(tally).map(([outcome, number]) =>
    h(
      'span',
      { class: 'badge', 'data-outcome': outcome },
      `${t(`sweep.outcome.${outcome}`)} ${count(number)}`,
    ),
  );
  return h(
    'div',
    { class: 'stack' },
    totals.length ? h('div', { class: 'tally' }, ...totals) : h('p', { class: 'hint' }, t('sweep.empty')),
    results.length > 0 &&
      h('ul', { class: 'results', tabindex: 0, 'aria-label': t('sweep.last') }, ...results.map(row)),
  );
}

/** @param {SweepResult} result */
function row({ title, outcome, tokens, reason }) {
  const story = [t(`sweep.outcome.${outcome}`), tokens > 0 && t('sweep.freed', { tokens }), reason];
  return h(
    'li',
    {},
    h('p', { class: 'title', title }, title),
    h('p', { class: 'hint' }, story.filter(Boolean).join(' · ')),
  );
}
