import path from 'node:path';
import { type FileLink, findMentions } from '../util/file-links.ts';
import { isRegularFile } from '../util/path-resolution.ts';

/** Returns the distinct mentions in `message` that name existing files. Others, such as `@types/node`, are skipped. */
export function resolveMentions(message: string, roots: string[]): FileLink[] {
  const links = findMentions(message).flatMap((link) => {
    const absolutePath = findExistingFile(link.path, roots);
    return absolutePath ? [{ ...link, path: absolutePath }] : [];
  });
  return [...new Map(links.map((link) => [JSON.stringify(link), link])).values()];
}

/** Resolves `filePath` against each root, and returns the first result that is a file. */
export function findExistingFile(filePath: string, roots: string[]): string | undefined {
  // On Windows, even a stat of the UNC path `\\host\share` sends the user's credentials to that host.
  if (/^[/\\]{2}/.test(filePath)) return undefined;
  return roots.map((root) => path.resolve(root, filePath)).find(isRegularFile);
}
