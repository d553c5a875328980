import { hash } from 'node:crypto';
import { once } from 'node:events';
import { globSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL } from '../../src/config/providers.ts';
import { startFakeHub } from '../fakes/model-hub.ts';
import { runCli, spawnCli } from '../support/cli.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';
import { createToyChatModel, createToyEmbeddingModel, createToyRerankModel } from './toy-models.ts';

const { 'onnx/model.onnx': WEIGHTS, ...CONFIG_FILES } = createToyChatModel();
const HALF_SIZE = WEIGHTS.length >> 1;

const computeDigest = (bytes) => `${bytes.length} bytes, SHA-256 ${hash('sha256', bytes)}`;

async function createFixture(models = {}) {
  const hub = await startFakeHub({
    [DEFAULT_CHAT_MODEL]: { ...CONFIG_FILES, 'onnx/model_q4.onnx': WEIGHTS, 'onnx/model.onnx': 'far larger' },
    ...models,
  });
  onTestFinished(hub.close);
  const home = createTempDirectory({ 'settings.json': '{"localContextTokens": 30000}' });
  const options = { cwd: createTempDirectory(), env: { ROUNDHOUSE_HOME: home, HF_ENDPOINT: hub.url, HF_TOKEN: '' } };
  const findStoredFiles = (pattern) => globSync(path.join(home, 'models/*', pattern));
  return {
    hub,
    options,
    findStoredFiles,
    runCommand: (...args) => runCli(args, options),
    getWeightsRequests: () => hub.requests.filter(({ server, method }) => server === 'storage' && method === 'GET'),
    expectCompleteWeights: () =>
      expect(findStoredFiles('onnx/*').map((file) => computeDigest(readFileSync(file)))).toEqual([
        computeDigest(WEIGHTS),
      ]),
  };
}

function expectFailure({ code, stdout, stderr }, expectedMessage, exitCode = 1) {
  expect({ code, stdout }).toEqual({ code: exitCode, stdout: '' });
  expect(stderr).toContain(expectedMessage);
  expect(stderr).not.toMatch(/^\s+at /m);
}

describe('roundhouse pull', () => {
  test('the default model prints its size and progress, stores one weights file, and needs no hub afterwards', async () => {
    const { hub, runCommand, expectCompleteWeights } = await createFixture();
    const { code, stderr } = await runCommand('pull');
    expect(code).toBe(0);
    expect(stderr).toMatch(/^Downloading \S+ \((\d+ kB)\)\n.*100% {2}\1 of \1\n$/s);
    expectCompleteWeights();
    await hub.close();
    expect(await runCommand('pull')).toMatchObject({ code: 0, stderr: '' });
  });

  test('a model with only half-precision weights downloads those', async () => {
    const { runCommand, expectCompleteWeights } = await createFixture({
      'half/model': { ...CONFIG_FILES, 'onnx/model_q4f16.onnx': WEIGHTS },
    });
    expect(await runCommand('pull', 'half/model')).toMatchObject({ code: 0 });
    expectCompleteWeights();
  });

  test('a model with external data files downloads all of them', async () => {
    const parts = ['model.onnx', 'model.onnx_data', 'model.onnx_data_1'];
    const files = Object.fromEntries(parts.map((name) => [`onnx/${name}`, name]));
    const { runCommand, findStoredFiles } = await createFixture({ 'big/model': { ...CONFIG_FILES, ...files } });
    await runCommand('pull', 'big/model');
    expect(
      findStoredFiles('onnx/*')
        .map((file) => readFileSync(file, 'utf8'))
        .sort(),
    ).toEqual(parts);
  });

  test('"search" downloads the embedding model, and the rerank model once rerankModel is set', async () => {
    const models = { [DEFAULT_EMBEDDING_MODEL]: createToyEmbeddingModel(), 'some/reranker': createToyRerankModel() };
    const { runCommand, findStoredFiles, options } = await createFixture(models);
    expect(await runCommand('pull', 'search')).toMatchObject({ code: 0 });
    expect(findStoredFiles('onnx/*.onnx')).toHaveLength(1);
    writeFiles(options.env.ROUNDHOUSE_HOME, { 'settings.json': '{"rerankModel": "some/reranker"}' });
    expect(await runCommand('pull', 'search')).toMatchObject({ code: 0 });
    expect(findStoredFiles('onnx/*.onnx')).toHaveLength(2);
  });

  test('a private model requires HF_TOKEN, which is not sent to the storage origin', async () => {
    const { hub, runCommand, options, getWeightsRequests } = await createFixture();
    hub.token = 'hf_secret';
    expectFailure(await runCommand('pull'), 'HF_TOKEN');
    options.env.HF_TOKEN = hub.token;
    expect((await runCommand('pull')).code).toBe(0);
    expect(getWeightsRequests().map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  test('two concurrent downloads both succeed and store one complete model', async () => {
    const { runCommand, expectCompleteWeights } = await createFixture();
    expect(await Promise.all([runCommand('pull'), runCommand('pull')])).toMatchObject([{ code: 0 }, { code: 0 }]);
    expectCompleteWeights();
  });

  test('a truncated weights file is downloaded again', async () => {
    const { runCommand, findStoredFiles, expectCompleteWeights } = await createFixture();
    await runCommand('pull');
    truncateSync(findStoredFiles('onnx/*')[0], HALF_SIZE);
    await runCommand('pull');
    expectCompleteWeights();
  });

  test('a manifest with a newer version fails the command and is not modified', async () => {
    const { runCommand, findStoredFiles } = await createFixture();
    await runCommand('pull');
    const [manifestFile] = findStoredFiles('roundhouse-model.json');
    writeFileSync(manifestFile, '{"version": 2}');
    expectFailure(await runCommand('pull'), 'newer Roundhouse');
    expect(readFileSync(manifestFile, 'utf8')).toBe('{"version": 2}');
  });
});

describe('an interrupted download', () => {
  test.each([
    ['SIGINT', ['pull'], true],
    ['SIGKILL', ['pull'], false],
    ['SIGINT', ['--task', 'Hello', '--yes'], true],
  ])(
    '%s during %j installs nothing, and the next pull completes it (hub supports Range: %s)',
    async (signal, args, supportsRange) => {
      const { hub, runCommand, options, findStoredFiles, getWeightsRequests, expectCompleteWeights } =
        await createFixture();
      hub.sendWeights = (response, bytes) => response.write(bytes.subarray(0, HALF_SIZE));
      const child = spawnCli(args, options);
      await expect.poll(() => findStoredFiles('onnx/*.part').map((file) => statSync(file).size)).toEqual([HALF_SIZE]);
      child.kill(signal);
      await once(child, 'close');
      expectFailure(await runCommand('--task', 'Hello'), 'is not downloaded');

      Object.assign(hub, { sendWeights: undefined, supportsRange });
      expect((await runCommand('pull')).code).toBe(0);
      expect(getWeightsRequests().at(-1).headers.range).toBe(`bytes=${HALF_SIZE}-`);
      expectCompleteWeights();
    },
  );

  test('a dropped connection is resumed automatically', async () => {
    const { hub, runCommand, findStoredFiles, expectCompleteWeights } = await createFixture();
    hub.sendWeights = async (response, bytes) => {
      hub.sendWeights = undefined;
      response.write(bytes.subarray(0, HALF_SIZE));
      await expect.poll(() => statSync(findStoredFiles('onnx/*.part')[0]).size).toBe(HALF_SIZE);
      response.destroy();
    };
    expect((await runCommand('pull')).code).toBe(0);
    expectCompleteWeights();
  });

  test('a checksum mismatch fails the command and deletes the file', async () => {
    const { hub, runCommand, findStoredFiles } = await createFixture();
    hub.sendWeights = (response, bytes) => response.end(Buffer.alloc(bytes.length));
    expectFailure(await runCommand('pull'), 'does not match its size or checksum');
    expect(findStoredFiles('onnx/*')).toEqual([]);
  });
});

describe('a download that cannot start', () => {
  test.each([
    ['an unknown model', 'nobody/nothing', 'has no model "nobody/nothing"', 1],
    ['a model without ONNX weights', 'torch/only', 'has no ONNX weights', 1],
    ['a name that is not a hub id', 'a/../../b', 'neither a Hugging Face model id', 2],
  ])('%s fails with the cause and stores nothing', async (_, name, expectedMessage, exitCode) => {
    const { runCommand, findStoredFiles } = await createFixture({ 'torch/only': CONFIG_FILES });
    expectFailure(await runCommand('pull', name), expectedMessage, exitCode);
    expect(findStoredFiles('*')).toEqual([]);
  });

  test('an unreachable hub fails with the cause and stores nothing', async () => {
    const { hub, runCommand, findStoredFiles } = await createFixture();
    await hub.close();
    expectFailure(await runCommand('pull'), 'Could not reach the model hub');
    expect(findStoredFiles('*')).toEqual([]);
  });

  test('a model larger than memory fails with the cause and stores nothing', async () => {
    const { hub, runCommand, findStoredFiles } = await createFixture();
    hub.reportedSize = totalmem();
    expectFailure(await runCommand('pull'), 'of memory, and this machine has');
    expect(findStoredFiles('*')).toEqual([]);
  });
});

describe('a task with no API key', () => {
  test('without --yes, it fails with the pull command and sends no request to the hub', async () => {
    const { hub, runCommand } = await createFixture();
    expectFailure(await runCommand('--task', 'Hello'), `roundhouse pull ${DEFAULT_CHAT_MODEL}`);
    expect(hub.requests).toEqual([]);
  });

  test('with --yes, it downloads the default model and completes at no cost', async () => {
    const { runCommand } = await createFixture();
    const { code, stdout, stderr } = await runCommand('--task', 'Hello', '--yes', '--json');
    expect(stderr).toContain(`Downloading ${DEFAULT_CHAT_MODEL} (`);
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 0, result: 'Hi!', costUsd: 0 });
  });

  test('with an unreachable hub, it names the API key variables before the download error', async () => {
    const { hub, runCommand } = await createFixture();
    await hub.close();
    const { stderr } = await runCommand('--task', 'Hello', '--yes');
    expect(stderr).toMatch(/set ANTHROPIC_API_KEY.*Could not reach the model hub/s);
  });

  test('--model accepts a relative directory, but a directory named like the default model is ignored', async () => {
    const { runCommand, options } = await createFixture();
    for (const name of ['models/toy', DEFAULT_CHAT_MODEL])
      writeFiles(path.join(options.cwd, name), createToyChatModel());
    expect(await runCommand('--task', 'Hello', '--model', 'models/toy')).toMatchObject({ code: 0, stdout: 'Hi!\n' });
    expectFailure(await runCommand('--task', 'Hello'), 'is not downloaded');
  });
});
