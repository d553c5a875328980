// Parses the patch format of OpenAI's `apply_patch`: `*** Begin Patch`, file sections, `*** End Patch`.
import { truncateLine } from '../../../util/text.ts';

const BEGIN_MARKER = '*** Begin Patch';
const END_MARKER = '*** End Patch';
const END_OF_FILE_MARKER = '*** End of File';
const PATH_HEADER = /^(\*\*\* (Add File|Update File|Delete File|Move to):)(.*)$/;
/** The line ranges of a unified diff's hunk header. Models miscount them, so they never locate a hunk. */
const UNIFIED_RANGES = /^-(\d+)(,\d+)? \+\d+(,\d+)?( @@.*)?$/;

interface HunkLine {
  marker: ' ' | '-' | '+';
  text: string;
}

export interface Hunk {
  /** The text of the `@@` lines: lines of the file that precede the hunk, outermost first. */
  anchors: string[];
  lines: HunkLine[];
  isAtEndOfFile: boolean;
  /** The old line number in a unified diff's hunk header. */
  headerLineNumber?: number;
}

export type PatchOperation =
  | { type: 'add'; path: string; content: string }
  | { type: 'delete'; path: string }
  | { type: 'update'; path: string; newPath?: string; hunks: Hunk[] };

interface Section {
  header: string;
  path: string;
  lines: string[];
}

const splitLines = (patch: string): string[] => patch.split(/\r?\n/);

function parseHeader(line: string): Section | undefined {
  const [, , header, path = ''] = PATH_HEADER.exec(line) ?? [];
  return header === undefined ? undefined : { header, path: path.trim(), lines: [] };
}

/** Returns the headers that name a file. Accepts an invalid patch. */
export const listPatchHeaders = (patch: string): { header: string; path: string }[] =>
  splitLines(patch).flatMap((line) => parseHeader(line) ?? []);

export const mapPatchPaths = (patch: string, mapPath: (path: string) => string): string =>
  splitLines(patch)
    .map((line) => line.replace(PATH_HEADER, (_, prefix, _header, path: string) => `${prefix} ${mapPath(path.trim())}`))
    .join('\n');

const createSyntaxError = (cause: string): Error => new Error(`The patch is invalid, so nothing was changed: ${cause}`);
const quoteLine = (line: string): string => JSON.stringify(truncateLine(line, 100));

/** Throws if the patch is incomplete or invalid. Text around it, such as a code fence, is ignored. */
export function parsePatch(patch: string): PatchOperation[] {
  const lines = splitLines(patch.trim());
  const beginIndex = lines.findIndex((line) => line.trimEnd() === BEGIN_MARKER);
  const endIndex = lines.findLastIndex((line) => line.trimEnd() === END_MARKER);
  if (beginIndex < 0) {
    throw createSyntaxError(
      `it must be "${BEGIN_MARKER}", then sections that start with "*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH", then "${END_MARKER}".`,
    );
  }
  const outerLines = [...lines.slice(0, beginIndex), ...lines.slice(endIndex + 1)];
  if (endIndex < beginIndex || outerLines.some((line) => line.startsWith('*** '))) {
    throw createSyntaxError(`it does not end with "${END_MARKER}", and may be truncated.`);
  }
  const sections: Section[] = [];
  for (const line of lines.slice(beginIndex + 1, endIndex)) {
    const section = parseHeader(line);
    if (section?.path === '') throw createSyntaxError(`${quoteLine(line)} has no path.`);
    if (section) sections.push(section);
    else if (sections.length > 0) sections.at(-1)?.lines.push(line);
    else if (line.trim()) throw createSyntaxError(`${quoteLine(line)} precedes the first file header.`);
  }
  if (sections.length === 0) throw createSyntaxError('it names no file.');
  return sections.flatMap((section, index) => parseSection(section, sections[index - 1], sections[index + 1]) ?? []);
}

/** Returns undefined for `Move to`, which is part of the preceding update. */
function parseSection(
  section: Section,
  previous: Section | undefined,
  next: Section | undefined,
): PatchOperation | undefined {
  const { header, path } = section;
  if (header === 'Move to') {
    if (previous?.header === 'Update File') return undefined;
    throw createSyntaxError(`"*** Move to: ${path}" does not follow "*** Update File".`);
  }
  const move = header === 'Update File' && next?.header === 'Move to' ? next : undefined;
  const allLines = [...section.lines, ...(move?.lines ?? [])];
  // Empty lines between sections are not content.
  const lines = allLines.slice(0, allLines.findLastIndex((line) => line !== '') + 1);
  if (header === 'Delete File') {
    if (lines.every((line) => line.startsWith('-'))) return { type: 'delete', path };
    throw createSyntaxError(`"*** Delete File: ${path}" takes no content.`);
  }
  if (header === 'Add File') {
    const contentLines = lines.filter((line) => line !== END_OF_FILE_MARKER);
    const invalidLine = contentLines.find((line) => line !== '' && !line.startsWith('+'));
    if (invalidLine) throw createSyntaxError(`in ${path}, ${quoteLine(invalidLine)} does not start with "+".`);
    return { type: 'add', path, content: contentLines.map((line) => `${line.slice(1)}\n`).join('') };
  }
  const hunks = parseHunks(lines, path);
  const hasChanges = hunks.some((hunk) => hunk.lines.some(({ marker }) => marker !== ' '));
  if (!hasChanges && !move) throw createSyntaxError(`the update of ${path} has no line that starts with "+" or "-".`);
  return { type: 'update', path, newPath: move?.path, hunks };
}

function parseHunks(lines: string[], path: string): Hunk[] {
  const createHunk = (): Hunk => ({ anchors: [], lines: [], isAtEndOfFile: false });
  let hunk = createHunk();
  const hunks = [hunk];
  for (const line of lines) {
    const marker = line[0] ?? ' ';
    if (line.startsWith('@@')) {
      if (hunk.lines.length > 0) {
        hunk = createHunk();
        hunks.push(hunk);
      }
      const anchor = line.slice(2).trim();
      const ranges = UNIFIED_RANGES.exec(anchor);
      if (ranges) hunk.headerLineNumber = Number(ranges[1]);
      else if (anchor && anchor !== '@@') hunk.anchors.push(anchor.replace(/ @@$/, ''));
    } else if (line.trimEnd() === END_OF_FILE_MARKER) hunk.isAtEndOfFile = true;
    else if (marker === ' ' || marker === '-' || marker === '+') {
      if (line !== '' || hunk.lines.length > 0) hunk.lines.push({ marker, text: line.slice(1) });
    } else if (!line.startsWith('\\ No newline')) {
      throw createSyntaxError(`in ${path}, ${quoteLine(line)} does not start with " ", "-", "+" or "@@".`);
    }
  }
  return hunks.filter((candidate) => candidate.lines.length > 0);
}
