// Moves a caller's permissions to another copy of the project. The paths of rules become relative to the checkout.
import path from 'node:path';
import { createPathPatterns, isRelativePattern } from '../../agent/permissions/path-pattern.ts';
import type { RuleLimits, RuleSource } from '../../agent/permissions/permission-rules.ts';
import { getPathAccess, parseRule } from '../../agent/permissions/rule-syntax.ts';
import type { Settings } from '../../config/settings.ts';
import { isPathInside, resolveSymlinks } from '../../util/path-resolution.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';
import type { RemoteJob } from './protocol.ts';

type PortableRules = RemoteJob['rules'];
type SandboxSettings = RemoteJob['sandboxSettings'];

/** `owner` says whose rules they are, in the message of a denial. */
export function toPortableRules(sources: RuleSource[], checkout: string, owner: string): PortableRules {
  const toCheckoutPaths = (directories: string[]): string[] =>
    directories.flatMap((directory) => getRelativePathInside(checkout, resolveSymlinks(directory)) ?? []);
  const restrictions = sources.map((source) => {
    const translateRules = (rules: string[] = []): string[] =>
      rules.flatMap((rule) => translateRule(rule, source, checkout));
    const workingDirectories = toCheckoutPaths(source.workingDirectories);
    return {
      label: `${owner} ${source.file ? path.basename(source.file) : 'command line'}`,
      deny: translateRules(source.deny),
      ask: translateRules(source.ask),
      workingDirectories,
    };
  });
  return {
    restrictions: restrictions.filter(({ deny, ask }) => deny.length + ask.length > 0),
    allow: sources.flatMap(({ allow = [] }) => allow),
  };
}

/** Returns the rules that cover the same files as `text` in any checkout, if `/` is the root of that checkout. */
function translateRule(text: string, source: RuleSource, checkout: string): string[] {
  const { toolName = '', specifier } = parseRule(text) ?? {};
  if (!specifier || !getPathAccess(toolName) || isRelativePattern(specifier)) return [text];
  const patterns = createPathPatterns(specifier, source, { isRestriction: true, exceptions: [] });
  const checkoutPatterns = patterns.flatMap(({ literalPrefix: { file, remainingSegments } }) => {
    const coversCheckout = isPathInside(file, checkout) && (remainingSegments[0] ?? '**') === '**';
    const prefix = coversCheckout ? '' : getRelativePathInside(checkout, file);
    if (prefix === undefined) return [];
    const escapedPrefix = prefix.replaceAll(/[*?[\\]/g, '\\$&');
    return [escapedPrefix, ...remainingSegments].filter(Boolean).join('/') || '**';
  });
  // A rule for `~/…` or `//…` also applies to that path on the other machine.
  const isMachinePath = /^(~|\/\/)/.test(specifier);
  return [...new Set(checkoutPatterns.map((pattern) => `${toolName}(/${pattern})`)), ...(isMachinePath ? [text] : [])];
}

export const fromPortableRules = ({ restrictions, allow }: PortableRules, checkout: string): RuleLimits => ({
  allow,
  restrictions: restrictions.map((source) => ({
    ...source,
    sourceDirectory: checkout,
    workingDirectories: source.workingDirectories.map((directory) => path.join(checkout, directory)),
  })),
});

/** Omits `sandboxReadPaths`, which locates the tools that one machine has installed. */
export function getSandboxSettings(settings: Settings): SandboxSettings {
  const { sandboxWritePaths, sandboxVariables, sandboxHosts, sandboxUnixSockets } = settings;
  return { sandboxWritePaths, sandboxVariables, sandboxHosts, sandboxUnixSockets };
}

export function intersectSandboxSettings(left: SandboxSettings, right: SandboxSettings): SandboxSettings {
  const intersectLists = (name: Exclude<keyof SandboxSettings, 'sandboxUnixSockets'>): string[] =>
    left[name].filter((entry) => right[name].includes(entry));
  return {
    sandboxWritePaths: intersectLists('sandboxWritePaths'),
    sandboxVariables: intersectLists('sandboxVariables'),
    sandboxHosts: intersectLists('sandboxHosts'),
    sandboxUnixSockets: left.sandboxUnixSockets && right.sandboxUnixSockets,
  };
}
