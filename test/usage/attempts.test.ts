import { expect, test, vi } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { openDatabase } from '../../src/db/sqlite.ts';
import { recordAttempts } from '../../src/usage/attempts.ts';
import { formatLocalDate } from '../../src/usage/format.ts';
import { getLedgerPath } from '../../src/usage/ledger.ts';
import { LEDGER_MIGRATIONS } from '../../src/usage/ledger-schema.ts';
import { readUsageReport } from '../../src/usage/report.ts';
import { createVerifiedTaskTable } from '../../src/usage/report-format.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const readReport = () => readUsageReport(loadSettings(), 1);

test('a version 1 ledger keeps its charges and gains attempts', () => {
  vi.stubEnv('ROUNDHOUSE_HOME', createTempDirectory());
  const database = openDatabase(getLedgerPath(), LEDGER_MIGRATIONS.slice(0, 1));
  database
    .prepare(
      "INSERT INTO charges VALUES (NULL, ?, ?, 'run', '', NULL, 'conversation', 'a', 'm', 9, 1, 0, 0, 0.5, 0.5, 0)",
    )
    .run(Date.now(), formatLocalDate());
  database.close();
  expect(readReport()).toMatchObject({ total: { requests: 1, costUsd: 0.5 }, verifiedTasks: { models: [] } });
  recordAttempts('run', [{ model: 'a:m', outcome: 'passed', costUsd: 0.5 }]);
  expect(readReport().verifiedTasks.total).toMatchObject({ verified: 1, costPerVerifiedUsd: 0.5 });
});

test('the cost per verified task includes failed attempts, and an unknown cost stays unknown', () => {
  vi.stubEnv('ROUNDHOUSE_HOME', createTempDirectory());
  recordAttempts('1', [{ model: 'a:cheap', outcome: 'passed', costUsd: 0.1 }]);
  recordAttempts('2', [
    { model: 'a:cheap', outcome: 'escalated', costUsd: 0.2 },
    { model: 'b:strong', outcome: 'passed', costUsd: 1.1 },
  ]);
  expect(createVerifiedTaskTable(readReport()).rows).toEqual([
    ['a:cheap', '2', '1', '1 (50%)', '$0.30', '$0.30'],
    ['b:strong', '1', '1', '0 (0%)', '$1.10', '$1.10'],
    ['All models', '3', '2', '1 (33%)', '$1.40', '$0.70'],
  ]);
  recordAttempts('3', [{ model: 'b:strong', outcome: 'failed', costUsd: null }]);
  expect(readReport().verifiedTasks.total).toMatchObject({ costUsd: null, costPerVerifiedUsd: null });
});
