import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { anthropic } from './anthropic.ts';
import { gemini } from './gemini.ts';
import { compatible, lmstudio, ollama } from './local-servers.ts';
import { openrouter } from './openrouter.ts';
import { assertRequest, RequestRejectedError } from './protocol-helpers.ts';
import { VENDORS } from './vendors.ts';

const SERVICES = { anthropic, gemini, openrouter, compatible, ollama, lmstudio, ...VENDORS };
export const HOSTED_PROVIDERS = ['anthropic', 'gemini', 'openrouter'];
/** The agent's description of the workspace, which precedes the first user message. */
const ENVIRONMENT_BLOCK = /^<(environment[\w-]*)>\n(.*?)\n<\/\1>\n*/ms;

function sendJson(response, status, body, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

function sendError(service, response, { status, message = `Failed with ${status}`, ...rest }) {
  const { body, headers } = service.createErrorResponse({ status, message, ...rest });
  sendJson(response, status, body, headers);
}

async function sendResponse(service, response, recordedRequest, scriptEntry) {
  const fields = typeof scriptEntry === 'string' ? { text: scriptEntry } : scriptEntry;
  const usage = { input: Math.ceil(recordedRequest.bytes / 4), output: 20, cached: 0, ...fields.usage };
  const scriptedResponse = { calls: [], ...fields, usage };
  if (scriptedResponse.delayMs) await delay(scriptedResponse.delayMs, undefined, { signal: recordedRequest.signal });
  if (scriptedResponse.raw) return scriptedResponse.raw(response);
  if (scriptedResponse.error) return sendError(service, response, scriptedResponse.error);
  if (!recordedRequest.stream)
    return sendJson(response, 200, service.createResponse(scriptedResponse, recordedRequest));
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const frame of service.streamResponse(scriptedResponse, recordedRequest)) response.write(frame);
  response.end();
}

/**
 * Starts a fake server for the provider `name`, which rejects the requests that the real service rejects.
 *
 * `script` is a list of responses, or a function from a request to a response.
 * - request: `{body, json, headers, search, bytes, model, system, toolNames, environment, userTexts, lastText, toolResults, step, stream, signal}`
 * - response: text, or `{text, thinking, calls: [{name, input}], usage: {input, output, cached, cost}, delayMs, stop,
 *   error: {status, message, retryAfter, daily}, raw(response)}`
 *
 * `requests` records the valid requests, and `rejections` the error messages of the invalid ones.
 */
export async function startFakeProvider(name, script = () => 'Done.') {
  const service = SERVICES[name];
  const requests = [];
  const rejections = [];

  async function handleRequest(request, response, signal) {
    const url = new URL(request.url, 'http://fake');
    const rawBody = await buffer(request);
    service.authorize(request.headers, url);
    const metadata = service.handleMetadataRoute(url, rawBody.length);
    if (metadata) return sendJson(response, 200, metadata);
    const body = JSON.parse(rawBody);
    service.validateRequest(body, url);
    const parsed = service.parseRequest(body, url);
    const userTexts = parsed.userTexts.map((text) => text.replace(ENVIRONMENT_BLOCK, '')).filter(Boolean);
    const recordedRequest = {
      ...parsed,
      environment: ENVIRONMENT_BLOCK.exec(parsed.userTexts[0] ?? '')?.[2],
      userTexts,
      lastText: userTexts.at(-1),
      body,
      headers: request.headers,
      search: url.search,
      json: rawBody.toString(),
      bytes: rawBody.length,
      signal,
    };
    requests.push(recordedRequest);
    const scriptedResponse = Array.isArray(script) ? script[requests.length - 1] : await script(recordedRequest);
    assertRequest(scriptedResponse !== undefined, `The script has no response for request ${requests.length}.`);
    return sendResponse(service, response, recordedRequest, scriptedResponse);
  }

  const server = createServer((request, response) => {
    const disconnectController = new AbortController();
    response.on('close', () => response.writableFinished || disconnectController.abort());
    handleRequest(request, response, disconnectController.signal).catch((error) => {
      if (disconnectController.signal.aborted) return;
      const message = error instanceof RequestRejectedError ? error.message : error.stack;
      rejections.push(message);
      if (response.headersSent) response.destroy();
      else sendError(service, response, { status: error.status ?? 400, message });
    });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const closeServer = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url, key: service.key, env: service.createEnvironment(url), requests, rejections, close: closeServer };
}
