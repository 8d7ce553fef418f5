// DSH's compaction engines stay mounted. On each instance we take over two methods, and keep the old ones.
/** @import { Link } from './link.js' */
/** @import { Agent, Context, Engine, Json, Plan } from './types.js' */
import { AUTHOR } from './commit.js';
import { expectMethods } from './host.js';

const ORIGINAL = Symbol.for('cordis.original');
const TAKEN = ['compactIfNeeded', 'summarize'];

export class Engines {
  /** Each engine as we found it. @type {Map<Engine, {config: Json, summarize: Function, own: Json}>} */
  #native = new Map();
  /** An engine serves many sessions, and their models can have different lines. @type {WeakMap<Json, Json>} */
  #configs = new WeakMap();

  /** @param {Context} ctx @param {(agent: Agent) => Link | undefined} linkOf */
  constructor(ctx, linkOf) {
    this.ctx = ctx;
    this.linkOf = linkOf;
  }

  /** The agent's engine, taken over. In `web` each preset has its own, or none. @param {Agent} agent */
  of(agent) {
    const presets = agent.ctx && this.ctx.get('agentPresets'); // The sweep's copy of a session has no scope.
    const found = presets?.serviceFor(agent, 'compaction') ?? this.ctx.get('compaction');
    const engine = found?.[ORIGINAL] ?? found;
    if (engine && !this.#native.has(engine)) this.#takeOver(engine);
    return engine;
  }

  /** The engine's own configuration and summarizer. @param {Engine} engine */
  native(engine) {
    return /** @type {{config: Json, summarize: Function}} */ (this.#native.get(engine));
  }

  /** What the engine keeps free of the window for this model, beyond the output. @param {Engine} engine @param {Agent} agent */
  headroom(engine, agent) {
    const { provider, model } = agent.session.requestHeader()?.config ?? agent.options;
    const config = this.native(engine)?.config;
    const policy = config?.modelPolicies?.find(
      (/** @type {Json} */ found) => found.provider === provider && found.model === model,
    );
    return policy?.headroomTokens ?? config?.headroomTokens ?? 0;
  }

  /**
   * Apply our lines, or with none put back the engine's own. It reads `config` whole at each step;
   * `retainTokens`, and its own lines for a model, would beat ours.
   * @param {Engine} engine @param {Agent} agent @param {Plan['native']} lines
   */
  configure(engine, agent, lines) {
    const { config } = this.native(engine);
    const { thresholdRatio, retainRatio } = lines ?? {};
    const withoutLines = (/** @type {Json} */ policy) =>
      Object.fromEntries(Object.entries(policy).filter(([key]) => !/^(thresholdRatio|retain)/.test(key)));
    engine.config = config;
    if (thresholdRatio !== undefined) {
      const modelPolicies = (config.modelPolicies ?? []).map(withoutLines);
      engine.config = Object.freeze({ ...withoutLines(config), thresholdRatio, retainRatio, modelPolicies });
    }
    this.#configs.set(agent.session, engine.config);
  }

  release() {
    for (const [engine, { config, own }] of this.#native) {
      for (const method of TAKEN) delete engine[method];
      Object.assign(engine, own, { config });
    }
    this.#native.clear();
  }

  /** @param {Engine} engine */
  #takeOver(engine) {
    expectMethods(engine, 'compaction', [...TAKEN, 'compactRegion']);
    const { compactIfNeeded, summarize, config } = engine;
    const own = Object.fromEntries(
      TAKEN.filter((key) => Object.hasOwn(engine, key)).map((key) => [key, engine[key]]),
    );
    this.#native.set(engine, { config, summarize, own });
    const { linkOf } = this;
    const configs = this.#configs;
    engine.compactIfNeeded = async function (/** @type {Agent} */ agent, /** @type {Json[]} */ ...rest) {
      if (linkOf(agent)?.delegated === false) return null;
      engine.config = configs.get(agent.session) ?? config;
      return compactIfNeeded.call(this, agent, ...rest);
    };
    engine.summarize = async function (
      /** @type {Json} */ input,
      /** @type {Agent} */ agent,
      /** @type {Json} */ signal,
    ) {
      const text = linkOf(agent)?.prepared;
      return text
        ? { summary: [{ type: 'text', text }], ...AUTHOR }
        : summarize.call(this, input, agent, signal);
    };
  }
}
