import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ProcessSupervisor } from '../../../src/extension/processes/supervisor.ts';
import { connectIpc } from '../../../src/util/ipc.ts';
import { configureLogger } from '../../../src/util/logger.ts';
import { getRunAsNodeEnvironment } from '../../../src/util/process.ts';
import { isProcessRunning } from '../../support/processes.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

/** Appends its start time to `starts.log`, and exits with code 3 while the file `fail-on-start` exists. */
const CHILD_SOURCE = `
import { appendFileSync, existsSync } from 'node:fs';
import { connectIpc } from ${JSON.stringify(new URL('../../../src/util/ipc.ts', import.meta.url))};
appendFileSync(import.meta.dirname + '/starts.log', Date.now() + '\\n');
if (existsSync(import.meta.dirname + '/fail-on-start')) {
  console.error('[error] cannot start');
  process.exit(3);
}
connectIpc(process, {
  getPid: async () => process.pid,
  throwError: async () => { throw Object.assign(new Error('Access denied.'), { code: 'denied' }); },
  exitProcess: async () => process.exit(1),
});`;

function createSupervisorFixture() {
  const directory = createTempDirectory({ 'child.mjs': CHILD_SOURCE });
  const logLines = [];
  configureLogger('info', (level, line) => logLines.push(`${level} ${line}`));
  const onRestartFailure = vi.fn();
  const supervisor = new ProcessSupervisor({
    name: 'proxy',
    entryFile: path.join(directory, 'child.mjs'),
    getEnvironment: () => ({}),
    async connect(child) {
      const call = connectIpc(child, {});
      return { call, pid: await call('getPid') };
    },
    onRestartFailure,
  });
  onTestFinished(() => supervisor.dispose());
  const startsFile = path.join(directory, 'starts.log');
  const readStartTimes = () =>
    existsSync(startsFile) ? readFileSync(startsFile, 'utf8').trim().split('\n').map(Number) : [];
  return { supervisor, readStartTimes, onRestartFailure, logLines, failureFlag: path.join(directory, 'fail-on-start') };
}

test('concurrent getConnection calls start one process, and dispose terminates it', async () => {
  const { supervisor, readStartTimes } = createSupervisorFixture();
  expect(supervisor.isStarted).toBe(false);
  const [first, second] = await Promise.all([supervisor.getConnection(), supervisor.getConnection()]);
  expect(second).toBe(first);
  await expect(first.call('throwError')).rejects.toMatchObject({ code: 'denied', message: 'Access denied.' });
  supervisor.dispose();
  await expect.poll(() => isProcessRunning(first.pid)).toBe(false);
  expect(readStartTimes()).toHaveLength(1);
});

test('a process that exits rejects its pending calls, and restarts automatically', async () => {
  const { supervisor, readStartTimes } = createSupervisorFixture();
  const connection = await supervisor.getConnection();
  await expect(connection.call('exitProcess')).rejects.toThrow('exited before it responded');
  await expect.poll(readStartTimes).toHaveLength(2);
  expect((await supervisor.getConnection()).pid).not.toBe(connection.pid);
});

test('four failed restarts with backoff report one error, and the next getConnection starts a process', async () => {
  const { supervisor, readStartTimes, onRestartFailure, logLines, failureFlag } = createSupervisorFixture();
  const { pid } = await supervisor.getConnection();
  writeFileSync(failureFlag, '');
  process.kill(pid, 'SIGKILL');
  await expect.poll(() => onRestartFailure.mock.calls, { timeout: 40_000 }).toHaveLength(1);
  expect(onRestartFailure.mock.calls[0][0].message).toMatch(
    /proxy exited repeatedly \(exit code 3\)\. See the Roundhouse log/,
  );
  const startTimes = readStartTimes();
  expect(startTimes).toHaveLength(5);
  expect(startTimes[4] - startTimes[3]).toBeGreaterThanOrEqual(4000);
  expect(logLines).toContain('error proxy: cannot start');
  rmSync(failureFlag);
  expect(isProcessRunning((await supervisor.getConnection()).pid)).toBe(true);
});

test('getRunAsNodeEnvironment sets ELECTRON_RUN_AS_NODE under Electron only', () => {
  expect(getRunAsNodeEnvironment({ electron: '39.0.0' })).toEqual({ ELECTRON_RUN_AS_NODE: '1' });
  expect(getRunAsNodeEnvironment({ node: '22.24.0' })).toEqual({});
});
