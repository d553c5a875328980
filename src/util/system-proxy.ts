// Reads the operating system's HTTP proxy settings: those of macOS, Windows or GNOME.

import { execFile } from 'node:child_process';
import { BlockList, isIP } from 'node:net';
import { promisify } from 'node:util';
import type { ProxyResolver } from './network-settings.ts';

interface SystemProxySettings {
  pacUrl?: string;
  /** `HOST:PORT`. */
  httpProxy?: string;
  httpsProxy?: string;
  /** Host name patterns, in which `*` is a wildcard, and address ranges in CIDR notation. */
  bypassPatterns: string[];
}

const TIMEOUT_MS = 5000;
const WINDOWS_SETTINGS_KEY = 'HKCU\\Software\\Microsoft\\Windows\\CurrentVersion\\Internet Settings';

/** Returns undefined if the system has no proxy. Rejects if its PAC script cannot be loaded. */
export async function loadSystemProxyResolver(): Promise<ProxyResolver | undefined> {
  // A system without a desktop has no program that reports these settings.
  const {
    pacUrl,
    httpProxy,
    httpsProxy,
    bypassPatterns = [],
  } = (await readSystemProxySettings().catch(() => undefined)) ?? {};
  if (pacUrl) return (await import('./pac-script.ts')).loadPacResolver(new URL(pacUrl));
  if (!httpProxy && !httpsProxy) return undefined;
  return async ({ protocol, hostname }) => {
    const proxy = protocol === 'https:' ? httpsProxy : httpProxy;
    return proxy && !bypassPatterns.some((pattern) => matchesHost(pattern, hostname)) ? `http://${proxy}` : '';
  };
}

/** `hostname` is as in a URL, where an IPv6 address has brackets. */
export function matchesHost(pattern: string, hostname: string): boolean {
  if (/\/\d+$/.test(pattern)) return isInSubnet(pattern, hostname.replace(/^\[|\]$/g, ''));
  if (pattern === '<local>') return !hostname.includes('.');
  const source = pattern
    .replace(/^\./, '*.')
    .replace(/[^\w*]/g, '\\$&')
    .replaceAll('*', '.*');
  return new RegExp(`^${source}$`, 'i').test(hostname);
}

function isInSubnet(cidr: string, address: string): boolean {
  const [prefix = '', prefixLength] = cidr.split('/');
  const family = prefix.includes(':') ? 'ipv6' : 'ipv4';
  // macOS omits trailing zero octets, as in `169.254/16`.
  const network = family === 'ipv6' ? prefix : `${prefix}.0.0.0`.split('.', 4).join('.');
  if (!isIP(network) || Number(prefixLength) > (family === 'ipv6' ? 128 : 32)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(prefixLength), family);
  return subnet.check(address, family);
}

async function readSystemProxySettings(): Promise<SystemProxySettings> {
  const readOutput = async (program: string, ...args: string[]): Promise<string> =>
    (await promisify(execFile)(program, args, { timeout: TIMEOUT_MS, windowsHide: true })).stdout;
  if (process.platform === 'darwin') return parseMacSettings(await readOutput('/usr/sbin/scutil', '--proxy'));
  if (process.platform === 'win32') {
    const registryTool = `${process.env.SystemRoot}\\System32\\reg.exe`;
    return parseWindowsSettings(await readOutput(registryTool, 'query', WINDOWS_SETTINGS_KEY));
  }
  return parseGnomeSettings(await readOutput('gsettings', 'list-recursively', 'org.gnome.system.proxy'));
}

export function parseMacSettings(output: string): SystemProxySettings {
  const getValue = (name: string): string | undefined => new RegExp(`^\\s*${name} : (.*)`, 'm').exec(output)?.[1];
  const getProxy = (scheme: string): string | undefined =>
    getValue(`${scheme}Enable`) === '1' ? `${getValue(`${scheme}Proxy`)}:${getValue(`${scheme}Port`)}` : undefined;
  return {
    pacUrl: getValue('ProxyAutoConfigEnable') === '1' ? getValue('ProxyAutoConfigURLString') : undefined,
    httpProxy: getProxy('HTTP'),
    httpsProxy: getProxy('HTTPS'),
    bypassPatterns: output.match(/(?<=^\s*\d+ : ).+/gm) ?? [],
  };
}

export function parseWindowsSettings(output: string): SystemProxySettings {
  const getValue = (name: string): string | undefined =>
    new RegExp(`^\\s*${name} +REG_\\w+ +(\\S.*)`, 'm').exec(output)?.[1]?.trim();
  // Either one server for all schemes, or a list such as `http=HOST:PORT;https=HOST:PORT`.
  const servers = getValue('ProxyEnable') === '0x1' ? (getValue('ProxyServer')?.split(';') ?? []) : [];
  const getProxy = (scheme: string): string | undefined =>
    servers
      .find((server) => server.startsWith(`${scheme}=`) || !server.includes('='))
      ?.replace(/^(\w+=)?(http:\/\/)?/, '');
  return {
    pacUrl: getValue('AutoConfigURL'),
    httpProxy: getProxy('http'),
    httpsProxy: getProxy('https'),
    bypassPatterns: getValue('ProxyOverride')?.split(';') ?? [],
  };
}

function parseGnomeSettings(output: string): SystemProxySettings {
  const getValue = (name: string): string =>
    new RegExp(`^org\\.gnome\\.system\\.proxy${name} '?(.*?)'?$`, 'm').exec(output)?.[1] ?? '';
  const getProxy = (scheme: string): string | undefined =>
    getValue(' mode') === 'manual' && getValue(`.${scheme} host`)
      ? `${getValue(`.${scheme} host`)}:${getValue(`.${scheme} port`)}`
      : undefined;
  return {
    pacUrl: getValue(' mode') === 'auto' ? getValue(' autoconfig-url') : undefined,
    httpProxy: getProxy('http'),
    httpsProxy: getProxy('https') ?? getProxy('http'),
    bypassPatterns: getValue(' ignore-hosts').match(/[^[\]', ]+/g) ?? [],
  };
}
