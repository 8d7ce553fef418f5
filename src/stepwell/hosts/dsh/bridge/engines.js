// DSH's compaction engines stay mounted. On each instance we take over the decision, and keep the old one.
/** @import { Link } from './link.js' */
/** @import { Agent, Context, Engine, Json, Plan } from './types.js' */
import { expectMethods } from './host.js';

const ORIGINAL = Symbol.for('cordis.original');
/**
 * A newer engine answers a change of model with `compactPressure`, past `compactIfNeeded`: it prunes, waits for a
 * summary, or fails the turn, though our pre-step has fitted the history to the new window already
 * (packages/compaction/compaction-basic/src/index.ts; DSH's upgrade guide model-switch-compaction).
 */
const DECIDING = ['compactIfNeeded', 'compactPressure'];

export class Engines {
  /** Each engine as we found it. @type {Map<Engine, {config: Json, own: Json}>} */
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

  /** The engine's own configuration. @param {Engine} engine */
  config(engine) {
    return this.#native.get(engine)?.config;
  }

  /** What the engine keeps free of the window for this model, beyond the output. @param {Engine} engine @param {Link} link */
  headroom(engine, { selection, agent }) {
    const { provider, model } = selection ?? agent.session.requestHeader()?.config ?? agent.options;
    const config = this.config(engine);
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
    const config = this.config(engine);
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
      for (const method of DECIDING) delete engine[method];
      Object.assign(engine, own, { config });
    }
    this.#native.clear();
  }

  /** @param {Engine} engine */
  #takeOver(engine) {
    expectMethods(engine, 'compaction', ['compactIfNeeded', 'summarize']);
    const { config } = engine;
    const taken = DECIDING.filter((method) => typeof engine[method] === 'function');
    const own = Object.fromEntries(
      taken.filter((method) => Object.hasOwn(engine, method)).map((method) => [method, engine[method]]),
    );
    this.#native.set(engine, { config, own });
    const { linkOf } = this;
    const configs = this.#configs;
    for (const method of taken) {
      const decide = engine[method];
      engine[method] = async function (/** @type {Agent} */ agent, /** @type {Json[]} */ ...rest) {
        if (linkOf(agent)?.delegated === false) return null;
        engine.config = configs.get(agent.session) ?? config;
        return decide.call(this, agent, ...rest);
      };
    }
  }
}
