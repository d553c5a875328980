// Reports a test as skipped if one of its processes logged a limitation of Wine. See limitations.cjs.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterEach } from 'vitest';

const logFile = process.env.ROUNDHOUSE_TEST_WINE_LOG;

writeFileSync(logFile, '');
afterEach(({ skip }) => {
  const limitation = readFileSync(logFile, 'utf8');
  writeFileSync(logFile, '');
  skip(limitation !== '', limitation);
});
