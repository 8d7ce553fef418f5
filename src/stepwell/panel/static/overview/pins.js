// The notes that stay in view through every commit.
import { card, h, paint } from '../dom.js';
import { has, t } from '../words.js';

/** @import { Conversation } from '../types.js' */

export function pins() {
  const body = h('div');

  /** @param {Conversation} conversation */
  function update({ pins: texts, host }) {
    const how = has(`pins.how.${host}`) ? t(`pins.how.${host}`) : '';
    paint(body, [texts, host], () => [
      texts.length
        ? h('ul', { class: 'pins' }, ...texts.map((text) => h('li', {}, text)))
        : h('p', { class: 'hint' }, t('pins.none', { how })),
    ]);
  }

  return { update, element: card('pins', t('pins.title'), null, body) };
}
