// The one path of every tool call, whether it comes from the model, a slash command, an attachment or `verify`.

import { getErrorMessage } from '../../util/errors.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import type { SessionHooks } from '../hooks/session-hooks.ts';
import type { SubagentIdentity } from '../hooks/tool-hooks.ts';
import type { BackgroundCommand, DeniedCall } from '../host.ts';
import type { OutputStore } from '../output-store.ts';
import { PermissionDeniedError } from '../permissions/approvals.ts';
import { PathClassifier, type ResolvedPath } from '../permissions/path-classifier.ts';
import {
  type PermissionGrant,
  PermissionPolicy,
  type PermissionPolicyOptions,
  type Requester,
} from '../permissions/permission-policy.ts';
import type { PermissionRequest } from '../permissions/permission-request.ts';
import { evaluateCall, throwIfDenied } from '../permissions/rule-evaluation.ts';
import type { SessionSettings } from '../settings/session-settings.ts';
import type { CommandRunner } from '../shell/command-runner.ts';
import { findShell } from '../shell/shell.ts';
import { applyPatchTool } from './apply-patch.ts';
import { CommandFailedError, createBashOutputTool, createBashTool } from './bash.ts';
import { CallRecording, type CallRecordingOptions, canWriteAnyFile } from './call-recording.ts';
import { editTool, multiEditTool, writeTool } from './edit.ts';
import { globTool } from './glob.ts';
import { grepTool } from './grep.ts';
import { type NormalizedCall, normalizeCall, type RawToolCall } from './normalization/normalize-call.ts';
import { readTool } from './read.ts';
import { FileReadTracker } from './read-tracker.ts';
import {
  type AuthorizedToolCall,
  createToolSet,
  type ToolCall,
  type ToolContext,
  type ToolDefinition,
  type ToolResult,
  type ToolSet,
} from './tool-definition.ts';
import { BUILT_IN_TOOLS, type ToolKind } from './tool-metadata.ts';
import { createWebFetchTool } from './web-fetch.ts';
import { WorkingDirectoryTracker } from './working-directory.ts';

export interface ToolExecutorOptions extends PermissionPolicyOptions, Pick<CallRecordingOptions, 'getChangeRecorder'> {
  /** The root of a swarm worker is inside the data directory. */
  roots: [string, ...string[]];
  /** Directories outside `roots` that can be read without approval. */
  readableDirectories?: string[];
  /** Receives the full text of truncated command output. Read and Grep can open its files. */
  outputs?: OutputStore;
  /** The permission rules and the variables of commands. */
  sessionSettings?: Pick<SessionSettings, 'rules' | 'variables'>;
  /** Returns undefined if no hook is configured. */
  getHooks?(): SessionHooks | undefined;
  /** Set for the executor of a subagent. */
  subagent?: SubagentIdentity;
  onBackgroundCommand?(command: BackgroundCommand): void;
  onCallDenied?(deniedCall: DeniedCall): void;
  /** Awaited before a call can change files. Throwing prevents the call. `file` is given if it is known. */
  beforeChange?(file: string | undefined, toolKind: ToolKind): Promise<void>;
}

interface ToolCallRequest extends Partial<ToolCall> {
  name: string;
  /** Unvalidated. */
  input: unknown;
  /** Set if `name` and `input` come from `normalizeCall`, or need no repair. */
  normalization?: NormalizedCall['normalization'];
  signal: AbortSignal;
  /** Called after a successful call with each file that it read, as written in `input`. */
  onFileRead?(filePath: string): void;
  /** Called if the call, or a request that it makes while it runs, is denied. */
  onDenied?(): void;
}

function appendNotes(result: string, notes: string[]): string;
function appendNotes(result: ToolResult, notes: string[]): ToolResult;
function appendNotes(result: ToolResult, notes: string[]): ToolResult {
  if (notes.length === 0) return result;
  const text = notes.map((note) => `[${note}]`).join('\n');
  return typeof result === 'string' ? `${result}\n${text}` : [...result, { type: 'text', text }];
}

/** Executes the tool calls of one agent, and owns its read tracking and shell processes. */
export class ToolExecutor {
  /** The built-in tools that work on files, the shell and the web. */
  readonly workspaceTools: ToolDefinition[];
  readonly readTracker = new FileReadTracker();
  readonly shell = findShell();
  readonly #directories = new WorkingDirectoryTracker(this.shell);
  readonly #options: ToolExecutorOptions;
  readonly paths: PathClassifier;
  readonly #policy: PermissionPolicy;
  readonly #deniedRequests = new WeakSet<ToolCallRequest>();
  #commandRunner: Promise<CommandRunner> | undefined;

  constructor(options: ToolExecutorOptions) {
    this.#options = options;
    this.paths = new PathClassifier(options.roots, options.readableDirectories, () => options.sessionSettings?.rules);
    this.paths.savedOutputDirectory = options.outputs && resolveSymlinks(options.outputs.directory);
    this.#policy = new PermissionPolicy(options, this.paths);
    const getRunner = (): Promise<CommandRunner> => this.#getCommandRunner();
    this.workspaceTools = [
      readTool,
      writeTool,
      editTool,
      multiEditTool,
      applyPatchTool,
      createBashTool(getRunner, this.shell, this.#directories),
      createBashOutputTool(getRunner),
      grepTool,
      globTool,
      createWebFetchTool(async (port) => (await this.#commandRunner)?.openPortTunnel(port)),
    ];
  }

  /**
   * Returns the call as `execute` runs it, for a caller that schedules or displays calls. A call to a server that is
   * still starting has no schema yet, so `execute` normalizes it.
   */
  async normalizeCall(call: RawToolCall, tools: ToolSet, signal: AbortSignal): Promise<RawToolCall | NormalizedCall> {
    const hasSchema = tools.listKnownTools().some(({ name }) => name === call.name);
    return !hasSchema && tools.findTool(call.name) ? call : this.#normalizeCall(call, tools, signal);
  }

  #normalizeCall(call: RawToolCall, tools: ToolSet, signal: AbortSignal): Promise<NormalizedCall> {
    const shellDirectory = this.paths.getDisplayPath(this.#directories.currentDirectory ?? this.paths.roots[0]);
    return normalizeCall(call, { tools, signal, shellDirectory, workspaceTools: this.workspaceTools });
  }

  /** Throws an error whose message is written for the model: a `PermissionDeniedError` if the call was denied. */
  async execute(request: ToolCallRequest, tools: ToolSet = createToolSet(this.workspaceTools)): Promise<ToolResult> {
    if (!request.normalization) {
      return this.execute({ ...request, ...(await this.#normalizeCall(request, tools, request.signal)) }, tools);
    }
    const notes = [...request.normalization.notes];
    try {
      return appendNotes(await this.#runCall(request, tools, notes), notes);
    } catch (error) {
      this.#reportDenial(request, error);
      if (error instanceof Error && notes.length > 0) error.message = appendNotes(error.message, notes);
      throw error;
    }
  }

  async #runCall(request: ToolCallRequest, tools: ToolSet, notes: string[]): Promise<ToolResult> {
    const { id = '', signal, onOutput = () => {} } = request;
    const call: ToolCall = { id, signal, onOutput, onDiff: request.onDiff, onHint: request.onHint };
    const context = this.#createContext(notes);

    // 1. Validate the normalized call.
    if (request.normalization?.error) throw request.normalization.error;
    const tool = await tools.resolveTool(request.name, signal);
    const modelInput = tool.parseInput(request.input);
    // Only the model's calls have an id. Attachments and slash commands are the user's, and run no tool hooks.
    const hooks = id
      ? this.#options.getHooks?.()?.createToolCallHooks(call, context, this.#options.subagent)
      : undefined;
    const { updatedInput, decision: hookDecision } = (await hooks?.runBeforeCall(tool.name, modelInput)) ?? {};
    const input = updatedInput ? tool.parseInput(updatedInput) : modelInput;
    for (const name of tool.getRequiredTools?.(input) ?? []) await tools.resolveTool(name, signal);

    // 2. Apply the permission policy: first to the files that `prepare` may read, then to the access that it requests.
    const requester = { ...call, decision: evaluateCall(this.paths.rules, { name: tool.name, input }, hookDecision) };
    const affectedPaths = tool.getAffectedPaths(input) ?? [];
    await this.#authorize(this.#getPathRequests(tool.kind, affectedPaths.map(context.resolvePath)), requester);
    const invocation = await tool.prepare(input, context);
    const { permissionRequests = [] } = invocation;
    const hasRequests = affectedPaths.length > 0 || permissionRequests.length > 0;
    const grant = await this.#authorize(
      hasRequests ? permissionRequests : [{ type: 'call-tool', tool: tool.name, input }],
      requester,
    );

    // 3. Create a checkpoint of what the call can change.
    const recording = new CallRecording(
      this.#options,
      call,
      async () => (await this.#commandRunner)?.runningJobs ?? [],
    );
    await Promise.all([invocation.beforeRun?.(), this.#announceChanges(permissionRequests, grant, tool.kind)]);
    await recording.begin(permissionRequests, grant);

    // 4. Run. A request for more access passes through the policy and the checkpoint too.
    const requestPermission = async (permissionRequest: PermissionRequest): Promise<PermissionGrant> => {
      await recording.pause();
      const additionalGrant = await this.#authorize([permissionRequest], requester).catch(async (error) => {
        await recording.begin();
        throw error;
      });
      await this.#announceChanges([permissionRequest], additionalGrant, tool.kind);
      await recording.begin([permissionRequest], additionalGrant);
      return additionalGrant;
    };
    const authorizedCall: AuthorizedToolCall = {
      ...call,
      grant,
      requestPermission,
      addWritePredicate: (hasWritten) => recording.addWritePredicate(hasWritten),
      get coverage() {
        return recording.coverage;
      },
    };
    const result = await recording.recordRun(async () => {
      const output = await invocation.run(authorizedCall);
      // 5. Record what the model knows of the files that it wrote. What a hook then does to them is part of the call.
      this.#recordWrites(permissionRequests);
      return hooks ? hooks.runAfterCall(tool.name, input, output) : output;
    });
    if (tool.kind === 'read') for (const filePath of affectedPaths) request.onFileRead?.(filePath);
    return result;
  }

  /** Throws if a deny rule covers reading `filePath`. For text that comes from the editor, not from a Read call. */
  checkReadRules(filePath: string): void {
    const { rules } = this.paths;
    const request = { name: BUILT_IN_TOOLS.read.name, input: { file_path: filePath } };
    try {
      throwIfDenied(
        rules?.findCallRule('deny', request.name) ??
          rules?.findPathRule('deny', 'read', this.paths.resolvePath(filePath)),
      );
    } catch (error) {
      this.#options.onCallDenied?.({ tool: request.name, input: request.input, reason: getErrorMessage(error) });
      throw error;
    }
  }

  /** Returns a function that restores the directory in which commands now start. */
  saveWorkingDirectory(): () => void {
    return this.#directories.saveDirectories();
  }

  async hasBackgroundCommands(): Promise<boolean> {
    return ((await this.#commandRunner)?.runningJobs.length ?? 0) > 0;
  }

  /** Terminates every background command. The executor remains usable. */
  async stopCommands(): Promise<void> {
    await (await this.#commandRunner)?.stopAll();
  }

  async close(): Promise<void> {
    await (await this.#commandRunner)?.close();
  }

  /** Reports each call once, and ignores an `error` that is not a denial. */
  #reportDenial(request: ToolCallRequest, error: unknown): void {
    if (!(error instanceof PermissionDeniedError) || this.#deniedRequests.has(request)) return;
    this.#deniedRequests.add(request);
    request.onDenied?.();
    if (error.hint) request.onHint?.(error.hint);
    this.#options.onCallDenied?.({ tool: request.name, input: request.input, reason: error.message });
  }

  #createContext(notes: string[]): ToolContext {
    const { project, host, outputs } = this.#options;
    const resolvedPaths = new Map<string, ResolvedPath>();
    const resolvePath = (filePath: string): ResolvedPath => {
      const resolved = resolvedPaths.get(filePath) ?? this.paths.resolvePath(filePath);
      resolvedPaths.set(filePath, resolved);
      return resolved;
    };
    const addNote = (text: string): void => void notes.push(text);
    return {
      project,
      paths: this.paths,
      editor: host.editor,
      readTracker: this.readTracker,
      outputs,
      resolvePath,
      addNote,
    };
  }

  #getPathRequests(kind: ToolKind, files: ResolvedPath[]): PermissionRequest[] {
    return files.map((file) =>
      kind === 'read'
        ? { type: 'read-file', file }
        : { type: 'open-for-write', file, wasRead: this.readTracker.hasRead(file.realPath) },
    );
  }

  async #authorize(requests: PermissionRequest[], call: Requester): Promise<PermissionGrant> {
    const grant: PermissionGrant = {};
    for (const request of requests) Object.assign(grant, await this.#policy.authorize(request, call));
    return grant;
  }

  async #announceChanges(requests: PermissionRequest[], grant: PermissionGrant, kind: ToolKind): Promise<void> {
    const beforeChange = async (file?: string): Promise<void> => this.#options.beforeChange?.(file, kind);
    for (const request of requests) {
      if (request.type === 'write-file') await beforeChange(request.file.realPath);
      if (!canWriteAnyFile(request, grant)) continue;
      await beforeChange();
      for (const file of 'analysis' in request ? request.analysis.redirectTargets : []) await beforeChange(file);
    }
  }

  /** After a write, the model knows the new content if it knew the old content or the file was empty or missing. */
  #recordWrites(requests: PermissionRequest[]): void {
    for (const { file, oldText, newText, movedFrom } of requests.filter((request) => request.type === 'write-file')) {
      if ((oldText || movedFrom) && !this.readTracker.hasRead((movedFrom ?? file).realPath)) continue;
      this.readTracker.recordRead(file.realPath, newText.replace(/^\uFEFF/, ''));
    }
  }

  /** The shell parser and the sandbox are loaded with the first command. */
  #getCommandRunner(): Promise<CommandRunner> {
    const { project, host, getSettings, outputs, isWorker, sessionSettings } = this.#options;
    const onWarning = (text: string): void => host.emit({ type: 'notice', level: 'warning', text });
    this.#commandRunner ??= import('../shell/command-runner.ts').then(
      ({ CommandRunner }) =>
        new CommandRunner({
          project,
          paths: this.paths,
          shell: this.shell,
          getSettings,
          getVariables: () => sessionSettings?.variables ?? {},
          onWarning,
          outputs,
          isWorker,
          onBackgroundCommand: this.#options.onBackgroundCommand,
        }),
    );
    return this.#commandRunner;
  }
}

/** Runs one command outside a conversation, as a Bash call. Throws if it is denied or cannot start. */
export async function runStandaloneCommand(
  options: ToolExecutorOptions,
  { command, timeoutMs, ...call }: Partial<ToolCall> & { command: string; timeoutMs: number; signal: AbortSignal },
): Promise<{ exitCode: number; output: string }> {
  const executor = new ToolExecutor({ ...options, getHooks: undefined });
  try {
    const input = { command, timeout: timeoutMs };
    return {
      exitCode: 0,
      output: String(
        await executor.execute({ name: BUILT_IN_TOOLS.bash.name, input, normalization: { notes: [] }, ...call }),
      ),
    };
  } catch (error) {
    if (error instanceof CommandFailedError) return { exitCode: error.exitCode, output: error.output };
    throw error;
  } finally {
    await executor.close();
  }
}
