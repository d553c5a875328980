// The repository in which a remote worker runs. It gains objects and temporary worktrees, and nothing else changes.
import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { isFileLocked, tryAcquireFileLock } from '../../db/file-lock.ts';
import { readGitText, runGit } from '../../git/runner.ts';
import { flushWorktreeDeletions, removeWorktree } from '../../git/worktree.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { rmSync } from '../../util/file-operations.ts';
import { createPrivateDirectory } from '../../util/paths.ts';
import { type DependencyMirror, planDependencyMirror } from '../workspaces/dependency-mirror.ts';
import { createCachedManifestReader } from '../workspaces/git-provider.ts';
import { getWorktreesDirectory } from '../workspaces/worktree-changes.ts';
import { WorktreeCheckout, type WorktreeSource } from '../workspaces/worktree-checkout.ts';
import { findExistingCommit, importBundle } from './bundles.ts';
import type { RemoteJob } from './protocol.ts';

const MAX_KNOWN_COMMITS = 200;
const WORKTREE_OWNER_PATTERN = /^remote-[0-9a-f]{8}/;
const DEFINITION_PATHSPECS = ['.claude/**', 'CLAUDE.md', 'AGENTS.md'].map((pattern) => `:(glob)**/${pattern}`);

/** How one attempt gets commits from its lead. */
export interface CommitSource {
  readBundle(commit: string): Promise<Buffer | undefined>;
  /** Has the lead store a bundle that needs one of `knownCommits` at most, and returns its commit. */
  requestBundle(knownCommits: string[]): Promise<string>;
}

export interface StartPoint {
  commit: string;
  dependencies: DependencyMirror;
  /** Whether the instructions, skills and settings in the clone's files are those of `commit`. */
  hasSameDefinitions: boolean;
}

export class WorkerClone {
  readonly project: Project;
  /** The prefix of this worker's worktrees, and the name of its lock. */
  readonly #owner: string;
  readonly #unlock: (() => void) | undefined;
  readonly #readManifest: WorktreeSource['readManifest'];
  /** The subtasks of a task usually start from the same commit, so the latest is cached. */
  #cachedStart: { key: string; startPoint: Promise<StartPoint> } | undefined;
  #lastImportedCommit: string | undefined;

  constructor(project: Project, workerId: string) {
    this.project = project;
    this.#owner = `remote-${workerId.slice(0, 8)}`;
    this.#unlock = tryAcquireFileLock(this.#getLockPath(this.#owner));
    this.#readManifest = createCachedManifestReader(project.checkout);
  }

  /** Removes the worktrees of workers that were killed. */
  async removeOrphanedWorktrees(): Promise<void> {
    const parentDirectory = getWorktreesDirectory(this.project);
    for (const name of readdirSync(parentDirectory)) {
      const [owner] = WORKTREE_OWNER_PATTERN.exec(name) ?? [];
      if (!owner || isFileLocked(this.#getLockPath(owner))) continue;
      await removeWorktree(this.project.checkout, path.join(parentDirectory, name));
      rmSync(this.#getLockPath(owner), { force: true });
    }
  }

  /** Makes the files of the job's source available as a commit of this repository. */
  async prepareStartPoint(job: RemoteJob, commitSource: CommitSource): Promise<StartPoint> {
    const key = `${job.taskId} ${job.source.commit}`;
    for (let cached = this.#cachedStart; cached?.key === key; cached = this.#cachedStart) {
      // It fails if the attempt that started it is cancelled, and then this attempt starts it again.
      const startPoint = await cached.startPoint.catch(() => undefined);
      if (startPoint) return startPoint;
      if (this.#cachedStart === cached) break;
    }
    this.#cachedStart = { key, startPoint: this.#createStartPoint(job, commitSource) };
    return this.#cachedStart.startPoint;
  }

  /** The working directory is writable in the sandbox, so a symlink must not lead it out of the worktree. */
  async assertWorkingDirectory({ workingDirectory }: RemoteJob, { commit }: StartPoint): Promise<void> {
    if (!workingDirectory || (await this.#readManifest(commit)).canBeDirectory(workingDirectory)) return;
    const message = `The working directory "${workingDirectory}" is not a directory of the lead's repository.`;
    throw new RoundhouseError('invalid_remote_data', message);
  }

  createCheckout(
    { workingDirectory }: RemoteJob,
    start: StartPoint,
    label: string,
    signal: AbortSignal,
  ): WorktreeCheckout {
    const { project } = this;
    const { checkout } = project;
    const task = { id: this.#owner, checkout, workingDirectory: path.join(checkout, workingDirectory) };
    const context = { task, store: { project } };
    const source = { context, checkout, dependencies: start.dependencies, readManifest: this.#readManifest };
    return new WorktreeCheckout(source, label, start.commit, signal);
  }

  async close(): Promise<void> {
    await flushWorktreeDeletions();
    this.#unlock?.();
    rmSync(this.#getLockPath(this.#owner), { force: true });
  }

  async #createStartPoint(job: RemoteJob, commitSource: CommitSource): Promise<StartPoint> {
    const { checkout: cwd } = this.project;
    const [commit, dependencies] = await Promise.all([
      this.#fetchCommit(job.source, commitSource),
      planDependencyMirror(cwd),
    ]);
    const args = ['diff-index', '--quiet', commit, '--', ...DEFINITION_PATHSPECS];
    const { code: exitCode } = await runGit(args, { cwd, allowedExitCodes: [1] });
    const hasSameDefinitions = exitCode === 0 && existsSync(path.join(cwd, job.workingDirectory));
    return { commit, dependencies, hasSameDefinitions };
  }

  async #fetchCommit({ commit, prerequisite }: RemoteJob['source'], commitSource: CommitSource): Promise<string> {
    const { checkout: cwd } = this.project;
    const existingCommit = await findExistingCommit(cwd, prerequisite ? [commit, prerequisite] : [commit]);
    if (existingCommit === commit) return commit;
    const bundle = existingCommit === prerequisite ? await commitSource.readBundle(commit) : undefined;
    const importedCommit = bundle ? commit : await commitSource.requestBundle(await this.#listKnownCommits());
    await importBundle(cwd, bundle ?? (await commitSource.readBundle(importedCommit)));
    this.#lastImportedCommit = importedCommit;
    return importedCommit;
  }

  /** Lists commits that the lead may have too, the most similar to its files first. */
  async #listKnownCommits(): Promise<string[]> {
    const tips = [this.#lastImportedCommit ?? [], 'HEAD'].flat();
    const args = ['rev-list', '--first-parent', '--ignore-missing', `--max-count=${MAX_KNOWN_COMMITS}`, ...tips, '--'];
    return (await readGitText(args, { cwd: this.project.checkout })).split('\n').filter(Boolean);
  }

  #getLockPath(owner: string): string {
    return path.join(createPrivateDirectory(ensureProjectDataPath(this.project, 'task-locks')), owner);
  }
}
