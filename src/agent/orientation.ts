// Describes the workspace in the first message, so that the model spends no requests on finding its way.

import { existsSync, opendirSync } from 'node:fs';
import path from 'node:path';
import { readCurrentBranch } from '../git/commits.ts';
import { readGitRecords, readGitText } from '../git/runner.ts';
import { formatLocalDate } from '../usage/format.ts';
import { getErrorMessage } from '../util/errors.ts';
import { tryParseJson } from '../util/json.ts';
import { log } from '../util/logger.ts';
import { truncateLine } from '../util/text.ts';
import { type ContentBlock, createDataBlock } from './messages.ts';
import { detectTestCommand } from './test-command.ts';

const GIT_TIMEOUT_MS = 1000;
const MAX_SCANNED_ENTRIES = 2000;
const MAX_NAME_CHARACTERS = 120;
const MAX_LIST_BYTES = 1000;
const SMALL_MODEL_MAX_LIST_BYTES = 200;
const STATUS_ARGS = [
  ...['status.relativePaths=true', 'color.status=false', 'core.quotePath=false'].flatMap((setting) => ['-c', setting]),
  ...'status --short --no-branch --no-renames --untracked-files=normal --ignore-submodules=all -- .'.split(' '),
];

interface InspectionOptions {
  root: string;
  includesGit: boolean;
  /** False if the user approves each read, because the listing and the status disclose file names. */
  includesFileNames: boolean;
  /** Whether a deny rule covers the absolute path `file`. Its name is then omitted. */
  isDenied?(file: string): boolean;
  signal: AbortSignal;
}

export interface WorkspaceState {
  branch?: string;
  /** The lines of `git status --short`. */
  changes?: string[];
  entries: string[];
  testCommand?: string;
  virtualEnvironment?: string;
}

/** Never rejects: what cannot be read in time is omitted. */
export async function inspectWorkspace(options: InspectionOptions): Promise<WorkspaceState> {
  const { root, includesGit, includesFileNames } = options;
  const signal = AbortSignal.any([options.signal, AbortSignal.timeout(GIT_TIMEOUT_MS)]);
  const [branch, changes] = await Promise.all([
    includesGit ? readBranch(root, signal).catch(logOmission) : undefined,
    includesGit && includesFileNames ? readChanges(root, signal).catch(logOmission) : undefined,
  ]);
  const isListed = (name: string): boolean => !options.isDenied?.(path.join(root, name));
  const entries = listEntries(root).filter(isListed);
  return {
    branch,
    changes: changes?.filter((line) => isListed(parseStatusPath(line))),
    entries: includesFileNames ? entries : [],
    testCommand: detectTestCommand(root),
    virtualEnvironment: findVirtualEnvironment(root, entries),
  };
}

export function createOrientationBlock(state: WorkspaceState, isSmallModel: boolean): ContentBlock {
  const { branch, changes, entries, testCommand, virtualEnvironment } = state;
  const maxListBytes = isSmallModel ? SMALL_MODEL_MAX_LIST_BYTES : MAX_LIST_BYTES;
  const isComplete = entries.length < MAX_SCANNED_ENTRIES;
  const fields = {
    Date: formatLocalDate(),
    Branch: branch,
    'Git status': changes && (formatList(changes, maxListBytes, true) || 'clean'),
    'Top level': formatList(entries.map(quoteName), maxListBytes, isComplete),
    'Test command': testCommand,
    'Python virtual environment': virtualEnvironment,
  };
  const lines = Object.entries(fields).flatMap(([label, value]) => (value ? `${label}: ${value}` : []));
  return createDataBlock('environment', lines);
}

/** Git quotes a path that has a space or a special character. */
function parseStatusPath(line: string): string {
  const text = line.replace(/^\s*\S+\s+/, '');
  return text.startsWith('"') ? String(tryParseJson(text) ?? text.slice(1, -1)) : text;
}

function logOmission(error: unknown): undefined {
  log.debug('Part of the workspace description is omitted', { reason: getErrorMessage(error) });
}

async function readBranch(cwd: string, signal: AbortSignal): Promise<string> {
  const name = await readCurrentBranch(cwd, signal);
  return truncateLine(name, MAX_NAME_CHARACTERS) || 'none (detached HEAD)';
}

/** `git status` runs clean filters, and this is outside the sandbox, so those that the repository defines are disabled. */
async function readChanges(cwd: string, signal: AbortSignal): Promise<string[]> {
  const configArgs = ['config', '-z', '--show-scope', '--name-only', '--get-regexp', '^filter\\.'];
  const records = await readGitRecords(configArgs, { cwd, signal, allowedExitCodes: [1] });
  const filterKeys = records.filter(
    (_, index) => index % 2 === 1 && !/^(global|system)$/.test(records[index - 1] ?? ''),
  );
  const env: Record<string, string> = { GIT_CONFIG_COUNT: String(filterKeys.length) };
  for (const [index, key] of filterKeys.entries()) {
    Object.assign(env, { [`GIT_CONFIG_KEY_${index}`]: key, [`GIT_CONFIG_VALUE_${index}`]: '' });
  }
  return (await readGitText(STATUS_ARGS, { cwd, signal, env })).split('\n').filter(Boolean);
}

/** Directories end in a slash. Hidden entries come last, so that they are the first to be omitted. */
function listEntries(root: string): string[] {
  const names: string[] = [];
  try {
    const directory = opendirSync(root);
    try {
      for (
        let entry = directory.readSync();
        entry && names.length < MAX_SCANNED_ENTRIES;
        entry = directory.readSync()
      ) {
        if (entry.name !== '.git') names.push(entry.isDirectory() ? `${entry.name}/` : entry.name);
      }
    } finally {
      directory.closeSync();
    }
  } catch (error) {
    logOmission(error);
  }
  const getRank = (name: string): number => (name.startsWith('.') ? 2 : 0) + (name.endsWith('/') ? 0 : 1);
  return names.sort().sort((a, b) => getRank(a) - getRank(b));
}

const quoteName = (name: string): string => (/^[\p{L}\p{N}_.@+/-]+$/u.test(name) ? name : JSON.stringify(name));

/** `isComplete` is false if there may be more items than those given. */
function formatList(items: string[], maxBytes: number, isComplete: boolean): string {
  const shownItems: string[] = [];
  let byteCount = 0;
  for (const item of items) {
    const text = truncateLine(item, MAX_NAME_CHARACTERS);
    byteCount += Buffer.byteLength(text) + ', '.length;
    if (byteCount > maxBytes) break;
    shownItems.push(text);
  }
  const omittedCount = items.length - shownItems.length;
  if (omittedCount > 0) shownItems.push(`and ${isComplete ? '' : 'at least '}${omittedCount} more`);
  return shownItems.join(', ');
}

/** Prefers the active environment, if it is in the workspace. */
function findVirtualEnvironment(root: string, entries: string[]): string | undefined {
  const activePath = path.relative(root, process.env.VIRTUAL_ENV || root);
  const candidates = [activePath, '.venv', 'venv', ...entries.filter((name) => name.endsWith('/'))];
  const directory = candidates
    .filter((name) => name && !name.startsWith('..') && !path.isAbsolute(name))
    .find((name) => existsSync(path.join(root, name, 'pyvenv.cfg')));
  return directory && quoteName(directory.replace(/\/$/, ''));
}
