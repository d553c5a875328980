import type { ChangeRecorder } from '../checkpoints/change-recorder.ts';
import type { Caller } from '../config/caller.ts';
import type { Project } from '../config/project.ts';
import type { Settings } from '../config/settings.ts';
import type { ProxyEndpoint } from '../proxy-client/protocol.ts';
import type { AgentDefinition } from './definitions/agent-definition.ts';
import type { AgentHost, BackgroundCommand } from './host.ts';
import type { RoundhouseClient } from './mcp/roundhouse-client.ts';
import type { RemoteLimits } from './permissions/capabilities.ts';
import type { RuleLimits } from './permissions/permission-rules.ts';
import type { RepositoryConsent } from './permissions/repository-consent.ts';
import type { ToolKind } from './tools/tool-metadata.ts';

export interface ConversationOptions {
  project: Project;
  roots: [string, ...string[]];
  /** Called before each step and tool call, so a new permission mode applies immediately. */
  getSettings(): Settings;
  getProxy(): Promise<ProxyEndpoint>;
  /** Called for each request to the Roundhouse MCP server. If omitted, there are no memory or swarm tools. */
  getMcpClient?(): Promise<RoundhouseClient>;
  host: AgentHost;
  /** Default: `coder`. */
  agent?: string;
  /** The model name for the proxy. It overrides the agent definition, unless it is `SELECTED_MODEL_ALIAS`. */
  model?: string;
  /**
   * The model to use if the agent definition names none. Its provider overrides the definition's, and tiers such as
   * `haiku` are resolved on that provider.
   */
  baseModel?: string;
  /** The command of `--verify`. It overrides the `verifyCommand` of the project and the settings. */
  verifyCommand?: string;
  /** The rules of `--allowedTools` and `--disallowedTools`. They add to those of the settings. */
  permissionRules?: { allow?: string[]; deny?: string[] };
  /** The `source` that SessionStart hooks receive. Default: `resume` or `startup`. */
  startSource?: 'clear';
  /** The id of a stored conversation to continue. It keeps its model, unless `model` or `baseModel` is given. */
  resume?: string;
  /** The id of a new conversation. Default: a random UUID. */
  id?: string;
  /** A turn stops after this many responses of the agent. Subagents and summaries do not count. */
  maxResponseCount?: number;
  /** Background commands end with the turn, so that all of their changes are the turn's. */
  isSingleTurn?: boolean;
  /** Set if `roots` is a worktree. The agent is then confined to it as a swarm worker is. */
  worktree?: WorktreeOptions;
  /** Awaited before a call can change files. Throwing prevents the call. `file` is given if it is known. */
  beforeChange?(file: string | undefined, toolKind: ToolKind): Promise<void>;
  onBackgroundCommand?(command: BackgroundCommand): void;
  /** Set for a swarm worker, which creates no checkpoints and is not listed among the user's conversations. */
  worker?: WorkerOptions;
}

/** The `reason` that SessionEnd hooks receive. */
export type SessionEndReason = 'clear' | 'resume' | 'prompt_input_exit' | 'other';

export interface WorktreeOptions {
  /** The user's workspace root. Agents, skills, instructions and rules are loaded from there. */
  originalRoot: string;
  /** Directories outside the worktree that can be read without approval, such as linked dependencies. */
  readableDirectories: string[];
}

export interface WorkerOptions {
  /** Shared by the workers of a task, so that the user is asked once about the repository's settings. */
  settingsConsent?: RepositoryConsent;
  /** On a remote worker: the permission rules of its caller's machine. */
  ruleLimits?: RuleLimits;
  /** On a remote worker: what its lead can approve. */
  remoteLimits?: RemoteLimits;
  /** Replaces the definition that `agent` names on this machine. */
  agentDefinition?: AgentDefinition;
  /** Supplies the run id, the cost cap and the worker's maximum permissions. Its `worker` field identifies the worker. */
  caller: Caller;
  /** The part of the run under which the ledger records this worker's cost. */
  part: string;
  /** Appended to the system prompt. */
  instructions?: string;
  /** Directories outside the roots that can be read without approval, such as linked dependencies. */
  readableDirectories?: string[];
  /** The directory to load agents, skills and instructions from, instead of the roots. */
  definitionsDirectory?: string;
  /** Whether the worker gets the swarm tools. */
  canSplitTask: boolean;
  /** Awaited before the tool calls of a response run, so that the roots can be populated while the model generates. */
  beforeToolCalls?(calls: PlannedToolCall[]): Promise<void>;
  /** Records the worker's calls, if it changes the user's own files. */
  changeRecorder?: ChangeRecorder;
  /** Called with each file that a tool is about to write. Throwing prevents the write. */
  beforeWrite?(file: string, toolKind: ToolKind): void | Promise<void>;
  /** Whether the caller's cap is only a part of the run's, which `raiseCostCap` enlarges without a prompt. */
  isCapSlice?: boolean;
  /** Called when the run reaches its cost cap. Resolves to a higher cap to continue, or to `capUsd` to stop. */
  raiseCostCap?(capUsd: number, reason: string): Promise<number>;
}

export interface PlannedToolCall {
  name: string;
  /** Unvalidated. */
  input: unknown;
}
