// On a case-insensitive file system, a file that was renamed from `Button.tsx` to `button.tsx` has both names.
import { lstatSync, readdirSync } from 'node:fs';
import path from 'node:path';

const swapCase = (text: string): string =>
  text.replaceAll(/[a-z]/gi, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()));

/** Returns true if `relativePath` also resolves with the case of its letters inverted. */
export function hasCaseAlias(root: string, relativePath: string): boolean {
  const alias = swapCase(relativePath);
  try {
    return alias !== relativePath && lstatSync(path.join(root, alias), { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}

/** Returns a predicate for whether each segment of `file` below `root` is listed with that exact spelling. */
export function createExactNameCheck(): (root: string, file: string) => boolean {
  const namesByDirectory = new Map<string, Set<string>>();
  const listNames = (directory: string): Set<string> => {
    const names = namesByDirectory.get(directory) ?? new Set(readdirSync(directory).map((name) => name.normalize()));
    namesByDirectory.set(directory, names);
    return names;
  };
  return (root, file) => {
    const segments = path.relative(root, file).split(path.sep);
    try {
      return segments.every(
        (name, index) => name === '..' || listNames(path.join(root, ...segments.slice(0, index))).has(name.normalize()),
      );
    } catch {
      return false;
    }
  };
}
