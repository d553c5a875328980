// The team database's URL, and the project's id in that database. Neither is ever read from a repository's files.

import { selectAdvice } from '../util/advice.ts';
import { RoundhouseError } from '../util/errors.ts';
import type { Project } from './project.ts';

export const DATABASE_URL_VARIABLE = 'ROUNDHOUSE_DATABASE_URL';
const PROJECT_ID_VARIABLE = 'ROUNDHOUSE_PROJECT_ID';
export const DATABASE_VARIABLES: readonly string[] = [DATABASE_URL_VARIABLE, PROJECT_ID_VARIABLE];
const PROJECT_ID_PATTERN = /^\P{Cc}{1,200}$/u;

let databaseUrl: string | undefined;

/** Returns the URL in the environment and deletes each variable that holds it, so that no child process inherits it. */
export function takeDatabaseUrlFromEnvironment(): string | undefined {
  const url = process.env[DATABASE_URL_VARIABLE]?.trim();
  delete process.env[DATABASE_URL_VARIABLE];
  if (url?.includes('://')) {
    for (const [name, value] of Object.entries(process.env)) if (value?.trim() === url) delete process.env[name];
  }
  return url || undefined;
}

/** Filters the variables of a settings file, which would otherwise configure a Roundhouse process that a child starts. */
export const omitDatabaseVariables = (variables: Record<string, string>): Record<string, string> =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => !DATABASE_VARIABLES.includes(name.toUpperCase())));

/** Each process that uses the database calls this at start. */
export function setDatabaseUrl(url: string | undefined): void {
  databaseUrl = url;
}

export const getDatabaseUrl = (): string | undefined => databaseUrl;

export function requireDatabaseUrl(): string {
  if (databaseUrl) return databaseUrl;
  const advice = selectAdvice(`Set ${DATABASE_URL_VARIABLE} to a PostgreSQL URL.`, 'Set its PostgreSQL URL.');
  throw new RoundhouseError('database_not_configured', `No team database is configured. ${advice}`);
}

export const getConfiguredProjectId = (): string => process.env[PROJECT_ID_VARIABLE]?.trim() ?? '';

/**
 * Returns `ROUNDHOUSE_PROJECT_ID`, or else the root commit on the first-parent history of `HEAD`. That root is the same
 * in every clone, and does not change when an unrelated history is merged in.
 */
export async function getProjectId(project: Project): Promise<string> {
  const configuredId = getConfiguredProjectId();
  if (!configuredId) return findRootCommit(project);
  if (PROJECT_ID_PATTERN.test(configuredId)) return configuredId;
  throw new RoundhouseError(
    'project_id_invalid',
    `${PROJECT_ID_VARIABLE} must have at most 200 characters, and no control characters.`,
  );
}

async function findRootCommit({ checkout, isRepository }: Project): Promise<string> {
  const createMissingIdError = (cause: string, remediation: string): RoundhouseError =>
    new RoundhouseError(
      'project_id_missing',
      `The project has no id in the team database, because ${checkout} ${cause}. ${remediation}, or set ${PROJECT_ID_VARIABLE} to the same name on every machine.`,
    );
  if (!isRepository) throw createMissingIdError('is not a git repository', 'Use a clone');
  // The command line evaluates this module at start, before it needs git.
  const { readGitText, runGit } = await import('../git/runner.ts');
  const options = { cwd: checkout, env: { GIT_NO_REPLACE_OBJECTS: '1' } };
  const head = await runGit(['rev-parse', '--quiet', '--verify', 'HEAD'], { ...options, allowedExitCodes: [1] });
  if (head.code !== 0) throw createMissingIdError('has no commits', 'Make a commit');
  const rootCommit = await readGitText(['rev-list', '--first-parent', '--max-parents=0', 'HEAD', '--'], options);
  // `rev-list` reports a shallow clone's oldest commit as a root, but the commit object still names its parent.
  const commitObject = await readGitText(['cat-file', 'commit', rootCommit], options);
  if (/^tree \w+\nparent /.test(commitObject)) {
    throw createMissingIdError('is a shallow clone without the root commit', 'Run "git fetch --unshallow"');
  }
  return rootCommit;
}
