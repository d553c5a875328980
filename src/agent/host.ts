// The interface between the agent and its host (the editor, the terminal or a swarm worker): input, events, approvals.

import type { ChangedFile } from '../checkpoints/change-log.ts';
import type { UserFileChange } from '../checkpoints/change-recorder.ts';
import type { PermissionMode } from '../config/settings.ts';
import type { TokenUsage } from '../proxy-client/protocol.ts';
import type { ApprovalDecision } from './approval-decision.ts';
import type { ContentBlock } from './messages.ts';

export interface AgentHost {
  approve: ApprovalHandler;
  emit(event: AgentEvent): void;
  editor?: EditorBuffers;
  observer?: RunObserver;
  /** If given, the agent has the Symbols tool. */
  findSymbols?: SymbolProvider;
  /** If given, the agent has the AskUserQuestion tool, and MCP servers can ask for input. */
  askQuestions?: QuestionHandler;
  /** If given with `setPermissionMode`, the agent has the ExitPlanMode tool. */
  reviewPlan?(request: PlanRequest, signal: AbortSignal): Promise<PlanDecision>;
  /** Called when a plan is approved. Afterwards the conversation's settings must have `mode`. */
  setPermissionMode?(mode: PermissionMode): void | Promise<void>;
  /** Opens an HTTP or HTTPS URL in the user's browser. */
  openUrl?(url: string): void | Promise<void>;
}

/** Receives what a script needs beyond the events. None of it is stored. */
export interface RunObserver {
  /** Called before the first request of a turn. */
  onStart(setup: RunSetup): void;
  /** Called with each response of the agent, before its tool calls run. Subagents are left out. */
  onResponse(response: ResponseSummary): void;
}

export interface RunSetup {
  conversationId: string;
  /** `PROVIDER:MODEL`. */
  model: string;
  permissionMode: PermissionMode;
  tools: string[];
  mcpServers: { name: string; status: string }[];
  commands: string[];
  agents: string[];
}

export interface ResponseSummary {
  /** `PROVIDER:MODEL`. */
  model: string;
  content: ContentBlock[];
  usage: TokenUsage;
  stopReason: string | null;
}

/** A command that is still running after its tool call has ended. */
export interface BackgroundCommand {
  command: string;
  /** Resolves when it has no process left. */
  closed: Promise<void>;
  stop(): Promise<void>;
}

export interface UserInput {
  text: string;
  /** Selections and mentioned files. A file without `text` is read from disk. */
  files?: { path: string; text?: string; startLine?: number; endLine?: number }[];
  images?: { mediaType: string; base64: string }[];
}

export interface RunResult {
  status: 'completed' | 'failed' | 'cancelled' | 'limit';
  /** The final answer if the run completed, otherwise the error message. */
  result: string;
  /** The error code of a failure or limit, such as `missing_key`, `run_cap_reached` or `step_limit`. */
  code?: string;
  costUsd: number | null;
  usage: TokenUsage;
  conversationId: string;
  /** The net changes of the turn's calls. Not stored with the conversation, because the change log has them. */
  changedFiles?: ChangedFileSummary[];
  /** The denied calls of the agent, its subagents, slash commands and attachments, in order. */
  deniedCalls?: DeniedCall[];
  /** `PROVIDER:MODEL` of the last response. */
  model?: string;
  /** Undefined if the turn had nothing to verify. */
  verification?: Verification;
  /** Set if more than one model took part. */
  attempts?: Attempt[];
}

export interface Verification {
  /** The result of the last check. `none` means not verified. */
  status: 'passed' | 'failed' | 'none';
  command?: string;
  /** Set if `command` failed before the turn changed anything. */
  failedBefore?: true;
  /** The test files and test configuration that the turn changed. */
  changedTests?: string[];
  /** The model's own last test command, if it failed and no check ran. */
  failedCommand?: string;
  /** The project's detected test command. It is offered once per project. */
  suggestedCommand?: string;
}

/** One model's part in a turn. */
export interface Attempt {
  /** `PROVIDER:MODEL`. */
  model: string;
  outcome: 'planned' | 'escalated' | 'passed' | 'failed' | 'unverified';
  costUsd: number | null;
}

/** The end of one model's part in a turn, when another takes over. */
export interface ModelHandoff {
  attempt: Attempt;
  /** `PROVIDER:MODEL`. */
  nextModel: string;
  /** Why the attempt ended and what became of its changes, one sentence each. */
  notes: string[];
}

export interface DeniedCall {
  tool: string;
  input: unknown;
  /** The message that the model received. */
  reason: string;
}

/** `path` is relative to the first root, or absolute for a file outside it. */
export type ChangedFileSummary = ChangedFile;

export interface MemoryAddress {
  namespace: string;
  key: string;
}

export interface MemoryEntryLabel extends MemoryAddress {
  isPinned?: true;
  isStale?: true;
}

export interface Todo {
  content: string;
  status: 'pending' | 'in_progress' | 'completed';
}

/** `denied` means that the user, the mode or a tool rule did not allow the call, `stopped` that the turn was cancelled. */
export type ToolCallStatus = 'success' | 'error' | 'denied' | 'stopped';

export type AgentEvent =
  /** A follow-up joins the running turn. Any other user message starts a turn. A built-in command is not sent to the model. */
  | { type: 'user'; input: UserInput; isFollowUp?: true; isCommand?: true }
  | { type: 'text'; text: string }
  | { type: 'thinking'; text: string }
  /** The last characters of `text` and `thinking` events are void: their response was interrupted, and is requested again. */
  | { type: 'discard'; textLength: number; thinkingLength?: number }
  | { type: 'tool_start'; callId: string; name: string; input: unknown; summary: string }
  | { type: 'tool_output'; callId: string; text: string }
  /** `diff` is the unified diff that an edit applied, which can differ from its input. `hints` are the parts of `text` for the model alone. */
  | { type: 'tool_end'; callId: string; text: string; status: ToolCallStatus; diff?: string; hints?: string[] }
  | { type: 'todos'; todos: Todo[] }
  /** The conversation's `PROVIDER:MODEL`, at the start of a turn and when the user changes it. */
  | { type: 'model'; model: string }
  /** `costUsd` is the cost of the turn so far, including its subagents and swarm tasks. */
  | { type: 'usage'; model: string; costUsd: number | null; contextTokens: number; contextWindow: number }
  /** `isDelay` marks a wait or retry, which is obsolete once the response arrives. `handoff` is `text` as data. */
  | { type: 'notice'; level: 'info' | 'warning'; text: string; isDelay?: true; handoff?: ModelHandoff }
  /** The user message at `messageIndex`, counting every `user` event, and all that followed have left the history. */
  | { type: 'rewind'; messageIndex: number }
  /** The model was given `entries`, and the keys of `indexedCount` others. */
  | { type: 'memory_recalled'; entries: MemoryEntryLabel[]; indexedCount: number }
  /** `storedAt` identifies the write, for its undo. */
  | { type: 'memory_stored'; entry: MemoryEntryLabel; storedAt: number; similarEntries: MemoryAddress[] }
  /** Claude Code has `fileCount` memory files for this project. */
  | { type: 'memory_import_offer'; fileCount: number }
  /** The turn records its changes in this log. It has one log per attempt. */
  | { type: 'change_log'; logId: string }
  /** Stored by version 0.1.0 before a turn's first change under `root`. `changes` follows, unless it crashed. */
  | { type: 'checkpoint'; root: string; before: string }
  /** Stored by version 0.1.0 after a turn that changed files under `root`. `before` and `after` are checkpoint ids. */
  | { type: 'changes'; root: string; before: string; after: string }
  | { type: 'done'; outcome: RunResult };

export type AgentEventListener = (event: AgentEvent) => void;

/** Also sent as is in the `_meta` of an MCP elicitation, so its field names are part of the protocol. */
export interface ApprovalRequest {
  kind: 'command' | 'edit' | 'read' | 'fetch' | 'tool' | 'repository' | 'spend';
  /** A question, such as "Run this command outside the sandbox?" */
  title: string;
  /** The command, path, URL or diff, displayed as plain text. */
  detail: string;
  /** Why approval is required. */
  reason?: string;
  /** What the decision `always` would allow in this project. If absent, `always` is not offered. */
  always?: string;
  /** Set if only a user may approve it. `--yes` denies it. */
  requiresUser?: true;
  /** For a swarm's request: its top-level task, and the subtask unless the whole task is waiting. */
  swarmSource?: { taskId: string; subtaskId?: string };
  /** The id of the tool call that is waiting for the decision. */
  callId?: string;
  /** For a swarm worker's request: the conversation whose agent started the task. */
  conversationId?: string;
}

export type ApprovalHandler = (request: ApprovalRequest, signal: AbortSignal) => Promise<ApprovalDecision>;

/** Its strings come from a model or an MCP server, so they are displayed as plain text. */
export interface QuestionRequest {
  title: string;
  detail?: string;
  questions: Question[];
  /** The id of the tool call that is waiting for the answers. */
  callId?: string;
}

export interface Question {
  text: string;
  /** A label of a few words. */
  header?: string;
  /** Empty for a text field. The labels are unique. */
  options: { label: string; description?: string }[];
  /** Whether the user may type an answer. Always true if there are no options. */
  allowsText: boolean;
  isMultiSelect?: boolean;
  isOptional?: boolean;
  /** The host masks the answer, and neither stores nor logs it. */
  isSecret?: boolean;
  defaultAnswer?: string[];
  /** Why the previous answer was rejected. */
  error?: string;
}

/** For each question in order, the selected labels and the typed text. An unanswered question has an empty array. */
export type QuestionAnswers = string[][];

/** Resolves with undefined if the user dismisses the request. */
export type QuestionHandler = (request: QuestionRequest, signal: AbortSignal) => Promise<QuestionAnswers | undefined>;

export interface PlanRequest {
  /** Markdown. */
  plan: string;
  callId: string;
}

export type PlanDecision =
  /** `plan` is set if the user edited it. `model` is the `PROVIDER:MODEL` that implements it. */
  | { isApproved: true; mode: Exclude<PermissionMode, 'plan'>; plan?: string; model?: string }
  | { isApproved: false; feedback?: string };

/** An editor's buffers, which can be newer than the files on disk. Paths are absolute. */
export interface EditorBuffers {
  /** Returns the text of the file's buffer if it has unsaved changes. */
  getUnsavedText(path: string): string | undefined;
  /** Replaces the text of an unsaved buffer. Returns false if its current text is not `expectedText`. */
  replaceUnsavedText(path: string, expectedText: string, newText: string): Promise<boolean>;
  /** Reports the user's saves and file operations. Returns the function that unsubscribes. */
  watchUserChanges?(listener: (change: UserFileChange) => void): () => void;
  /** Call before an edit. The returned function lists the diagnostics that have appeared since. */
  watchDiagnostics(path: string): Promise<() => Promise<string[]>>;
}

/** Paths are absolute, and lines and columns start at 1. */
export type SymbolQuery =
  /** `positions` are occurrences of one identifier. The first that has a result is used. */
  | { type: 'definition' | 'references'; path: string; positions: { line: number; column: number }[] }
  | { type: 'outline'; path: string }
  /** `paths` contain `name`. A language server starts only when a file of its language is opened. */
  | { type: 'search'; name: string; paths: string[] };

export interface SourceLocation {
  path: string;
  line: number;
  /** The kind and name of a symbol. */
  label?: string;
}

export type SymbolProvider = (query: SymbolQuery, signal: AbortSignal) => Promise<SourceLocation[]>;
