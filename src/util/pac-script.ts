// Evaluates a proxy auto-configuration (PAC) script. It comes from the network, so it runs in QuickJS, without access
// to this process.

import { readFile } from 'node:fs/promises';
import { getQuickJS } from '@tootallnate/quickjs-emscripten';
import { createPacResolver } from 'pac-resolver';
import type { ProxyResolver } from './network-settings.ts';

const DOWNLOAD_TIMEOUT_MS = 5000;
/** The first entry of a result that is supported. SOCKS proxies are not. */
const SUPPORTED_ENTRY = /(?:^|;)\s*(DIRECT|PROXY|HTTPS?)\b\s*([^;\s]*)/i;

export async function loadPacResolver(scriptUrl: URL): Promise<ProxyResolver> {
  const findProxyForUrl = createPacResolver(await getQuickJS(), await readScript(scriptUrl));
  return async ({ origin }) => {
    const [, type, address] = SUPPORTED_ENTRY.exec(await findProxyForUrl(`${origin}/`)) ?? [];
    return address ? `${type?.toUpperCase() === 'HTTPS' ? 'https' : 'http'}://${address}` : '';
  };
}

async function readScript(url: URL): Promise<string> {
  if (url.protocol === 'file:') return readFile(url, 'utf8');
  // The global `fetch` bypasses the proxy that this script is to choose.
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}.`);
  return response.text();
}
