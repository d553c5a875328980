// Shows the user what an edit changed. Its input can differ from that, as when its indentation was repaired.
import { takeHead } from '../../../util/text.ts';

const MAX_DIFF_LENGTH = 12_000;
/** Bounds the time that a diff adds to an edit. */
const DIFF_OPTIONS = { context: 2, maxEditLength: 2000, timeout: 100, stripTrailingCr: true };
const MAX_FILE_LENGTH = 2_000_000;

interface TextChange {
  file: { displayPath: string };
  original: { text: string } | undefined;
  newText: string | undefined;
}

/** Returns a unified diff, or the empty string if a file or its change is too large to compare quickly. */
export async function formatAppliedDiff(changes: TextChange[]): Promise<string> {
  const { createPatch, FILE_HEADERS_ONLY } = await import('diff');
  const patches = changes.map(({ file, original, newText = '' }) => {
    const oldText = original?.text ?? '';
    if (Math.max(oldText.length, newText.length) > MAX_FILE_LENGTH) return undefined;
    const options = { ...DIFF_OPTIONS, headerOptions: FILE_HEADERS_ONLY };
    return createPatch(file.displayPath, oldText, newText, undefined, undefined, options);
  });
  const diff = patches.includes(undefined) ? '' : patches.join('');
  return diff.length > MAX_DIFF_LENGTH ? `${takeHead(diff, MAX_DIFF_LENGTH)}\n…` : diff;
}
