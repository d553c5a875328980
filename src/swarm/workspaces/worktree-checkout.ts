import { randomUUID } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import type { PlannedToolCall } from '../../agent/conversation-options.ts';
import { getToolMetadata, ROUNDHOUSE_TOOL_PREFIX } from '../../agent/tools/tool-metadata.ts';
import type { Project } from '../../config/project.ts';
import { createPrivateRepository } from '../../git/private-repository.ts';
import { addWorktree, removeWorktree, type Worktree } from '../../git/worktree.ts';
import { isPathInside, resolveSymlinks, toAbsolutePath } from '../../util/path-resolution.ts';
import { getRelativePathInside, isUnderAnyDirectory } from '../../util/relative-paths.ts';
import { getTaskRoot, type SwarmTask, type WorktreeChangeScope } from '../state/task.ts';
import { type DependencyMirror, replaceLinksWithCopies } from './dependency-mirror.ts';
import { type CommitManifest, IncrementalCheckout } from './incremental-checkout.ts';
import type { Workspace, WorkspaceContext } from './workspace.ts';
import { getWorktreesDirectory } from './worktree-changes.ts';

/** What all the worktrees of one task are created from. */
export interface WorktreeSource {
  context: WorkspaceContext;
  /** The user's checkout, also for a child task. */
  checkout: string;
  dependencies: DependencyMirror;
  readManifest(commit: string): Promise<CommitManifest>;
}

/** The part of a `WorktreeSource` that one worktree needs. A remote worker has no stored task. */
interface CheckoutSource extends Omit<WorktreeSource, 'context'> {
  context: { task: Pick<SwarmTask, 'id' | 'checkout' | 'workingDirectory'>; store: { project: Project } };
}

interface RegisteredWorktree {
  worktree: Worktree;
  manifest: CommitManifest;
  files: IncrementalCheckout;
}

const mayRunCommand = (toolName: string): boolean =>
  getToolMetadata(toolName).kind === 'execute' && !toolName.startsWith(ROUNDHOUSE_TOOL_PREFIX);

interface WriteScope extends Pick<WorktreeCheckout, 'directory' | 'root'> {
  userDirectories: string[];
  changeScope: Pick<WorktreeChangeScope, 'writtenFiles' | 'excludedDirectories'>;
}

const probeSandboxLazily = async (): Promise<{ available: boolean }> =>
  (await import('../../agent/shell/sandbox-probe.ts')).probeSandbox();

/** Without a sandbox, cuts the worktree's links to the user's repository and packages. */
export async function isolateWithoutSandbox(worktree: Worktree, dependencies: DependencyMirror): Promise<void> {
  if ((await probeSandboxLazily()).available) return;
  await createPrivateRepository(worktree);
  await replaceLinksWithCopies(dependencies, worktree.directory);
}

/** Implements `Workspace.beforeWrite` for a worktree. */
export function recordWorktreeWrite(scope: WriteScope, file: string, isExplicit: boolean): void {
  const { writtenFiles, excludedDirectories } = scope.changeScope;
  const realPath = resolveSymlinks(file);
  const relativePath = getRelativePathInside(scope.directory, realPath);
  const isUserFile = (): boolean =>
    scope.userDirectories.some((directory) => isPathInside(resolveSymlinks(directory), realPath));
  if (relativePath === undefined && isUserFile()) {
    throw new Error(`${file} is the user's own copy, which a worker never changes. Work in ${scope.root}.`);
  }
  if (!isExplicit || !relativePath || writtenFiles.includes(relativePath)) return;
  if (isUnderAnyDirectory(excludedDirectories, relativePath) || relativePath.split('/').includes('.git')) return;
  writtenFiles.push(relativePath);
}

/**
 * A workspace in a new git worktree at a given commit. The worktree is created in the background, so an agent can send
 * its first model request immediately: only its tool calls wait, in `prepareFiles`.
 */
export class WorktreeCheckout implements Workspace {
  /** The root of the worktree. */
  readonly directory: string;
  /** The directory in the worktree that corresponds to the task's working directory. */
  readonly root: string;
  readonly readableDirectories: string[];
  readonly changeScope: WorktreeChangeScope;
  /** Resolves once git has registered the worktree. Its files may not be checked out yet. */
  readonly ready: Promise<RegisteredWorktree>;
  readonly #source: CheckoutSource;
  #isolation: Promise<void> | undefined;

  /** `label` becomes part of the directory name. */
  constructor(source: CheckoutSource, label: string | number, commit: string, signal: AbortSignal) {
    const { context, dependencies } = source;
    const { task, store } = context;
    this.#source = source;
    this.directory = path.join(getWorktreesDirectory(store.project), `${task.id}-${label}-${randomUUID().slice(0, 4)}`);
    this.root = path.join(this.directory, path.relative(getTaskRoot(task), task.workingDirectory));
    this.readableDirectories = dependencies.directories.map((name) => path.join(dependencies.checkout, name));
    this.changeScope = { writtenFiles: [], needsFullScan: false, excludedDirectories: dependencies.directories };
    this.ready = this.#register(commit, signal);
    // Whoever awaits `ready` handles the error. Until then it must not count as an unhandled rejection.
    this.ready.catch(() => {});
  }

  async prepareFiles(calls: PlannedToolCall[]): Promise<void> {
    if (calls.some(({ name }) => mayRunCommand(name))) return this.prepareForCommands();
    const { manifest, files } = await this.ready;
    const filesByCall = calls.map((call) => this.#getRequiredFiles(call, manifest));
    if (filesByCall.every((requiredFiles) => requiredFiles !== undefined))
      await files.checkOutFiles(filesByCall.flat());
    else await this.#prepareAllFiles();
  }

  async #prepareAllFiles(): Promise<void> {
    await (await this.ready).files.checkOutAll();
    this.changeScope.needsFullScan = true;
  }

  /** Checks out all files, and isolates them from the user's. */
  async prepareForCommands(): Promise<void> {
    await Promise.all([probeSandboxLazily(), this.#prepareAllFiles()]);
    this.#isolation ??= this.ready.then(({ worktree }) => isolateWithoutSandbox(worktree, this.#source.dependencies));
    await this.#isolation;
  }

  beforeWrite(file: string, isExplicit: boolean): void {
    const { directory, root, changeScope } = this;
    const { context, dependencies } = this.#source;
    // The main worktree has the repository, and a dependency directory may be a symlink that leaves the checkout.
    const userDirectories = [dependencies.checkout, context.store.project.root, ...this.readableDirectories];
    recordWorktreeWrite({ directory, root, userDirectories, changeScope }, file, isExplicit);
  }

  async remove(): Promise<void> {
    const registered = await this.ready.catch(() => undefined);
    await registered?.files.stopBackgroundCheckout().catch(() => {});
    const { project } = this.#source.context.store;
    await removeWorktree(project.checkout, this.directory, registered?.worktree.gitDirectory);
  }

  async #register(commit: string, signal: AbortSignal): Promise<RegisteredWorktree> {
    const { checkout, dependencies, readManifest } = this.#source;
    const [worktree, manifest] = await Promise.all([
      addWorktree(checkout, this.directory, commit),
      readManifest(commit),
    ]);
    mkdirSync(this.root, { recursive: true });
    return { worktree, manifest, files: new IncrementalCheckout(worktree, manifest, dependencies, signal) };
  }

  /** Returns the files on which the result of `call` depends, or undefined if it needs a full checkout. */
  #getRequiredFiles({ name, input }: PlannedToolCall, manifest: CommitManifest): string[] | undefined {
    const tool = getToolMetadata(name);
    const inputPaths = tool.getAffectedPaths(input);
    if (!inputPaths) return undefined;
    const { writtenFiles, excludedDirectories } = this.changeScope;
    const canCheckOutAlone = (file: string | undefined): file is string => {
      if (!file || isUnderAnyDirectory(excludedDirectories, file)) return false;
      const status = manifest.getFileStatus(file);
      // The error for a missing file lists its siblings, so they must be checked out unless the call creates the file.
      return status === 'tracked' || (status === 'new' && (tool.createsMissingFiles || writtenFiles.includes(file)));
    };
    const files = inputPaths.map((inputPath) =>
      getRelativePathInside(this.directory, toAbsolutePath(this.root, inputPath)),
    );
    return files.every(canCheckOutAlone) ? files : undefined;
  }
}
