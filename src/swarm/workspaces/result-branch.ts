import path from 'node:path';
import PQueue from 'p-queue';
import { commitTree, diffTrees } from '../../git/commits.ts';
import { readGitRecords } from '../../git/runner.ts';
import { mergeTrees, type TreeMergeResult } from '../../git/tree-merge.ts';
import { getWorktreeGitOptions, setBranch } from '../../git/worktree.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { truncateLine } from '../../util/text.ts';
import type { Subtask } from '../state/task.ts';
import type { ConflictResolver } from './workspace.ts';
import { writeWorktreeTree } from './worktree-changes.ts';
import { WorktreeCheckout, type WorktreeSource } from './worktree-checkout.ts';

interface MergeRequest {
  subtask: Subtask;
  /** The commit that the subtask started from, and the parent of `commit`. */
  startCommit: string;
  commit: string;
  resolveConflicts: ConflictResolver;
  signal: AbortSignal;
}

/** The branch that collects a task's result. Subtasks are merged serially, with a checkout only for conflicts. */
export class ResultBranch {
  readonly name: string;
  readonly base: string;
  /** The latest merged commit. The ref in the repository may lag behind it until `merge` resolves. */
  tip: string;
  readonly #source: WorktreeSource;
  readonly #mergeQueue = new PQueue({ concurrency: 1 });
  readonly #refUpdateQueue = new PQueue({ concurrency: 1 });
  #mergeCount = 0;
  /** The number of merges that the ref in the repository includes. */
  #publishedMergeCount = 0;
  /** Set once a ref update has failed. Every later merge fails too, so the ref never gains a failed subtask's commit. */
  #refUpdateFailure: { error: unknown } | undefined;

  constructor(source: WorktreeSource, name: string, base: string, tip: string) {
    this.#source = source;
    this.name = name;
    this.base = base;
    this.tip = tip;
  }

  /** Returns a commit with `base` plus the changes of `dependencies`. If they conflict, `tip` has the resolution. */
  async getStartCommit(dependencies: Subtask[]): Promise<string> {
    const { checkout } = this.#source;
    const commits = new Set(dependencies.map(({ commit }) => commit ?? this.base));
    commits.delete(this.base);
    let [startCommit = this.base, ...otherCommits] = commits;
    for (const commit of otherCommits) {
      const { tree, conflicts } = await mergeTrees(checkout, startCommit, commit);
      if (conflicts.length > 0) return this.tip;
      startCommit = await commitTree({ cwd: checkout }, tree, [startCommit, commit], 'Merge the inputs of a subtask');
    }
    return startCommit;
  }

  /** Resolves once the ref in the repository includes `request.commit`. */
  async merge(request: MergeRequest): Promise<void> {
    const mergeNumber = await this.#mergeQueue.add(async () => {
      this.tip = this.tip === request.startCommit ? request.commit : await this.#createMergeCommit(request);
      return ++this.#mergeCount;
    });
    // A separate queue lets the next merge start, and merges that finish meanwhile share one ref update.
    await this.#refUpdateQueue.add(() => this.#updateRef(mergeNumber));
  }

  /** Moves the branch to `commit`, a descendant of `tip`. No merge may be in progress. */
  async fastForward(commit: string): Promise<void> {
    await setBranch(this.#source.checkout, this.name, commit);
    this.tip = commit;
  }

  async #updateRef(mergeNumber: number): Promise<void> {
    if (this.#refUpdateFailure) throw this.#refUpdateFailure.error;
    if (this.#publishedMergeCount >= mergeNumber) return;
    const mergeCount = this.#mergeCount;
    try {
      await setBranch(this.#source.checkout, this.name, this.tip);
    } catch (error) {
      this.#refUpdateFailure = { error };
      throw error;
    }
    this.#publishedMergeCount = mergeCount;
  }

  async #createMergeCommit(request: MergeRequest): Promise<string> {
    const { checkout } = this.#source;
    const message = `Merge subtask ${truncateLine(request.subtask.id, 50)}`;
    const commitMerge = (tree: string): Promise<string> =>
      commitTree({ cwd: checkout }, tree, [this.tip, request.commit], message);
    const merge = await mergeTrees(checkout, this.tip, request.commit);
    const mergeCommit = await commitMerge(merge.tree);
    if (merge.conflicts.length === 0) return mergeCommit;
    return commitMerge(await this.#resolveConflicts(request, merge, mergeCommit));
  }

  /** Runs the conflict resolver in a worktree at `conflictedCommit`, and returns the resolved tree. */
  async #resolveConflicts(request: MergeRequest, merge: TreeMergeResult, conflictedCommit: string): Promise<string> {
    const checkout = new WorktreeCheckout(this.#source, 'merge', conflictedCommit, request.signal);
    try {
      const conflicts = merge.conflicts.map((file) =>
        path.relative(checkout.root, path.join(checkout.directory, file)),
      );
      await request.resolveConflicts(checkout, { ...merge, conflicts });
      const { worktree, files } = await checkout.ready;
      await files.stopBackgroundCheckout();
      const { tree } = await writeWorktreeTree(worktree, conflictedCommit, checkout.changeScope);
      // Git labels the markers with the two commit ids, so a file that contains other markers does not match.
      const patternArgs = ['-e', `<<<<<<< ${this.tip}`, '-e', `>>>>>>> ${request.commit}`];
      const filesWithMarkers = await readGitRecords(
        ['--literal-pathspecs', 'grep', '--cached', '-zlF', ...patternArgs, '--', ...merge.conflicts],
        { ...getWorktreeGitOptions(worktree), allowedExitCodes: [1] },
      );
      // Git keeps the first side of a binary conflict, which would silently drop this subtask's version.
      const editedFiles = (await diffTrees(this.#source.checkout, conflictedCommit, tree)).map((change) => change.path);
      const unresolved = [...filesWithMarkers, ...merge.binaryConflicts.filter((file) => !editedFiles.includes(file))];
      if (unresolved.length === 0) return tree;
      throw new RoundhouseError('merge_conflict', `A merge conflict in ${unresolved.join(', ')} was not resolved.`);
    } finally {
      await checkout.remove();
    }
  }
}
