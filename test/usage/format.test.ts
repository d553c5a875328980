import { expect, test } from 'vitest';
import { formatUsd } from '../../src/usage/format.ts';

test.each([
  [0, '$0.00'],
  [0.0000421, '$0.000042'],
  [0.0999, '$0.10'],
  [1234.567, '$1,234.57'],
  [null, 'unknown'],
])('formatUsd(%s) returns %s', (usd, expected) => expect(formatUsd(usd)).toBe(expected));
