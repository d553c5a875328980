// Finds, lists and reads the stored conversations of a project. conversation-journal.ts writes them.

import { closeSync, existsSync, openSync, readdirSync, readFileSync, readSync, statSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { tryAcquireFileLock } from '../db/file-lock.ts';
import { selectAdvice } from '../util/advice.ts';
import { createNewerFormatError, createUsageError, RoundhouseError } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { tryParseJson } from '../util/json.ts';
import { truncateLine } from '../util/text.ts';
import {
  CONVERSATION_FORMAT_VERSION,
  fromStoredEvent,
  type StoredHeader,
  type StoredRecord,
} from './conversation-format.ts';
import type { AgentEvent } from './host.ts';

const MAX_HEADER_BYTES = 2048;
const MAX_TITLE_LENGTH = 80;

export interface ConversationFile {
  id: string;
  file: string;
  updatedAt: number;
}

export interface ConversationSummary {
  id: string;
  /** The name that the user gave it, or else the start of the first user message. */
  title: string;
  agent: string;
  updatedAt: number;
}

export const toConversationTitle = (text: string): string => truncateLine(text, MAX_TITLE_LENGTH);

export const createConversationBusyError = (): RoundhouseError =>
  new RoundhouseError(
    'conversation_busy',
    'This conversation is running in another window or terminal. Wait for it, or stop it there.',
  );

/** A new title is a text file beside the conversation's, which is append-only and may be locked by a turn. */
const getTitlePath = (file: string): string => `${file}.title`;

export const getConversationDirectory = (project: Project, isWorker: boolean): string =>
  path.join(project.dataDirectory, isWorker ? 'workers' : 'conversations');

export const getConversationPath = (project: Project, id: string, isWorker: boolean): string =>
  path.join(getConversationDirectory(project, isWorker), `${id}.jsonl`);

/** Searches the user's conversations, then those of swarm workers, then those that 0.1.0 may have stored elsewhere. */
export function findConversationFile(project: Project, id: string): string | undefined {
  if (!/^[\w-]+$/.test(id)) return undefined;
  const file = [false, true].map((isWorker) => getConversationPath(project, id, isWorker)).find(existsSync);
  return file ?? (project.enclosingProject && findConversationFile(project.enclosingProject, id));
}

/** Throws a usage error if the project has no conversation `id`. */
export function findConversation(project: Project, id: string): StoredHeader & { file: string } {
  const file = findConversationFile(project, id);
  if (file) return { ...readTitledHeader(file), file };
  const advice = selectAdvice('"roundhouse --conversations" lists them.', 'It may have been deleted.');
  throw createUsageError(`This project has no conversation "${id}". ${advice}`);
}

/** Returns the files of the user's conversations, newest first. It reads none of them. */
export function listConversationFiles(project: Project): ConversationFile[] {
  const directory = getConversationDirectory(project, false);
  return (existsSync(directory) ? readdirSync(directory) : [])
    .filter((name) => name.endsWith('.jsonl') && !name.startsWith('.'))
    .flatMap((name) => {
      const file = path.join(directory, name);
      const stats = statSync(file, { throwIfNoEntry: false });
      return stats ? { id: path.basename(name, '.jsonl'), file, updatedAt: stats.mtimeMs } : [];
    })
    .sort((a, b) => b.updatedAt - a.updatedAt);
}

/** Returns the user's conversations, newest first. */
export const listConversations = (project: Project): ConversationSummary[] =>
  listConversationFiles(project).map(readSummary);

export function renameConversation(project: Project, id: string, title: string): void {
  writePrivateFile(getTitlePath(findConversation(project, id).file), toConversationTitle(title));
}

/** Throws `conversation_busy` while a turn runs. The conversation's checkpoints remain until they are pruned. */
export function deleteConversation(project: Project, id: string): void {
  const file = findConversationFile(project, id);
  if (!file) return;
  const releaseLock = tryAcquireFileLock(`${file}.lock`);
  if (!releaseLock) throw createConversationBusyError();
  try {
    for (const target of [file, getTitlePath(file)]) rmSync(target, { force: true });
  } finally {
    releaseLock();
  }
  rmSync(`${file}.lock`, { force: true });
}

/** Returns the events that the host of a user's or worker's conversation received, so that a view can replay them. */
export function readConversationEvents(project: Project, id: string): AgentEvent[] {
  const file = findConversationFile(project, id);
  if (!file) return [];
  return readRecords(file).records.flatMap((record) => (record.type === 'event' ? fromStoredEvent(record.event) : []));
}

/**
 * Returns the records after the header, and the length of the file's complete lines. A last line without a newline is
 * ignored: it was truncated by a crash or is still being written.
 */
export function readRecords(file: string): { records: StoredRecord[]; byteLength: number } {
  const content = readFileSync(file);
  const [headerLine = '', ...lines] = content.toString().split('\n').slice(0, -1);
  parseHeader(headerLine, file);
  const records = lines.map((line, index) => parseLine<StoredRecord>(line, 'type', file, index + 2));
  return { records, byteLength: content.lastIndexOf('\n') + 1 };
}

function readSummary({ file, ...summary }: ConversationFile): ConversationSummary {
  try {
    const { title, agent } = readTitledHeader(file);
    return { ...summary, title, agent };
  } catch {
    // The error is reported when the conversation is opened.
    return { ...summary, title: 'Unreadable conversation', agent: '' };
  }
}

function readTitledHeader(file: string): StoredHeader {
  const header = readHeader(file);
  return { ...header, title: toConversationTitle(readTextIfExists(getTitlePath(file)) ?? '') || header.title };
}

function readHeader(file: string): StoredHeader {
  const buffer = Buffer.alloc(MAX_HEADER_BYTES);
  const descriptor = openSync(file, 'r');
  try {
    readSync(descriptor, buffer);
  } finally {
    closeSync(descriptor);
  }
  return parseHeader(buffer.toString('utf8', 0, buffer.indexOf('\n')), file);
}

function parseHeader(line: string, file: string): StoredHeader {
  const header = parseLine<StoredHeader>(line, 'version', file, 1);
  if (header.version <= CONVERSATION_FORMAT_VERSION) return header;
  throw createNewerFormatError(file);
}

function parseLine<Line>(line: string, requiredField: keyof Line, file: string, lineNumber: number): Line {
  const parsed = tryParseJson(line) as Line | undefined;
  if (parsed?.[requiredField]) return parsed;
  throw new RoundhouseError('conversation_damaged', `${file}:${lineNumber} is damaged. Start a new conversation.`);
}
