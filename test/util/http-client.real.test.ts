import { afterAll, beforeEach, expect, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { startProxyProcess } from '../support/proxy.ts';
import { startTlsTunnelProxy } from '../support/tls-tunnel.ts';

// A reserved name, reachable only through the corporate proxy.
const HOSTNAME = 'provider.test';

const fake = await startFakeProvider('gemini');
const { port, tlsPort, certificateFile, tunnels } = await startTlsTunnelProxy(HOSTNAME, new URL(fake.url).port);
const proxyUrl = `http://name:p%40ss@127.0.0.1:${port}`;
const proxyEnvironment = { https_proxy: proxyUrl, http_proxy: proxyUrl, no_proxy: '', NO_PROXY: '' };

afterAll(fake.close);
beforeEach(() => {
  tunnels.length = 0;
});

async function sendMessage(env) {
  const proxy = await startProxyProcess({
    env: { ...fake.env, ...proxyEnvironment, ROUNDHOUSE_GEMINI_BASE_URL: `https://${HOSTNAME}`, ...env },
  });
  const body = JSON.stringify({ model: 'default', max_tokens: 9, messages: [{ role: 'user', content: 'Hi' }] });
  const response = await fetch(`${proxy.url}/v1/messages`, {
    method: 'POST',
    headers: { 'x-api-key': proxy.token },
    body,
  });
  return response.json().finally(proxy.stop);
}

// On Linux, SSL_CERT_FILE names the system trust store.
const TRUST_VARIABLES = ['NODE_EXTRA_CA_CERTS', ...(process.platform === 'linux' ? ['SSL_CERT_FILE'] : [])];

test.each(TRUST_VARIABLES)('tunnels through an authenticated proxy whose CA is in %s', async (variable) => {
  expect(await sendMessage({ [variable]: certificateFile })).toMatchObject({ content: [{ text: 'Done.' }] });
  expect(tunnels).toContainEqual({ url: `${HOSTNAME}:443`, authorization: `Basic ${btoa('name:p@ss')}` });
});

test('rejects an untrusted CA with an error that names NODE_EXTRA_CA_CERTS', async () => {
  expect((await sendMessage()).error.message).toMatch(/certificate.*NODE_EXTRA_CA_CERTS/);
});

test.each(TRUST_VARIABLES)(
  'bypasses the proxy for loopback, and verifies the certificate against %s',
  async (variable) => {
    const env = { ROUNDHOUSE_GEMINI_BASE_URL: `https://127.0.0.1:${tlsPort}` };
    expect(await sendMessage({ ...env, [variable]: certificateFile })).toMatchObject({ content: [{ text: 'Done.' }] });
    expect((await sendMessage(env)).error.message).toContain('certificate');
    expect(tunnels).toEqual([]);
  },
);
