// Reads the fields of an agent file that restrict the agent. A restriction is either enforced or an error.
import { findSimilarName, normalizeName } from '../../util/spelling.ts';
import { BUILT_IN_TOOLS, ROUNDHOUSE_TOOL_PREFIX } from '../tools/tool-metadata.ts';
import type { AgentDefinition } from './agent-definition.ts';
import type { MarkdownDocument } from './front-matter.ts';
import { allowsFileChanges, findUnsupportedRule, matchesAnyRule } from './tool-rules.ts';

const RESTRICTION_FIELDS = ['tools', 'allowedTools', 'disallowedTools', 'permissionMode', 'readOnly'];
/** A normalized field name that means one of `RESTRICTION_FIELDS` in other words. */
const RESTRICTION_SYNONYM =
  /^((allow|deny|denied|disallow|block|forbid|forbidden|exclude?|disable?|restrict)(ed)?(tools?|list)|deny|denied|disallow(ed)?)$/;
/** These are common in other tools' files, so they count as a misspelling only with a mode as their value. */
const MODE_FIELD_SYNONYM = /^(mode|permissions?)$/;
/** Claude Code's modes that allow at least as much as `default`. An agent file cannot widen permissions. */
const NON_RESTRICTING_MODES = ['default', 'acceptEdits', 'auto', 'bypassPermissions', 'delegate', 'dontAsk', 'manual'];
const SWARM_TOOL_NAMES = ['swarm_init', 'agent_spawn', 'task_orchestrate', 'swarm_status', 'task_cancel'];
/** Claude Code's tools that Roundhouse lacks, so a rule that denies one has nothing to enforce. */
const FOREIGN_TOOL_NAMES = `Artifact CronCreate CronDelete CronList EnterPlanMode EnterWorktree
  ExitWorktree KillBash KillShell ListMcpResourcesTool LS LSP Monitor NotebookEdit NotebookRead PowerShell
  PushNotification ReadMcpResourceTool RemoteTrigger ScheduleWakeup SendMessage SlashCommand TaskCreate TaskGet TaskList
  TaskOutput TaskStop TaskUpdate TeamCreate TeamDelete TodoRead WebSearch Workflow`.split(/\s+/);
export const TOOL_NAMES = [
  ...Object.values(BUILT_IN_TOOLS).map(({ name }) => name),
  ...SWARM_TOOL_NAMES.map((name) => ROUNDHOUSE_TOOL_PREFIX + name),
];

type Restrictions = Pick<AgentDefinition, 'tools' | 'disallowedTools' | 'readOnly' | 'permissionMode'>;

export function readRestrictions(document: MarkdownDocument): Restrictions {
  rejectMisspelledFields(document);
  const tools = readAllowList(document);
  const permissionMode = readPermissionMode(document);
  const readOnly = permissionMode === 'plan' || document.getBoolean('readOnly') || !allowsFileChanges(tools);
  return { tools, disallowedTools: readDenyList(document), readOnly, permissionMode };
}

/** Other unknown fields are ignored, because agent files of other tools have many. */
function rejectMisspelledFields(document: MarkdownDocument): void {
  for (const [field, value] of Object.entries(document.writtenFields)) {
    const name = normalizeName(field);
    if (RESTRICTION_FIELDS.some((knownField) => normalizeName(knownField) === name)) continue;
    const namesMode = MODE_FIELD_SYNONYM.test(name) && /^(plan|ask|read-?only)$/i.test(String(value));
    const similarField = namesMode ? 'permissionMode' : findSimilarName(field, RESTRICTION_FIELDS);
    if (!similarField && !RESTRICTION_SYNONYM.test(name)) continue;
    const suggestion = similarField ? `"${similarField}"` : '"tools" or "disallowedTools"';
    throw document.createFieldError(
      field,
      `"${field}" is not a field, so it would restrict nothing. Use ${suggestion}.`,
    );
  }
}

function readAllowList(document: MarkdownDocument): string[] | undefined {
  const [tools, allowedTools] = [document.getList('tools'), document.getList('allowed-tools')];
  if (tools && allowedTools) {
    throw document.createFieldError('allowed-tools', '"tools" and "allowed-tools" are the same field. Give one.');
  }
  const rules = tools ?? allowedTools;
  const unsupportedRule = findUnsupportedRule(rules ?? []);
  if (!unsupportedRule) return rules;
  throw document.createFieldError('tools', `${unsupportedRule} cannot be enforced. Only Bash and Task take a pattern.`);
}

/** An unknown name in an allow list allows nothing, but in a deny list it would deny nothing. */
function readDenyList(document: MarkdownDocument): string[] | undefined {
  const rules = document.getList('disallowedTools');
  const unknownRule = rules?.find((rule) => !isKnownRule(rule));
  if (unknownRule === undefined) return rules;
  const name = unknownRule.replace(/\(.*/s, '');
  const similarName = findSimilarName(name, TOOL_NAMES) ?? findSimilarName(ROUNDHOUSE_TOOL_PREFIX + name, TOOL_NAMES);
  const suggestion = similarName ? `Use "${similarName}".` : 'Name a built-in tool, or mcp__SERVER__TOOL.';
  throw document.createFieldError(
    'disallowedTools',
    `disallowedTools has "${unknownRule}", which is not a tool. ${suggestion}`,
  );
}

export function isKnownRule(rule: string): boolean {
  const namesExternalServer = /^mcp__(?!(roundhouse|claude-flow-sdk)(__|$))[\w*-]/i.test(rule);
  return namesExternalServer || [...TOOL_NAMES, ...FOREIGN_TOOL_NAMES].some((name) => matchesAnyRule([rule], name));
}

function readPermissionMode(document: MarkdownDocument): AgentDefinition['permissionMode'] {
  const value = document.getString('permissionMode') ?? 'default';
  const mode = normalizeName(value);
  if (mode === 'plan' || mode === 'ask') return mode;
  if (NON_RESTRICTING_MODES.some((name) => normalizeName(name) === mode)) return undefined;
  throw document.createFieldError('permissionMode', `permissionMode "${value}" is unknown. Use plan, ask or default.`);
}
