// The worktree of one attempt on a remote worker: its set-up command, and the commit of the agent's changes.
import { decideUnattended } from '../../agent/approval-decision.ts';
import type { PlannedToolCall } from '../../agent/conversation-options.ts';
import { runCheck } from '../../agent/verification.ts';
import type { Project } from '../../config/project.ts';
import type { Settings } from '../../config/settings.ts';
import { commitTree, diffTrees } from '../../git/commits.ts';
import { readGitText, runGit } from '../../git/runner.ts';
import { listLfsFiles } from '../../git/tree-merge.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { formatFileList } from '../../util/text.ts';
import type { AttemptWorkspace } from '../workspaces/workspace.ts';
import { createNestedRepositoryError, writeWorktreeTree } from '../workspaces/worktree-changes.ts';
import type { WorktreeCheckout } from '../workspaces/worktree-checkout.ts';
import { applyTreeChanges } from './bundles.ts';

/** How a patch shows the new pointer of a Git LFS file. */
const LFS_POINTER_LINE = '\n+oid sha256:';

interface CommittedChanges {
  /** Undefined if no file changed. */
  commit: string | undefined;
  /** Set if `commit` cannot carry all of the changes to the lead. */
  error: RoundhouseError | undefined;
}

export class AttemptWorktree implements AttemptWorkspace {
  readonly root: string;
  readonly readableDirectories: string[];
  readonly checkout: WorktreeCheckout;
  readonly startCommit: string;
  readonly #project: Project;
  /** The files after the set-up command, whose changes are not the agent's. */
  #setupTree: string | undefined;

  constructor(project: Project, checkout: WorktreeCheckout, startCommit: string) {
    this.#project = project;
    this.checkout = checkout;
    this.startCommit = startCommit;
    this.root = checkout.root;
    this.readableDirectories = checkout.readableDirectories;
  }

  prepareFiles(calls: PlannedToolCall[]): Promise<void> {
    return this.checkout.prepareFiles(calls);
  }

  beforeWrite(file: string, isExplicit: boolean): void {
    this.checkout.beforeWrite(file, isExplicit);
  }

  /** Runs `command` in the sandbox, with what it is known to need. Throws `setup_failed` unless it exits with 0. */
  async runSetupCommand(command: string, settings: Settings, signal: AbortSignal): Promise<void> {
    await this.checkout.prepareForCommands();
    const { exitCode, output } = await runCheck(
      {
        project: this.#project,
        roots: [this.checkout.directory],
        isWorker: true,
        readableDirectories: this.readableDirectories,
        host: { approve: async (request) => decideUnattended(request), emit: () => {} },
        getSettings: () => settings,
        getPermissionMode: () => 'default',
      },
      command,
      { signal },
    );
    if (exitCode !== 0) {
      const message = `The worker's set-up command failed with exit code ${exitCode}: ${command}\n${output}`;
      throw new RoundhouseError('setup_failed', message.trimEnd());
    }
    this.#setupTree = (await this.#writeTree()).tree;
  }

  async describeChanges(): Promise<string> {
    const { commit } = await this.commitChanges();
    const cwd = this.#project.checkout;
    return commit ? readGitText(['diff-tree', '-p', '-M', this.startCommit, commit], { cwd }) : '';
  }

  async commitChanges(): Promise<CommittedChanges> {
    const { startCommit } = this;
    const cwd = this.#project.checkout;
    const [{ manifest }, { tree, skippedRepositories }] = await Promise.all([this.checkout.ready, this.#writeTree()]);
    const error = skippedRepositories.length > 0 ? createNestedRepositoryError(skippedRepositories) : undefined;
    const from = this.#setupTree ?? manifest.tree;
    if (tree === from) return { commit: undefined, error };
    const agentTree =
      from === manifest.tree ? tree : await applyTreeChanges(cwd, { onto: startCommit, from, to: tree });
    const commit = await commitTree({ cwd }, agentTree, [startCommit], 'Changes of a swarm subtask');
    return { commit, error };
  }

  /** Throws if `commit` adds one of `secrets`, or changes a Git LFS file, of which a bundle has only the pointer. */
  async assertTransferable(commit: string, secrets: string[]): Promise<void> {
    const args = ['diff-tree', '-r', '-p', '--text', '--unified=0', '--no-renames', this.startCommit, commit];
    const { stdout: patch } = await runGit(args, { cwd: this.#project.checkout });
    if (secrets.some((secret) => patch.includes(secret))) {
      throw new RoundhouseError(
        'secret_in_changes',
        "The changes contain one of the worker's keys, and were not sent.",
      );
    }
    if (!patch.includes(LFS_POINTER_LINE)) return;
    const changedFiles = (await diffTrees(this.#project.checkout, this.startCommit, commit)).map(({ path }) => path);
    const lfsFiles = await listLfsFiles(this.checkout.directory, changedFiles);
    if (lfsFiles.length === 0) return;
    const message = `The worker changed ${formatFileList(lfsFiles)}. Git LFS content is not transferred: run this subtask locally.`;
    throw new RoundhouseError('remote_unsupported', message);
  }

  async #writeTree(): Promise<{ tree: string; skippedRepositories: string[] }> {
    const { worktree } = await this.checkout.ready;
    return writeWorktreeTree(worktree, this.startCommit, this.checkout.changeScope);
  }
}
