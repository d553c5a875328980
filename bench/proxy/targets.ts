// Starts each proxy under test: Roundhouse, claude-code-router 2, the gateway inside claude-code-router 3, and a bare relay.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { connect, createServer } from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { cliPath } from '../../test/support/cli.ts';
import { createTempDirectory } from '../../test/support/temporary-directory.ts';
import { installNpmTool } from '../../test/support/tool-cache.ts';

const TOKEN = 'bench-token';
const MODELS = { gemini: 'gemini-3.8-flash', openrouter: 'deepseek/deepseek-v4.1-flash' };
const PATHS = { gemini: '/v1beta/models/', openrouter: '/api/v1/chat/completions' };

/** Each returns the arguments and environment that serve `provider`, at the URL `upstream`, on `port`. */
export const PROXY_TARGETS = {
  roundhouse: (provider, upstream, port) => ({
    args: [cliPath, 'proxy', '--port', port, '--provider', provider, '--model', MODELS[provider]],
    env: {
      ROUNDHOUSE_HOME: createTempDirectory(),
      NODE_COMPILE_CACHE: process.env.ROUNDHOUSE_HOME,
      ROUNDHOUSE_TOKEN: TOKEN,
      GEMINI_API_KEY: 'key',
      OPENROUTER_API_KEY: 'key',
      ROUNDHOUSE_GEMINI_BASE_URL: upstream,
      ROUNDHOUSE_OPENROUTER_BASE_URL: `${upstream}/api/v1`,
    },
  }),
  router(provider, upstream, port) {
    const model = MODELS[provider];
    const entry = { name: provider, api_base_url: upstream + PATHS[provider], api_key: 'key', models: [model] };
    const Providers = [{ ...entry, transformer: { use: [provider] } }];
    const config = {
      PORT: Number(port),
      APIKEY: TOKEN,
      LOG: false,
      Providers,
      Router: { default: `${provider},${model}` },
    };
    const installed = installNpmTool('@musistudio/claude-code-router@2.0.0');
    return {
      args: [path.join(installed, 'node_modules/@musistudio/claude-code-router/dist/cli.js'), 'start'],
      env: { HOME: createTempDirectory({ '.claude-code-router/config.json': JSON.stringify(config) }) },
    };
  },
  gateway(provider, upstream, port) {
    const baseurl = `${upstream}/api/v1`;
    const entry = {
      name: provider,
      type: 'openai_chat_completions',
      baseurl,
      apikey: 'key',
      models: [MODELS[provider]],
    };
    const config = { host: '127.0.0.1', port: Number(port), Providers: [entry] };
    const home = createTempDirectory({ 'gateway.json': JSON.stringify(config) });
    const installed = installNpmTool('@the-next-ai/ai-gateway@1.0.21');
    return {
      args: [path.join(installed, 'node_modules/@the-next-ai/ai-gateway/dist/index.js')],
      env: { HOME: home, GATEWAY_CONFIG_PATH: path.join(home, 'gateway.json') },
    };
  },
  relay: (provider, upstream, port) => ({
    args: [path.join(import.meta.dirname, 'relay.mjs'), port, upstream + PATHS[provider]],
  }),
};

/** Returns the name under which the proxy `name` serves the model of `provider`. */
export function getModelName(name, provider, protocol) {
  if (name === 'gateway') return `${provider}/${MODELS[provider]}`;
  return protocol === 'messages' ? 'claude-sonnet-5-6' : MODELS[provider];
}

async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return String(port);
}

async function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  const outcome = await once(socket, 'connect').catch(() => undefined);
  socket.destroy();
  return outcome !== undefined;
}

export async function startProxyTarget(name, provider, upstream, flags = []) {
  const port = await findFreePort();
  const { args, env } = PROXY_TARGETS[name](provider, upstream, port);
  const startedAt = performance.now();
  const child = spawn(
    process.execPath,
    ['--expose-gc', '--import', new URL('resource-usage.mjs', import.meta.url).href, ...args, ...flags],
    {
      cwd: createTempDirectory(),
      env: { PATH: process.env.PATH, ...env },
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    },
  );
  const closed = once(child, 'close');
  while (!(await isListening(port))) {
    if (child.exitCode !== null) throw new Error(`${name} did not start.`);
    await delay(3);
  }
  const agent = new Agent({ keepAlive: true });
  const headers = { 'x-api-key': TOKEN, 'content-type': 'application/json', 'anthropic-version': '2023-06-01' };
  const options = { host: '127.0.0.1', port, method: 'POST', agent, headers };
  return {
    startMs: performance.now() - startedAt,
    /** With `disconnect`, closes the connection at the first byte of the response. */
    async post(body, { disconnect, protocol = 'messages' } = {}) {
      const [response] = await once(request({ ...options, path: `/v1/${protocol}` }).end(body), 'response');
      return disconnect ? void response.destroy() : text(response);
    },
    /** With `collect`, garbage is collected first. */
    async usage({ collect } = {}) {
      child.send({ collect });
      return (await once(child, 'message'))[0];
    },
    stop() {
      agent.destroy();
      child.kill();
      return closed;
    },
  };
}
