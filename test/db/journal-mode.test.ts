import { expect, test } from 'vitest';
import { getJournalPragmas } from '../../src/db/sqlite.ts';

test.each([
  ['/home/me', 0xef53, 'WAL'],
  ['/nfs/me', 0x6969, 'DELETE'],
  ['\\\\server\\share', 0, 'DELETE'],
  ['\\\\?\\C:\\Users', 0, 'WAL'],
])('%s on file system type %i uses journal mode %s', (directory, fileSystemType, mode) => {
  expect(getJournalPragmas(directory, fileSystemType)).toContain(`journal_mode = ${mode}`);
});
