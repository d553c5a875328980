// Helpers for relative paths with forward slashes, the form in which git reports them.
import path from 'node:path';
import { isPathInside, toPosixPath } from './path-resolution.ts';

/** Returns the path of `target` relative to `directory`, or undefined if `target` is outside `directory`. */
export const getRelativePathInside = (directory: string, target: string): string | undefined =>
  isPathInside(directory, target) ? toPosixPath(path.relative(directory, target)) : undefined;

/** Whether the relative path `file` is one of `directories` or a descendant of one. */
export const isUnderAnyDirectory = (directories: string[], file: string): boolean =>
  directories.some((directory) => `${file}/`.startsWith(`${directory}/`));
