// Keeps the model's knowledge of a file current when a hook, such as a formatter, rewrites it.
import { statSync } from 'node:fs';
import { truncateMiddle } from '../../util/text.ts';
import { loadTextFile } from '../tools/text-file.ts';
import type { ToolContext } from '../tools/tool-definition.ts';

const MAX_FILE_BYTES = 2_000_000;
const MAX_DIFF_CHARACTERS = 2000;

type FileContext = Pick<ToolContext, 'paths' | 'editor' | 'readTracker' | 'addNote'>;

function readText(file: string, { paths, editor }: FileContext): string | undefined {
  try {
    return statSync(file).size > MAX_FILE_BYTES ? undefined : loadTextFile(paths.resolvePath(file), editor)?.text;
  } catch {
    // The file has been deleted, or is not text.
    return undefined;
  }
}

/** Adds a note with the diff of each file that `runHooks` changes. A file that was already stale stays stale. */
export async function trackHookChanges<Result>(context: FileContext, runHooks: () => Promise<Result>): Promise<Result> {
  const { readTracker, paths, addNote } = context;
  const currentFiles = readTracker.listFiles().flatMap((file) => {
    const oldText = readText(file, context);
    return oldText === undefined || readTracker.isStale(file, oldText) ? [] : { file, oldText };
  });
  const result = await runHooks();
  for (const { file, oldText } of currentFiles) {
    const newText = readText(file, context);
    if (newText === undefined || newText === oldText) continue;
    readTracker.recordRead(file, newText);
    const { createPatch } = await import('diff');
    const patch = createPatch('', oldText, newText, undefined, undefined, { context: 1, timeout: 1000 }) ?? '';
    const diff = truncateMiddle(patch.slice(patch.indexOf('\n@@')).trimEnd(), MAX_DIFF_CHARACTERS);
    addNote(`A hook changed ${paths.getDisplayPath(file)}. Base further edits on its new text.${diff}`);
  }
  return result;
}
