// The switch between views.
import { h } from './dom.js';
import { go } from './place.js';
import { t } from './words.js';

/** @param {Record<string, { element: HTMLElement }>} views */
export function tabs(views) {
  const all = Object.entries(views).map(([name, { element }]) => {
    const attributes = {
      id: `tab-${name}`,
      role: 'tab',
      'aria-controls': `view-${name}`,
      click: () => go({ view: name }),
    };
    Object.assign(element, { id: `view-${name}`, role: 'tabpanel', hidden: true });
    element.setAttribute('aria-labelledby', attributes.id);
    return { name, element, button: h('button', attributes, t(`view.${name}`)) };
  });

  /**
   * @param {string[]} offered
   * @param {string} wanted The first, if it is not among them.
   * @returns {string} The one that is shown.
   */
  function show(offered, wanted) {
    const chosen = offered.includes(wanted) ? wanted : (offered[0] ?? '');
    for (const { name, element, button } of all) {
      element.hidden = name !== chosen;
      button.hidden = !offered.includes(name);
      button.ariaSelected = String(name === chosen);
      button.tabIndex = name === chosen ? 0 : -1;
    }
    return chosen;
  }

  function focus() {
    all.find((tab) => !tab.element.hidden)?.button.focus();
  }

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    const step = event.altKey ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const offered = all.filter((tab) => !tab.button.hidden);
    const at = offered.findIndex((tab) => tab.button === event.target);
    const next = step && offered.at((at + step) % offered.length);
    if (!next) return;
    go({ view: next.name });
    focus();
  }

  return {
    show,
    focus,
    element: h('div', { class: 'tabs', role: 'tablist', keydown }, ...all.map((tab) => tab.button)),
  };
}
