import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { httpFetch } from '../../src/util/http-client.ts';
import { systemProxy } from '../../src/util/network-settings.ts';
import { matchesHost, parseMacSettings, parseWindowsSettings } from '../../src/util/system-proxy.ts';
import { startProxyProcess } from '../support/proxy.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const NO_PROXY_VARIABLES = Object.fromEntries(
  ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'].flatMap((name) => [
    [name, ''],
    [name.toUpperCase(), ''],
  ]),
);

async function startServer(handleRequest) {
  const server = createServer(handleRequest).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Returns a URL that resets direct connections, and the variables of a GNOME desktop that has a proxy for it. */
async function startCompanyNetwork(mode) {
  const blockedPort = await startServer((request) => request.socket.resetAndDestroy());
  const proxyPort = await startServer((request, response) =>
    response.end(JSON.stringify({ data: [{ id: request.url }] })),
  );
  const pacPort = await startServer((_request, response) =>
    response.end(`function FindProxyForURL(url) {
      return shExpMatch(url, "*:${blockedPort}/*") ? "PROXY 127.0.0.1:${proxyPort}; DIRECT" : "DIRECT";
    }`),
  );
  const directory = createTempDirectory({
    gsettings: `#!/bin/sh
cat <<END
org.gnome.system.proxy autoconfig-url 'http://127.0.0.1:${pacPort}/proxy.pac'
org.gnome.system.proxy ignore-hosts ['localhost', '*.example']
org.gnome.system.proxy mode '${mode}'
org.gnome.system.proxy.http host '127.0.0.1'
org.gnome.system.proxy.http port ${mode === 'manual' ? proxyPort : blockedPort}
END`,
  });
  chmodSync(path.join(directory, 'gsettings'), 0o755);
  // The IPv4-mapped form reaches the local server, but is not exempt from proxies as loopback is.
  const url = `http://[::ffff:7f00:1]:${blockedPort}/v1`;
  return { url, env: { ...NO_PROXY_VARIABLES, PATH: `${directory}:${process.env.PATH}` } };
}

const testOnLinux = test.runIf(process.platform === 'linux');

testOnLinux.each(['manual', 'auto'])('a provider is reached through the system proxy in mode %s', async (mode) => {
  const { url, env } = await startCompanyNetwork(mode);
  const settings = { provider: 'company', providers: { company: { baseUrl: url, defaultModel: 'a' } } };
  const proxy = await startProxyProcess({ env, settings });
  onTestFinished(proxy.stop);
  const response = await fetch(`${proxy.url}/roundhouse/models?provider=company`, {
    headers: { 'x-api-key': proxy.token },
  });
  expect(await response.json(), proxy.log()).toMatchObject([{ model: `${url}/models` }]);
});

testOnLinux('httpFetch uses the system proxy only while it is enabled', async () => {
  onTestFinished(() => {
    vi.unstubAllEnvs();
    systemProxy.resolver = undefined;
  });
  const fetchInMode = async (mode) => {
    const { url, env } = await startCompanyNetwork(mode);
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    return (await httpFetch(url)).status;
  };
  await expect(fetchInMode('none')).rejects.toThrow('fetch failed');
  expect(await fetchInMode('manual')).toBe(200);
});

test('the output of scutil gives the enabled proxies and the exceptions', () => {
  const output = `<dictionary> {
  ExceptionsList : <array> {
    0 : *.local
  }
  HTTPEnable : 0
  HTTPSEnable : 1
  HTTPSPort : 8443
  HTTPSProxy : proxy.example
  ProxyAutoConfigEnable : 0
  ProxyAutoConfigURLString : http://old.example/proxy.pac
}`;
  expect(parseMacSettings(output)).toEqual({ httpsProxy: 'proxy.example:8443', bypassPatterns: ['*.local'] });
});

test.each([
  ['0x1', 'a:1', { httpProxy: 'a:1', httpsProxy: 'a:1' }],
  ['0x1', 'http=a:1;https=b:2', { httpProxy: 'a:1', httpsProxy: 'b:2' }],
  ['0x0', 'a:1', {}],
])('the Windows registry values ProxyEnable %s and ProxyServer %s give %j', (enable, server, expected) => {
  const output = `    ProxyEnable    REG_DWORD    ${enable}\r\n    ProxyServer    REG_SZ    ${server}\r\n    ProxyOverride    REG_SZ    *.corp;<local>\r\n`;
  expect(parseWindowsSettings(output)).toEqual({ ...expected, bypassPatterns: ['*.corp', '<local>'] });
});

test.each([
  ['192.168.0.0/16', '192.168.1.20', true],
  ['192.168.0.0/16', '192.169.1.20', false],
  ['10/8', '10.1.2.3', true],
  ['fc00::/7', '[fd12::1]', true],
  ['0.0.0.0/0', 'server.example', false],
  ['10.0.0.0/99', '10.0.0.0', false],
  ['server.example/8', 'server.example', false],
  ['*.example', 'server.example', true],
])('whether the proxy exception %s matches the host %s is %s', (pattern, hostname, expected) => {
  expect(matchesHost(pattern, hostname)).toBe(expected);
});
