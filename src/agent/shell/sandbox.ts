// Prepares the sandbox of one command from the current files and the command's capabilities.

import { existsSync, lstatSync, mkdirSync, rmdirSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { containsCredential } from '../../util/credentials.ts';
import { rmSync } from '../../util/file-operations.ts';
import { isPathInside, resolveSymlinks } from '../../util/path-resolution.ts';
import { getLoopbackPort, getRealTargets, getTargets, hasCapability } from '../permissions/capabilities.ts';
import type { CommandAnalysis } from '../permissions/command-analysis.ts';
import { getOperands, type Invocation } from '../permissions/command-parser.ts';
import { type DeniedPaths, findDeniedPaths } from '../permissions/denied-paths.ts';
import { AUTO_EXECUTED_NAMES, isSettingsFileWithCredentials } from '../permissions/path-classifier.ts';
import { findProtectedPaths } from '../permissions/protected-files.ts';
import { addRedactedFiles, listPackageCaches } from '../permissions/tool-paths.ts';
import {
  findDotGit,
  type GitAccess,
  getGitMounts,
  guardControlFiles,
  listGitConfigFiles,
  openRepository,
} from './git-mounts.ts';
import {
  createIndexMasks,
  expandTrackedDirectories,
  getDeniedAttributes,
  getSecretAttributes,
  listSecretsForGit,
} from './git-sandbox.ts';
import type { Mount, MountTable } from './mounts.ts';
import { removeEmptyDirectoryOnExit } from './process-tree.ts';
import type { SandboxResources } from './sandbox-resources.ts';
import { wrapWithSandbox } from './sandbox-runtime.ts';
import type { Shell, SpawnSpec } from './shell.ts';
import { createVisibleMounts, toHiddenMounts, type VisibilityOptions, type VisibleMounts } from './visible-mounts.ts';
import { WriteObserver } from './write-observer.ts';

interface SandboxRequest extends VisibilityOptions {
  shell: Shell;
  script: string;
  resources: SandboxResources;
  analysis: CommandAnalysis;
  isWorker: boolean;
  /** The workspace paths that no checkpoint includes. They are read-only unless a capability names them. */
  uncoveredPaths: string[];
  gitConfigText: string;
  signal: AbortSignal;
}

export interface PreparedSandbox {
  spawnSpec: SpawnSpec;
  env: Record<string, string>;
  /** `KEY=VALUE` settings for git. */
  gitConfig: string[];
  mounts: MountTable;
  secretFiles: string[];
  redactedFiles: string[];
  /** The auto-executed paths that existed before the command. */
  autoExecutedPaths: string[];
  /** The paths that deny rules covered before the command. */
  unwritablePaths: string[];
  /** Whether the command may create auto-executed paths, as an approved `git checkout` does. */
  isCheckout: boolean;
  observer: WriteObserver | undefined;
  deniedHosts: Set<string> | undefined;
  /** Call after the process has exited. */
  release(): void;
}

const IS_LINUX = process.platform === 'linux';

export async function prepareSandbox(request: SandboxRequest): Promise<PreparedSandbox> {
  const builder = new SandboxBuilder(request);
  return builder.build().catch((error) => {
    builder.release();
    throw error;
  });
}

function getGitAccess({ capabilities, isWorker, isWritable }: SandboxRequest): GitAccess {
  if (!isWritable || !hasCapability(capabilities, 'git', 'git-add')) return 'read';
  if (isWorker) return 'isolated';
  return hasCapability(capabilities, 'git') ? 'write' : 'add';
}

class SandboxBuilder {
  readonly #request: SandboxRequest;
  readonly #gitAccess: GitAccess;
  readonly #isCheckout: boolean;
  /** The real paths that a `write` capability names, and those that any capability names. */
  readonly #writablePaths: string[];
  readonly #grantedPaths: string[];
  readonly #cleanups: (() => void)[] = [];

  constructor(request: SandboxRequest) {
    const { capabilities, analysis, isWritable } = request;
    this.#request = request;
    this.#gitAccess = getGitAccess(request);
    this.#isCheckout = this.#gitAccess !== 'read' && hasCapability(capabilities, 'git') && analysis.isGitCheckout;
    this.#writablePaths = isWritable ? getRealTargets(capabilities, 'write') : [];
    this.#grantedPaths = getRealTargets(capabilities, 'read', 'write');
  }

  async build(): Promise<PreparedSandbox> {
    const { paths, shell, script, resources, capabilities, isWritable, gitConfigText, signal } = this.#request;
    const visible = createVisibleMounts(this.#request);
    const { mounts } = visible;
    const [{ secretFiles, autoExecutedPaths }, deniedPaths, networkNamespace] = await Promise.all([
      findProtectedPaths(visible.userDirectories, signal),
      findDeniedPaths(paths.rules, visible.userDirectories, signal, (file) => mounts.isVisible(file)),
      resources.getNetworkNamespace(),
    ]);
    this.#addWritableCaches(mounts);
    this.#protectWorkspace(mounts, autoExecutedPaths);
    this.#addRepositories(visible, autoExecutedPaths);
    await this.#hideSecrets(visible, secretFiles, await this.#applyDenyRules(mounts, deniedPaths));
    this.#createMissingTargets(mounts);

    const hasNetwork = hasCapability(capabilities, 'network', 'packages');
    const hasUnixSockets = hasCapability(capabilities, 'sockets');
    const hosts = hasNetwork ? [] : getTargets(capabilities, 'host');
    const network = hosts.length > 0 ? await import('./network-bridge.ts') : undefined;
    if (network && IS_LINUX && !networkNamespace) throw new Error('Allowing a single host needs nsenter.');
    const bridge = await network?.openNetworkBridge(hosts, networkNamespace);
    const isObserved = IS_LINUX && isWritable && !hasUnixSockets;
    const observer = isObserved ? await WriteObserver.listen(resources.createPath()) : undefined;
    this.#cleanups.push(
      () => bridge?.close(),
      () => observer?.close(),
    );
    const checkout = path.dirname(findDotGit(paths.roots[0]) ?? paths.roots[0]);
    const deniedAttributes = getDeniedAttributes(paths.rules, deniedPaths.unreadable, checkout);
    // No pattern of `getSecretAttributes` matches a file that is secret by its content.
    const settingsAttributes = getDeniedAttributes(
      undefined,
      secretFiles.filter(isSettingsFileWithCredentials),
      checkout,
    );
    const attributesFile = this.#createFile(getSecretAttributes(gitConfigText) + settingsAttributes + deniedAttributes);
    mounts.add('read', [attributesFile]);
    const spawnSpec = await wrapWithSandbox(shell, script, {
      mounts,
      hasNetwork,
      hasUnixSockets,
      networkNamespace,
      observerSocketPath: observer?.socketPath,
      loopbackPorts: [bridge?.proxyPort, ...hosts.map(getLoopbackPort)].filter((port) => port !== undefined),
      shimDirectory: resources.shimDirectory,
      deniedWriteGlobs: this.#listDeniedWriteGlobs(),
    });
    const { temporaryDirectory } = resources;
    const gitConfig = [
      ...(!deniedAttributes && secretFiles.some((file) => this.#grantedPaths.includes(file))
        ? []
        : [`core.attributesFile=${attributesFile}`]),
      // Git LFS stores a file's content even during `git status`.
      ...(this.#gitAccess === 'read' ? [`lfs.storage=${path.join(temporaryDirectory, 'lfs')}`] : []),
    ];
    return {
      spawnSpec,
      env: {
        ...getToolchainEnvironment(
          temporaryDirectory,
          hasCapability(capabilities, 'packages') && !this.#request.isWorker,
        ),
        ...(bridge?.proxyPort && network?.getProxyEnvironment(bridge.proxyPort)),
      },
      gitConfig,
      mounts,
      secretFiles: secretFiles.filter((file) => !mounts.isVisible(file)),
      redactedFiles: [...visible.redactedFiles.keys()],
      autoExecutedPaths: autoExecutedPaths.filter((file) => paths.findRoot(file)),
      unwritablePaths: deniedPaths.unwritable,
      isCheckout: this.#isCheckout,
      observer,
      deniedHosts: bridge?.deniedHosts,
      release: () => this.release(),
    };
  }

  release(): void {
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
  }

  #createFile(text: string): string {
    const file = this.#request.resources.createPath();
    this.#cleanups.push(() => rmSync(file, { force: true }));
    writeFileSync(file, text);
    return file;
  }

  #addWritableCaches(mounts: MountTable): void {
    const { capabilities, analysis, isWorker, isWritable } = this.#request;
    if (!isWritable || !hasCapability(capabilities, 'packages')) return;
    const programs = analysis.invocations.flatMap(({ program }) => program ?? []);
    for (const directory of listPackageCaches(programs, !isWorker)) {
      mkdirSync(directory, { recursive: true });
      mounts.add('write', [mounts.resolveAndLink(directory)]);
    }
  }

  /** Makes read-only what can run code later, and what no checkpoint includes. */
  #protectWorkspace(mounts: MountTable, autoExecutedPaths: string[]): void {
    const { project, paths, analysis, uncoveredPaths, isWritable, isWorker } = this.#request;
    const { roots } = paths;
    if (!isWritable) return;
    const isGranted = (file: string): boolean => this.#writablePaths.includes(file);
    if (isWorker)
      mounts.add(
        'read',
        [project.root, project.checkout].filter((checkout) => !paths.findRoot(checkout) && mounts.isVisible(checkout)),
      );
    else if (this.#isCheckout && mounts.isVisible(project.checkout)) mounts.add('write', [project.checkout]);
    if (IS_LINUX && analysis.mayCreateFiles && !this.#isCheckout) {
      const placeholders = roots.map((root) => path.join(root, '.vscode')).filter((file) => !isGranted(file));
      this.#cleanups.push(...placeholders.map(acquirePlaceholder));
    }
    const topLevelPaths = roots.flatMap((root) => AUTO_EXECUTED_NAMES.map((name) => path.join(root, name)));
    const ruleFiles = (paths.rules?.protectedFiles ?? []).filter((file) => !isGranted(path.dirname(file)));
    // Git must be able to replace every tracked file, or it stops with half of them changed.
    const protectedPaths = [...new Set([...autoExecutedPaths, ...topLevelPaths, ...uncoveredPaths, ...ruleFiles])]
      .filter((file) => !isGranted(file) && (!this.#isCheckout || path.basename(file) === '.git'))
      .map((file) => resolveSymlinks(file))
      .filter((file) => mounts.findMount(file)?.type === 'write');
    mounts.add('read', protectedPaths);
    if (!this.#isCheckout) mounts.pinAncestors(ruleFiles);
  }

  #addRepositories({ mounts, repositories, redactedFiles }: VisibleMounts, autoExecutedPaths: string[]): void {
    const dotGitPaths = autoExecutedPaths.filter((file) => path.basename(file) === '.git');
    const visibleRepositories = dotGitPaths.flatMap((dotGit) => openRepository(dotGit) ?? []);
    const nestedRepositories = dotGitPaths
      .filter((dotGit) => this.#request.paths.findRoot(dotGit))
      .flatMap((dotGit) => openRepository(dotGit) ?? [])
      .filter(({ gitDirectory }) => mounts.isVisible(gitDirectory));
    const repositoriesByPath = new Map(
      [...nestedRepositories, ...repositories].map((entry) => [entry.gitDirectory, entry]),
    );
    for (const repository of repositoriesByPath.values()) {
      mounts.addMounts(
        getGitMounts(repository, this.#gitAccess).filter((mount) => !this.#writablePaths.includes(mount.path)),
      );
      if (this.#gitAccess !== 'read') this.#cleanups.push(guardControlFiles(repository));
    }
    addRedactedFiles(redactedFiles, [
      ...new Set([...repositories, ...visibleRepositories].flatMap(listGitConfigFiles)),
    ]);
  }

  /** No capability lifts a deny rule. Returns the paths that it hides. */
  async #applyDenyRules(mounts: MountTable, { unreadable, unwritable }: DeniedPaths): Promise<string[]> {
    const { paths, analysis } = this.#request;
    if (unwritable.length === 0) return [];
    const addInnerMounts = (files: string[]): string[] => [
      ...files,
      ...mounts.listPaths('read', 'write').filter((mountPath) => files.some((file) => isPathInside(file, mountPath))),
    ];
    // Git must be able to replace every tracked file, or it stops with half of them changed.
    if (!this.#isCheckout)
      mounts.add(
        'read',
        addInnerMounts(unwritable).filter((file) => mounts.findMount(file)?.type === 'write'),
      );
    const files =
      this.#gitAccess === 'read'
        ? addInnerMounts(unreadable)
        : await expandTrackedDirectories(unreadable, paths.roots[0]);
    const opensNoFile = ({ program = '', args }: Invocation): boolean =>
      /^(git|cd|echo|printf)$/.test(program) || getOperands(args).length === 0;
    const isGitOnly = this.#gitAccess !== 'read' && analysis.isGitOnly && analysis.invocations.every(opensNoFile);
    // Git fails on a tracked file that it cannot read.
    const filesForGit = new Set(
      isGitOnly ? await listSecretsForGit(files, paths.roots[0], hasCapability(this.#request.capabilities, 'git')) : [],
    );
    const hiddenPaths = files.filter((file) => !filesForGit.has(file));
    mounts.restrict(toHiddenMounts(hiddenPaths));
    mounts.pinAncestors(this.#isCheckout ? hiddenPaths : unwritable);
    return hiddenPaths;
  }

  async #hideSecrets(
    { mounts, redactedFiles }: VisibleMounts,
    allSecretFiles: string[],
    deniedPaths: string[],
  ): Promise<void> {
    const { paths, resources, analysis, isWritable } = this.#request;
    const [root] = paths.roots;
    const isGranted = (file: string): boolean =>
      this.#grantedPaths.some(
        (granted) => granted === file || (isPathInside(granted, file) && paths.isHidden(granted)),
      );
    // Git fails on a tracked file that it cannot read.
    const stagedFiles =
      this.#gitAccess !== 'read' && analysis.isGitOnly
        ? await listSecretsForGit(allSecretFiles, root, hasCapability(this.#request.capabilities, 'git'))
        : [];
    const secretFiles = allSecretFiles
      .filter((file) => !stagedFiles.includes(file))
      .map((file) => resolveSymlinks(file))
      .filter((file) => !isGranted(file) && !redactedFiles.has(file));
    // In the read-only mode, secret files appear empty, so that `grep -r` does not fail on them.
    const appearsEmpty = (file: string): boolean =>
      !isWritable &&
      !paths.isHidden(file) &&
      !analysis.referencedPaths.includes(file) &&
      lstatSync(file, { throwIfNoEntry: false })?.isFile() === true;
    const toMask = (file: string, source: string): Mount => ({ type: 'mask', path: file, source });
    mounts.restrict(
      secretFiles.flatMap((file) => (appearsEmpty(file) ? toMask(file, resources.emptyFile) : toHiddenMounts([file]))),
    );
    // Seatbelt can only deny a file, and git does not start without its configuration. Its output is redacted instead.
    const maskedConfigs = [...redactedFiles].filter(
      ([file]) => !isGranted(file) && (IS_LINUX || !/(^|\/|git)config(\.worktree)?$/.test(file)),
    );
    mounts.restrict(maskedConfigs.map(([file, text]) => toMask(file, this.#createFile(text))));
    if (!IS_LINUX || this.#gitAccess !== 'read') return;
    mounts.restrict(
      await createIndexMasks([...secretFiles, ...deniedPaths], root, this.#createFile('')).catch(() => []),
    );
  }

  /** Only an existing path can be mounted. What is created for that is removed again if the command leaves it unused. */
  #createMissingTargets(mounts: MountTable): void {
    for (const { type, target, isFile } of this.#request.isWritable ? this.#request.capabilities : []) {
      if (
        type !== 'write' ||
        existsSync(target) ||
        mounts.findMount(path.dirname(resolveSymlinks(target)))?.type === 'write'
      )
        continue;
      mkdirSync(isFile ? path.dirname(target) : target, { recursive: true });
      if (!isFile) continue;
      writeFileSync(target, '', { flag: 'wx' });
      utimesSync(target, 0, 0);
      this.#cleanups.push(() => lstatSync(target, { throwIfNoEntry: false })?.mtimeMs === 0 && rmSync(target));
    }
  }

  /** Seatbelt can deny the creation of a name at any depth. A glob cannot express a root that has glob characters. */
  #listDeniedWriteGlobs(): string[] {
    // Installed packages can contain these names.
    if (hasCapability(this.#request.capabilities, 'packages')) return [];
    const isLifted = (name: string): boolean =>
      this.#isCheckout ||
      (name === '.git' && this.#gitAccess !== 'read') ||
      this.#writablePaths.some((file) => file.split('/').includes(name));
    return this.#request.paths.roots
      .filter((root) => !/[*?[\]]/.test(root))
      .flatMap((root) =>
        ['.envrc', '.mcp.json', '.claude', '.git']
          .filter((name) => !isLifted(name))
          .map((name) => `${root}/**/${name}`),
      );
  }
}

/** Redirects the files that toolchains write outside the workspace, and turns off what needs a daemon or a network. */
const getToolchainEnvironment = (temporaryDirectory: string, isInstalling: boolean): Record<string, string> => ({
  GOCACHE: path.join(temporaryDirectory, 'go'),
  CCACHE_DIR: path.join(temporaryDirectory, 'ccache'),
  ...(!isInstalling && { UV_CACHE_DIR: path.join(temporaryDirectory, 'uv') }),
  // Java ignores TMPDIR.
  JAVA_TOOL_OPTIONS:
    `${containsCredential(process.env.JAVA_TOOL_OPTIONS ?? '') ? '' : (process.env.JAVA_TOOL_OPTIONS ?? '')} -Djava.io.tmpdir="${temporaryDirectory}"`.trim(),
  npm_config_logs_dir: path.join(temporaryDirectory, 'npm-logs'),
  npm_config_update_notifier: 'false',
  // pnpm 11 otherwise starts an installation before `pnpm run`.
  pnpm_config_verify_deps_before_run: 'false',
  // Nx reaches its daemon and its plugins over Unix sockets.
  NX_DAEMON: 'false',
  NX_ISOLATE_PLUGINS: 'false',
});

const placeholderReferenceCounts = new Map<string, number>();

/**
 * Creates `directory` if it is missing, and returns a function that removes it. On Linux only an existing path can be
 * mounted read-only, and the editor would apply a new `.vscode` before the check that follows the command.
 */
function acquirePlaceholder(directory: string): () => void {
  try {
    if (!placeholderReferenceCounts.has(directory)) mkdirSync(directory);
  } catch {
    return () => {};
  }
  removeEmptyDirectoryOnExit(directory);
  placeholderReferenceCounts.set(directory, (placeholderReferenceCounts.get(directory) ?? 0) + 1);
  return () => {
    const referenceCount = (placeholderReferenceCounts.get(directory) ?? 1) - 1;
    placeholderReferenceCounts.set(directory, referenceCount);
    if (referenceCount > 0) return;
    placeholderReferenceCounts.delete(directory);
    try {
      rmdirSync(directory);
    } catch {
      // The user has added settings to the directory in the meantime.
    }
  };
}
