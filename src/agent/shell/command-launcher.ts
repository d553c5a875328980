// Starts the process of one command, with the sandbox and the environment that its capabilities give it.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import path from 'node:path';
import { isInUserCheckout, type Project } from '../../config/project.ts';
import type { Settings } from '../../config/settings.ts';
import { NO_HOOKS_CONFIG } from '../../git/runner.ts';
import { getErrorMessage } from '../../util/errors.ts';
import type { BackgroundCommand } from '../host.ts';
import type { OutputStore } from '../output-store.ts';
import {
  type Capability,
  getConfiguredCapabilities,
  getRealTargets,
  getTargets,
  hasCapability,
  matchesHost,
} from '../permissions/capabilities.ts';
import type { CommandAnalysis } from '../permissions/command-analysis.ts';
import type { SandboxDefaults } from '../permissions/command-requirements.ts';
import type { PathClassifier } from '../permissions/path-classifier.ts';
import { CreatedPathTracker } from './created-paths.ts';
import {
  getCommandEnvironment,
  getGitConfigEnvironment,
  NON_INTERACTIVE_ENVIRONMENT,
  omitProviderKeys,
  READ_ONLY_GIT_CONFIG,
} from './environment.ts';
import { createOutputRedactor, readGitConfigs } from './git-sandbox.ts';
import { Job } from './job.ts';
import type { MountTable } from './mounts.ts';
import { createProcessTag } from './process-tree.ts';
import { type PreparedSandbox, prepareSandbox } from './sandbox.ts';
import type { SandboxResources } from './sandbox-resources.ts';
import { createShellInvocation, createWrapperScript, SCRIPT_VARIABLE, type Shell } from './shell.ts';
import { createVisibleMounts } from './visible-mounts.ts';

export interface CommandRunnerOptions {
  project: Project;
  paths: PathClassifier;
  shell: Shell;
  getSettings(): Settings;
  /** The variables that the user's `env` settings give every command. */
  getVariables?(): Record<string, string>;
  outputs?: OutputStore;
  isWorker?: boolean;
  onBackgroundCommand?(command: BackgroundCommand): void;
  /** Receives warnings for the user. */
  onWarning(text: string): void;
}

export interface CommandRequest {
  analysis: CommandAnalysis;
  capabilities: Capability[];
  /** Whether a sandboxed command can write to the workspace. */
  isWritable: boolean;
  /** The workspace paths that no checkpoint includes. */
  uncoveredPaths?: string[];
  /** `cd` commands to run first. */
  directoryChanges?: string[];
  timeoutMs: number;
  runInBackground?: boolean;
}

export interface StartedCommand {
  job: Job;
  /** Undefined if the command is not sandboxed. */
  sandbox?: PreparedSandbox;
  /** Defined if the command can write to the workspace in the sandbox. */
  createdPaths?: CreatedPathTracker;
  /** Including those of the settings. */
  capabilities: Capability[];
  withheldVariables: string[];
}

function throwSandboxSetupError(error: unknown): never {
  throw new Error(
    `The sandbox could not be set up, so nothing ran. Set unsandboxed to ask the user. ${getErrorMessage(error)}`,
  );
}

export class CommandLauncher {
  /** Marks every process that this launcher's commands start. */
  readonly processTag = createProcessTag();
  readonly #options: CommandRunnerOptions;
  readonly #resources: SandboxResources;
  /** The outside files that approved commands created. They stay accessible, since they hold nothing of the user's. */
  readonly #createdFiles: Capability[] = [];

  constructor(options: CommandRunnerOptions, resources: SandboxResources) {
    this.#options = options;
    this.#resources = resources;
  }

  /** What every command gets. A worker does not get a writable path in the user's checkout. */
  #getDefaultCapabilities(): Capability[] {
    const { project, paths, getSettings, isWorker } = this.#options;
    const isInCheckout = (capability: Capability): boolean =>
      getRealTargets([capability], 'write').some((file) => isInUserCheckout(project, file));
    const configured = getConfiguredCapabilities(getSettings(), paths).filter(
      (capability) => !isWorker || !isInCheckout(capability),
    );
    return [...configured, ...this.#createdFiles.filter(({ target }) => existsSync(target))];
  }

  /** Each fact is computed only if the analysis of a command needs it. */
  createSandboxDefaults(): SandboxDefaults {
    const { project, paths } = this.#options;
    const capabilities = this.#getDefaultCapabilities();
    let mounts: MountTable | undefined;
    return {
      getPathAccess(realPath) {
        mounts ??= createVisibleMounts({ project, paths, capabilities, isWritable: true }).mounts;
        return mounts.getPathAccess(realPath);
      },
      isHostAllowed: (hostname, port) =>
        getTargets(capabilities, 'host').some((host) => matchesHost(host, hostname, port)),
      isVariableWithheld: (name) => this.#getEnvironment(capabilities).withheldNames.includes(name),
      signsCommits: () => /^\[commit\][^[]*^\s*gpgsign\s*=\s*true/im.test(readGitConfigs(paths.roots)),
    };
  }

  async startCommand(request: CommandRequest, signal: AbortSignal): Promise<StartedCommand> {
    const { project, paths, shell, outputs, isWorker = false } = this.#options;
    const { analysis, isWritable, uncoveredPaths = [], directoryChanges = [] } = request;
    const resources = this.#resources;
    const exitMarker = `@${randomUUID()}:`;
    const script = createWrapperScript(shell, exitMarker);
    const capabilities = [...request.capabilities, ...this.#getDefaultCapabilities()];
    const gitConfigText = readGitConfigs(paths.roots);
    const isNewOutsideFile = ({ type, target }: Capability): boolean =>
      type === 'write' && !existsSync(target) && paths.getWriteRisk(paths.resolvePath(target)) === 'outside';
    this.#createdFiles.push(...request.capabilities.filter(isNewOutsideFile));
    resources.ensureFiles();
    const sandboxRequest = {
      project,
      paths,
      shell,
      script,
      resources,
      analysis,
      capabilities,
      isWritable,
      isWorker,
      uncoveredPaths,
      gitConfigText,
      signal,
    };
    const sandbox = hasCapability(capabilities, 'unsandboxed')
      ? undefined
      : await prepareSandbox(sandboxRequest).catch(throwSandboxSetupError);
    try {
      signal.throwIfAborted();
      const { env: inheritedEnvironment, withheldNames } = this.#getEnvironment(capabilities);
      const env = {
        ...inheritedEnvironment,
        ...NON_INTERACTIVE_ENVIRONMENT,
        ...sandbox?.env,
        ...this.#getGitEnvironment(request, sandbox),
        TMPDIR: resources.temporaryDirectory,
        [SCRIPT_VARIABLE]: [...directoryChanges.map((change) => `${change} || exit`), analysis.command].join('\n'),
      };
      const createdPaths =
        sandbox && isWritable && !sandbox.isCheckout
          ? new CreatedPathTracker({
              roots: paths.roots,
              rules: paths.rules,
              existingPaths: [...sandbox.autoExecutedPaths, ...sandbox.unwritablePaths],
              approvedPaths: getRealTargets(request.capabilities, 'write'),
              observer: sandbox.observer,
            })
          : undefined;
      const job = new Job({
        spawnSpec: sandbox?.spawnSpec ?? createShellInvocation(shell, script),
        cwd: analysis.workingDirectory,
        env,
        processTag: createProcessTag(this.processTag),
        exitMarker,
        outputs,
        redactOutput: createOutputRedactor(gitConfigText, this.#options.getVariables?.() ?? {}),
        // Only in PowerShell does `exit` in the command also exit the wrapper script.
        fallbackExitCode: shell.name === 'PowerShell' ? 0 : 1,
      });
      void job.closed.then(() => sandbox?.release());
      return { job, sandbox, createdPaths, capabilities, withheldVariables: withheldNames };
    } catch (error) {
      sandbox?.release();
      throw error;
    }
  }

  #getEnvironment(capabilities: Capability[]): ReturnType<typeof getCommandEnvironment> {
    const { getSettings, getVariables } = this.#options;
    const { env, withheldNames } = getCommandEnvironment(getSettings(), capabilities);
    const variables = omitProviderKeys(getSettings(), getVariables?.() ?? {});
    return { env: { ...env, ...variables }, withheldNames: withheldNames.filter((name) => !(name in variables)) };
  }

  /** A git command that needs no approval runs no hook and no program from the workspace, which the agent can write. */
  #getGitEnvironment(
    { analysis, capabilities }: CommandRequest,
    sandbox: PreparedSandbox | undefined,
  ): Record<string, string> {
    const isImplicit = hasCapability(capabilities, 'git-add') && !hasCapability(capabilities, 'git');
    const gitEnvironment = getGitConfigEnvironment([
      ...(sandbox?.gitConfig ?? []),
      ...(analysis.isReadOnly || isImplicit ? READ_ONLY_GIT_CONFIG : []),
      ...(isImplicit ? [NO_HOOKS_CONFIG] : []),
    ]);
    if (!isImplicit) return gitEnvironment;
    const isTrusted = (entry: string): boolean =>
      path.isAbsolute(entry) && this.#options.paths.isOutsideWorkspace(entry);
    const trustedEntries = (process.env.PATH ?? '').split(path.delimiter).filter(isTrusted);
    return { ...gitEnvironment, PATH: trustedEntries.join(path.delimiter) };
  }
}
