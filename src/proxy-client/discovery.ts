// Lets the user's processes find a project's running proxies, through private files in the project's data directory.

import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { isProcessAlive } from '../util/process.ts';
import { PROXY_ROUTES, type ProxyEndpoint } from './protocol.ts';

const REGISTRY_DIRECTORY = 'proxies';
const FORMAT_VERSION = 1;
const PROBE_TIMEOUT_MS = 5000;

/** The stored format of a registration file. */
interface RegistrationJson {
  version: number;
  pid: number;
  url: string;
  token: string;
}

/** Returns a function that removes the registration. */
export function registerProxy(project: Project, { url, token }: ProxyEndpoint): () => void {
  // One file per proxy, so that a window never removes another's registration. The names sort by creation time.
  const file = ensureProjectDataPath(project, REGISTRY_DIRECTORY, `${Date.now()}-${randomUUID()}.json`);
  const registration: RegistrationJson = { version: FORMAT_VERSION, pid: process.pid, url, token };
  writePrivateFile(file, JSON.stringify(registration));
  return () => rmSync(file, { force: true });
}

/** Returns a proxy of `project` that responds to a probe: the parent proxy if there is one, else the newest. */
export async function findRunningProxy(project: Project): Promise<ProxyEndpoint | undefined> {
  const endpoints = listRegisteredProxies(project).sort((a, b) => Number(isParentProxy(b)) - Number(isParentProxy(a)));
  for (const endpoint of endpoints) if (await probeProxy(endpoint)) return endpoint;
  return undefined;
}

/** Returns the proxy of `project` that `ANTHROPIC_BASE_URL` points to, as it does under `roundhouse exec`. */
export const findParentProxy = (project: Project): ProxyEndpoint | undefined =>
  process.env.ANTHROPIC_BASE_URL ? listRegisteredProxies(project).find(isParentProxy) : undefined;

const isParentProxy = ({ url }: ProxyEndpoint): boolean => url === process.env.ANTHROPIC_BASE_URL?.replace(/\/$/, '');

/** Lists the proxies whose processes are alive, newest first. */
function listRegisteredProxies(project: Project): ProxyEndpoint[] {
  const directory = path.join(project.dataDirectory, REGISTRY_DIRECTORY);
  const fileNames = existsSync(directory) ? readdirSync(directory).filter((name) => name.endsWith('.json')) : [];
  return fileNames
    .sort()
    .reverse()
    .flatMap((name) => readRegistration(path.join(directory, name)) ?? []);
}

/** Removes `file` if its process has exited. */
function readRegistration(file: string): ProxyEndpoint | undefined {
  try {
    const { version, pid, url, token }: RegistrationJson = JSON.parse(readTextIfExists(file) ?? '');
    if (version !== FORMAT_VERSION) return undefined;
    if (isProcessAlive(pid)) return { url, token };
    rmSync(file, { force: true });
  } catch {
    // The file was removed concurrently or is corrupt. In both cases it identifies no proxy.
  }
  return undefined;
}

async function probeProxy(endpoint: ProxyEndpoint): Promise<boolean> {
  // A process that only registers a proxy does not load the client.
  const { requestProxyJson } = await import('./client.ts');
  try {
    const request = {
      path: PROXY_ROUTES.spend,
      query: { run: 'probe' },
      signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    };
    return 'usage' in (await requestProxyJson<object>(endpoint, request));
  } catch {
    return false;
  }
}
