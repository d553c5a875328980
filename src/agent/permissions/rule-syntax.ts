// The syntax of Claude Code's permission rules: `Tool`, or `Tool(specifier)`.
import { createUsageError } from '../../util/errors.ts';
import { findSimilarName } from '../../util/spelling.ts';
import { isKnownRule, TOOL_NAMES } from '../definitions/restrictions.ts';

export const RULE_BEHAVIORS = ['deny', 'ask', 'allow'] as const;
export type RuleBehavior = (typeof RULE_BEHAVIORS)[number];
export type RuleLists = Partial<Record<RuleBehavior, string[]>>;

export interface ParsedRule {
  toolName: string;
  /** The text in parentheses. Undefined if the rule covers every call of the tool. */
  specifier?: string;
}

const RULE_SYNTAX = /^([\w*.-]+)(?:\((.*)\))?$/s;
const PATH_ACCESS_BY_TOOL = new Map<string, 'read' | 'edit'>([
  ...['read', 'grep', 'glob'].map((name) => [name, 'read'] as const),
  ...['edit', 'write', 'multiedit'].map((name) => [name, 'edit'] as const),
]);

/** Returns the access that the path in a rule for `toolName` restricts, or undefined if its rules name no path. */
export const getPathAccess = (toolName: string): 'read' | 'edit' | undefined =>
  PATH_ACCESS_BY_TOOL.get(toolName.toLowerCase());

/** Returns undefined if `text` is not a rule. */
export function parseRule(text: string): ParsedRule | undefined {
  const [, toolName, specifierText] = RULE_SYNTAX.exec(text.trim()) ?? [];
  if (!toolName) return undefined;
  // A command that was copied from a web page can have no-break spaces.
  const isCommand = /^bash$/i.test(toolName);
  const specifier = (isCommand ? specifierText?.replaceAll('\u00a0', ' ') : specifierText)?.trim() || undefined;
  return { toolName, specifier: specifier === '*' && !getPathAccess(toolName) ? undefined : specifier };
}

/** Returns the reason why `text` cannot mean what its author intended, if there is one. */
export function findRuleError(text: string): string | undefined {
  const rule = parseRule(text);
  if (!rule) return `"${text}" is not a rule. Write Tool or Tool(specifier), such as Bash(git push *).`;
  const { toolName, specifier = '' } = rule;
  const similarName = isKnownRule(toolName) ? undefined : findSimilarName(toolName, TOOL_NAMES);
  if (similarName) return `"${text}" names no tool. Use "${similarName}".`;
  if (/^(command|file_path|path|url)\s*:(?!\*$)/.test(specifier) && !toolName.startsWith('mcp__')) {
    return `"${text}" matches nothing. Omit the parameter name, as in Bash(rm *) or Read(./.env).`;
  }
  if (/^webfetch$/i.test(toolName) && specifier && !/^domain:\s*[^/\s]+$/.test(specifier)) {
    return `"${text}" matches nothing. Write WebFetch(domain:HOST).`;
  }
  return undefined;
}

/** Splits `text` at commas and white space outside parentheses. Throws a usage error that names `source`. */
export function parseRuleList(text: string, source: string): string[] {
  const rules = [''];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === '(') - Number(character === ')');
    if (depth === 0 && /[\s,]/.test(character)) rules.push('');
    else rules[rules.length - 1] += character;
  }
  const nonEmptyRules = rules.filter(Boolean);
  const error = nonEmptyRules.map(findRuleError).find(Boolean);
  if (error) throw createUsageError(`${source}: ${error}`);
  return nonEmptyRules;
}
