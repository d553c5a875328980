import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as readStreamText } from 'node:stream/consumers';
import { setImmediate as waitForNextTick } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { httpFetch, httpRequest } from '../../src/util/http-client.ts';
import { setHttpProxySettings } from '../../src/util/network-settings.ts';

async function startServer(handleRequest) {
  const server = createServer(handleRequest).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function requestText(url, options = {}) {
  const { body } = await httpRequest({ url: new URL(url), method: 'GET', headers: {}, ...options });
  return readStreamText(body);
}

const fetchText = async (url, options) => (await httpFetch(url, options)).text();

/** Returns the URL of a server that has one idle keep-alive connection, and resets it on the next request. */
async function startResettingServer() {
  let requestCount = 0;
  const url = await startServer((request, response) =>
    ++requestCount === 2 ? request.socket.destroy() : response.end(`request ${requestCount}`),
  );
  await requestText(url);
  await waitForNextTick();
  return url;
}

test.each([
  ['httpFetch', fetchText],
  ['httpRequest', requestText],
])('%s bypasses the configured HTTP proxy for loopback', async (_name, getText) => {
  setHttpProxySettings({ proxy: await startServer((_request, response) => response.end('proxied')) });
  onTestFinished(() => setHttpProxySettings({}));
  expect(await getText(await startServer((_request, response) => response.end('direct')))).toBe('direct');
});

test('httpRequest resends once when a reused connection is reset', async () => {
  expect(await requestText(await startResettingServer())).toBe('request 3');
});

test('httpRequest rejects on that reset if retryOnConnectionReset is false', async () => {
  const response = requestText(await startResettingServer(), { retryOnConnectionReset: false });
  await expect(response).rejects.toMatchObject({ code: 'ECONNRESET' });
});

test('httpRequest rejects when its signal aborts', async () => {
  const controller = new AbortController();
  const url = await startServer(() => controller.abort());
  await expect(requestText(url, { signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' });
});

test('httpFetch rejects after inactivityTimeoutMs without response headers', async () => {
  const response = fetchText(await startServer(() => {}), { inactivityTimeoutMs: 50 });
  await expect(response).rejects.toMatchObject({ cause: { code: 'UND_ERR_HEADERS_TIMEOUT' } });
});
