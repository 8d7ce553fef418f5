// The frame of the page: which conversation, which view, and keeping them fresh.
import { actionBar } from './actions.js';
import { get, Refusal } from './api.js';
import { h, paint } from './dom.js';
import { embedded, fitFrame, followHost, switchLanguage } from './host.js';
import { inspector } from './inspector.js';
import { overview } from './overview/overview.js';
import { search } from './search.js';
import { settings } from './settings/form.js';
import { tabs } from './tabs.js';
import { explain, t, when } from './words.js';

/** @import { Conversation, Listing } from './types.js' */

const POLL_MS = 1000;
const POLLS_PER_LISTING = 5;

const query = new URLSearchParams(location.search);
let id = query.get('id') ?? '';

followHost();
if (query.has('card')) await showCard();
else showPage();

/** The plugin's configuration card. Its ratios are worked out for the most recent conversation. */
async function showCard() {
  const form = settings(() => id);
  document.body.append(h('main', {}, form.element));
  fitFrame();
  id = (await get('conversations').catch(() => []))[0]?.id ?? '';
  await form.load();
}

function showPage() {
  /** @type {Conversation | null} */
  let conversation = null;
  let polls = 0;

  const actions = actionBar(refresh);
  const reader = inspector(actions);
  const views = {
    overview: overview(actions, reader),
    search: search(() => id, reader),
    settings: settings(() => id),
  };
  const switcher = tabs(views, (name) => {
    remember('view', name);
    if (name === 'settings') void views.settings.load();
  });
  const trouble = h('div', { class: 'banner', role: 'alert' });
  const picker = h('select', { 'aria-label': t('page.conversation'), hidden: true, change: choose });
  const brand = h('h1', {}, h('img', { src: 'icon.svg', alt: '' }), 'Stepwell');
  const language = h('button', { class: 'quiet', click: switchLanguage }, t('page.otherLanguage'));

  document.body.append(
    embedded ? '' : h('header', { class: 'masthead' }, brand, picker, language),
    h('div', { class: 'toolbar' }, switcher.element, actions.element),
    h('main', {}, trouble, ...Object.values(views).map((view) => view.element)),
    reader.element,
    ...actions.overlays,
  );
  void refresh().then(() => {
    switcher.show(query.get('view') ?? '');
    setTimeout(poll, POLL_MS);
  });

  async function poll() {
    if (!document.hidden) await refresh();
    setTimeout(poll, POLL_MS);
  }

  async function refresh() {
    try {
      if (!embedded && (!id || polls++ % POLLS_PER_LISTING === 0)) list(await get('conversations'));
      const asked = id;
      const [found, sweeps] = await Promise.all([read(asked), get('sweeps', { id: asked })]);
      if (asked !== id) return;
      if (found !== conversation || !found) {
        conversation = found;
        for (const part of [actions, reader, views.overview]) part.update(found);
      }
      views.overview.showSweeps(sweeps);
      trouble.textContent = '';
    } catch (error) {
      if (trouble.textContent !== explain(error)) trouble.textContent = explain(error);
    }
  }

  /**
   * @param {string} name
   * @returns {Promise<Conversation | null>} The one in hand, if nothing has changed.
   */
  async function read(name) {
    const held = conversation?.id === name ? conversation : null;
    try {
      const found = name ? await get('conversation', { id: name, seen: held?.version ?? '' }) : null;
      return held && found.version === held.version ? held : found;
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return null;
      throw error;
    }
  }

  /** @param {Listing[]} listing */
  function list(listing) {
    if (!listing.some((one) => one.id === id)) id = listing[0]?.id ?? '';
    picker.hidden = !listing.length;
    if (document.activeElement === picker) return; // New options would close the open list.
    paint(picker, listing, () =>
      listing.map((one) =>
        h('option', { value: one.id }, `${one.title || one.id} · ${one.host} · ${when(one.updated * 1000)}`),
      ),
    );
    picker.value = id;
  }

  function choose() {
    id = picker.value;
    remember('id', id);
    views.search.clear();
    if (!views.settings.element.hidden) void views.settings.load();
    void refresh();
  }
}

/**
 * In the address, so that a reload comes back to it.
 * @param {string} name
 * @param {string} value
 */
function remember(name, value) {
  const address = new URL(location.href);
  address.searchParams.set(name, value);
  history.replaceState(null, '', address);
}
