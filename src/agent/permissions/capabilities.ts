// The kinds of access that a command can be granted beyond the default sandbox.
import type { Settings } from '../../config/settings.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import type { PathClassifier } from './path-classifier.ts';

const TARGETED_TYPES = ['read', 'write', 'host', 'variable'] as const;
const UNTARGETED_TYPES = ['sockets', 'network', 'packages', 'git-add', 'git', 'unsandboxed'] as const;

export type CapabilityType = (typeof TARGETED_TYPES | typeof UNTARGETED_TYPES)[number];

export interface Capability {
  type: CapabilityType;
  /** A real path, a host with an optional port, or a variable name. Empty for the other types. */
  target: string;
  /** For `write`: a missing path is created as a file, not as a directory. */
  isFile?: boolean;
}

/** A capability that a command needs. */
export interface Requirement extends Capability {
  /** Why the command needs it, for the approval prompt. */
  reason: string;
  /** Set if `--yes` must not grant it, because it exposes something hidden or was inferred from a run. */
  requiresUser?: boolean;
}

/** Determines the capabilities that the lead of a remote worker can approve. */
export interface RemoteLimits {
  /** The root of the worker's worktree. */
  worktree: string;
  /** The worker's own settings, before they are narrowed to the lead's. */
  settings: Settings;
}

const DESCRIPTIONS: Record<CapabilityType, string> = {
  read: 'read',
  write: 'write',
  host: 'connect to',
  variable: 'use the variable',
  sockets: 'use Unix sockets',
  network: 'use the network',
  packages: 'use the network and write package caches',
  'git-add': "add to git's index, objects and refs",
  git: "change git's refs and index",
  unsandboxed: 'run outside the sandbox',
};

/** Returns a verb phrase, such as "connect to example.com and use Unix sockets". */
export const describeCapabilities = (capabilities: Capability[]): string =>
  [...new Set(capabilities.map(({ type, target }) => `${DESCRIPTIONS[type]} ${target}`.trim()))].join(' and ');

/** The syntax of the Bash tool's `allow` parameter and of stored grants, such as `read:/srv/data` or `network`. */
export const formatCapability = ({ type, target }: Capability): string => (target ? `${type}:${target}` : type);

/** Parses the syntax of `formatCapability`, without resolving paths. Throws an error for the model. */
export function parseCapability(text: string): Capability {
  const [, name, target = ''] = /^([\w-]*)(?::(.+))?$/s.exec(text.trim()) ?? [];
  const type = (target ? TARGETED_TYPES : UNTARGETED_TYPES).find((candidate) => candidate === name);
  if (type) return { type, target };
  throw new Error(`"${text}" is not one of read:PATH, write:PATH, host:NAME, variable:NAME, network or sockets.`);
}

/** Parses an entry of the Bash tool's `allow` parameter. */
export function parseRequestedCapability(text: string, paths: PathClassifier): Capability {
  const { type, target } = parseCapability(text);
  if (type === 'git-add') return { type: 'git', target };
  return { type, target: type === 'read' || type === 'write' ? paths.resolvePath(target).realPath : target };
}

export const hasCapability = (capabilities: Capability[], ...types: CapabilityType[]): boolean =>
  capabilities.some(({ type }) => types.includes(type));

export const getTargets = (capabilities: Capability[], ...types: CapabilityType[]): string[] =>
  capabilities.filter(({ type }) => types.includes(type)).map(({ target }) => target);

/** Returns the entries of `candidates` that are not in `granted`, without duplicates. */
export function subtractCapabilities<Entry extends Capability>(candidates: Entry[], granted: Capability[]): Entry[] {
  const known = new Set(granted.map(formatCapability));
  return candidates.filter((entry) => !known.has(formatCapability(entry)) && known.add(formatCapability(entry)));
}

/** The capabilities that the settings give to every command. Paths keep their symlinks, which are shown too. */
export function getConfiguredCapabilities(settings: Settings, paths: PathClassifier): Capability[] {
  const toCapabilities = (type: CapabilityType, targets: string[]): Capability[] =>
    targets.map((target) => ({ type, target }));
  const resolveAll = (files: string[]): string[] => files.map((file) => paths.resolvePath(file).absolutePath);
  return [
    ...toCapabilities('read', resolveAll(settings.sandboxReadPaths)),
    ...toCapabilities('write', resolveAll(settings.sandboxWritePaths)),
    ...toCapabilities('variable', settings.sandboxVariables),
    ...toCapabilities('host', settings.sandboxHosts),
    ...toCapabilities('sockets', settings.sandboxUnixSockets ? [''] : []),
  ];
}

/** The real paths that capabilities of `types` apply to. */
export const getRealTargets = (capabilities: Capability[], ...types: CapabilityType[]): string[] =>
  getTargets(capabilities, ...types).map((file) => resolveSymlinks(file));

/** `pattern` is `HOST`, `HOST:PORT` or `*.DOMAIN`. */
export function matchesHost(pattern: string, hostname: string, port: number): boolean {
  const [, name = '', allowedPort] = /^(.*?)(?::(\d+))?$/s.exec(pattern.toLowerCase()) ?? [];
  const isNameAllowed = name.startsWith('*.') ? hostname.endsWith(name.slice(1)) : hostname === name;
  return isNameAllowed && (allowedPort === undefined || Number(allowedPort) === port);
}

/** Returns the port of a target such as `localhost:5432`, or undefined if it is not a loopback address with a port. */
export function getLoopbackPort(target: string): number | undefined {
  return Number(/^(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[?::1\]?):(\d+)$/i.exec(target)?.[1]) || undefined;
}
