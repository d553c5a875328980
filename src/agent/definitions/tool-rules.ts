// The `tools` and `disallowedTools` lists of agent definitions, in Claude Code's syntax: `Read`, `mcp__server`,
// `mcp__*` or `Bash(git diff:*)`.
import { findSimilarName } from '../../util/spelling.ts';
import { matchesWildcard } from '../permissions/patterns.ts';
import { BUILT_IN_TOOLS } from '../tools/tool-metadata.ts';

const { applyPatch, bash, bashOutput, edit, multiEdit, subagent, write } = BUILT_IN_TOOLS;
const RULE_SYNTAX = /^([^(]*)(?:\((.*)\))?$/s;
/** A rule for either name of a pair applies to both. */
const RULE_ALIASES = new Map([
  ['agent', subagent.name],
  [bashOutput.name.toLowerCase(), bash.name],
  [multiEdit.name.toLowerCase(), edit.name],
  [applyPatch.name, edit.name],
]);

interface ToolRule {
  name: string;
  /** The text in parentheses, such as `git diff:*`. */
  pattern?: string;
}

/** Maps agentic-flow's name for the Roundhouse MCP server to the canonical one. */
export const toCanonicalToolName = (name: string): string =>
  name.replace(/^mcp__claude-flow-sdk(?=__|$)/i, 'mcp__roundhouse');

function parseRule(text: string): ToolRule {
  const [, name = text, pattern] = RULE_SYNTAX.exec(text) ?? [];
  return { name: toCanonicalToolName(name), pattern: pattern === '*' ? undefined : pattern };
}

function findMatchingRules(rules: string[], toolName: string): ToolRule[] {
  const normalizeName = (name: string): string => (RULE_ALIASES.get(name.toLowerCase()) ?? name).toLowerCase();
  const normalizedName = normalizeName(toolName);
  return rules.map(parseRule).filter(({ name }) => {
    const ruleName = normalizeName(name);
    return matchesWildcard(ruleName, normalizedName) || normalizedName.startsWith(`${ruleName}__`);
  });
}

export const matchesAnyRule = (rules: string[], toolName: string): boolean =>
  findMatchingRules(rules, toolName).length > 0;

/**
 * Returns the tools and servers that misspelled `rules` stand for. A server's `toolNames` are unknown when an agent file
 * loads, so a typo in them cannot be an error there.
 */
export function correctServerRules(rules: string[], toolNames: string[]): string[] {
  const unmatchedRules = rules.filter((rule) => !toolNames.some((name) => matchesAnyRule([rule], name)));
  const names = [...toolNames, ...toolNames.map((name) => name.slice(0, name.indexOf('__', 'mcp__'.length)))];
  return unmatchedRules.flatMap((rule) => findSimilarName(rule.replace(/__\*$/, ''), names) ?? []);
}

/** Returns a rule that has a pattern for a tool other than Bash and Task, which cannot be enforced. */
export const findUnsupportedRule = (rules: string[]): string | undefined =>
  rules.find(
    (rule) =>
      parseRule(rule).pattern !== undefined && ![bash, subagent].some(({ name }) => matchesAnyRule([rule], name)),
  );

/** Returns the lower-case agents of `Task(NAME, NAME)` rules, or undefined if `rules` has an unrestricted Task rule. */
export function listNamedAgents(rules: string[]): string[] | undefined {
  const patterns = findMatchingRules(rules, subagent.name).map(({ pattern }) => pattern);
  if (patterns.includes(undefined)) return undefined;
  return patterns
    .flatMap((pattern = '') => pattern.split(','))
    .map((name) => name.trim().toLowerCase())
    .filter(Boolean);
}

/** An undefined `allowList` allows every tool. An agent that a Task rule names has its own tools. */
export function allowsFileChanges(allowList: string[] | undefined): boolean {
  if (!allowList || listNamedAgents(allowList)?.length) return true;
  const namesExternalServer = (rule: string): boolean => /^mcp__(?!roundhouse(__|$))/.test(toCanonicalToolName(rule));
  return [write, edit, bash].some(({ name }) => matchesAnyRule(allowList, name)) || allowList.some(namesExternalServer);
}

/** Returns the command patterns of each allow list that has no unrestricted Bash rule. */
export function getCommandPatternLists(allowLists: string[][]): string[][] {
  return allowLists
    .map((rules) => findMatchingRules(rules, bash.name).map(({ pattern }) => pattern))
    .filter((patterns) => patterns.every((pattern) => pattern !== undefined));
}

/** Returns one allow list for `toolNames`, with the command patterns that all of `allowLists` have in common. */
export function createAllowList(toolNames: string[], allowLists: string[][]): string[] {
  const [patterns = [], ...otherLists] = getCommandPatternLists(allowLists);
  const commonPatterns = patterns.filter((pattern) => otherLists.every((other) => other.includes(pattern)));
  const bashRules = patterns.length === 0 ? [bash.name] : commonPatterns.map((pattern) => `${bash.name}(${pattern})`);
  return toolNames.flatMap((name) =>
    name === bash.name ? bashRules : RULE_ALIASES.has(name.toLowerCase()) ? [] : name,
  );
}

/** Whether a list from `createAllowList` has Bash without patterns. An undefined list allows every tool. */
export const allowsAnyCommand = (allowList: string[] | undefined): boolean => allowList?.includes(bash.name) ?? true;
