// Keeps text that has left the context, or never fitted in it, in files that the model can open with Read or Grep.
import { hash } from 'node:crypto';
import { existsSync, globSync, statSync, utimesSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { getErrorMessage } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readBytesIfExists, writePrivateFile } from '../util/files.ts';
import { log } from '../util/logger.ts';
import { findConversationFile } from './conversation-store.ts';

/** Each id is in every later request, so it is a short prefix of the content's hash. */
const MIN_ID_LENGTH = 6;

/** For all the conversations of a project. */
const MAX_TOTAL_BYTES = 200 * 2 ** 20;
/** The total is checked at a conversation's first write, and then whenever it has written this much. */
const PRUNE_INTERVAL_BYTES = 8 * 2 ** 20;

const getOutputRoot = (project: Project): string => path.join(project.dataDirectory, 'outputs');

/** The saved outputs of one conversation. Equal texts share a file, so a repeated call has an identical result. */
export class OutputStore {
  readonly directory: string;
  #bytesSincePrune = PRUNE_INTERVAL_BYTES;

  constructor(project: Project, conversationId: string) {
    this.directory = path.join(getOutputRoot(project), conversationId);
  }

  getPath(id: string): string {
    return path.join(this.directory, `${id}.txt`);
  }

  /** Returns the id of the file that contains `text`. Throws if it cannot be written. */
  saveText(text: string): string {
    const bytes = Buffer.from(text);
    const digest = hash('sha256', bytes);
    for (let length = MIN_ID_LENGTH; ; length++) {
      const id = digest.slice(0, length);
      const storedBytes = readBytesIfExists(this.getPath(id));
      if (storedBytes && !storedBytes.equals(bytes) && id !== digest) continue;
      // Outputs are pruned by modification time.
      if (storedBytes) utimesSync(this.getPath(id), new Date(), new Date());
      else this.#writeOutput(id, bytes);
      return id;
    }
  }

  #writeOutput(id: string, bytes: Buffer): void {
    this.#bytesSincePrune += bytes.length;
    if (this.#bytesSincePrune >= PRUNE_INTERVAL_BYTES) {
      this.#bytesSincePrune = 0;
      pruneOldestOutputs(path.dirname(this.directory), MAX_TOTAL_BYTES - bytes.length);
    }
    writePrivateFile(this.getPath(id), bytes);
  }

  /** Saves `text`, and returns a line that tells the model where it is, or why it could not be saved. */
  saveWithNote(label: string, text: string): string {
    try {
      return `[${label} is saved. Use Read or Grep on ${this.getPath(this.saveText(text))}]`;
    } catch (error) {
      return `[${label} could not be saved: ${getErrorMessage(error)}]`;
    }
  }
}

/** Deletes the least recently saved outputs under `root` until the others have at most `maxBytes`. */
function pruneOldestOutputs(root: string, maxBytes: number): void {
  const outputs = globSync('*/*.txt', { cwd: root }).flatMap((name) => {
    const file = path.join(root, name);
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats ? { file, size: stats.size, mtimeMs: stats.mtimeMs } : [];
  });
  let totalBytes = 0;
  for (const { file, size } of outputs.sort((left, right) => right.mtimeMs - left.mtimeMs)) {
    totalBytes += size;
    if (totalBytes > maxBytes) rmSync(file, { force: true });
  }
}

/** Deletes the saved outputs of each conversation whose file has been deleted. */
export function pruneOrphanedOutputs(project: Project): void {
  const root = getOutputRoot(project);
  if (!existsSync(root)) return;
  try {
    const orphanedIds = globSync('*', { cwd: root }).filter((id) => !findConversationFile(project, id));
    for (const id of orphanedIds) rmSync(path.join(root, id), { recursive: true, force: true });
  } catch (error) {
    log.debug('Orphaned outputs were not deleted', { reason: getErrorMessage(error) });
  }
}
