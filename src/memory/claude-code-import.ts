// Imports the notes that Claude Code keeps for a project: the Markdown files of its auto memory directory.

import { existsSync, globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { decodeUtf8Strict } from '../util/encoding.ts';
import { RoundhouseError } from '../util/errors.ts';
import { writePrivateFile } from '../util/files.ts';
import { toPosixPath } from '../util/path-resolution.ts';
import { getClaudeConfigDirectory } from '../util/paths.ts';
import { createMemoryEntry, type ImportSummary, MAX_ENTRY_BYTES, type MemoryEntry } from './entry.ts';
import { type ConflictPolicy, mergeEntries } from './import.ts';
import type { MemoryService } from './service.ts';

const NAMESPACE = 'claude-code';
/** Claude Code loads this file into every conversation, so its entry is pinned. */
const INDEX_FILE = 'MEMORY.md';
const OFFER_MARKER_FILE = 'claude-code-memory-offered';

const getMemoryDirectory = ({ root }: Project): string =>
  path.join(getClaudeConfigDirectory(), 'projects', root.replaceAll(/[^a-zA-Z0-9]/g, '-'), 'memory');

const listFileNames = (directory: string): string[] =>
  existsSync(directory) ? globSync('**/*.md', { cwd: directory }).sort() : [];

function markOffered(project: Project): void {
  writePrivateFile(ensureProjectDataPath(project, OFFER_MARKER_FILE), '');
}

/** Returns the number of files to offer for import, and 0 from then on. */
export function takeImportOffer(project: Project): number {
  if (existsSync(path.join(project.dataDirectory, OFFER_MARKER_FILE))) return 0;
  const fileCount = listFileNames(getMemoryDirectory(project)).length;
  if (fileCount > 0) markOffered(project);
  return fileCount;
}

/** The key is the file's name, by which the index links to it. An empty file or a dangling link has no entry. */
function readEntry(directory: string, name: string): MemoryEntry | undefined {
  const file = path.join(directory, name);
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) return undefined;
  if (stats.size > MAX_ENTRY_BYTES.value) {
    throw new RoundhouseError('too_large', `${file} is over the limit of ${MAX_ENTRY_BYTES.value} bytes.`);
  }
  const value = decodeUtf8Strict(readFileSync(file), file).replaceAll('\r\n', '\n').trim();
  if (!value) return undefined;
  const entry = createMemoryEntry({ namespace: NAMESPACE, key: toPosixPath(name) }, value, NAMESPACE);
  return { ...entry, storedAt: Math.min(Math.floor(stats.mtimeMs), entry.storedAt), isPinned: name === INDEX_FILE };
}

export function importClaudeCodeMemory(memory: MemoryService, policy: ConflictPolicy): ImportSummary {
  const directory = getMemoryDirectory(memory.project);
  const entries = listFileNames(directory).flatMap((name) => readEntry(directory, name) ?? []);
  if (entries.length === 0) throw new RoundhouseError('not_found', `Claude Code has no memory files in ${directory}.`);
  const summary = mergeEntries(memory, entries, policy, "import of Claude Code's memory");
  markOffered(memory.project);
  return summary;
}
