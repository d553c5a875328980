// Decides which settings files and hooks of a conversation are approved, as the code that the hooks run changes.
import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { writePrivateFile } from '../../util/files.ts';
import { formatHookCommand, type HookConfig, isGuardHook } from '../hooks/hook-config.ts';
import type { ConsentQuestion, RepositoryConsent } from '../permissions/repository-consent.ts';
import type { ClaudeSettingsFile } from './claude-settings.ts';
import {
  type CommandLocation,
  createProjectCodeQuestion,
  listProjectScripts,
  type ProjectScript,
  type ScriptPath,
} from './project-code.ts';
import { createSettingsQuestion } from './settings-consent.ts';

export interface ConfiguredHook extends HookConfig {
  file: ClaudeSettingsFile;
}

interface HookApprovalOptions {
  project: Project;
  consent: RepositoryConsent;
  /** The directory that the user works in. */
  userRoot: string;
  /** The directory in which hooks run. For a swarm worker, it is a copy of `userRoot`. */
  workingDirectory: string;
}

interface PromptOptions {
  signal: AbortSignal;
  canPrompt: boolean;
}

/** The scripts of one version of a settings file, when the conversation first loaded it. */
interface InitialScripts {
  /** Omits an unapproved script that an agent wrote earlier, so that it counts as changed for its own hooks alone. */
  scripts: ProjectScript[];
  hasOmittedScripts: boolean;
  /** The key is the result of `formatHookCommand`. */
  scriptsByGuard: Map<string, ProjectScript[]>;
}

/** This file exists once the guard hooks of `file` have been approved in the project. */
const getGuardMarkerPath = (file: ClaudeSettingsFile): string =>
  path.join('approved-guards', hash('sha256', JSON.stringify(file.hooks.filter(isGuardHook))));

export class HookApprovals {
  readonly #options: HookApprovalOptions;
  readonly #initialScriptsByFile = new Map<string, Promise<InitialScripts>>();

  constructor(options: HookApprovalOptions) {
    this.#options = options;
  }

  /** Returns the value of `$CLAUDE_PROJECT_DIR` for the hooks of `file`. */
  getProjectDirectory(file: ClaudeSettingsFile): string {
    return file.scope === 'user' ? this.#options.userRoot : file.directory;
  }

  /** Returns whether `file` applies in full. A later version of a script is approved by `selectApprovedHooks`. */
  async requestFileApproval(file: ClaudeSettingsFile, signal: AbortSignal): Promise<boolean> {
    const question = createSettingsQuestion(file, (await this.#getInitialScripts(file)).scripts);
    const isApproved = await this.#hasConsent(question, { signal, canPrompt: true });
    if (question && isApproved && file.hooks.some(isGuardHook) && !this.#hasGuardMarker(file)) {
      writePrivateFile(ensureProjectDataPath(this.#options.project, getGuardMarkerPath(file)), '');
    }
    return isApproved;
  }

  /** Returns the guard hooks of the unapproved `file` if it lost its approval when an agent changed one of its scripts. */
  async listSuspendedGuards(file: ClaudeSettingsFile): Promise<HookConfig[]> {
    const { hasOmittedScripts } = await this.#getInitialScripts(file);
    return hasOmittedScripts && this.#hasGuardMarker(file) ? file.hooks.filter(isGuardHook) : [];
  }

  /** Returns those of `hooks`, which belong to `file`, that may run. Prompts where needed. */
  async selectApprovedHooks(
    file: ClaudeSettingsFile,
    hooks: ConfiguredHook[],
    prompt: PromptOptions,
  ): Promise<ConfiguredHook[]> {
    if (file.scope === 'managed') return hooks;
    const location = this.#getLocation(file);
    const approvedHooks: ConfiguredHook[] = [];
    // The agent may have written a changed script, and it would run outside the sandbox, so it requires the user.
    const isChanged = async (hook: HookConfig): Promise<boolean> =>
      (await this.listChangedScripts(file, [hook])).length > 0;
    if (file.scope === 'user') {
      for (const hook of hooks) {
        const question = createProjectCodeQuestion(`${hook.event} hook`, hook, location);
        if (await this.#hasConsent(question, prompt, await isChanged(hook))) approvedHooks.push(hook);
      }
      return approvedHooks;
    }
    const initialQuestion = createSettingsQuestion(file, (await this.#getInitialScripts(file)).scripts);
    const changedNames = (await this.listChangedScripts(file, file.hooks)).map(({ name }) => name);
    const hasChangedScripts = changedNames.length > 0;
    const question = hasChangedScripts
      ? createSettingsQuestion(file, listProjectScripts(file.hooks, location), changedNames)
      : initialQuestion;
    if (await this.#hasConsent(question, prompt, hasChangedScripts)) return hooks;
    if (!this.#options.consent.isApproved(initialQuestion?.subject)) return [];
    for (const hook of hooks) if (!(await isChanged(hook))) approvedHooks.push(hook);
    return approvedHooks;
  }

  /** Returns the scripts of `hooks`, which belong to `file`, that are new or differ from their initial version. */
  async listChangedScripts(file: ClaudeSettingsFile, hooks: HookConfig[]): Promise<ProjectScript[]> {
    const { scripts } = await this.#getInitialScripts(file);
    return listProjectScripts(hooks, this.#getLocation(file)).filter(
      ({ name, digest }) => !scripts.some((initial) => initial.name === name && initial.digest === digest),
    );
  }

  /** Returns the scripts of the guard `hook` that were deleted or made non-executable, in this conversation or by an agent. */
  async listRemovedScripts(hook: ConfiguredHook): Promise<ScriptPath[]> {
    const { scriptsByGuard } = await this.#getInitialScripts(hook.file);
    const candidates: ScriptPath[] = [];
    const scripts = listProjectScripts([hook], this.#getLocation(hook.file), (candidate) => candidates.push(candidate));
    const removedScripts = (scriptsByGuard.get(formatHookCommand(hook)) ?? []).filter(
      (initial) =>
        !scripts.some(({ name, isExecutable }) => name === initial.name && (isExecutable || !initial.isExecutable)),
    );
    if (removedScripts.length > 0) return removedScripts;
    const { findAgentRemovedFiles } = await import('../../checkpoints/authorship.ts');
    return findAgentRemovedFiles(this.#options.project, candidates);
  }

  #getLocation(file: ClaudeSettingsFile, workingDirectory = this.#options.workingDirectory): CommandLocation {
    return { projectDirectory: this.getProjectDirectory(file), workingDirectory };
  }

  #hasGuardMarker(file: ClaudeSettingsFile): boolean {
    return existsSync(path.join(this.#options.project.dataDirectory, getGuardMarkerPath(file)));
  }

  #getInitialScripts(file: ClaudeSettingsFile): Promise<InitialScripts> {
    const key = JSON.stringify(file);
    const scripts = this.#initialScriptsByFile.get(key) ?? this.#loadInitialScripts(file);
    this.#initialScriptsByFile.set(key, scripts);
    return scripts;
  }

  async #loadInitialScripts(file: ClaudeSettingsFile): Promise<InitialScripts> {
    const { consent, userRoot } = this.#options;
    const location = this.#getLocation(file, userRoot);
    const scripts = listProjectScripts(file.hooks, location);
    const question = scripts.length > 0 ? createSettingsQuestion(file, scripts) : undefined;
    const isApproved = question && consent.isApproved(question.subject);
    const agentScripts = isApproved || scripts.length === 0 ? [] : await consent.listAgentWrittenFiles(scripts);
    return {
      scripts: scripts.filter((script) => !agentScripts.includes(script)),
      hasOmittedScripts: agentScripts.length > 0,
      scriptsByGuard: new Map(
        file.hooks.filter(isGuardHook).map((hook) => [formatHookCommand(hook), listProjectScripts([hook], location)]),
      ),
    };
  }

  async #hasConsent(
    question: ConsentQuestion | undefined,
    prompt: PromptOptions,
    requiresUser = false,
  ): Promise<boolean> {
    const { consent } = this.#options;
    if (!question) return true;
    if (!prompt.canPrompt) return consent.isApproved(question.subject);
    const request = { ...question.request, ...(requiresUser && { requiresUser }) };
    return consent.requestConsent(question.subject, request, prompt.signal);
  }
}
