// The interfaces through which a task's workers access files. git-provider.ts gives each worker a worktree, and
// directory-provider.ts has them work in the user's directory when it is not in a git repository.
import type { PlannedToolCall } from '../../agent/conversation-options.ts';
import type { ChangeRecorder } from '../../checkpoints/change-recorder.ts';
import type { TreeMergeResult } from '../../git/tree-merge.ts';
import type { SwarmStore } from '../state/store.ts';
import type { Subtask, SwarmTask } from '../state/task.ts';
import type { DependencyMirror } from './dependency-mirror.ts';

/** A directory in which an agent or a command runs. */
export interface Workspace {
  root: string;
  /** Directories outside `root` that may be read without approval. */
  readableDirectories?: string[];
  /** Records each call that changes the user's files. Undefined in a worktree. */
  readonly changeRecorder?: ChangeRecorder;
  /** Resolves once the files that `calls` need are checked out. */
  prepareFiles?(calls: PlannedToolCall[]): Promise<void>;
  /**
   * Throws if `file` must not change before the user accepts the task. `isExplicit` is true for a write tool and
   * false for a shell redirection: only an explicit write to an ignored file becomes part of the result.
   */
  beforeWrite?(file: string, isExplicit: boolean): void | Promise<void>;
}

/** Edits the files in `workspace` to resolve the conflicts of `merge`. */
export type ConflictResolver = (workspace: Workspace, merge: TreeMergeResult) => Promise<void>;

/** The workspace of one attempt at a subtask. */
export interface AttemptWorkspace extends Workspace {
  /** Describes the changes so far, for a reviewer. */
  describeChanges(): Promise<string>;
}

/** The workspace of an attempt that runs in the task's own process. */
export interface WorkerWorkspace extends AttemptWorkspace, AttemptChanges {
  /** What a child task's worktrees are created from. Undefined outside git. */
  git?: { checkout: string; dependencies: DependencyMirror; getGitDirectory(): Promise<string> };
}

/** The changes of one attempt. It ends with a successful `mergeChanges`, or else `savePartialChanges`. */
export interface AttemptChanges {
  /** Adds the changes to the task's result. Resolves to whether there were any. */
  mergeChanges(resolveConflicts: ConflictResolver): Promise<boolean>;
  /**
   * Preserves the changes without adding them to the task's result. Outside git they stay in the user's files, unless
   * `mustUndo` is true. Never rejects.
   */
  savePartialChanges(mustUndo: boolean): Promise<void>;
}

/** A workspace that contains the task's merged result. */
export interface ResultWorkspace extends Workspace {
  startRepair(): Promise<RepairAttempt>;
}

/** One model's repairs of a failed `verify`. It ends with `merge` or `abandon`. */
export interface RepairAttempt {
  /** Runs `operation`, whose changes to the workspace are part of the repair. */
  recordChanges(operation: () => Promise<unknown>): Promise<void>;
  /** Adds the repairs to the task's result. */
  merge(): Promise<void>;
  /** Like `savePartialChanges`. */
  abandon(mustUndo: boolean): Promise<void>;
}

/** Creates the workspaces of one task and collects their changes. */
export interface WorkspaceProvider {
  /** The workspace starts with the changes of the subtasks in `dependencies`. */
  openWorkerWorkspace(subtask: Subtask, dependencies: Subtask[], signal: AbortSignal): Promise<WorkerWorkspace>;
  withResultWorkspace(operation: (workspace: ResultWorkspace) => Promise<void>): Promise<void>;
  /** Runs `operation` in a workspace with the files that the task started from. Undefined outside git. */
  withBaseWorkspace?<Result>(operation: (workspace: Workspace) => Promise<Result>): Promise<Result>;
  /** Lists the files that the task has changed, relative to its root. */
  listChangedFiles(): Promise<string[]>;
  /** Applies a child task's result to the workspace of the worker that started it. */
  applyToParent(): Promise<void>;
  close(): Promise<void>;
}

/** The part of a running task that a provider uses. */
export interface WorkspaceContext {
  readonly task: SwarmTask;
  readonly store: SwarmStore;
  readonly signal: AbortSignal;
  /** Whether a failed attempt may be undone and given to another model. */
  readonly hasEscalationModels: boolean;
  /** For a child task, the workspace of the worker that started it. */
  readonly parentWorkspace: WorkerWorkspace | undefined;
  /** Assigns `changes` to the task or one of its subtasks, and saves it. */
  update<Target extends SwarmTask | Subtask>(target: Target, changes: Partial<Target>): void;
}
