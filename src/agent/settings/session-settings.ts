// The permission rules, variables and hooks that apply to one conversation or verify command.

import path from 'node:path';
import type { Project } from '../../config/project.ts';
import type { Settings } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { isPathInside, resolveSymlinks, toAbsolutePath } from '../../util/path-resolution.ts';
import { getDataDirectory } from '../../util/paths.ts';
import type { DefinitionSource } from '../definitions/sources.ts';
import { isGuardHook } from '../hooks/hook-config.ts';
import {
  type CheckoutAlias,
  PermissionRules,
  type RuleLimits,
  type RuleSource,
} from '../permissions/permission-rules.ts';
import type { RepositoryConsent } from '../permissions/repository-consent.ts';
import { findRuleError, RULE_BEHAVIORS, type RuleLists } from '../permissions/rule-syntax.ts';
import {
  type ClaudeSettings,
  type ClaudeSettingsFile,
  isRepositoryFile,
  loadClaudeSettings,
} from './claude-settings.ts';
import { type ConfiguredHook, HookApprovals } from './hook-approvals.ts';

interface SessionSettingsOptions {
  project: Project;
  roots: [string, ...string[]];
  /** For a swarm worker: the directory in the user's checkout that its root is a copy of. */
  originalRoot?: string;
  /** The directories that can have settings files, if the caller has already listed them. */
  sources?: DefinitionSource[];
  getSettings(): Settings;
  /** The rules of the command line. */
  extraRules?: RuleLists;
  limits?: RuleLimits;
  consent: RepositoryConsent;
}

/** Returns a message for each invalid rule in Roundhouse's own `permissions` setting. */
export const listRuleErrors = ({ permissions }: Settings): string[] =>
  RULE_BEHAVIORS.flatMap((behavior) =>
    (permissions[behavior] ?? [])
      .flatMap((rule) => findRuleError(rule) ?? [])
      .map((error) => `The permissions.${behavior} setting: ${error}`),
  );

export class SessionSettings {
  claudeSettings: ClaudeSettings;
  /** Undefined if there are none. Until `refresh` has run, a repository's files contribute only restrictions. */
  rules: PermissionRules | undefined;
  /** Each one runs only if `approvals` selects it at the time. */
  hooks: ConfiguredHook[] = [];
  /** The variables that SessionStart hooks exported. */
  exportedVariables: Record<string, string> = {};
  readonly approvals: HookApprovals;
  readonly #options: SessionSettingsOptions;
  readonly #settingsRoots: [string, ...string[]];
  #approvedFiles: ClaudeSettingsFile[] = [];

  constructor(options: SessionSettingsOptions) {
    this.#options = options;
    this.#settingsRoots = options.originalRoot ? [options.originalRoot] : options.roots;
    const { project, consent, roots } = options;
    this.approvals = new HookApprovals({
      project,
      consent,
      userRoot: this.#settingsRoots[0],
      workingDirectory: roots[0],
    });
    this.claudeSettings = loadClaudeSettings(this.#settingsRoots, options.sources);
    this.rules = this.#createRules();
  }

  /** The variables of commands and hooks. They never reach Roundhouse's own process. */
  get variables(): Record<string, string> {
    return Object.assign({}, ...this.#approvedFiles.map(({ env }) => env), this.exportedVariables);
  }

  /** Whether a deny rule covers reading the absolute path `file`, or its target. */
  isReadDenied(file: string): boolean {
    return (
      this.rules?.findPathRule('deny', 'read', { absolutePath: file, realPath: resolveSymlinks(file) }) !== undefined
    );
  }

  /** Reloads the files, and asks for the consent that they need. Throws if a file's restrictions cannot be read. */
  async refresh(signal: AbortSignal): Promise<void> {
    this.claudeSettings = loadClaudeSettings(this.#settingsRoots, this.#options.sources);
    const { files, problems } = this.claudeSettings;
    const errors = [...problems, ...listRuleErrors(this.#options.getSettings())];
    if (errors.length > 0) {
      throw new RoundhouseError('invalid_file', `${errors.join('\n')}\nNothing runs until these settings can be read.`);
    }
    const approvedFiles: ClaudeSettingsFile[] = [];
    const hooks: ConfiguredHook[] = [];
    for (const file of files) {
      const isApproved = await this.approvals.requestFileApproval(file, signal);
      if (isApproved) approvedFiles.push(file);
      const fileHooks = isApproved ? file.hooks : await this.approvals.listSuspendedGuards(file);
      hooks.push(...fileHooks.map((hook) => ({ ...hook, file })));
    }
    const decidingFile = approvedFiles.findLast((file) => file.disableAllHooks !== undefined);
    // Only a managed file disables managed hooks.
    this.hooks = hooks.filter(
      ({ file }) => !decidingFile?.disableAllHooks || (file.scope === 'managed' && decidingFile.scope !== 'managed'),
    );
    this.#approvedFiles = approvedFiles;
    this.rules = this.#createRules();
  }

  #createRules(): PermissionRules | undefined {
    const { getSettings, extraRules, limits } = this.#options;
    const { permissions } = getSettings();
    const { files } = this.claudeSettings;
    const lists = [permissions, extraRules ?? {}, ...files, ...(limits?.restrictions ?? [])];
    const hasRules = lists.some((list) => RULE_BEHAVIORS.some((behavior) => list[behavior]?.length));
    const hasDirectories = [permissions, ...files].some((list) => list.additionalDirectories?.length);
    const hasGuardHook = this.hooks.some(isGuardHook);
    if (!hasRules && !hasDirectories && !hasGuardHook) return undefined;
    const roots = this.#settingsRoots.map((root) => resolveSymlinks(root));
    const userRoot = resolveSymlinks(this.#settingsRoots[0]);
    const resolveDirectories = (directories: string[] = [], base = userRoot): string[] =>
      directories.map((directory) => resolveSymlinks(toAbsolutePath(base, directory)));
    const userAnchors = { sourceDirectory: userRoot, workingDirectories: roots };
    const fileSources = files.map((file): RuleSource => {
      const { directory, deny, ask } = file;
      const baseDirectory = isRepositoryFile(file) ? directory : userRoot;
      const widening = this.#approvedFiles.includes(file) && {
        allow: file.allow,
        additionalDirectories: resolveDirectories(file.additionalDirectories, baseDirectory),
      };
      const workingDirectories = isRepositoryFile(file)
        ? [directory, ...roots.filter((root) => isPathInside(directory, root))]
        : roots;
      const label = isRepositoryFile(file) ? `.claude/${path.basename(file.path)}` : file.path;
      return {
        label,
        file: resolveSymlinks(file.path),
        deny,
        ask,
        ...widening,
        sourceDirectory: directory,
        workingDirectories,
      };
    });
    const settingDirectories = resolveDirectories(permissions.additionalDirectories);
    const sources: RuleSource[] = [
      ...fileSources,
      {
        ...permissions,
        ...userAnchors,
        additionalDirectories: settingDirectories,
        label: 'the permissions setting',
        file: resolveSymlinks(path.join(getDataDirectory(), 'settings.json')),
      },
      { ...extraRules, ...userAnchors, label: 'the command line' },
    ];
    const limitedSources = limits && [
      ...sources.map((source) => ({
        ...source,
        allow: source.allow?.filter((rule) => limits.allow.includes(rule)),
        additionalDirectories: [],
      })),
      ...limits.restrictions,
    ];
    return new PermissionRules(limitedSources ?? sources, { alias: this.#getCheckoutAlias(userRoot), hasGuardHook });
  }

  #getCheckoutAlias(userRoot: string): CheckoutAlias | undefined {
    const { project, roots } = this.#options;
    const workerRoot = resolveSymlinks(roots[0]);
    if (workerRoot === userRoot) return undefined;
    const userCheckout = isPathInside(project.checkout, userRoot) ? project.checkout : userRoot;
    return { userCheckout, workerCheckout: path.resolve(workerRoot, path.relative(userRoot, userCheckout)) };
  }
}
