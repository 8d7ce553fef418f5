// The recall tools and the slash commands.
/** @import { Bridge } from './bridge.js' */
/** @import { Faults } from './faults.js' */
/** @import { Agent, Context, Json } from './types.js' */
import { warn } from './faults.js';
import { readJson } from './host.js';
import { PINS } from './link.js';

/**
 * Register under the plain name or, if another plugin has taken that, under one of our own.
 * @param {string} name @param {string} other @param {(name: string) => void} register
 */
function underAFreeName(name, other, register) {
  try {
    register(name);
  } catch (error) {
    register(other);
    warn(`${name} is taken (${error instanceof Error ? error.message : error}), so ours is ${other}.`);
  }
}

/** @param {Context} ctx @param {Bridge} bridge */
export function registerTools(ctx, bridge) {
  for (const tool of readJson('tools.json')) {
    const output = {
      schema: { type: 'string' },
      render: (/** @type {Json} */ _, /** @type {string} */ text) => [{ type: 'text', text }],
    };
    /** @param {Json} given @param {{agent: Agent}} call */
    const execute = async (given, { agent }) => {
      const { text } = await bridge.link(agent).ask('recall', { tool: tool.name, arguments: given ?? {} });
      return text.toWellFormed();
    };
    underAFreeName(tool.name, `stepwell_${tool.name}`, (name) =>
      ctx.tools.register({ ...tool, name, output, execute }),
    );
  }
}

/**
 * @param {Context} ctx
 * @param {{name: string, description: string, input?: {hint: string}}} command
 * @param {(agent: Agent, input: string, signal: AbortSignal) => Promise<string>} run Throws to refuse.
 */
export function registerCommand(ctx, command, run) {
  /** @param {Json} invocation */
  const handler = ({ agent, rawInput, signal }) =>
    run(agent, rawInput.trim(), signal).then(
      (text) => ({ kind: 'success', text }),
      (error) => ({ kind: 'error', text: error.message }),
    );
  const commands = ctx.get('commands');
  underAFreeName(command.name, `stepwell-${command.name}`, (name) =>
    commands?.register({ ...command, name, handler }),
  );
}

/** @param {Context} ctx @param {Bridge} bridge */
export function registerPins(ctx, bridge) {
  /** @param {string} method @returns {(agent: Agent, text: string) => Promise<string>} */
  const change = (method) => async (agent, text) => {
    const link = bridge.link(agent);
    const answer = await link.ask(method, { text });
    if (answer.refused) throw new Error(answer.refused);
    link.record(PINS, answer.record);
    return answer.text;
  };
  registerCommand(
    ctx,
    { name: 'pin', description: 'Keep a note in view for good', input: { hint: 'text' } },
    change('pin'),
  );
  registerCommand(
    ctx,
    { name: 'unpin', description: 'Remove a pin', input: { hint: 'number | all' } },
    change('unpin'),
  );
  registerCommand(ctx, { name: 'pins', description: 'List the pins' }, async (agent) => {
    const { pins } = bridge.link(agent).pins;
    return (
      pins.map((pin, index) => `${index + 1}. ${pin}`).join('\n') || 'No pins yet. Add one with /pin TEXT'
    );
  });
  // DSH appends this as a message when it changes, and again whenever a commit covers it.
  ctx.get('systemPrompt')?.context({
    name: 'stepwell:pins',
    order: 1000,
    required: true,
    interpolate: false,
    text: (/** @type {{agent?: Agent}} */ { agent }) => {
      try {
        return agent ? String(bridge.link(agent).pins.text ?? '') : '';
      } catch {
        return '';
      }
    },
  });
}

/** @param {Context} ctx @param {Faults} faults @param {() => Bridge | undefined} running */
export function registerStatus(ctx, faults, running) {
  registerCommand(
    ctx,
    { name: 'stepwell', description: 'Show what Stepwell last decided, or what is wrong' },
    async (agent) => {
      const link = running()?.link(agent);
      if (faults.current || !link || link.notice)
        throw new Error(`Stepwell: ${faults.describe() || link?.notice}`);
      const { text, problem } = await link.ask('status');
      if (problem) throw new Error(`Stepwell: ${problem}`);
      return text;
    },
  );
}

/** A command's result shows in the chat and never reaches the model. @param {Context} ctx @param {Agent} agent */
export function showStatus(ctx, agent) {
  if (agent.session.header.origin === 'subagent') return;
  ctx
    .get('commands')
    ?.execute(agent, '/stepwell', [], new AbortController().signal)
    .catch(() => {});
}
