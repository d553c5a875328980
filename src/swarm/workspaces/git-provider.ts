// The workspace provider for a git repository: each worker gets a worktree, and completed changes are merged into
// the task's branch.
import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { diffTrees, readCurrentBranch, resolveBranch } from '../../git/commits.ts';
import { applyFileTransaction, commitFileTransaction, rollBackFileTransaction } from '../../git/file-transaction.ts';
import { readGitText, runGit } from '../../git/runner.ts';
import { createSnapshotCommit, type SnapshotSource } from '../../git/snapshot.ts';
import { deleteBranches, setBranch } from '../../git/worktree.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { getTaskBranchName, getTaskRoot, type Subtask } from '../state/task.ts';
import { listBuildOutputs, saveBuildOutputs } from './build-outputs.ts';
import { planDependencyMirror } from './dependency-mirror.ts';
import { type CommitManifest, readCommitManifest } from './incremental-checkout.ts';
import { ResultBranch } from './result-branch.ts';
import type { ResultWorkspace, WorkerWorkspace, Workspace, WorkspaceContext, WorkspaceProvider } from './workspace.ts';
import {
  commitSubtaskChanges,
  createNestedRepositoryError,
  getSnapshotSource,
  getWorktreesDirectory,
  prepareBranchMerge,
  recoverWorktrees,
  savePartialChanges,
} from './worktree-changes.ts';
import { WorktreeCheckout, type WorktreeSource } from './worktree-checkout.ts';
import { startWorktreeRepair } from './worktree-repair.ts';

const SNAPSHOT_COMMIT_MESSAGE = 'Record the uncommitted changes that the swarm started from';

interface BranchRange {
  base: string;
  tip: string;
}

/** Returns the root of the checkout that contains `directory`, or undefined if it is outside git or ignored by git. */
export async function findTaskCheckout(project: Project, directory: string): Promise<string | undefined> {
  if (!project.isRepository) return undefined;
  await assertMergeTreeSupport(directory);
  if (directory === project.checkout) return directory;
  const args = ['check-ignore', '--quiet', directory];
  const { code: exitCode } = await runGit(args, { cwd: project.checkout, allowedExitCodes: [1] });
  return exitCode === 0 ? undefined : project.checkout;
}

async function assertMergeTreeSupport(cwd: string): Promise<void> {
  const version = await readGitText(['version'], { cwd });
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  if (major > 2 || minor >= 38) return;
  throw new RoundhouseError('git_too_old', `Swarms need git 2.38 or later, and this is ${version}. Update git.`);
}

/** Creates the task's branch from a snapshot of its checkout, or reopens it for a resumed task. */
export async function openGitProvider(context: WorkspaceContext): Promise<GitWorkspaceProvider> {
  const { task, parentWorkspace } = context;
  const checkout = parentWorkspace?.git?.dependencies.checkout ?? getTaskRoot(task);
  const [dependencies, { base, tip }] = await Promise.all([
    parentWorkspace?.git?.dependencies ?? planDependencyMirror(checkout),
    task.base ? reopenTaskBranch(context, checkout, task.base) : createTaskBranch(context, checkout),
  ]);
  const source = { context, checkout, dependencies, readManifest: createCachedManifestReader(checkout) };
  return new GitWorkspaceProvider(source, new ResultBranch(source, getTaskBranchName(task), base, tip));
}

/** Returns the files that the task starts from: the user's or, for a child task, its parent worker's. */
async function getTaskSnapshotSource({ store, task, parentWorkspace }: WorkspaceContext): Promise<SnapshotSource> {
  return getSnapshotSource(store.project, getTaskRoot(task), await parentWorkspace?.git?.getGitDirectory());
}

async function createTaskBranch(context: WorkspaceContext, checkout: string): Promise<BranchRange> {
  const [base, startBranch] = await Promise.all([
    createSnapshotCommit(await getTaskSnapshotSource(context), SNAPSHOT_COMMIT_MESSAGE),
    context.parentWorkspace ? undefined : readCurrentBranch(checkout),
  ]);
  await setBranch(checkout, getTaskBranchName(context.task), base);
  context.update(context.task, { base, startBranch });
  return { base, tip: base };
}

async function reopenTaskBranch(
  { store, task }: WorkspaceContext,
  checkout: string,
  base: string,
): Promise<BranchRange> {
  const branch = getTaskBranchName(task);
  await recoverWorktrees(store, task);
  const tip = await resolveBranch(checkout, branch);
  if (tip) return { base, tip };
  throw new RoundhouseError('branch_missing', `The branch ${branch} no longer exists. Start the task again.`);
}

/** Caches the most recent manifest, because workers that start together usually start from the same commit. */
export function createCachedManifestReader(checkout: string): WorktreeSource['readManifest'] {
  let cached: { commit: string; manifest: Promise<CommitManifest> } | undefined;
  return (commit) => {
    if (cached?.commit !== commit) cached = { commit, manifest: readCommitManifest(checkout, commit) };
    return cached.manifest;
  };
}

/** Runs `operation` in a temporary worktree at `commit` that is ready for commands. */
async function withCommandCheckout<Result>(
  source: WorktreeSource,
  commit: string,
  operation: (checkout: WorktreeCheckout) => Promise<Result>,
): Promise<Result> {
  const checkout = new WorktreeCheckout(source, 'verify', commit, source.context.signal);
  try {
    await checkout.prepareForCommands();
    return await operation(checkout);
  } finally {
    await checkout.remove();
  }
}

export class GitWorkspaceProvider implements WorkspaceProvider {
  readonly branch: ResultBranch;
  readonly #source: WorktreeSource;
  readonly #pendingRemovals: Promise<void>[] = [];

  constructor(source: WorktreeSource, branch: ResultBranch) {
    this.#source = source;
    this.branch = branch;
  }

  async openWorkerWorkspace(subtask: Subtask, dependencies: Subtask[], signal: AbortSignal): Promise<WorkerWorkspace> {
    const source = this.#getSourceAfter(dependencies);
    const { context } = source;
    const startCommit = await this.branch.getStartCommit(dependencies);
    const checkout = new WorktreeCheckout(source, subtask.number, startCommit, signal);
    const { root, directory, readableDirectories, changeScope } = checkout;
    const saveWorktreeState = async (): Promise<void> => {
      const { worktree, manifest } = await checkout.ready;
      context.update(subtask, { worktree: { ...worktree, startCommit, startTree: manifest.tree, changeScope } });
    };
    const commitChanges = async (): Promise<string | undefined> => {
      const { commit, skippedRepositories } = await commitSubtaskChanges(subtask);
      if (skippedRepositories.length === 0) return commit;
      throw createNestedRepositoryError(skippedRepositories, directory);
    };
    return {
      root,
      readableDirectories,
      git: {
        checkout: directory,
        dependencies: source.dependencies,
        getGitDirectory: async () => (await checkout.ready).worktree.gitDirectory,
      },
      prepareFiles: (calls) => checkout.prepareFiles(calls).then(saveWorktreeState),
      beforeWrite: (file, isExplicit) => {
        checkout.beforeWrite(file, isExplicit);
        return saveWorktreeState();
      },
      describeChanges: async () => {
        const commit = await commitChanges();
        return commit ? readGitText(['diff-tree', '-p', '-M', startCommit, commit], { cwd: source.checkout }) : '';
      },
      mergeChanges: async (resolveConflicts) => {
        const commit = await commitChanges();
        await this.#saveBuildOutputs(subtask, checkout, startCommit, commit ?? startCommit);
        if (commit) await this.branch.merge({ subtask, startCommit, commit, resolveConflicts, signal });
        context.update(subtask, { commit: commit ?? startCommit, worktree: undefined });
        this.#pendingRemovals.push(checkout.remove());
        return commit !== undefined;
      },
      savePartialChanges: () =>
        subtask.worktree ? savePartialChanges(context.store.project, context.task, subtask) : checkout.remove(),
    };
  }

  withResultWorkspace(operation: (workspace: ResultWorkspace) => Promise<void>): Promise<void> {
    const { context } = this.#source;
    return withCommandCheckout(this.#getSourceAfter(context.task.subtasks), this.branch.tip, (checkout) =>
      operation({
        root: checkout.root,
        readableDirectories: checkout.readableDirectories,
        beforeWrite: (file, isExplicit) => checkout.beforeWrite(file, isExplicit),
        startRepair: () => startWorktreeRepair(context, checkout, this.branch),
      }),
    );
  }

  withBaseWorkspace<Result>(operation: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    return withCommandCheckout(this.#source, this.branch.base, operation);
  }

  async listChangedFiles(): Promise<string[]> {
    return (await diffTrees(this.#source.checkout, this.branch.base, this.branch.tip)).map((change) => change.path);
  }

  async applyToParent(): Promise<void> {
    const { context, checkout } = this.#source;
    const { task, store, parentWorkspace } = context;
    if (!parentWorkspace) return;
    const { name: branch, base } = this.branch;
    const source = await getTaskSnapshotSource(context);
    const transactionDirectory = path.join(getWorktreesDirectory(store.project), `${task.id}-apply`);
    try {
      const { replacements } = await prepareBranchMerge(store.project, { source, transactionDirectory, base, branch });
      applyFileTransaction(transactionDirectory, source.checkout, replacements);
      for (const { target } of replacements) await parentWorkspace.beforeWrite?.(target, true);
    } catch (error) {
      await rollBackFileTransaction(transactionDirectory);
      throw error;
    }
    commitFileTransaction(transactionDirectory);
    context.update(task, { resolution: 'accepted' });
    await deleteBranches(checkout, [branch]);
  }

  async close(): Promise<void> {
    await Promise.all(this.#pendingRemovals);
  }

  /** Returns the source of a worktree that also gets the build output of `subtasks`. */
  #getSourceAfter(subtasks: Subtask[]): WorktreeSource {
    const { context, dependencies } = this.#source;
    const rebuiltOutputs = listBuildOutputs(context.store.project, context.task, subtasks);
    const outputs = [...dependencies.buildOutputs, ...rebuiltOutputs];
    const buildOutputs = [...new Map(outputs.map((output) => [output.destination, output])).values()];
    return { ...this.#source, dependencies: { ...dependencies, buildOutputs } };
  }

  /** Does nothing unless the worker may have run a command, and a later subtask or `verify` starts from its work. */
  async #saveBuildOutputs(subtask: Subtask, checkout: WorktreeCheckout, start: string, end: string): Promise<void> {
    const { context, dependencies } = this.#source;
    const { task, store } = context;
    const isNeeded = task.verify || task.subtasks.some(({ dependsOn }) => dependsOn?.includes(subtask.id));
    if (!isNeeded || !checkout.changeScope.needsFullScan) return;
    const { worktree, files } = await checkout.ready;
    const changedFiles = (await diffTrees(this.#source.checkout, start, end)).map((change) => change.path);
    const populatedAt = files.populatedAt ?? 0;
    await saveBuildOutputs(store.project, task, subtask, { worktree, dependencies, populatedAt, changedFiles });
  }
}
