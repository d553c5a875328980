// Finds and stores a project's verify command. The user's choice is kept in the data directory, outside the repository.

import path from 'node:path';
import * as z from 'zod/mini';
import { createNewerFormatError, RoundhouseError } from '../util/errors.ts';
import { writePrivateFile } from '../util/files.ts';
import { readInputText } from '../util/input-limits.ts';
import { isJsonObject } from '../util/json.ts';
import { readJsoncFile } from '../util/jsonc.ts';
import { isRegularFile } from '../util/path-resolution.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../util/validation.ts';
import { ensureProjectDataPath, type Project } from './project.ts';

const FILE_NAME = 'verification.json';
const FORMAT_VERSION = 1;
const WORKSPACE_SETTING = 'roundhouse.verifyCommand';

const storedSchema = z.object({
  version: z.number(),
  command: z.optional(z.string()),
  /** Whether the detected test command has been offered to the user. */
  wasOffered: z.optional(z.boolean()),
});

type StoredVerification = z.infer<typeof storedSchema>;

export interface ConfiguredVerifyCommand {
  command: string;
  /** `workspace` is the repository's `.vscode/settings.json`, whose command needs the user's approval. */
  source: 'project' | 'workspace' | 'user';
}

/** Yields each configured command in descending precedence. `userCommand` is the user-level `verifyCommand` setting. */
export function* listVerifyCommands(
  project: Project,
  root: string,
  userCommand: string,
): Generator<ConfiguredVerifyCommand> {
  const projectCommand = readStoredVerification(project).command?.trim();
  if (projectCommand) yield { command: projectCommand, source: 'project' };
  const workspaceCommand = readWorkspaceCommand(root) || readWorkspaceCommand(project.checkout);
  if (workspaceCommand) yield { command: workspaceCommand, source: 'workspace' };
  if (userCommand.trim()) yield { command: userCommand.trim(), source: 'user' };
}

/** An undefined `command` removes the stored one. */
export function saveVerifyCommand(project: Project, command: string | undefined): void {
  writeStoredVerification(project, { ...readStoredVerification(project), command, wasOffered: true });
}

/** Returns true on the first call for `project`, and false on every later one. */
export function claimVerifyOffer(project: Project): boolean {
  const stored = readStoredVerification(project);
  if (!stored.wasOffered) writeStoredVerification(project, { ...stored, wasOffered: true });
  return !stored.wasOffered;
}

function readStoredVerification(project: Project): StoredVerification {
  const file = path.join(project.dataDirectory, FILE_NAME);
  const json = readJsoncFile(file) ?? { version: FORMAT_VERSION };
  if (isJsonObject(json) && Number(json.version) > FORMAT_VERSION) throw createNewerFormatError(file);
  const result = storedSchema.safeParse(json, ZOD_PARSE_OPTIONS);
  if (result.success) return result.data;
  throw new RoundhouseError('invalid_file', `${file}: ${formatZodIssues(result.error)}`);
}

function writeStoredVerification(project: Project, stored: StoredVerification): void {
  writePrivateFile(ensureProjectDataPath(project, FILE_NAME), JSON.stringify(stored));
}

/** The file is parsed only if it names the setting, so a syntax error elsewhere in it does not fail every run. */
function readWorkspaceCommand(directory: string): string | undefined {
  const file = path.join(directory, '.vscode', 'settings.json');
  if (!isRegularFile(file) || !readInputText(file)?.includes(WORKSPACE_SETTING)) return undefined;
  const settings = readJsoncFile(file);
  const command = isJsonObject(settings) ? settings[WORKSPACE_SETTING] : undefined;
  if (command === undefined || typeof command === 'string') return command?.trim();
  throw new RoundhouseError('invalid_file', `${file}: ${WORKSPACE_SETTING} must be a string.`);
}
