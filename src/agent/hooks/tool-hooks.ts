// PreToolUse and PostToolUse: presents a call to hooks as the Claude Code tool that does the same, and applies their output.
import { isJsonObject, type JsonObject } from '../../util/json.ts';
import { extractText } from '../messages.ts';
import { PermissionDeniedError } from '../permissions/approvals.ts';
import { matchesAnySubcommand } from '../permissions/command-rule-matching.ts';
import { PermissionRules, type RuleDecision } from '../permissions/permission-rules.ts';
import { type Hunk, type PatchOperation, parsePatch } from '../tools/editing/patch-parser.ts';
import type { ToolCall, ToolContext, ToolResult } from '../tools/tool-definition.ts';
import { BUILT_IN_TOOLS } from '../tools/tool-metadata.ts';
import { trackHookChanges } from './hook-changes.ts';
import type { HookOutput } from './hook-output.ts';
import { type HookInvocation, type HookRunner, joinOutputs } from './hook-runner.ts';

const { applyPatch, bash, edit, multiEdit, read, subagent, webFetch, write } = BUILT_IN_TOOLS;

/** A call as hooks see it. */
interface HookCall {
  name: string;
  input: JsonObject;
}

export interface SubagentIdentity {
  id: string;
  type: string;
}

interface ToolHookOptions {
  runner: HookRunner;
  call: ToolCall;
  context: ToolContext;
  subagent: SubagentIdentity | undefined;
}

function toHookCalls(operation: PatchOperation): HookCall[] {
  const { path: file_path } = operation;
  if (operation.type === 'add') return [{ name: write.name, input: { file_path, content: operation.content } }];
  if (operation.type === 'delete') return [{ name: write.name, input: { file_path, content: '' } }];
  const formatSide = (hunks: Hunk[], excludedMarker: string): string =>
    hunks
      .flatMap(({ lines }) => lines.flatMap(({ marker, text }) => (marker === excludedMarker ? [] : text)))
      .join('\n');
  const strings = { old_string: formatSide(operation.hunks, '+'), new_string: formatSide(operation.hunks, '-') };
  const filePaths = [file_path, ...(operation.newPath ? [operation.newPath] : [])];
  return filePaths.map((filePath) => ({ name: edit.name, input: { file_path: filePath, ...strings } }));
}

/** A hook for `Edit|Write` must see every edit, so MultiEdit and apply_patch appear as such calls. Paths are absolute. */
function listHookCalls(name: string, input: JsonObject, { resolvePath }: ToolContext): HookCall[] {
  let calls: HookCall[] = [{ name: name === subagent.name ? 'Agent' : name, input }];
  if (name === applyPatch.name) calls = parsePatch(String(input.input)).flatMap(toHookCalls);
  if (name === multiEdit.name) {
    calls = (input.edits as JsonObject[]).map((item) => ({
      name: edit.name,
      input: { file_path: input.file_path, ...item },
    }));
  }
  if (name.startsWith('mcp__')) return calls;
  return calls.map((call) => {
    const { file_path: filePath } = call.input;
    if (typeof filePath !== 'string') return call;
    return { ...call, input: { ...call.input, file_path: resolvePath(filePath).absolutePath } };
  });
}

const getTargetFile = ({ name, input }: HookCall, { resolvePath }: ToolContext): string | undefined =>
  [read, edit, write].some((tool) => tool.name === name) ? resolvePath(String(input.file_path)).realPath : undefined;

/** Evaluates the rule in a hook's `if` field. */
function matchesRule(
  ruleText: string,
  sourceDirectory: string,
  { name, input }: HookCall,
  context: ToolContext,
): boolean {
  const source = { label: '', ask: [ruleText], sourceDirectory, workingDirectories: context.paths.roots };
  const rules = new PermissionRules([source]);
  const [rule] = rules.listToolRules('ask', name);
  if (!rule?.specifier) return rule !== undefined;
  if (rules.findCallRule('ask', name, input)) return true;
  if (name === bash.name) return matchesAnySubcommand(rule.specifier, String(input.command));
  if (name === webFetch.name)
    return rules.findDomainRule('ask', URL.parse(String(input.url))?.hostname ?? '') !== undefined;
  return typeof input.file_path === 'string' && rules.matchesPath(rule, input.file_path);
}

function createToolResponse({ name, input }: HookCall, result: ToolResult): unknown {
  const text = extractText(result);
  if (name === bash.name) return { stdout: text, stderr: '', interrupted: false, isImage: false };
  if (name === read.name) return { type: 'text', file: { filePath: input.file_path, content: text } };
  if (name === edit.name || name === write.name) return { filePath: input.file_path, success: true };
  return name.startsWith('mcp__') ? [{ type: 'text', text }] : text;
}

/** Reverses `createToolResponse`. */
function formatToolResponse(response: unknown): string {
  if (typeof response === 'string') return response;
  if (Array.isArray(response)) return response.map(formatToolResponse).join('\n');
  if (!isJsonObject(response)) return JSON.stringify(response);
  const { stdout, stderr, text, file } = response;
  const parts = [stdout, stderr, text, isJsonObject(file) && file.content].filter((part) => typeof part === 'string');
  return parts.length > 0 ? parts.filter(Boolean).join('\n') : JSON.stringify(response);
}

/** The hooks of one tool call. */
export class ToolCallHooks {
  readonly #options: ToolHookOptions;

  constructor(options: ToolHookOptions) {
    this.#options = options;
  }

  /** Throws `PermissionDeniedError` if a hook blocks the call. */
  async runBeforeCall(name: string, input: unknown): Promise<{ updatedInput?: JsonObject; decision?: RuleDecision }> {
    const outputsByCall = await this.#runHooks('PreToolUse', name, input, () => ({}));
    const outputs = outputsByCall.flat();
    const blockReason = joinOutputs(outputs, 'blockReason') || joinOutputs(outputs, 'stopReason');
    if (blockReason) throw new PermissionDeniedError(`Refused: a PreToolUse hook blocked this call: ${blockReason}`);
    const updatedInput = outputs.findLast((output) => output.updatedInput)?.updatedInput;
    if (updatedInput && (name === applyPatch.name || name === multiEdit.name)) {
      throw new Error(`A PreToolUse hook rewrites edits, which ${name} does not support. Use Edit or Write.`);
    }
    const askOutput = outputs.find(({ permission }) => permission === 'ask');
    if (askOutput) {
      const reason = `A PreToolUse hook asks for approval. ${askOutput.permissionReason ?? ''}`.trim();
      return { updatedInput, decision: { behavior: 'ask', reason } };
    }
    const isAllowed = (callOutputs: HookOutput[]): boolean =>
      callOutputs.some(({ permission }) => permission === 'allow');
    return {
      updatedInput,
      decision:
        outputs.length > 0 && outputsByCall.every(isAllowed) ? { behavior: 'allow', isHookDecision: true } : undefined,
    };
  }

  /** Returns the result for the model, which a hook can replace. */
  async runAfterCall(name: string, input: unknown, result: ToolResult): Promise<ToolResult> {
    const getFields = (call: HookCall): JsonObject => ({ tool_response: createToolResponse(call, result) });
    const outputs = (await this.#runHooks('PostToolUse', name, input, getFields)).flat();
    const blockReason = joinOutputs(outputs, 'blockReason');
    if (blockReason) this.#options.context.addNote(`A PostToolUse hook reports: ${blockReason}`);
    const updatedOutput = outputs.findLast((output) => output.updatedOutput !== undefined)?.updatedOutput;
    return updatedOutput === undefined ? result : formatToolResponse(updatedOutput);
  }

  async #runHooks(
    event: 'PreToolUse' | 'PostToolUse',
    name: string,
    input: unknown,
    getFields: (call: HookCall) => JsonObject,
  ): Promise<HookOutput[][]> {
    const { runner, call: toolCall, context, subagent: agent } = this.#options;
    const invocations = listHookCalls(name, input as JsonObject, context).map(
      (call): HookInvocation => ({
        event,
        matchValues: [call.name, name],
        matchesCondition: (rule, hook) => matchesRule(rule, hook.file.directory, call, context),
        fields: {
          ...(agent && { agent_id: agent.id, agent_type: agent.type }),
          tool_name: call.name,
          tool_input: call.input,
          tool_use_id: toolCall.id,
          ...getFields(call),
        },
        targetFile: getTargetFile(call, context),
        signal: toolCall.signal,
      }),
    );
    if (invocations.every((invocation) => runner.listHooks(invocation).length === 0)) return [];
    const outputsByCall: HookOutput[][] = [];
    await trackHookChanges(context, async () => {
      for (const invocation of invocations) outputsByCall.push(await runner.runHooks(invocation));
    });
    const hookContext = joinOutputs(outputsByCall.flat(), 'context');
    if (hookContext) context.addNote(`From a ${event} hook: ${hookContext}`);
    return outputsByCall;
  }
}
