// Parses and formats file references in chat text: `path:line` links and `@path` mentions.

export interface FileLink {
  path: string;
  startLine?: number;
  endLine?: number;
}

const FILE_LOCATION = /^(?<path>.+?)(?:(?::|#L)(?<start>\d+)(?::\d+)?(?:-L?(?<end>\d+))?)?$/;
const PATH_WITH_DIRECTORY = /^(?:[a-z]:)?[\p{L}\p{N}_@.+()[\]-]*(?:[/\\][\p{L}\p{N}_@.+()[\]-]+)+$/iu;
// A name without a directory must have a known extension, or `console.log` and `user.name` would match.
const BARE_FILE_NAME =
  /^[\p{L}\p{N}_.-]+\.(?:[cm]?[jt]sx?|json|md|py|rs|go|java|kt|rb|php|cs|cpp|[ch]|swift|s?css|html|vue|ya?ml|toml|sh|sql|txt)$/u;
const MENTION = /(?<![^\s(])@(?:"([^"\n]{1,500})"((?::|#L)\d+(?:-L?\d+)?)?|(\S{0,500}[^\s.,;:!?)]))/g;
const ERROR_LOCATION = /(?:^|: )((?:[a-z]:\\|\/)[^:\n]{1,500}:\d+): /im;
const MAX_PATH_LENGTH = 500;

/** Accepts `path`, `path:12`, `path:12:3`, `path:12-20` and `path#L12-L20`. A descending range is reversed. */
export function parseFileLink(text: string): FileLink {
  const { path = text, start, end } = FILE_LOCATION.exec(text)?.groups ?? {};
  const [startLine, endLine] = [start, end]
    .filter((line) => line !== undefined)
    .map((line) => Math.max(1, Number(line)))
    .sort((a, b) => a - b);
  return { path, startLine, endLine };
}

/** Returns the location in a message of the conventional form `PATH:LINE: TEXT`, if `PATH` is absolute. */
export function findErrorLocation(message: string): FileLink | undefined {
  const location = ERROR_LOCATION.exec(message)?.[1];
  return location === undefined ? undefined : parseFileLink(location);
}

export function isFileReference(text: string): boolean {
  if (text.length > MAX_PATH_LENGTH) return false;
  const { path } = parseFileLink(text);
  return BARE_FILE_NAME.test(path) || (PATH_WITH_DIRECTORY.test(path) && /\.\w+$/.test(path));
}

export const getBaseName = (path: string): string => path.split(/[/\\]/).at(-1) ?? path;

export const getDirectoryName = (path: string): string => path.slice(0, -getBaseName(path).length - 1);

/** Returns the base name with the line range, such as `a.ts:2-5`. */
export function formatFileLink({ path, startLine, endLine }: FileLink): string {
  if (!startLine) return getBaseName(path);
  return `${getBaseName(path)}:${startLine}${endLine && endLine > startLine ? `-${endLine}` : ''}`;
}

export const formatMention = (path: string): string => (/\s/.test(path) ? `@"${path}"` : `@${path}`);

/** Returns each `@path` and `@"path with spaces"` in `text`, with its lines. The files are not checked for existence. */
export function findMentions(text: string): FileLink[] {
  return [...text.matchAll(MENTION)].map(([, quotedPath, lineRange = '', barePath]) =>
    parseFileLink(barePath ?? `${quotedPath}${lineRange}`),
  );
}
