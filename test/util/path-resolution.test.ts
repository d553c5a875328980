import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isPathInside } from '../../src/util/path-resolution.ts';

const segments = fc.array(fc.constantFrom('a', 'ab', '.a', '..a', '', '.', '..'), { maxLength: 4 });
const absolutePath = segments.map((names) => `/${names.join('/')}`);

test('a path is inside a directory if its resolved segments start with those of the directory', () => {
  const resolveWithSlash = (file) => posix.join(posix.resolve(file), '/');
  fc.assert(
    fc.property(absolutePath, absolutePath, (directory, file) => {
      expect(isPathInside(directory, file, posix)).toBe(resolveWithSlash(file).startsWith(resolveWithSlash(directory)));
    }),
    { seed: 1, numRuns: 3000 },
  );
});
