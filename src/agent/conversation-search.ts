// Searches the text of a project's stored conversations.
import { existsSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { runRipgrep } from '../util/ripgrep.ts';
import { escapeRegExp } from '../util/text.ts';
import { getConversationDirectory } from './conversation-store.ts';

/** Matches a stored user message or response up to any position in its text. Tool calls and results do not match. */
const MESSAGE_TEXT_PATTERN = String.raw`^\{"type":"event","event":\{"type":"(user","input":\{|text",)"text":"([^"\\]|\\.)*`;

/** Returns the ids of the conversations in which a message contains `query`, ignoring case. */
export async function searchConversations(project: Project, query: string, signal: AbortSignal): Promise<Set<string>> {
  const ids = new Set<string>();
  const cwd = getConversationDirectory(project, false);
  if (!existsSync(cwd)) return ids;
  const literal = escapeRegExp(JSON.stringify(query).slice(1, -1));
  await runRipgrep({
    args: [
      '--files-with-matches',
      '--null',
      '--no-ignore',
      '--ignore-case',
      '--glob=*.jsonl',
      `--regexp=${MESSAGE_TEXT_PATTERN}${literal}`,
      '.',
    ],
    cwd,
    signal,
    separator: '\0',
    onRecord(file) {
      ids.add(path.basename(file, '.jsonl'));
      return true;
    },
  });
  return ids;
}
