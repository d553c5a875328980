// HTTP proxy and TLS trust settings for outbound requests.

import type { SecureContext } from 'node:tls';

/** Returns the URL of the proxy for `url`, or an empty string for a direct connection. */
export type ProxyResolver = (url: URL) => Promise<string>;

export interface HttpProxySettings {
  proxy?: string;
  /** Comma-separated hosts that bypass the proxy. */
  noProxy?: string;
}

let editorSettings: HttpProxySettings = {};
let secureContext: SecureContext | undefined;

/** `resolver` is set while the operating system's proxy settings are in use. */
export const systemProxy: { resolver?: ProxyResolver } = {};

export const isLoopbackUrl = (url: string): boolean =>
  /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])$/.test(URL.parse(url)?.hostname ?? '');

const PRIVATE_HOSTNAMES = [
  /^(10\.\d+|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+$/,
  // The shared address space, which Tailscale uses.
  /^100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.\d+\.\d+$/,
  /^\[f[cd][\da-f]{2}:/,
  /^[\w-]+$|\.(local|localhost|lan|internal|home\.arpa)$/,
];

/** Judges the host name alone, without resolving it. */
export const isPrivateNetworkUrl = (url: string): boolean =>
  PRIVATE_HOSTNAMES.some((pattern) => pattern.test(URL.parse(url)?.hostname ?? ''));

/** Overrides the proxy environment variables with the editor's settings, starting with the next request. */
export function setHttpProxySettings(settings: HttpProxySettings): void {
  editorSettings = settings;
}

/** Defaults the scheme to `http://`, because proxy variables often omit it. */
function getProxyUrl(variableName: string): string {
  const { env } = process;
  const value =
    editorSettings.proxy || env[variableName] || env[variableName.toUpperCase()] || env.all_proxy || env.ALL_PROXY;
  const url = value?.trim() ?? '';
  return url === '' || url.includes('://') ? url : `http://${url}`;
}

/** An empty URL means that no proxy is configured for that scheme. */
export const getHttpProxies = (): { httpProxy: string; httpsProxy: string; noProxy?: string } => ({
  httpProxy: getProxyUrl('http_proxy'),
  httpsProxy: getProxyUrl('https_proxy'),
  noProxy: editorSettings.noProxy || undefined,
});

/** Trusts Node's CA certificates (including `NODE_EXTRA_CA_CERTS`) and the operating system's. */
export function getSecureContext(): SecureContext {
  const tls = process.getBuiltinModule('node:tls');
  secureContext ??= tls.createSecureContext({
    ca: [...new Set([...tls.getCACertificates('default'), ...tls.getCACertificates('system')])],
  });
  return secureContext;
}
