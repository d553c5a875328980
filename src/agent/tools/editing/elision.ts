// Detects new content in which a placeholder comment, such as `// ... rest unchanged ...`, stands for existing code.
// The comment alone is not evidence: the comment must be new, and existing lines must be missing where it stands.
import { formatQuantity } from '../../../util/text.ts';

const MAX_PLACEHOLDER_LENGTH = 200;
const MIN_REMOVED_LINES = 2;
const COMMENT = /(?:^|[\s{])(?:\/\/+|#+|\/\*+|<!--|--|;+|%+|\(\*|^\*|"""|''')(.*)/;
/** Prose without a comment marker, which spread syntax such as `...rest` does not match. */
const BARE_PLACEHOLDER = /^(?:[[(<]|\.{3}|…)[. …([]*[a-z]+(?:[ ,'-]+[a-z\d]+)+[. …)\]>]*$/i;
const ELLIPSIS_AT_START = /^(\.{3}|…)/;
const ELLIPSIS_AT_END = /(\.{3}|…)$/;

const REMAINDER =
  '(the )?(rest|remainder|remaining|existing|other|previous|original|unchanged|all|everything|keep|same)';
const CODE =
  '(code|file|contents?|implementations?|logic|body|module|class(es)?|methods?|functions?|imports|tests|lines|config(uration)?|styles|sections?|definitions|helpers|routes|component|document|script)';
const UNCHANGED =
  '(unchanged|unmodified|untouched|(the )?same( as (before|above))?|as (before|is|it was|they were)|omitted|elided|not shown|no changes?( needed)?)( (here|below|above))?';
const REFERS_TO_EXISTING_CODE = new RegExp(
  `^(and |your )?(${REMAINDER}|${CODE}|more|etc|truncated|snip)\\b|\\b${UNCHANGED}\\b|^\\w+ ${CODE}$`,
);
/** Without an ellipsis, the whole comment must have one of these forms. */
const PLACEHOLDER_SENTENCE = new RegExp(
  [
    `${REMAINDER}( \\w+){0,4} ${CODE}(( \\w+){0,2} ${UNCHANGED}|( go| goes)? here| follows?)`,
    `${REMAINDER}( of| the| existing| original){0,3} (code|file|implementation)`,
    `((the )?rest |everything else |${CODE} )?((is|are|remains?|stays?) )?${UNCHANGED}`,
    '.* for brevity',
  ]
    .map((form) => `^(${form})$`)
    .join('|'),
);

/** An `explicit` comment says that code is omitted. An `ellipsis` only suggests it. */
function classifyComment(line: string): 'explicit' | 'ellipsis' | undefined {
  if (line.length > MAX_PLACEHOLDER_LENGTH) return undefined;
  const comment = BARE_PLACEHOLDER.test(line) ? line : COMMENT.exec(line)?.[1];
  if (comment === undefined) return undefined;
  const text = comment.replace(/(\*\/|-->|\*\)|"""|''').*/, '').replaceAll(/^[\s[(<]+|[\s\])>]+$/g, '');
  const words = (text.toLowerCase().match(/\w+/g) ?? []).join(' ');
  if (PLACEHOLDER_SENTENCE.test(words)) return 'explicit';
  const [startsWithEllipsis, endsWithEllipsis] = [ELLIPSIS_AT_START.test(text), ELLIPSIS_AT_END.test(text)];
  if (startsWithEllipsis && REFERS_TO_EXISTING_CODE.test(words)) return 'explicit';
  if (endsWithEllipsis && new RegExp(`^${REMAINDER}\\b`).test(words)) return 'explicit';
  return startsWithEllipsis && endsWithEllipsis ? 'ellipsis' : undefined;
}

const toTrimmedLines = (text: string): string[] =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

/** Throws if writing `newText` in place of `oldText` would replace existing lines with a placeholder. */
export function assertNoElision(oldText: string, newText: string, displayPath: string): void {
  const [oldLines, newLines] = [toTrimmedLines(oldText), toTrimmedLines(newText)];
  const [oldLineSet, newLineSet] = [new Set(oldLines), new Set(newLines)];
  const netRemovedCount = oldLines.length - newLines.length;
  const removedCount = Math.max(netRemovedCount, oldLines.filter((line) => !newLineSet.has(line)).length);
  if (removedCount < MIN_REMOVED_LINES) return;
  // The empty string stands for the start and the end of the text.
  const linesBeforeRemoval = new Set(
    ['', ...oldLines].filter((_, index) => !newLineSet.has(oldLines[index] ?? newLines[0] ?? '')),
  );
  const linesAfterRemoval = new Set(
    [...oldLines, ''].filter((_, index) => !newLineSet.has(oldLines[index - 1] ?? newLines[0] ?? '')),
  );
  const isMarkdown = /\.(md|mdx|markdown)$/i.test(displayPath);
  let isInCodeExample = false;
  for (const [index, line] of newLines.entries()) {
    if (isMarkdown && /^(```|~~~)/.test(line)) isInCodeExample = !isInCodeExample;
    const commentKind = isInCodeExample || oldLineSet.has(line) ? undefined : classifyComment(line);
    if (!commentKind) continue;
    const isAtRemoval =
      linesBeforeRemoval.has(newLines[index - 1] ?? '') || linesAfterRemoval.has(newLines[index + 1] ?? '');
    const isElision =
      commentKind === 'explicit' ? isAtRemoval || netRemovedCount > 0 : isAtRemoval && netRemovedCount > 0;
    if (!isElision) continue;
    throw new Error(
      `Nothing was written: ${JSON.stringify(line)} is a placeholder, and ${formatQuantity(removedCount, 'existing line')} of ${displayPath} would be lost. Use Edit on only the lines that change, or give the complete text. If the comment is meant literally, add it in a separate Edit.`,
    );
  }
}
