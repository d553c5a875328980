// Selects a project's configured verify command. One that the repository supplies needs the user's consent.
import type { Project } from '../config/project.ts';
import { listVerifyCommands } from '../config/verify-command.ts';
import type { RepositoryConsent } from './permissions/repository-consent.ts';

interface VerifyCommandQuery {
  project: Project;
  root: string;
  /** The user-level `verifyCommand` setting. */
  userCommand: string;
  consent: RepositoryConsent;
  signal: AbortSignal;
}

/** Returns the first configured command that may run, or undefined if there is none. */
export async function findVerifyCommand(query: VerifyCommandQuery): Promise<string | undefined> {
  const { project, root, userCommand, consent, signal } = query;
  for (const { command, source } of listVerifyCommands(project, root, userCommand)) {
    if (source !== 'workspace') return command;
    const request = {
      title: "Verify the agent's work with this command?",
      detail: command,
      reason: "It comes from the repository's .vscode/settings.json.",
      always: 'this verify command',
      description: `the verify command ${command}`,
      denialWarning: "The repository's verifyCommand is not approved, so it does not run.",
    };
    if (await consent.requestConsent(['verify command', command], request, signal)) return command;
  }
  return undefined;
}
