// Keeps git working in the sandbox without showing secrets: its configuration, its index and its diffs.

import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { readGitRecords, readGitText, runGit } from '../../git/runner.ts';
import { isSecretName, redactConfig } from '../../util/credentials.ts';
import { copyFileWithTimestamps } from '../../util/file-operations.ts';
import { readConfigFile } from '../../util/files.ts';
import { isDirectory, isPathInside, toAbsolutePath } from '../../util/path-resolution.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';
import { SECRET_DIRECTORY_NAMES, SECRET_FILE_PATTERNS } from '../../util/secret-files.ts';
import type { PermissionRules } from '../permissions/permission-rules.ts';
import { listGlobalGitFiles } from '../permissions/tool-paths.ts';
import { findDotGit, listGitConfigFiles, openRepository } from './git-mounts.ts';
import type { Mount } from './mounts.ts';

/** Any other credential is removed only inside its URL, because it can be a word, such as an organization's name. */
const RANDOM_TOKEN = /^(?=.*\d)(?=.*[a-z]).{20,}$/i;

/** The text of the per-user configuration and of the repositories that contain `roots`. */
export function readGitConfigs(roots: string[]): string {
  const repositories = roots
    .flatMap((root) => findDotGit(root) ?? [])
    .flatMap((dotGit) => openRepository(dotGit) ?? []);
  return [...listGlobalGitFiles(), ...repositories.flatMap(listGitConfigFiles)].map(readConfigFile).join('\n');
}

/**
 * Returns a function that removes from output the credentials in git's configuration, which reflogs and errors quote,
 * and those in `variables`, which `env` prints.
 */
export function createOutputRedactor(
  gitConfigText: string,
  variables: Record<string, string>,
): (output: string) => string {
  const entries = Object.entries(variables);
  const { credentials } = redactConfig([gitConfigText, ...entries.map((entry) => entry.join('='))].join('\n'));
  const secretEntries = entries.filter(([name, value]) => isSecretName(name) && !/^\d{0,6}$/.test(value));
  const userInfos = credentials.filter((credential) => credential.endsWith('@'));
  const tokens = credentials
    .map((credential) => credential.replace(/^.*[: ]|@$/g, ''))
    .filter((token) => RANDOM_TOKEN.test(token));
  const replacements = [
    ...secretEntries.map(([name, value]) => [`${name}=${value}`, `${name}=[redacted]`] as const),
    ...userInfos.map((userInfo) => [`://${userInfo}`, '://[redacted]@'] as const),
    ...tokens.map((token) => [token, '[redacted]'] as const),
  ];
  return (output) => replacements.reduce((text, [secret, marker]) => text.replaceAll(secret, marker), output);
}

/** The user's own attributes, and rules that make `git log -p`, `git show` and `git grep` treat secret files as binary. */
export function getSecretAttributes(gitConfigText: string): string {
  const configuredPath = [...gitConfigText.matchAll(/^[ \t]*attributesfile[ \t]*=[ \t]*"?([^"\r\n;#]+)/gim)].at(
    -1,
  )?.[1];
  const defaultPath = path.join(process.env.XDG_CONFIG_HOME || path.join(homedir(), '.config'), 'git/attributes');
  return [
    readConfigFile(configuredPath ? toAbsolutePath(homedir(), configuredPath.trim()) : defaultPath),
    ...[...SECRET_FILE_PATTERNS, ...SECRET_DIRECTORY_NAMES.map((name) => `**/${name}/**`)].map(
      (glob) => `${glob} -diff`,
    ),
    ...['example', 'sample', 'template', 'dist', 'defaults', 'd.ts'].map((suffix) => `.env*${suffix} !diff`),
    '',
  ].join('\n');
}

/** Like `getSecretAttributes`, for the files of `checkout` that deny rules cover. `deniedPaths` are those that exist. */
export function getDeniedAttributes(
  rules: PermissionRules | undefined,
  deniedPaths: string[],
  checkout: string,
): string {
  const escapeGlob = (file: string): string => file.replaceAll(/[*?[\\]/g, '\\$&');
  const listGlobs = (file: string, suffix = ''): string[] => {
    const relativePath = getRelativePathInside(checkout, file);
    return relativePath === undefined ? [] : [path.posix.join('/', escapeGlob(relativePath), suffix)];
  };
  // The history also has files that no longer exist.
  const ruleGlobs = (rules?.unreadablePatterns ?? []).flatMap(({ directory, pattern }) =>
    (rules?.listAliases(directory) ?? []).flatMap((alias) =>
      listGlobs(alias, pattern.includes('/') ? pattern : `**/${pattern}`),
    ),
  );
  return [...ruleGlobs, ...deniedPaths.flatMap((file) => listGlobs(file))]
    .flatMap((glob) => [glob, `${glob}/**`])
    .map((glob) => `${JSON.stringify(glob)} -diff\n`)
    .join('');
}

/** Replaces each directory that has tracked files by its files. Git would stage a hidden directory as deleted. */
export async function expandTrackedDirectories(files: string[], cwd: string): Promise<string[]> {
  const trackedFiles = await selectFiles(files.filter(isDirectory), cwd);
  return files.flatMap((file) =>
    isDirectory(file) && trackedFiles.some((tracked) => isPathInside(file, tracked))
      ? readdirSync(file, { recursive: true, withFileTypes: true })
          .filter((entry) => entry.isFile())
          .map((entry) => path.join(entry.parentPath, entry.name))
      : file,
  );
}

/** Lists those of `files` that `git ls-files` selects with `options`. Without any, it selects the tracked ones. */
async function selectFiles(files: string[], cwd: string, options: string[] = []): Promise<string[]> {
  const filesInRoot = files.filter((file) => isPathInside(cwd, file));
  if (filesInRoot.length === 0) return [];
  const args = ['--literal-pathspecs', 'ls-files', '-z', ...options, '--', ...filesInRoot];
  return (await readGitRecords(args, { cwd, allowedExitCodes: [128] })).map((file) => path.join(cwd, file));
}

/**
 * Lists the secret files that a git command may read. Whatever it stores, any later command can print, so one that runs
 * without approval gets only the files whose content is already in the index.
 */
export async function listSecretsForGit(secretFiles: string[], cwd: string, isApproved: boolean): Promise<string[]> {
  const [trackedFiles, modifiedFiles] = await Promise.all([
    selectFiles(secretFiles, cwd),
    selectFiles(isApproved ? [] : secretFiles, cwd, ['--modified']),
  ]);
  return trackedFiles.filter((file) => !modifiedFiles.includes(file));
}

/** `git diff` fails on a hidden tracked file, so the index is masked by a copy that marks such files assume-unchanged. */
export async function createIndexMasks(secretFiles: string[], cwd: string, indexCopyPath: string): Promise<Mount[]> {
  const trackedFiles = await selectFiles(secretFiles, cwd);
  if (trackedFiles.length === 0) return [];
  const indexPath = path.resolve(cwd, await readGitText(['rev-parse', '--git-path', 'index'], { cwd }));
  copyFileWithTimestamps(indexPath, indexCopyPath);
  const updateArgs = ['-c', 'core.splitIndex=false', 'update-index', '--assume-unchanged', '-z', '--stdin'];
  await runGit(updateArgs, { cwd, env: { GIT_INDEX_FILE: indexCopyPath }, input: `${trackedFiles.join('\0')}\0` });
  return [{ type: 'mask', path: indexPath, source: indexCopyPath }];
}
