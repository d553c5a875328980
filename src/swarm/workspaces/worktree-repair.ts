// Tracks the repairs that an agent makes in the worktree where `verify` runs.
import { commitTree } from '../../git/commits.ts';
import { runGit } from '../../git/runner.ts';
import { getWorktreeGitOptions, setBranch } from '../../git/worktree.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import type { ResultBranch } from './result-branch.ts';
import type { RepairAttempt, WorkspaceContext } from './workspace.ts';
import { createNestedRepositoryError, writeWorktreeTree } from './worktree-changes.ts';
import type { WorktreeCheckout } from './worktree-checkout.ts';

const REPAIR_COMMIT_MESSAGE = 'Repair the failure of verify';

/** The attempt starts from the tip of `branch`, whatever an earlier attempt left in the files that git tracks. */
export async function startWorktreeRepair(
  context: WorkspaceContext,
  checkout: WorktreeCheckout,
  branch: ResultBranch,
): Promise<RepairAttempt> {
  const { worktree, manifest } = await checkout.ready;
  const gitOptions = getWorktreeGitOptions(worktree);
  const startCommit = branch.tip;
  let repairedTree = manifest.tree;
  const stageChanges = (): ReturnType<typeof writeWorktreeTree> =>
    writeWorktreeTree(worktree, startCommit, checkout.changeScope);
  const commitRepairs = async (): Promise<string | undefined> =>
    repairedTree === manifest.tree
      ? undefined
      : commitTree(gitOptions, repairedTree, [startCommit], REPAIR_COMMIT_MESSAGE);
  return {
    async recordChanges(operation) {
      // Reverts what `verify` wrote, such as a report that git does not ignore, so that it is not committed.
      const initial = await stageChanges();
      await runGit(['read-tree', '--reset', '-u', '--no-recurse-submodules', repairedTree], gitOptions);
      await operation().finally(async () => {
        const { tree, skippedRepositories } = await stageChanges();
        repairedTree = tree;
        const changedRepositories = skippedRepositories.filter((name) => !initial.skippedRepositories.includes(name));
        if (changedRepositories.length > 0) throw createNestedRepositoryError(changedRepositories);
      });
    },
    async merge() {
      const commit = await commitRepairs();
      if (commit) await branch.fastForward(commit);
    },
    async abandon() {
      const { task, store } = context;
      const { repairBranches = [] } = task;
      const name = `${branch.name}-repair-${repairBranches.length + 1}`;
      try {
        const commit = await commitRepairs();
        if (!commit) return;
        await setBranch(store.project.checkout, name, commit);
        context.update(task, { repairBranches: [...repairBranches, name] });
      } catch (error) {
        log.warn(`Could not save the failed repair of ${task.id} to ${name}: ${getErrorMessage(error)}`);
      }
    },
  };
}
