// A DSH plugin for tests only: it lets dsh.py do, over 127.0.0.1, what a user does in the web page.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const name = 'test-driver';
export const inject = ['agents', 'sessions', 'commands'];

export function apply(ctx, { portFile }) {
  const never = new AbortController().signal;
  const controller = () => ctx.get('sessionController');
  const entry = (id) => [...ctx.get('loader').entries()].find(({ options }) => options.id === id);

  // To load the small library that locks a session, DSH's executable would unpack 80 MB that lie beside it.
  const { dlopen } = process;
  process.dlopen = (module, path, ...flags) => {
    if (!path.includes('node-addon-system')) return dlopen(module, path, ...flags);
    writeFileSync(`${portFile}.node`, readFileSync(path));
    return dlopen(module, `${portFile}.node`, ...flags);
  };

  async function agentOf(sessionId) {
    const live = ctx.agents.get(sessionId);
    if (live) return live;
    if (!controller())
      throw new Error(`${sessionId} is not live: in sdk, a session starts at its first prompt`);
    const { agent, error } = await controller().resolveAgent(sessionId);
    if (error) throw error;
    return agent;
  }

  const actions = {
    ready: () => Boolean(controller() && ctx.get('workspaceRegistry')),
    async create({ cwd, preset }) {
      const workspace = await ctx.get('workspaceRegistry').create(cwd);
      const created = await controller().create({
        workspaceId: workspace.id,
        agentPreset: preset ?? undefined,
      });
      return created.sessionId;
    },
    resume: async ({ sessionId }) => (await agentOf(sessionId)).id,
    async prompt({ sessionId, content }) {
      const agent = await agentOf(sessionId);
      const from = agent.session.seq;
      const ended = Promise.withResolvers();
      const stop = ctx.on('session/event', (session, event) => {
        if (session.id === sessionId && event.type === 'turn/end') ended.resolve();
      });
      try {
        await controller().prompt({ sessionId, content, requestId: randomUUID(), mode: 'queue' }, never);
        await ended.promise;
      } finally {
        stop();
      }
      await agent.whenIdle();
      return agent.session.snapshotEvents(from);
    },
    async command({ sessionId, line }) {
      const done = await ctx.commands.execute(await agentOf(sessionId), line, [], never);
      if (!done) throw new Error(`no such command: ${line}`);
      return done.result;
    },
    fork: async ({ sessionId }) => (await controller().fork({ sessionId })).sessionId,
    switchModel: (request) => controller().selectModel(request),
    cancel: async ({ sessionId }) => (await agentOf(sessionId)).cancel({ kind: 'user' }),
    async flush({ sessionId }) {
      const agent = ctx.agents.get(sessionId);
      if (agent) await ctx.sessions.flush(agent.session);
    },
    // These two pass a running `sdk` from one sandbox to the next.
    async moveIn({ environment, cwd, rows, plugin }) {
      for (const key of Object.keys(process.env)) if (!key.startsWith('PKG_')) delete process.env[key];
      Object.assign(process.env, environment);
      process.chdir(cwd);
      for (const { id, config } of rows) await entry(id).update({ config });
      // These read DSH_HOME as they start.
      for (const id of ['skill-filesystem', 'agent-instructions']) await entry(id).fiber.restart();
      await ctx.get('loader').await();
      if (plugin) await entry(name).parent.create(plugin);
      await ctx.get('loader').await();
    },
    async moveOut({ cwd }) {
      await entry('sdk-jsonrpc-server').fiber.restart(); // It closes every session, as at a shutdown.
      entry(name).parent.remove('stepwell');
      while (process.getActiveResourcesInfo().includes('ProcessWrap')) await sleep(10);
      process.chdir(cwd);
    },
  };

  const server = createServer(async (request, response) => {
    try {
      const value = await actions[request.url.slice(1)](await json(request));
      response.end(JSON.stringify({ value: value ?? null }));
    } catch (error) {
      response.end(JSON.stringify({ error: error?.stack ?? String(error) }));
    }
  });
  server.listen(0, '127.0.0.1', () => writeFileSync(portFile, String(server.address().port))).unref();
  ctx.effect(() => () => {
    server.close();
    server.closeAllConnections();
  });
}
