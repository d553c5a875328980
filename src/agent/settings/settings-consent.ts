// The approval of what a repository's settings file widens or runs. It is tied to those fields and the hooks' scripts.
import path from 'node:path';
import { isSecretName } from '../../util/credentials.ts';
import { formatHookCommand } from '../hooks/hook-config.ts';
import type { ConsentQuestion } from '../permissions/repository-consent.ts';
import { type ClaudeSettingsFile, isRepositoryFile } from './claude-settings.ts';
import { type ProjectScript, readProjectScript, toScriptHashes } from './project-code.ts';

function listWideningEntries(file: ClaudeSettingsFile): string[] {
  const { hooks, env, additionalDirectories, allow, disableAllHooks } = file;
  return [
    ...hooks.map((hook) => `${hook.event}${hook.matcher && `:${hook.matcher}`} hook: ${formatHookCommand(hook)}`),
    ...(disableAllHooks === undefined ? [] : [`disableAllHooks: ${disableAllHooks}`]),
    ...Object.entries(env).map(([name, value]) => `env: ${name}=${isSecretName(name) ? '[redacted]' : value}`),
    ...additionalDirectories.map((directory) => `additional directory: ${directory}`),
    ...allow.map((rule) => `allow: ${rule}`),
  ];
}

/** Returns undefined if `file` needs no consent. `scripts` are those that its hooks run. */
export function createSettingsQuestion(
  file: ClaudeSettingsFile,
  scripts: ProjectScript[],
  changedScripts: string[] = [],
): ConsentQuestion | undefined {
  const entries = isRepositoryFile(file) ? listWideningEntries(file) : [];
  if (entries.length === 0) return undefined;
  const { hooks, env, additionalDirectories, allow, disableAllHooks } = file;
  const content = { hooks, env, additionalDirectories, allow, disableAllHooks };
  const name = `.claude/${path.basename(file.path)}`;
  const hookWarning = hooks.length > 0 ? ' Hooks run outside the sandbox.' : '';
  const changedNames = changedScripts.join(', ');
  const request = {
    title: changedNames
      ? `${changedNames} changed since your approval. Run the new version as a hook of ${name}?`
      : `Apply these settings from the repository's ${name}?`,
    detail: entries.join('\n'),
    reason: `You are asked again when they, or a script that they name, change.${hookWarning}`,
    always: `the allow rules, variables and hooks of ${name}`,
    denialWarning: changedNames
      ? `The hooks that run ${changedNames} are skipped, because the new version is not approved.`
      : `${name} is not approved, so only its deny and ask rules apply.`,
    files: [readProjectScript(name, file.path) ?? [], scripts].flat(),
  };
  return { subject: ['claude settings', content, toScriptHashes(scripts)], request };
}
