// The approval of an MCP server's entry, and of the repository's code that it runs outside the sandbox.
import path from 'node:path';
import { hasConsent } from '../../config/consent.ts';
import type { Project } from '../../config/project.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import type { ConsentQuestion, RepositoryConsent } from '../permissions/repository-consent.ts';
import {
  createProjectCodeQuestion,
  listProjectScripts,
  readProjectScript,
  resolveWorkingDirectory,
  toScriptHashes,
} from '../settings/project-code.ts';
import type { ServerConfig } from './server-config.ts';

/** Returns undefined if `config` needs no consent. */
function createConsentQuestion(config: ServerConfig): ConsentQuestion | undefined {
  const { name, entry, file, userConfig, directory } = config;
  if (config.scope === 'user') {
    if (!config.isGlobal || !('command' in entry)) return undefined;
    const workingDirectory = resolveWorkingDirectory(directory, entry.cwd);
    if (!isPathInside(directory, workingDirectory)) return undefined;
    return createProjectCodeQuestion(`MCP server "${name}"`, entry, { projectDirectory: directory, workingDirectory });
  }
  const consequence = userConfig ? 'your own server of that name is used' : 'it was not started';
  const request = {
    title: `Use the MCP server "${name}"?`,
    detail: JSON.stringify(entry, null, 2),
    reason: `${file} declares it. It runs outside the sandbox.${userConfig ? ' It replaces your own server of that name.' : ''}`,
    always: `the MCP server "${name}"`,
    denialWarning: `The MCP server "${name}" of ${file} is not approved, so ${consequence}.`,
    files: [readProjectScript(path.basename(file), file) ?? []].flat(),
  };
  return { subject: ['mcp server', name, entry], request };
}

/**
 * Returns undefined unless `config` runs a script that an agent wrote. The approval of an entry does not cover that,
 * and the user's entry for one project needs no other approval.
 */
async function createAgentCodeQuestion(
  consent: RepositoryConsent,
  { name, entry, directory, isGlobal }: ServerConfig,
): Promise<ConsentQuestion | undefined> {
  if (!('command' in entry)) return undefined;
  const workingDirectory = resolveWorkingDirectory(directory, entry.cwd);
  // `createProjectCodeQuestion` has covered these scripts.
  if (isGlobal && isPathInside(directory, workingDirectory)) return undefined;
  const scripts = listProjectScripts([entry], { projectDirectory: directory, workingDirectory });
  const files = await consent.listAgentWrittenFiles(scripts);
  if (files.length === 0) return undefined;
  const request = {
    title: `Start the MCP server "${name}" with its changed code?`,
    detail: entry.command,
    reason: 'It runs outside the sandbox.',
    always: `this version of the code of the MCP server "${name}"`,
    denialWarning: `The MCP server "${name}" was not started.`,
    files,
  };
  return { subject: ['mcp server code', name, toScriptHashes(files)], request };
}

/** Whether the entry of `config` is approved. */
export function isServerApproved(project: Project, config: ServerConfig): boolean {
  const question = createConsentQuestion(config);
  return !question || hasConsent(project, question.subject);
}

/** Whether `config` runs no script that an agent wrote and the user has not approved. It never prompts. */
export async function isServerCodeApproved(consent: RepositoryConsent, config: ServerConfig): Promise<boolean> {
  const question = await createAgentCodeQuestion(consent, config);
  return !question || consent.isApproved(question.subject);
}

/** Prompts where needed. Returns `config` if it is approved, or else the user's approved server of that name. */
export async function selectApprovedConfig(
  consent: RepositoryConsent,
  config: ServerConfig,
  signal: AbortSignal,
): Promise<ServerConfig | undefined> {
  const hasApproval = async (question: ConsentQuestion | undefined): Promise<boolean> =>
    !question || consent.requestConsent(question.subject, question.request, signal);
  const isEntryApproved = await hasApproval(createConsentQuestion(config));
  if (isEntryApproved && (await hasApproval(await createAgentCodeQuestion(consent, config)))) return config;
  return config.userConfig && selectApprovedConfig(consent, config.userConfig, signal);
}
