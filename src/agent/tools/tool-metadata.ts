// What is known about a tool without loading its implementation: its kind, the paths it affects and how to display a
// call. Views and the swarm use this instead of comparing tool names.
import { truncateLine } from '../../util/text.ts';
import { listPatchHeaders } from './editing/patch-parser.ts';

export const ROUNDHOUSE_TOOL_PREFIX = 'mcp__roundhouse__';
const MAX_SUMMARY_CHARACTERS = 120;
/** The parameters that summarize a call to an MCP or unknown tool, in order of preference. */
const SUMMARY_PARAMETERS = 'command pattern file_path url key task prompt skill query taskId'.split(' ');

/**
 * - `read` changes nothing, so calls can run concurrently.
 * - `write` changes only the files that `getAffectedPaths` returns.
 * - `execute` can have any side effect.
 */
export type ToolKind = 'read' | 'write' | 'execute';

type ToolCallPreview =
  { format: 'command' | 'markdown' | 'plain'; text: string } | { format: 'diff'; before: string; after: string };

/** The methods accept unvalidated input, because a model can send any value. */
export interface ToolMetadata {
  name: string;
  kind: ToolKind;
  /** The label of a call in a transcript. */
  title: string;
  /** A codicon name. */
  icon: string;
  /** Whether a call succeeds when its affected path does not exist, by creating the file. */
  createsMissingFiles: boolean;
  /** Parameters that have no effect on a call. Loop detection ignores them. */
  cosmeticParameters: string[];
  /** For a tool of kind `read` that can have side effects: whether this call has none. */
  isReadOnlyCall?(input: unknown): boolean;
  /** Returns a one-line description of the call. */
  summarize(input: unknown): string;
  /** Returns every file that the call reads or writes, as written in `input`, or undefined if that is not known. */
  getAffectedPaths(input: unknown): string[] | undefined;
  /** Returns the input in a displayable form, or undefined if the summary is sufficient. */
  getPreview(input: unknown): ToolCallPreview | undefined;
}

const toParameters = (input: unknown): Record<string, unknown> => ({ ...(input as object) });

function getStringParameter(input: unknown, name: string): string | undefined {
  const value = toParameters(input)[name];
  return typeof value === 'string' ? value : undefined;
}

function summarizeInput(input: unknown): string {
  const values = SUMMARY_PARAMETERS.map((name) => getStringParameter(input, name));
  return truncateLine(values.find((value) => value !== undefined) ?? '', MAX_SUMMARY_CHARACTERS);
}

function summarizeSymbolQuery(input: unknown): string {
  const values = ['operation', 'name', 'file_path'].map((name) => getStringParameter(input, name) ?? '');
  return truncateLine(values.join(' '), MAX_SUMMARY_CHARACTERS);
}

function summarizeTask(input: unknown): string {
  const values = ['subagent_type', 'prompt'].map((name) => getStringParameter(input, name));
  return truncateLine(values.filter(Boolean).join(': '), MAX_SUMMARY_CHARACTERS);
}

/** Returns the first line, without the marker of a Markdown heading. */
const summarizePlan = (input: unknown): string =>
  truncateLine(/[^#\s].*/.exec(getStringParameter(input, 'plan') ?? '')?.[0] ?? '', MAX_SUMMARY_CHARACTERS);

function summarizeQuestions(input: unknown): string {
  const texts = [toParameters(input).questions].flat().map((question) => getStringParameter(question, 'question'));
  return truncateLine(texts.join(' '), MAX_SUMMARY_CHARACTERS);
}

/** Returns `name: value` for each parameter, with strings unescaped. */
export function formatParameters(input: unknown): string {
  const lines = Object.entries(toParameters(input)).map(
    ([name, value]) => `${name}: ${typeof value === 'string' ? value : JSON.stringify(value, null, 2)}`,
  );
  return lines.join('\n');
}

const previewParameters = (input: unknown): ToolCallPreview => ({ format: 'plain', text: formatParameters(input) });

function previewDiff(input: unknown, before: string | undefined, after: string | undefined): ToolCallPreview {
  return before === undefined || after === undefined ? previewParameters(input) : { format: 'diff', before, after };
}

function previewCommand(input: unknown): ToolCallPreview {
  const command = getStringParameter(input, 'command');
  if (command === undefined) return previewParameters(input);
  const workdir = getStringParameter(input, 'workdir');
  return { format: 'command', text: workdir ? `# in ${JSON.stringify(workdir)}\n${command}` : command };
}

function previewTodos(input: unknown): ToolCallPreview {
  const { todos } = toParameters(input);
  if (!Array.isArray(todos)) return previewParameters(input);
  const lines = todos.map((todo) => `${todo?.status === 'completed' ? '✓' : '○'} ${todo?.content}`);
  return { format: 'plain', text: lines.join('\n') };
}

function previewEdits(input: unknown): ToolCallPreview {
  const { edits } = toParameters(input);
  if (!Array.isArray(edits)) return previewParameters(input);
  const joinParameter = (name: string): string => edits.map((edit) => getStringParameter(edit, name)).join('\n…\n');
  return { format: 'diff', before: joinParameter('old_string'), after: joinParameter('new_string') };
}

function previewPatch(input: unknown): ToolCallPreview {
  const lines = getStringParameter(input, 'input')?.split(/\r?\n/);
  if (!lines) return previewParameters(input);
  const formatSide = (excludedMarker: string): string =>
    lines
      .filter((line) => !line.startsWith(excludedMarker) && !/^\*\*\* (Begin|End) /.test(line))
      .map((line) => line.replace(/^[ +-]/, ''))
      .join('\n');
  return { format: 'diff', before: formatSide('+'), after: formatSide('-') };
}

const getPatchPaths = (input: unknown): string[] => [
  ...new Set(listPatchHeaders(getStringParameter(input, 'input') ?? '').map(({ path }) => path)),
];

function getFilePaths(input: unknown): string[] | undefined {
  const filePath = getStringParameter(input, 'file_path');
  return filePath === undefined ? undefined : [filePath];
}

function createMetadata(name: string, kind: ToolKind, overrides: Partial<ToolMetadata> = {}): ToolMetadata {
  return {
    name,
    kind,
    // `mcp__github__create_issue` is displayed as `github: create_issue`. Roundhouse's MCP tools need no server name.
    title: name.replace(new RegExp(`^${ROUNDHOUSE_TOOL_PREFIX}`), '').replace(/^mcp__(.+?)__/, '$1: '),
    icon: 'tools',
    createsMissingFiles: false,
    cosmeticParameters: [],
    summarize: summarizeInput,
    getAffectedPaths: () => undefined,
    getPreview: previewParameters,
    ...overrides,
  };
}

const createMemoryMetadata = (name: string, kind: ToolKind, title: string): ToolMetadata =>
  createMetadata(ROUNDHOUSE_TOOL_PREFIX + name, kind, { title, icon: 'database' });

export const BUILT_IN_TOOLS = {
  read: createMetadata('Read', 'read', { icon: 'file', getAffectedPaths: getFilePaths, getPreview: () => undefined }),
  write: createMetadata('Write', 'write', {
    icon: 'new-file',
    createsMissingFiles: true,
    getAffectedPaths: getFilePaths,
    getPreview: (input) => previewDiff(input, '', getStringParameter(input, 'content')),
  }),
  edit: createMetadata('Edit', 'write', {
    icon: 'edit',
    getAffectedPaths: getFilePaths,
    getPreview: (input) =>
      previewDiff(input, getStringParameter(input, 'old_string'), getStringParameter(input, 'new_string')),
  }),
  multiEdit: createMetadata('MultiEdit', 'write', {
    title: 'Edit',
    icon: 'edit',
    getAffectedPaths: getFilePaths,
    getPreview: previewEdits,
  }),
  applyPatch: createMetadata('apply_patch', 'write', {
    title: 'Patch',
    icon: 'edit',
    summarize: (input) => truncateLine(getPatchPaths(input).join(', '), MAX_SUMMARY_CHARACTERS),
    getAffectedPaths: getPatchPaths,
    getPreview: previewPatch,
  }),
  bash: createMetadata('Bash', 'execute', {
    title: 'Run',
    icon: 'terminal',
    cosmeticParameters: ['description'],
    getPreview: previewCommand,
  }),
  bashOutput: createMetadata('BashOutput', 'read'),
  grep: createMetadata('Grep', 'read', { title: 'Search', icon: 'search' }),
  glob: createMetadata('Glob', 'read', { title: 'Find files', icon: 'search', getPreview: () => undefined }),
  symbols: createMetadata('Symbols', 'read', {
    title: 'Find symbols',
    icon: 'symbol-method',
    getAffectedPaths: getFilePaths,
    summarize: summarizeSymbolQuery,
  }),
  webFetch: createMetadata('WebFetch', 'read', { title: 'Fetch', icon: 'globe' }),
  todoWrite: createMetadata('TodoWrite', 'read', {
    title: 'Update to-dos',
    icon: 'checklist',
    getPreview: previewTodos,
  }),
  subagent: createMetadata('Task', 'read', { title: 'Ask a subagent', icon: 'hubot', summarize: summarizeTask }),
  skill: createMetadata('Skill', 'read', { title: 'Use skill', icon: 'book' }),
  askUserQuestion: createMetadata('AskUserQuestion', 'read', {
    title: 'Ask',
    icon: 'question',
    summarize: summarizeQuestions,
    getPreview: () => undefined,
  }),
  exitPlanMode: createMetadata('ExitPlanMode', 'read', {
    title: 'Propose plan',
    icon: 'checklist',
    summarize: summarizePlan,
    getPreview: (input) => ({ format: 'markdown', text: getStringParameter(input, 'plan') ?? '' }),
  }),
  toolSearch: createMetadata('ToolSearch', 'read'),
  memoryStore: createMemoryMetadata('memory_store', 'execute', 'Remember'),
  memoryRetrieve: createMemoryMetadata('memory_retrieve', 'read', 'Recall'),
  memorySearch: createMemoryMetadata('memory_search', 'read', 'Search memory'),
  memoryDelete: createMemoryMetadata('memory_delete', 'execute', 'Forget'),
} satisfies Record<string, ToolMetadata>;

/** How a run of the verify command is displayed. The model cannot call it. */
export const VERIFY_CALL = createMetadata('Verify', 'execute', { icon: 'beaker', getPreview: previewCommand });

export const BASELINE_CALL: ToolMetadata = { ...VERIFY_CALL, name: 'Baseline', title: 'Verify before any change' };

/** Accepts any name. A tool that is not built in has generic metadata and the kind `execute`. */
export function getToolMetadata(name: string): ToolMetadata {
  return (
    [...Object.values(BUILT_IN_TOOLS), VERIFY_CALL, BASELINE_CALL].find((tool) => tool.name === name) ??
    createMetadata(name, 'execute')
  );
}

/** Returns the file and line that a view should link to for a call to any tool. */
export function getToolCallLocation(input: unknown): { path: string; startLine?: number } | undefined {
  const { file_path: path, offset } = toParameters(input);
  if (typeof path !== 'string') return undefined;
  return { path, startLine: typeof offset === 'number' ? offset : undefined };
}

/** Turns `mcp__SERVER__TOOL` into `TOOL`. */
export const stripServerPrefix = (name: string): string => name.replace(/^mcp__\w+?__/, '');
