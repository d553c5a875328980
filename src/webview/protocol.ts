// The messages between the extension and the chat webview, and the view models that they carry.

import type { ApprovalDecision } from '../agent/approval-decision.ts';
import type {
  ApprovalRequest,
  Attempt,
  MemoryAddress,
  MemoryEntryLabel,
  ModelHandoff,
  QuestionAnswers,
  QuestionRequest,
  Todo,
  UserInput,
  Verification,
} from '../agent/host.ts';
import type { PermissionMode } from '../config/settings.ts';
import type { FileLink } from '../util/file-links.ts';

/** The number of items in a `transcript` or `items` message. */
export const TRANSCRIPT_PAGE_SIZE = 100;

export type ExtensionMessage = ExtensionPayload & { conversationId: string };

/** Without `conversationId`, the message is for the conversation that its view shows. */
export type WebviewMessage = WebviewPayload & { conversationId?: string };

export type ExtensionPayload =
  /** Shows a conversation's last items, from `startIndex`. `draft` is omitted if the page already shows it. */
  | { type: 'transcript'; items: TranscriptItem[]; startIndex: number; draft?: string }
  /** The response to `loadItems`. */
  | { type: 'items'; items: TranscriptItem[]; startIndex: number }
  | { type: 'patches'; patches: TranscriptPatch[] }
  | { type: 'state'; state: Partial<PanelState> }
  /** Returns an unsent message to the input box. */
  | { type: 'draft'; text: string; images: PastedImage[] }
  /** The response to `listConversations`. */
  | { type: 'conversations'; list: ConversationList }
  | { type: 'showConversations' }
  | { type: 'files'; query: string; paths: string[] }
  | { type: 'focus' };

export type WebviewPayload =
  | { type: 'ready' }
  /** Requests the page of items before `endIndex`. */
  | { type: 'loadItems'; endIndex: number }
  | { type: 'saveDraft'; text: string }
  /** The webview received the keyboard focus. */
  | { type: 'focused' }
  | { type: 'send'; text: string; images: PastedImage[] }
  | { type: 'action'; action: PanelAction }
  | { type: 'answer'; id: number; decision: ApprovalDecision }
  /** Without `answers`, the user skipped the questions. */
  | { type: 'answerQuestions'; id: number; answers?: QuestionAnswers }
  | { type: 'answerPlan'; id: number; answer: PlanAnswer }
  /** Removes the message and all that follows it, and sends `text` in its place. */
  | { type: 'editMessage'; messageIndex: number; text: string }
  /** Removes a queued message. With `isEdit`, it returns to the input box. */
  | { type: 'dequeue'; id: number; isEdit: boolean }
  | { type: 'resume'; id: string }
  | { type: 'listConversations'; query: string }
  | { type: 'renameConversation'; id: string; title: string }
  | { type: 'deleteConversation'; id: string }
  | { type: 'openInTab'; id: string }
  | { type: 'stopCommand'; id: number }
  | { type: 'worktree'; action: WorktreeAction }
  | { type: 'open'; file: FileLink }
  | { type: 'openMemory'; address: MemoryAddress }
  | { type: 'undoMemory'; address: MemoryAddress; storedAt: number }
  | { type: 'copy'; text: string }
  | { type: 'findFiles'; query: string }
  /** If `path` is undefined, the action applies to the whole turn. */
  | { type: 'review'; action: ReviewAction; logId: string; path?: string };

/** A parameterless command that a button sends to the extension. */
export type PanelAction = ConversationAction | CommandAction;

export type ConversationAction =
  'continue' | 'chooseAgent' | 'chooseMode' | 'dropSelection' | 'showContext' | 'resumeConversation';

/** Runs an editor command, so a notification can offer it too. */
export type CommandAction =
  | 'stop'
  | 'newConversation'
  | 'runAgent'
  | 'chooseModel'
  | 'setKey'
  | 'setDatabaseUrl'
  | 'pullModel'
  | 'setVerifyCommand'
  | 'raiseDailyCap'
  | 'showUsage'
  | 'showLog'
  | 'showSwarms'
  | 'importClaudeCodeMemory'
  | 'runDoctor'
  | 'findFile'
  | 'openSettings'
  | 'openCapSettings'
  | 'openFolder'
  | 'manageTrust'
  | 'updateExtension'
  | 'getGit'
  | 'getClaudeCode'
  | 'getCodex';

/** `resolveConflict` repeats a failed undo or redo of one file, with conflict markers. */
export type ReviewAction = 'diff' | 'keep' | 'undo' | 'redo' | 'resolveConflict';

/** All state except the transcript. An absent value is null, because JSON serialization drops undefined. */
export interface PanelState extends ConversationState, WindowState {}

export interface ConversationState {
  title: string;
  /** True for the transcript of a swarm worker, which accepts no message. */
  isReadOnly: boolean;
  isRunning: boolean;
  agent: string;
  mode: PermissionMode;
  model: { provider: string; name: string } | null;
  usage: ConversationUsage | null;
  todos: Todo[];
  approvals: PendingApproval[];
  /** The agent's questions or plan, which wait for the user. */
  prompt: QuestionPrompt | PlanPrompt | null;
  /** Null outside a turn. */
  activity: TurnActivityState | null;
  /** The follow-up messages that the agent has not received yet. */
  queued: { id: number; text: string }[];
  backgroundCommands: BackgroundCommandRow[];
  /** Set while the conversation works in a worktree. The count is as of its last turn. */
  worktree: { changedFileCount: number } | null;
}

/** The state that all views of a window share. */
export interface WindowState {
  /** The reason that no agent can run in this window. */
  blocker: { code: string; text: string; remediation: Remediation } | null;
  selection: FileLink | null;
  commands: { name: string; description: string }[];
  /** Errors from agent, skill and command files that failed to load. */
  problems: string[];
  /** The conversations that this window has loaded. */
  conversations: ConversationRow[];
  /** Recent conversations. */
  recent: { id: string; title: string; age: string }[];
}

export type ConversationStatus = 'working' | 'waiting' | 'done';

export interface ConversationRow {
  id: string;
  title: string;
  status: ConversationStatus;
  age?: string;
  /** Whether its run ended while no view showed it. */
  isUnread?: boolean;
  /** Whether no message has been sent. */
  isEmpty?: boolean;
  hasUnsentText?: boolean;
  hasWorktree?: boolean;
  backgroundCommandCount?: number;
}

export interface ConversationList {
  query: string;
  rows: ConversationRow[];
  /** The number of older matches that are not in `rows`. */
  omittedCount: number;
}

export interface BackgroundCommandRow {
  id: number;
  command: string;
}

export type WorktreeAction = 'review' | 'accept' | 'discard';

export interface PanelApprovalRequest extends ApprovalRequest {
  /** Set for a question of the extension's. It is the label of the approving button, and the other is "Cancel". */
  confirmLabel?: string;
  /** Replaces "Cancel". */
  cancelLabel?: string;
}

export interface PendingApproval extends PanelApprovalRequest {
  id: number;
}

export interface QuestionPrompt extends QuestionRequest {
  kind: 'questions';
  id: number;
}

export interface PlanPrompt {
  kind: 'plan';
  id: number;
  /** Markdown. */
  plan: string;
  /** True if the plan is the model's last answer, and so is already in the transcript. */
  isAnswer: boolean;
  /** The preselected mode for carrying out the plan. */
  mode: ExecutionMode;
  /** A model of the same provider, as `PROVIDER:MODEL`, and its price divided by the current model's. */
  cheaperModel: { model: string; priceRatio: number } | null;
}

export type ExecutionMode = Exclude<PermissionMode, 'plan'>;

export type PlanAnswer =
  /** `plan` includes the user's edits. The model `other` is chosen in a quick pick. */
  | { isApproved: true; plan: string; mode: ExecutionMode; model: 'current' | 'cheaper' | 'other' }
  | { isApproved: false; feedback: string };

export interface TurnActivityState {
  /** What the turn is doing, such as "Waiting for OpenRouter". */
  label: string;
  elapsedSeconds: number;
  /** The cause of the latest wait or retry of the current request, and their number. */
  delay: { text: string; count: number } | null;
}

export interface ConversationUsage {
  /** The model of the last response. */
  model: string;
  /** The formatted cost of the whole conversation. */
  cost: string;
  contextTokens: number;
  contextWindow: number;
}

export type TranscriptItem =
  | UserItem
  | TextItem
  | ToolItem
  | ChangesItem
  | NoticeItem
  | RecalledMemoryItem
  | StoredMemoryItem
  | VerificationItem
  | HandoffItem
  | HelpItem;

export interface HelpItem {
  kind: 'help';
  commands: PanelState['commands'];
}

/** Sets the item at `index`, or appends text to it. */
export type TranscriptPatch = { index: number; item: TranscriptItem } | { index: number; append: string };

export interface UserItem {
  kind: 'user';
  /** The number of earlier user messages, including those that an edit removed. */
  messageIndex: number;
  text: string;
  files: FileLink[];
  images: PastedImage[];
}

export interface TextItem {
  kind: 'text' | 'thinking';
  text: string;
}

export interface ToolItem {
  kind: 'tool';
  title: string;
  /** A codicon name. */
  icon: string;
  summary: string;
  status: 'running' | 'waiting' | 'done' | 'failed' | 'denied' | 'stopped' | 'interrupted';
  file?: FileLink;
  /** The call's input: a command, the diff of an edit, a plan, or the arguments. */
  request?: { format: 'command' | 'diff' | 'markdown' | 'plain'; text: string };
  output: string;
  /** True if `output` contains the user's answers. */
  isQuestion?: true;
}

export interface ChangesItem {
  kind: 'changes';
  logId: string;
  /** The files changed between two turns, while a background command ran. */
  isBackground?: boolean;
  /** The model of this attempt, in a turn that escalated. */
  model?: string;
  files: ChangedFileRow[];
}

export interface ChangedFileRow {
  /** Absolute. */
  path: string;
  label: string;
  status: 'added' | 'modified' | 'deleted';
  lineCounts?: { added: number; removed: number };
  reviewStatus?: 'kept' | 'undone';
  /** Why the last undo or redo failed or is incomplete. */
  failure?: { text: string; isConflict: boolean };
}

export interface NoticeItem {
  kind: 'notice';
  level: 'info' | 'warning' | 'error';
  text: string;
  remediations?: Remediation[];
}

export interface RecalledMemoryItem {
  kind: 'recalledMemory';
  entries: MemoryEntryLabel[];
  indexedCount: number;
}

export interface StoredMemoryItem {
  kind: 'storedMemory';
  entry: MemoryEntryLabel;
  storedAt: number;
  similarEntries: MemoryAddress[];
  isUndone?: true;
}

export interface VerificationItem {
  kind: 'verification';
  verification: Verification;
  /** Empty unless more than one model took part. */
  attempts: Attempt[];
}

export interface HandoffItem extends ModelHandoff {
  kind: 'handoff';
}

/** A button that resolves an error. */
export interface Remediation {
  label: string;
  action: PanelAction;
}

export type PastedImage = NonNullable<UserInput['images']>[number];

export const PERMISSION_MODE_DETAILS: Record<PermissionMode, { label: string; icon: string; description: string }> = {
  default: {
    label: 'Auto',
    icon: 'shield',
    description: 'Edits in the workspace and sandboxed commands run without approval. Anything else asks.',
  },
  ask: { label: 'Ask', icon: 'question', description: 'Every read, edit and command asks first.' },
  plan: { label: 'Plan', icon: 'eye', description: 'Reads and plans. Changes nothing.' },
};
