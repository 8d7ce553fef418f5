// What fills the window now, against the three lines.
import { card, h, onResize, paint, svg, swatch } from '../dom.js';
import { count, percent, short, t } from '../words.js';

/** @import { Conversation, Lines } from '../types.js' */

const PARTS = /** @type {const} */ (['overhead', 'checkpoints', 'verbatim', 'protected']);
export const LINES = /** @type {const} */ (['target', 'trigger', 'ceiling']);
const BAR = { top: 6, height: 28 };
const LABEL_WIDTH = 104;

export function occupancy() {
  /** @type {Conversation | undefined} */
  let conversation;
  const model = h('span', { class: 'hint' });
  const body = h('div');
  onResize(body, () => conversation && update(conversation));

  /** @param {Conversation} next */
  function update(next) {
    conversation = next;
    const { occupancy: used, lines, window: size, hostTokens } = next;
    model.textContent = next.model;
    paint(body, [used, lines, size, hostTokens, body.clientWidth], () => [
      h(
        'p',
        { class: 'headline' },
        h('strong', {}, count(used.total)),
        h(
          'span',
          {},
          size ? t('window.of', { size, share: percent(used.total / size) }) : t('window.unknown'),
        ),
        hostTokens !== null &&
          h('span', { class: 'badge', title: t('window.host.about') }, t('window.host', { hostTokens })),
        lines && h('span', { class: 'room' }, room(used.history, lines)),
      ),
      size !== null && bar(next, Math.max(size, used.total), body.clientWidth),
      h(
        'div',
        { class: 'legend' },
        ...PARTS.map((part) =>
          swatch(part, t(`part.${part}`, { steps: used.protectedSteps }), h('b', {}, count(used[part]))),
        ),
        lines && h('span', { class: 'hint' }, t('window.history', { tokens: used.history })),
      ),
    ]);
  }

  return { update, element: card('window', t('window.title'), model, body) };
}

/**
 * @param {number} history
 * @param {Lines} lines
 */
function room(history, { trigger, ceiling }) {
  if (history > ceiling) return t('window.pastCeiling', { tokens: history - ceiling });
  if (history > trigger) return t('window.pastTrigger', { tokens: ceiling - history });
  return t('window.belowTrigger', { tokens: trigger - history });
}

/**
 * @param {Conversation} conversation
 * @param {number} whole The tokens that the bar's width stands for.
 * @param {number} width
 */
function bar({ occupancy: used, lines }, whole, width) {
  const scale = width / whole;
  const shape = { y: BAR.top, height: BAR.height };
  let filled = 0;
  const parts = PARTS.filter((part) => used[part]).map((part) => {
    const x = filled * scale;
    filled += used[part];
    const attributes = { ...shape, x, width: Math.max(1, used[part] * scale - 1), 'data-kind': part };
    return svg('rect', attributes, svg('title', {}, t(`part.${part}.about`)));
  });
  // The lines measure history, which begins where the overhead ends.
  const marks = lines
    ? LINES.map((name) => ({ name, tokens: lines[name], x: (used.overhead + lines[name]) * scale }))
    : [];
  const places = spread(
    marks.map((mark) => mark.x),
    LABEL_WIDTH,
    LABEL_WIDTH / 2,
    width - LABEL_WIDTH / 2,
  );
  const foot = BAR.top + BAR.height;
  return svg(
    'svg',
    { class: 'bar', width, height: foot + (lines ? 32 : 6) },
    svg('clipPath', { id: 'bar-shape' }, svg('rect', { ...shape, width, rx: 8 })),
    svg('g', { 'clip-path': 'url(#bar-shape)' }, svg('rect', { ...shape, width, class: 'track' }), ...parts),
    ...marks.map(({ name, tokens, x }, at) =>
      svg(
        'g',
        { class: 'line', 'data-kind': name },
        svg('title', {}, t(`line.${name}.about`, { tokens })),
        svg('path', { d: `M${x} 0V${foot + 4}L${places[at]} ${foot + 12}` }),
        svg(
          'text',
          { x: places[at], y: foot + 26, 'text-anchor': 'middle' },
          `${t(`line.${name}`)} `,
          svg('tspan', {}, short(tokens)),
        ),
      ),
    ),
  );
}

/**
 * Rising positions, moved as little as need be to lie a gap apart and within bounds.
 * @param {number[]} wanted
 * @param {number} gap
 * @param {number} least
 * @param {number} most
 */
export function spread(wanted, gap, least, most) {
  let previous = least - gap;
  return wanted.map((place, at) => {
    previous = Math.min(Math.max(place, previous + gap), most - gap * (wanted.length - 1 - at));
    return previous;
  });
}
