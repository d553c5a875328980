// A project's earlier terminal inputs, one JSON string a line.

import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { containsCredential } from '../../util/credentials.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { readTextIfExists, writePrivateFile } from '../../util/files.ts';
import { tryParseJson } from '../../util/json.ts';
import { log } from '../../util/logger.ts';

const MAX_ENTRY_COUNT = 500;
const MAX_ENTRY_LENGTH = 10_000;

export class InputHistory {
  /** Newest first. */
  entries: string[];
  readonly #file: string;

  constructor(project: Project) {
    this.#file = path.join(project.dataDirectory, 'input-history.jsonl');
    this.entries = this.#readEntries();
  }

  /** Unless `isStored`, only this process can recall the entry. */
  addEntry(text: string, { isStored = true } = {}): void {
    if (text.length > MAX_ENTRY_LENGTH) return;
    const prependEntry = (entries: string[]): string[] => [...new Set([text, ...entries])].slice(0, MAX_ENTRY_COUNT);
    this.entries = prependEntry(this.entries);
    if (!isStored || containsCredential(text)) return;
    try {
      // The file is read again, because another terminal may have added to it.
      const lines = prependEntry(this.#readEntries()).map((entry) => `${JSON.stringify(entry)}\n`);
      writePrivateFile(this.#file, lines.join(''));
    } catch (error) {
      log.warn(`The input history was not saved: ${getErrorMessage(error)}`);
    }
  }

  #readEntries(): string[] {
    const lines = readTextIfExists(this.#file)?.split('\n') ?? [];
    return lines.map((line) => tryParseJson(line)).filter((entry) => typeof entry === 'string');
  }
}
