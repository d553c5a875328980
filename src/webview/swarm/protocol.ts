// The messages between the extension host and the page of one swarm task.
import type { ApprovalDecision } from '../../agent/approval-decision.ts';
import type { CommandAction, PendingApproval } from '../protocol.ts';

export type TaskAction = 'start' | 'cancel' | 'retry' | 'review' | 'accept' | 'discard' | 'redo' | 'clean';

export interface PageButton {
  label: string;
  action: TaskAction | CommandAction | 'saveAll';
  isPrimary?: boolean;
}

export interface PageNotice {
  level: 'info' | 'warning' | 'error';
  text: string;
  buttons?: PageButton[];
}

/** One subtask of the plan. */
export interface PlanEntry {
  id: string;
  task: string;
  agent?: string;
  /** `PROVIDER:MODEL`. Default: the agent's model. */
  requestedModel?: string;
  dependsOn: string[];
}

export interface TranscriptLink {
  title: string;
  conversationId: string;
}

/** The progress of one subtask. */
export interface WorkerState extends PlanEntry {
  /** A key of `STATUS_ICONS`. */
  status: string;
  /** The current step, or else the status. */
  activity: string;
  cost?: string;
  /** The agent that works on it, and its model. */
  assignment: string;
  result?: string;
  notes: string[];
  transcripts: TranscriptLink[];
  buttons: PageButton[];
  /** The subtasks into which its worker split it. */
  children: WorkerState[];
}

export interface ReviewState {
  title: string;
  files: { path: string; status: string }[];
  /** What each button would do, or what has been done. */
  notices: PageNotice[];
  buttons: PageButton[];
}

export interface SwarmPageState {
  taskId: string;
  task: string;
  /** A key of `STATUS_ICONS`. */
  status: string;
  /** The step or status, progress and cost. */
  summary: string;
  notices: PageNotice[];
  buttons: PageButton[];
  transcripts: TranscriptLink[];
  workers: WorkerState[];
  approvals: PendingApproval[];
  /** Set while the plan can be edited. `editCount` is that of the last `editPlan` message that `plan` includes. */
  draft?: { plan: PlanEntry[]; editCount: number; agentNames: string[]; maxSubtasks: number };
  review?: ReviewState;
}

export type SwarmHostMessage = { state: SwarmPageState } | { error: PageNotice };

export type SwarmPageMessage =
  | { type: 'ready' }
  | { type: 'editPlan'; plan: PlanEntry[]; editCount: number }
  | { type: 'pickModel'; subtaskId: string }
  | { type: 'runAction'; action: PageButton['action']; subtaskId?: string }
  | { type: 'answerApproval'; id: number; decision: ApprovalDecision }
  | { type: 'showTranscript'; transcript: TranscriptLink }
  | { type: 'showDiff'; path: string };

/** VS Code restores the tab with this, so it is a stored format. */
export interface StoredSwarmTabState {
  taskId: string;
}

/** The codicon and theme color of each status, on the page and in the tree. */
export const STATUS_ICONS: Record<string, [icon: string, color?: string]> = {
  planned: ['checklist'],
  queued: ['circle-large-outline'],
  running: ['loading~spin'],
  waiting: ['shield', 'list.warningForeground'],
  completed: ['pass', 'testing.iconPassed'],
  warning: ['warning', 'list.warningForeground'],
  failed: ['error', 'testing.iconFailed'],
  skipped: ['debug-step-over'],
  cancelled: ['circle-slash'],
  interrupted: ['warning', 'list.warningForeground'],
  accepted: ['pass-filled', 'testing.iconPassed'],
  discarded: ['trash'],
};
