// Locations of the user's data directory and of the built entry points.

import { mkdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import path from 'node:path';
import envPaths from 'env-paths';
import { getErrorCode } from './errors.ts';
import { createReadOnlyStoreError, toStorageError } from './storage-errors.ts';

/** Expands a leading `~` in a path that did not pass through a shell. */
export const expandTilde = (filePath: string): string => filePath.replace(/^~(?=$|[\\/])/, () => homedir());

/** `ROUNDHOUSE_HOME`, or the platform's per-user data directory. */
export const getDataDirectory = (): string =>
  path.resolve(expandTilde(process.env.ROUNDHOUSE_HOME ?? '') || envPaths('roundhouse', { suffix: '' }).data);

export const getDataPath = (...segments: string[]): string => path.join(getDataDirectory(), ...segments);

/** Claude Code's per-user directory. */
export const getClaudeConfigDirectory = (): string =>
  path.resolve(process.env.CLAUDE_CONFIG_DIR || path.join(homedir(), '.claude'));

/** The directory in which an administrator deploys Claude Code's managed settings. */
export function getManagedSettingsDirectory(): string {
  if (process.platform === 'win32') return 'C:\\Program Files\\ClaudeCode';
  return process.platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code';
}

/** Creates `directory` and its parents with mode 0700, and returns it. */
export function createPrivateDirectory(directory: string): string {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
  } catch (error) {
    // A recursive `mkdirSync` reports a read-only file system as ENOENT.
    if (getErrorCode(error) === 'ENOENT') throw createReadOnlyStoreError(directory, 'it could not be created');
    throw toStorageError(error, directory);
  }
  return directory;
}

/** Returns the build output of `src/…/NAME.entry.ts`, for child processes and worker threads. */
export const resolveEntryPoint = (name: string): string => createRequire(import.meta.url).resolve(`#dist/${name}.js`);
