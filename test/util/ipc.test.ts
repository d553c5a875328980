import { fork } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectIpc, createStreamingClient } from '../../src/util/ipc.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const IPC_MODULE_URL = JSON.stringify(new URL('../../src/util/ipc.ts', import.meta.url));

function forkScript(source) {
  const directory = createTempDirectory({ 'child.mjs': `import * as ipc from ${IPC_MODULE_URL};\n${source}` });
  const child = fork(path.join(directory, 'child.mjs'), { execArgv: ['--no-warnings'] });
  onTestFinished(() => child.kill('SIGKILL'));
  return child;
}

describe('connectIpc', () => {
  const SCRIPT = `const callParent = ipc.connectIpc(process, {
    addParentValue: async (value) => value + (await callParent('getValue')),
    throwError(code) { throw Object.assign(new Error('Remote failure'), { code }); },
    getBigInt: () => 1n,
    exit: () => process.exit(1),
  });`;

  test('a method that calls back into the parent returns its result', async () => {
    const call = connectIpc(forkScript(SCRIPT), { getValue: () => 40 });
    expect(await call('addParentValue', 2)).toBe(42);
  });

  test.each([
    [['disk_full'], 'disk_full'],
    [[], 'failed'],
  ])('a remote error created with %j rejects with its message and the code %s', async (args, code) => {
    const call = connectIpc(forkScript(SCRIPT), {});
    await expect(call('throwError', ...args)).rejects.toMatchObject({ code, message: 'Remote failure' });
  });

  test('an argument or result that cannot be serialized rejects only that call', async () => {
    const call = connectIpc(forkScript(SCRIPT), { getValue: () => 40 });
    await expect(call('addParentValue', 1n)).rejects.toThrow('BigInt');
    await expect(call('getBigInt')).rejects.toThrow('BigInt');
    expect(await call('addParentValue', 2)).toBe(42);
  });

  test('a child that exits rejects pending and later calls with child_failed', async () => {
    const call = connectIpc(forkScript(SCRIPT), {});
    await expect(call('exit')).rejects.toMatchObject({ code: 'child_failed' });
    await expect(call('addParentValue', 2)).rejects.toMatchObject({ code: 'child_failed' });
  });
});

describe('createStreamingClient', () => {
  const SCRIPT = `let abortCount = 0;
  ipc.serveStreamingCalls(process, async ({ eventCount = 0, waitForAbort, errorMessage }, { emit, signal }) => {
    if (errorMessage) throw new Error(errorMessage);
    for (let index = 0; index < eventCount; index++) emit(index);
    if (waitForAbort) await new Promise((resolve) => signal.addEventListener('abort', () => resolve(abortCount++)));
    return { abortCount };
  });`;
  const createClient = (child = forkScript(SCRIPT)) => createStreamingClient(child, 'default_code');

  test('concurrent calls each receive their own events, in order and before the result', async () => {
    const client = createClient();
    async function collectEvents(eventCount) {
      const events = [];
      await client.call({ eventCount }, { onEvent: (event) => events.push(event) });
      return [...events];
    }
    expect(await Promise.all([collectEvents(1000), collectEvents(3)])).toEqual([[...Array(1000).keys()], [0, 1, 2]]);
  });

  test("an aborted call rejects with the abort reason and aborts the handler's signal", async () => {
    const client = createClient();
    const controller = new AbortController();
    const result = client.call({ waitForAbort: true }, { signal: controller.signal });
    controller.abort(new Error('Cancelled by the test'));
    await expect(result).rejects.toThrow('Cancelled by the test');
    expect(await client.call({})).toEqual({ abortCount: 1 });
  });

  test("an onEvent callback that throws rejects the call and aborts the handler's signal", async () => {
    const client = createClient();
    const onEvent = () => {
      throw new Error('Listener failure');
    };
    await expect(client.call({ eventCount: 2, waitForAbort: true }, { onEvent })).rejects.toThrow('Listener failure');
    expect(await client.call({})).toEqual({ abortCount: 1 });
  });

  test('a handler error without a code rejects with defaultErrorCode', async () => {
    await expect(createClient().call({ errorMessage: 'Remote failure' })).rejects.toMatchObject({
      code: 'default_code',
      message: 'Remote failure',
    });
  });

  test('a call to a killed process rejects with the error given to rejectPendingCalls', async () => {
    const child = forkScript(SCRIPT);
    const client = createClient(child);
    const result = client.call({ waitForAbort: true });
    child.kill('SIGKILL');
    await once(child, 'exit');
    client.rejectPendingCalls(new Error('Killed by the test'));
    await expect(result).rejects.toThrow('Killed by the test');
  });
});
