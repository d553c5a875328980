// Tab completion of slash commands and `@` mentions.

import { readdirSync } from 'node:fs';
import type { CompleterResult } from 'node:readline';
import type { CommandSummary } from '../../agent/definitions/built-in-commands.ts';

/** `line` is the text before the cursor. */
export function completeLine(line: string, listCommands: () => CommandSummary[]): CompleterResult {
  const [word = ''] = /\S*$/.exec(line) ?? [];
  let candidates: string[] = [];
  if (word.startsWith('/') && word === line) candidates = listCommands().map(({ name }) => `/${name} `);
  if (word.startsWith('@')) candidates = listPaths(word.slice(1, word.lastIndexOf('/') + 1 || 1));
  return [candidates.filter((candidate) => candidate.startsWith(word) && !/\p{Cc}/u.test(candidate)), word];
}

/** `directory` is empty, or ends with a slash. */
function listPaths(directory: string): string[] {
  try {
    const entries = readdirSync(directory || '.', { withFileTypes: true });
    return entries.map((entry) => `@${directory}${entry.name}${entry.isDirectory() ? '/' : ' '}`);
  } catch {
    return [];
  }
}
