import Anthropic from '@anthropic-ai/sdk';
import { listDescendants } from '../support/processes.ts';
import { startProxyProcess } from '../support/proxy.ts';

export const createUserMessage = (content) => ({ role: 'user', content });

/** Starts a proxy process on the ONNX model `model`, with an SDK client. `options` go to `startProxyProcess`. */
export async function startLocalProxy(model, options = {}) {
  const proxy = await startProxyProcess({ ...options, args: ['--provider', 'onnx', '--model', model] });
  const { messages } = new Anthropic({ baseURL: proxy.url, apiKey: proxy.token, maxRetries: 0 });
  const defaults = { model: 'claude-local', max_tokens: 200, temperature: 0, messages: [createUserMessage('Hello')] };
  return {
    ...proxy,
    createMessage: (request) => messages.create({ ...defaults, ...request }),
    streamMessage: (request) => messages.stream({ ...defaults, ...request }),
    getModelPids: () => listDescendants(proxy.pid).map(({ pid }) => pid),
  };
}
