// Runs the real shells of Windows.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Job } from '../../../src/agent/shell/job.ts';
import { createProcessTag, PROCESS_TAG_VARIABLE, terminateProcesses } from '../../../src/agent/shell/process-tree.ts';
import {
  createShellInvocation,
  createWrapperScript,
  findShell,
  SCRIPT_VARIABLE,
} from '../../../src/agent/shell/shell.ts';
import { CURRENT_SYSTEM } from '../../../src/util/executables.ts';
import { isProcessAlive } from '../../../src/util/process.ts';
import { isWine, testOnWindows } from '../../support/platform.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

describe.runIf(process.platform === 'win32')('Git Bash', () => {
  function startBash(script, variables = {}) {
    const { file, args, env } = createShellInvocation(findShell(), script);
    return promisify(execFile)(file, args, { env: { ...process.env, ...env, ...variables }, windowsHide: true });
  }

  /** Returns the id of a Node process that a bash with `processTag` started in a pipeline. */
  async function startTaggedNode(processTag) {
    const run = startBash(`"$NODE" -e 'console.log(process.pid); setTimeout(() => {}, 120000)' | cat`, {
      NODE: process.execPath,
      [PROCESS_TAG_VARIABLE]: processTag,
    });
    run.catch(() => {});
    const pid = Number((await once(run.child.stdout, 'data'))[0]);
    onTestFinished(() => void (isProcessAlive(pid) && process.kill(pid)));
    return pid;
  }

  test('receives a script of 20,000 characters with backslashes and quotes unchanged', async () => {
    const text = `a\\\\b \\" "c" * {d,e} ${'é'.repeat(20_000)}`;
    expect((await startBash(`printf %s '${text}'`)).stdout).toBe(text);
  });

  test('terminateProcesses ends a tagged process outside the given trees, and no other', async ({ skip }) => {
    skip(isWine, 'Git Bash cannot fork or list its processes under Wine');
    const processTag = createProcessTag();
    const pids = [await startTaggedNode(createProcessTag(processTag)), await startTaggedNode(createProcessTag())];
    expect(await terminateProcesses([], processTag)).toEqual([]);
    expect(pids.map(isProcessAlive)).toEqual([false, true]);
  });
});

testOnWindows('terminateProcesses ends the given process before it resolves', async () => {
  const { pid } = spawn(process.execPath, ['-e', 'setTimeout(() => {}, 120000)'], { stdio: 'ignore' });
  expect(await terminateProcesses([pid], createProcessTag())).toEqual([]);
  expect(isProcessAlive(pid)).toBe(false);
});

describe.runIf(process.platform === 'win32')('PowerShell', () => {
  test.each([
    ["Write-Output 'a\\\\b 日本語'", 0, 'a\\\\b 日本語'],
    ['node -e "process.exit(3)"', 3, ''],
    ['exit 4', 4, ''],
  ])('%s exits with %i and prints %j', async (command, exitCode, output) => {
    const shell = findShell({ ...CURRENT_SYSTEM, exists: (file) => !/bash/.test(file) && CURRENT_SYSTEM.exists(file) });
    const job = new Job({
      spawnSpec: createShellInvocation(shell, createWrapperScript(shell, '@exit:')),
      cwd: createTempDirectory(),
      env: { ...process.env, [SCRIPT_VARIABLE]: command },
      processTag: createProcessTag(),
      exitMarker: '@exit:',
      fallbackExitCode: 0,
      redactOutput: (text) => text,
    });
    await job.closed;
    expect([job.exitCode, job.output.drain().trim()]).toEqual([exitCode, output]);
  });
});
