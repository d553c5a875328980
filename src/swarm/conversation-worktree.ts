// A worktree in which one of the user's conversations works. Its changes are the branch of a task without subtasks, so
// they are reviewed, accepted and discarded like a swarm's.
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import path from 'node:path';
import type { WorktreeOptions } from '../agent/conversation-options.ts';
import type { Project } from '../config/project.ts';
import { commitTree, diffTrees, readCurrentBranch } from '../git/commits.ts';
import { createSnapshotCommit } from '../git/snapshot.ts';
import { addWorktree, getWorktreeGitOptions, removeWorktree, setBranch } from '../git/worktree.ts';
import { createNewerFormatError, RoundhouseError } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { tryParseJson } from '../util/json.ts';
import { resolveSymlinks, toPosixPath } from '../util/path-resolution.ts';
import { getRelativePathInside } from '../util/relative-paths.ts';
import { swarmOptionsSchema, taskOptionsSchema } from './state/options.ts';
import { SwarmStore } from './state/store.ts';
import { generateId, getTaskBranchName, type SwarmTask } from './state/task.ts';
import { planDependencyMirror } from './workspaces/dependency-mirror.ts';
import { findTaskCheckout } from './workspaces/git-provider.ts';
import { IncrementalCheckout, readCommitManifest } from './workspaces/incremental-checkout.ts';
import { getSnapshotSource, getWorktreesDirectory, writeWorktreeTree } from './workspaces/worktree-changes.ts';
import { isolateWithoutSandbox, recordWorktreeWrite } from './workspaces/worktree-checkout.ts';

const RECORD_FORMAT_VERSION = 1;
const SNAPSHOT_COMMIT_MESSAGE = 'Record the uncommitted changes that the conversation started from';

/** A stored format. */
interface WorktreeRecord {
  version: number;
  directory: string;
  gitDirectory: string;
  /** The user's checkout, and the workspace root in it. */
  checkout: string;
  originalRoot: string;
  dependencyDirectories: string[];
  /** The files that a write tool changed. They are committed even if git ignores them. */
  writtenFiles: string[];
  /** The commit of the user's files that the changes are relative to. */
  base: string;
  /** The user's branch when `base` was created. */
  startBranch: string;
  /** The commit and tree of the last save, and the number of files in which they differ from `base`. */
  tip: string;
  tree: string;
  changedFileCount: number;
  /** Set by the first save that has changes. */
  taskId?: string;
}

export interface SaveResult {
  /** Set if the task has been accepted or discarded, and the worktree has no later change. */
  resolution?: SwarmTask['resolution'];
  /** Set if another program has deleted the worktree's directory, so that nothing was saved. */
  isDeleted?: true;
  /** Submodules and nested repositories with changes, which the branch cannot hold. */
  skippedRepositories: string[];
}

const getRecordPath = (project: Project, conversationId: string): string =>
  path.join(project.dataDirectory, 'worktrees', `conversation-${conversationId}.json`);

export const hasConversationWorktree = (project: Project, conversationId: string): boolean =>
  existsSync(getRecordPath(project, conversationId));

/** If `file` is in a conversation's worktree, returns its path relative to that worktree. */
export const findPathInConversationWorktree = (file: string): string | undefined =>
  toPosixPath(file).match(/\/worktrees\/conversation-[\da-f]{8}\/(.+)/s)?.[1];

export class ConversationWorktree {
  readonly #project: Project;
  readonly #conversationId: string;
  readonly #record: WorktreeRecord;

  private constructor(project: Project, conversationId: string, record: WorktreeRecord) {
    this.#project = project;
    this.#conversationId = conversationId;
    this.#record = record;
  }

  /** Returns undefined if the conversation has no worktree. `saveChanges` reports a deleted directory. */
  static load(project: Project, conversationId: string): ConversationWorktree | undefined {
    const file = getRecordPath(project, conversationId);
    const text = readTextIfExists(file);
    if (text === undefined) return undefined;
    const record = tryParseJson(text) as WorktreeRecord | undefined;
    if (!record?.version) throw new RoundhouseError('conversation_damaged', `${file} is damaged.`);
    if (record.version > RECORD_FORMAT_VERSION) throw createNewerFormatError(file);
    return new ConversationWorktree(project, conversationId, record);
  }

  /** Copies the saved files of the checkout that contains `root`, uncommitted changes included. */
  static async create(
    project: Project,
    conversationId: string,
    root: string,
    signal: AbortSignal,
  ): Promise<ConversationWorktree> {
    const originalRoot = resolveSymlinks(root);
    const checkout = await findTaskCheckout(project, originalRoot);
    if (!checkout)
      throw new RoundhouseError('no_repository', `git does not track ${root}, so it cannot have a worktree.`);
    const [base, dependencies, startBranch] = await Promise.all([
      createSnapshotCommit(getSnapshotSource(project, checkout), SNAPSHOT_COMMIT_MESSAGE),
      planDependencyMirror(checkout),
      readCurrentBranch(checkout),
    ]);
    const manifest = await readCommitManifest(checkout, base);
    const directory = path.join(getWorktreesDirectory(project), `conversation-${randomUUID().slice(0, 8)}`);
    const worktree = await addWorktree(checkout, directory, base);
    const created = new ConversationWorktree(project, conversationId, {
      version: RECORD_FORMAT_VERSION,
      ...worktree,
      startBranch,
      checkout,
      originalRoot,
      dependencyDirectories: dependencies.directories,
      writtenFiles: [],
      base,
      tip: base,
      tree: manifest.tree,
      changedFileCount: 0,
    });
    try {
      await new IncrementalCheckout(worktree, manifest, dependencies, signal).checkOutAll();
      await isolateWithoutSandbox(worktree, dependencies);
      signal.throwIfAborted();
      mkdirSync(created.root, { recursive: true });
      created.#writeRecord();
      return created;
    } catch (error) {
      await created.remove();
      throw error;
    }
  }

  get directory(): string {
    return this.#record.directory;
  }

  /** The directory that corresponds to the user's workspace root. */
  get root(): string {
    return this.toWorktreePath(this.#record.originalRoot);
  }

  get taskId(): string | undefined {
    return this.#record.taskId;
  }

  /** As of the last save. */
  get changedFileCount(): number {
    return this.#record.changedFileCount;
  }

  get conversationOptions(): WorktreeOptions {
    const { originalRoot, checkout, dependencyDirectories } = this.#record;
    return { originalRoot, readableDirectories: dependencyDirectories.map((name) => path.join(checkout, name)) };
  }

  /** Maps a path in the user's checkout to the worktree. Any other path is unchanged. */
  toWorktreePath(file: string): string {
    const { checkout, directory } = this.#record;
    const relativePath = getRelativePathInside(checkout, resolveSymlinks(file));
    return relativePath === undefined ? file : path.join(directory, relativePath);
  }

  /** Throws if `file` is one of the user's own. */
  beforeWrite(file: string, isExplicit: boolean): void {
    const { directory, checkout, writtenFiles, dependencyDirectories: excludedDirectories } = this.#record;
    const userDirectories = [checkout, this.#project.root, ...this.conversationOptions.readableDirectories];
    const changeScope = { writtenFiles, excludedDirectories };
    recordWorktreeWrite({ directory, root: this.root, userDirectories, changeScope }, file, isExplicit);
    this.#writeRecord();
  }

  /** Commits the worktree to its task's branch. Changes that follow an accept or discard go to a new task. */
  async saveChanges(title: string): Promise<SaveResult> {
    const record = this.#record;
    if (!existsSync(record.directory)) return { isDeleted: true, skippedRepositories: [] };
    const { writtenFiles, dependencyDirectories: excludedDirectories } = record;
    const changeScope = { writtenFiles, excludedDirectories, needsFullScan: true };
    const { tree, skippedRepositories } = await writeWorktreeTree(record, record.base, changeScope);
    if (tree === record.tree && !record.taskId) return { skippedRepositories };
    const store = new SwarmStore(this.#project);
    let unlock: (() => void) | undefined;
    try {
      if (tree !== record.tree && record.taskId) unlock = store.acquireTaskLock(record.taskId);
      const storedTask = record.taskId ? store.findTask(record.taskId) : undefined;
      if (tree === record.tree) return { resolution: storedTask?.resolution, skippedRepositories };
      const base = storedTask?.resolution === 'accepted' ? record.tip : record.base;
      const task = storedTask && !storedTask.resolution ? storedTask : this.#createTask(title, base);
      const tip = await commitTree(getWorktreeGitOptions(record), tree, [base], title);
      await setBranch(record.checkout, getTaskBranchName(task), tip);
      store.saveTask(task);
      const changedFileCount = (await diffTrees(record.checkout, base, tip)).length;
      Object.assign(record, { base, tip, tree, changedFileCount, taskId: task.id });
      this.#writeRecord();
      return { skippedRepositories };
    } finally {
      unlock?.();
      store.close();
    }
  }

  /** Ends the conversation's use of the worktree. Its task and branch remain. */
  async remove({ keepsDirectory = false } = {}): Promise<void> {
    const { checkout, directory, gitDirectory } = this.#record;
    rmSync(getRecordPath(this.#project, this.#conversationId), { force: true });
    if (!keepsDirectory) await removeWorktree(checkout, directory, gitDirectory);
  }

  #createTask(title: string, base: string): SwarmTask {
    const { originalRoot, checkout, startBranch } = this.#record;
    return {
      ...taskOptionsSchema.parse({ task: title }),
      id: generateId('task'),
      swarm: { ...swarmOptionsSchema.parse({ topology: 'star' }), id: generateId('swarm'), origin: 'private' },
      workingDirectory: originalRoot,
      checkout,
      base,
      startBranch,
      isConversation: true,
      // The task is complete from the start, so no worker runs for this caller.
      caller: {
        author: 'user',
        runId: generateId('run'),
        maxCostUsd: 0,
        permissionMode: 'plan',
        readOnly: true,
        model: '',
      },
      createdAt: Date.now(),
      status: 'completed',
      costUsd: 0,
      transcripts: [],
      subtasks: [],
    };
  }

  #writeRecord(): void {
    writePrivateFile(getRecordPath(this.#project, this.#conversationId), JSON.stringify(this.#record));
  }
}
