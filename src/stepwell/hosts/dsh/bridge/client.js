// Runs in DSH's web page: the Compaction tab and the plugin's card. Both frame the page that Python serves.
// Faults are drawn here, since with the sidecar down there is no page.
/** @import { Context, Json } from './types.js' */
/** @typedef {{ problem: string, fix: string, log: string, advice?: 'reinstall' | 'upgrade' | 'diagnose' }} Fault */
/** @typedef {{ up: boolean, fault?: Fault | null, notice?: string }} Health */

/** @type {Json} */ (window).__ModuleLoader__.load({
  id: 'dsh-stepwell',
  /** @param {(name: string) => Json} load */
  factory(load) {
    const { createElement: h, useEffect, useState } = load('react');

    // Relative, since DSH Desktop has a scheme of its own.
    const ROUTES = 'api/stepwell/';
    const POLL_MS = 2000;
    const WORDS = {
      en: {
        tab: 'Compaction',
        down: 'Stepwell is not running',
        troubled: 'Stepwell has a problem',
        meanwhile: 'Your conversation is safe. DSH’s own compaction is in use meanwhile.',
        unreachable: 'DSH does not answer for Stepwell. Check that it is running, and reload this page.',
        log: 'Log: ',
        advice: {},
      },
      zh: {
        tab: '压缩',
        down: 'Stepwell 未在运行',
        troubled: 'Stepwell 遇到了问题',
        meanwhile: '对话不受影响，期间由 DSH 自带的压缩接管。',
        unreachable: 'DSH 没有响应 Stepwell 的请求。请确认它仍在运行，然后刷新页面。',
        log: '日志：',
        advice: {
          reinstall: '请运行 `stepwell dsh install` 并重启 DSH；其余问题可用 `stepwell dsh doctor` 检查。',
          upgrade: '请升级 Stepwell，或改用它支持的 DSH 版本；`stepwell dsh doctor` 会给出具体版本。',
          diagnose: '如果反复出现，请运行 `stepwell dsh doctor`。',
        },
      },
    };
    const STYLES = {
      tab: {
        display: 'flex',
        flexDirection: 'column',
        boxSizing: 'border-box',
        height: '100%',
        paddingBottom: 'var(--dsh-composer-height, 152px)',
        mask: 'linear-gradient(to top, transparent, #000 16px) content-box',
      },
      frame: { display: 'block', flex: '1 1 auto', width: '100%', minHeight: 0, border: 0 },
      trouble: {
        padding: '12px 16px',
        border: '1px solid var(--dsw-alias-state-warn-primary)',
        borderRadius: 12,
        background: 'var(--dsw-alias-state-warn-tertiary)',
        color: 'var(--dsw-alias-label-primary)',
        fontSize: 13,
        lineHeight: '22px',
        overflowWrap: 'anywhere',
      },
      aside: { color: 'var(--dsw-alias-label-secondary)' },
      code: { fontFamily: 'var(--ds-font-family-code)', fontWeight: 600 },
    };

    /** @param {string} id @returns {Health | undefined} */
    function useHealth(id) {
      const [health, setHealth] = useState();
      useEffect(() => {
        let [timer, mounted] = [0, true];
        const poll = async () => {
          if (!document.hidden) {
            const found = await fetch(`${ROUTES}health?${new URLSearchParams({ id })}`)
              .then((response) => (response.ok ? response.json() : { up: false }))
              .catch(() => ({ up: false }));
            if (mounted) setHealth(found);
          }
          if (mounted) timer = window.setTimeout(poll, POLL_MS);
        };
        void poll();
        return () => {
          mounted = false;
          clearTimeout(timer);
        };
      }, [id]);
      return health;
    }

    /** @param {string} text Commands stand between backticks. @param {object} [style] */
    function line(text, style) {
      const parts = text
        .split('`')
        .map((part, at) => (at % 2 ? h('code', { style: STYLES.code }, part) : part));
      return h('div', { style }, ...parts);
    }

    /** @param {Health} health @param {Json} words @param {string} margin */
    function trouble({ up, fault, notice }, words, margin) {
      if (up && !fault && !notice) return null;
      const lines = fault
        ? [
            line(fault.problem),
            line(words.advice[fault.advice ?? ''] ?? fault.fix),
            line(words.meanwhile, STYLES.aside),
            fault.log && line(words.log + fault.log, STYLES.aside),
          ]
        : [line(notice || words.unreachable)];
      const title = h('strong', {}, up ? words.troubled : words.down);
      return h('div', { role: 'alert', style: { ...STYLES.trouble, margin } }, title, ...lines);
    }

    /** @param {Context} ctx */
    function apply(ctx) {
      const words = () => (ctx.get('locale')?.getSnapshot().active.startsWith('zh') ? WORDS.zh : WORDS.en);
      /** @param {Record<string, string>} query */
      const frame = (query) => {
        const src = `${ROUTES}index.html?${new URLSearchParams(query)}`;
        return h('iframe', { key: src, src, title: 'Stepwell', style: STYLES.frame });
      };

      /** @param {{ sessionId: string }} props */
      function Tab({ sessionId }) {
        const health = useHealth(sessionId);
        // With this attribute DSH gives a view the whole height, and floats its composer over the end.
        return h(
          'div',
          { 'data-conversation-composer-overlay': '', style: STYLES.tab },
          health && trouble(health, words(), '16px 24px 0'),
          health?.up && frame({ id: sessionId }),
        );
      }

      function Card() {
        const health = useHealth('');
        return h(
          'div',
          {},
          health && trouble(health, words(), '0 0 16px'),
          health?.up && frame({ card: '' }),
        );
      }

      const tab = { name: 'conversation.view', id: 'stepwell', order: 20, label: () => words().tab };
      const card = { name: 'plugins.bundle.config', key: 'dsh-stepwell' };
      ctx.slots.inject(tab.name, () => ctx.slots.register(tab, Tab));
      ctx.slots.inject(card.name, () => ctx.slots.register(card, Card));
    }

    return { inject: ['slots'], apply };
  },
});
