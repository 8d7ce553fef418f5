// The switch between views.
import { h } from './dom.js';
import { t } from './words.js';

/**
 * @param {Record<string, { element: HTMLElement }>} views
 * @param {(name: string) => void} onShow
 */
export function tabs(views, onShow) {
  const all = Object.entries(views).map(([name, { element }]) => {
    const attributes = {
      id: `tab-${name}`,
      role: 'tab',
      'aria-controls': `view-${name}`,
      click: () => show(name),
    };
    Object.assign(element, { id: `view-${name}`, role: 'tabpanel', hidden: true });
    element.setAttribute('aria-labelledby', attributes.id);
    return { name, element, button: h('button', attributes, t(`view.${name}`)) };
  });

  /** @param {string} wanted The first view, if there is none of that name. */
  function show(wanted) {
    const chosen = all.find((tab) => tab.name === wanted) ?? all[0];
    for (const tab of all) {
      tab.element.hidden = tab !== chosen;
      tab.button.ariaSelected = String(tab === chosen);
      tab.button.tabIndex = tab === chosen ? 0 : -1;
    }
    if (chosen) onShow(chosen.name);
  }

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = step && all.at((all.findIndex((tab) => tab.button === event.target) + step) % all.length);
    if (!next) return;
    show(next.name);
    next.button.focus();
  }

  return {
    show,
    element: h('div', { class: 'tabs', role: 'tablist', keydown }, ...all.map((tab) => tab.button)),
  };
}
