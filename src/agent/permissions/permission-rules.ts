// The allow, ask and deny rules of the settings files and the command line, matched against tools, paths and hosts.
import path from 'node:path';
import { isJsonObject } from '../../util/json.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { matchesAnyRule } from '../definitions/tool-rules.ts';
import { BUILT_IN_TOOLS } from '../tools/tool-metadata.ts';
import { createPathPatterns, type PathPattern, type PatternAnchors } from './path-pattern.ts';
import { matchesWildcard } from './patterns.ts';
import {
  getPathAccess,
  type ParsedRule,
  parseRule,
  RULE_BEHAVIORS,
  type RuleBehavior,
  type RuleLists,
} from './rule-syntax.ts';

export interface RuleSource extends RuleLists, PatternAnchors {
  /** The file or option that has the rules, for messages. */
  label: string;
  /** The real path of the file that has the rules. */
  file?: string;
  /** Real paths. */
  additionalDirectories?: string[];
}

/** Narrows a conversation's rules to what another party permits. No additional directory applies. */
export interface RuleLimits {
  /** Additional deny and ask rules. */
  restrictions: RuleSource[];
  /** An allow rule applies only if it is also in this list. */
  allow: string[];
}

export interface PermissionRule extends ParsedRule {
  behavior: RuleBehavior;
  /** The rule as written, and its source. */
  description: string;
  /** Empty unless it is a rule for a path. */
  pathPatterns: PathPattern[];
}

/** A swarm worker's checkout, whose files are subject to the rules for the same files in the user's checkout. */
export interface CheckoutAlias {
  workerCheckout: string;
  userCheckout: string;
}

/** What a rule or a hook says about a request that it does not deny. */
export type RuleDecision =
  /** `isHookDecision` is set if a hook allowed this one call, as opposed to a rule that allows every call of the tool. */
  { behavior: 'allow'; isHookDecision?: true } | { behavior: 'ask'; reason: string };

export type FileAccess = 'read' | 'edit';

/** A path before and after its symlinks are resolved. */
interface FilePaths {
  absolutePath: string;
  realPath: string;
}

export const RULE_FILE_WARNING = 'It can change the settings that hold your deny rules and hooks.';

const CLAUDE_SETTINGS_PATH = /[\\/]\.claude([\\/]settings(\.local)?\.json)?$/i;
const PARAMETER_SPECIFIER = /^([\w-]+)\s*:\s*(.*)$/s;
/** The parameter that a specifier such as that of `Agent(reviewer)` is compared with, and its default. */
const NAME_PARAMETERS = new Map([
  [BUILT_IN_TOOLS.subagent.name, { parameter: 'subagent_type', defaultValue: 'Explore' }],
  [BUILT_IN_TOOLS.skill.name, { parameter: 'skill', defaultValue: '' }],
]);

/** An allow rule has a wildcard in its tool name only after a server's name, and a path only for Read and Edit. */
export const isEffectiveAllowRule = ({ toolName, specifier }: ParsedRule): boolean =>
  (!toolName.includes('*') || /^mcp__[^*]+__/.test(toolName)) &&
  !(specifier && toolName.startsWith('mcp__')) &&
  !(specifier && specifier !== '*' && getPathAccess(toolName) && !/^(read|edit)$/i.test(toolName));

function createRules(source: RuleSource, behavior: RuleBehavior): PermissionRule[] {
  const entries = (source[behavior] ?? []).flatMap((text) => {
    const rule = parseRule(text);
    return rule && (behavior !== 'allow' || isEffectiveAllowRule(rule)) ? { ...rule, text } : [];
  });
  const negations = entries.flatMap(({ toolName, specifier = '' }, index) => {
    const pattern = /^!\/*(.+)/s.exec(specifier)?.[1];
    return pattern ? { index, pattern, access: getPathAccess(toolName) } : [];
  });
  return entries.flatMap(({ text, toolName, specifier }, index) => {
    const rule = { behavior, toolName, specifier, description: `${text} in ${source.label}`, pathPatterns: [] };
    const access = getPathAccess(toolName);
    if (!access || !specifier) return rule;
    if (specifier.startsWith('!')) return [];
    const exceptions = negations
      .filter((negation) => negation.index > index && negation.access === access)
      .map(({ pattern }) => pattern);
    const options = { isRestriction: behavior !== 'allow', exceptions };
    return { ...rule, pathPatterns: createPathPatterns(specifier, source, options) };
  });
}

/** `Bash(timeout:*)` names a program, although the tool also has such a parameter. */
const isCommandPrefix = (specifier: string, toolName: string): boolean =>
  toolName === BUILT_IN_TOOLS.bash.name && specifier.endsWith(':*');

function matchesParameter(specifier: string, input: unknown): boolean {
  const [, name, pattern = ''] = PARAMETER_SPECIFIER.exec(specifier.toLowerCase()) ?? [];
  const value = Object.entries(isJsonObject(input) ? input : {}).find(([key]) => key.toLowerCase() === name)?.[1];
  if (value === undefined || value === null) return false;
  return [value]
    .flat()
    .some((item) => typeof item === 'object' || matchesWildcard(pattern, String(item).toLowerCase()));
}

function matchesNameParameter(specifier: string, toolName: string, input: unknown): boolean {
  const entry = NAME_PARAMETERS.get(toolName);
  if (!entry || !isJsonObject(input)) return false;
  const name = (String(input[entry.parameter] ?? '').trim() || entry.defaultValue).replace(/^\//, '');
  return matchesWildcard(specifier.replace(/[: ]\*$/, '').toLowerCase(), name.toLowerCase());
}

/** A leading `*.` matches any subdomain. Any other wildcard stays within one label. */
function matchesDomain(specifier: string, hostname: string): boolean {
  const [pattern = '', host = ''] = [specifier.replace(/^domain:\s*/, ''), hostname].map((text) =>
    text.toLowerCase().replace(/\.?(:\d+)?$/, ''),
  );
  const spansLabels = /^\*(\.|$)/.test(pattern);
  return matchesWildcard(pattern, host) && (spansLabels || pattern.split('.').length === host.split('.').length);
}

export class PermissionRules {
  readonly sources: RuleSource[];
  readonly additionalDirectories: string[];
  /** The real paths of the settings files if there is a deny rule or a guard hook, which an edit of one could disable. */
  readonly protectedFiles: string[];
  readonly #rules: PermissionRule[];
  /** The results of `listToolRules`, which runs for every tool at every step. */
  readonly #toolRuleCache = new Map<string, PermissionRule[]>();
  readonly #alias: CheckoutAlias | undefined;

  constructor(sources: RuleSource[], { alias, hasGuardHook }: { alias?: CheckoutAlias; hasGuardHook?: boolean } = {}) {
    this.sources = sources;
    this.additionalDirectories = sources.flatMap((source) => source.additionalDirectories ?? []);
    const hasDenyRule = sources.some(({ deny }) => deny?.length);
    this.protectedFiles = hasDenyRule || hasGuardHook ? sources.flatMap(({ file }) => file ?? []) : [];
    this.#alias = alias;
    this.#rules = RULE_BEHAVIORS.flatMap((behavior) =>
      sources.flatMap((source) => {
        // A relative restriction also applies in the additional directories.
        const extraDirectories = behavior === 'allow' ? [] : this.additionalDirectories;
        return createRules(
          { ...source, workingDirectories: [...source.workingDirectories, ...extraDirectories] },
          behavior,
        );
      }),
    );
  }

  /** The patterns of the deny rules for paths. */
  get deniedPatterns(): PathPattern[] {
    return this.#rules.flatMap(({ behavior, pathPatterns }) => (behavior === 'deny' ? pathPatterns : []));
  }

  /** The patterns of the deny rules that prevent reading. */
  get unreadablePatterns(): PathPattern[] {
    return this.listToolRules('deny', BUILT_IN_TOOLS.read.name).flatMap(({ pathPatterns }) => pathPatterns);
  }

  /** Whether write access to the real path `target` can change a settings file, or add one, while they are protected. */
  isProtectedTarget(target: string): boolean {
    if (this.protectedFiles.some((file) => file === target || path.dirname(file) === target)) return true;
    return this.protectedFiles.length > 0 && CLAUDE_SETTINGS_PATH.test(target);
  }

  /** Lists the rules of `behavior` whose tool name covers `toolName`. */
  listToolRules(behavior: RuleBehavior, toolName: string): readonly PermissionRule[] {
    const key = `${behavior} ${toolName}`;
    const rules =
      this.#toolRuleCache.get(key) ??
      this.#rules.filter((rule) => rule.behavior === behavior && matchesAnyRule([rule.toolName], toolName));
    this.#toolRuleCache.set(key, rules);
    return rules;
  }

  /** Finds a rule for the whole tool, or for a parameter of `input`. */
  findCallRule(behavior: RuleBehavior, toolName: string, input?: unknown): PermissionRule | undefined {
    return this.listToolRules(behavior, toolName).find(
      ({ specifier }) =>
        specifier === undefined ||
        matchesNameParameter(specifier, toolName, input) ||
        (behavior !== 'allow' && !isCommandPrefix(specifier, toolName) && matchesParameter(specifier, input)),
    );
  }

  /**
   * A restriction applies if the path as written or its target matches, and an allow rule only if both do. A file that
   * cannot be read cannot be edited, and one that may be edited may be read.
   */
  findPathRule(behavior: RuleBehavior, access: FileAccess, file: FilePaths): PermissionRule | undefined {
    const spellings = [...new Set([file.absolutePath, file.realPath])];
    const coversBothAccesses = behavior === (access === 'edit' ? 'deny' : 'allow');
    return this.#rules.find((rule) => {
      if (rule.behavior !== behavior || rule.pathPatterns.length === 0) return false;
      if (!coversBothAccesses && getPathAccess(rule.toolName) !== access) return false;
      const isMatch = (spelling: string): boolean => this.matchesPath(rule, spelling);
      return behavior === 'allow' ? spellings.every(isMatch) : spellings.some(isMatch);
    });
  }

  /** Whether a deny rule covers `access` to the absolute path `file`. It resolves no symlink. */
  isPathDenied(access: FileAccess, file: string): boolean {
    return this.findPathRule('deny', access, { absolutePath: file, realPath: file }) !== undefined;
  }

  matchesPath({ pathPatterns }: PermissionRule, file: string): boolean {
    const alias = this.#alias;
    const userFile =
      alias && isPathInside(alias.workerCheckout, file)
        ? path.join(alias.userCheckout, path.relative(alias.workerCheckout, file))
        : file;
    return pathPatterns.some((pattern) => pattern.matches(userFile));
  }

  /** Returns `file`, and its counterpart in the worker's checkout if it has one. */
  listAliases(file: string): string[] {
    const alias = this.#alias;
    if (!alias || !isPathInside(alias.userCheckout, file)) return [file];
    return [file, path.join(alias.workerCheckout, path.relative(alias.userCheckout, file))];
  }

  findDomainRule(behavior: RuleBehavior, hostname: string): PermissionRule | undefined {
    return this.listToolRules(behavior, BUILT_IN_TOOLS.webFetch.name).find(
      ({ specifier }) => specifier !== undefined && matchesDomain(specifier, hostname),
    );
  }
}
