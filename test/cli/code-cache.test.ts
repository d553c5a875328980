import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { loadCachedBundle } from '../../src/cli/code-cache.ts';
import { projectRoot, runCli, spawnCli } from '../support/cli.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

afterEach(() => vi.unstubAllEnvs());

async function printVersion(dataDirectory) {
  const { code, stdout } = await runCli(['--version'], {
    env: { ROUNDHOUSE_HOME: dataDirectory, NODE_COMPILE_CACHE: '' },
  });
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) });
}

test('a bundle that is replaced by one of the same length runs the new code', () => {
  vi.stubEnv('NODE_COMPILE_CACHE', createTempDirectory());
  const file = path.join(createTempDirectory(), 'bundle.cjs');
  const results = [1, 2].map((value) => {
    writeFileSync(file, `exports.getValue = () => ${value};`);
    const bundle = loadCachedBundle(file);
    const result = bundle.exports.getValue();
    bundle.saveCache();
    return result;
  });
  expect(results).toEqual([1, 2]);
});

test('a process that changes a V8 flag leaves a cache that the next process keeps', () => {
  const file = path.join(createTempDirectory({ 'bundle.cjs': 'exports.value = 1;' }), 'bundle.cjs');
  const directory = createTempDirectory();
  const runAndReadCache = (statement) => {
    const script = `const bundle = require('./src/cli/code-cache.ts').loadCachedBundle(process.argv[1]); ${statement}; bundle.saveCache()`;
    const options = { cwd: projectRoot, env: { ...process.env, NODE_COMPILE_CACHE: directory } };
    execFileSync(process.execPath, ['--no-warnings', '-e', script, file], options);
    return readFileSync(path.join(directory, `code-cache-${process.versions.modules}.bin`));
  };
  const firstCache = runAndReadCache("require('./src/util/v8-flags.ts').setV8Flag('--optimize-for-size')");
  expect(runAndReadCache('')).toEqual(firstCache);
});

test('a server that is later killed has saved the cache', async () => {
  const directory = createTempDirectory();
  const server = spawnCli(['mcp'], { cwd: createTempDirectory(), env: { NODE_COMPILE_CACHE: directory } });
  onTestFinished(() => server.kill('SIGKILL'));
  await expect.poll(() => readdirSync(directory)).toContain(`code-cache-${process.versions.modules}.bin`);
});

test('a truncated cache is ignored and written again', async () => {
  const dataDirectory = createTempDirectory({ 'settings.json': '{}' });
  await printVersion(dataDirectory);
  const cacheFile = path.join(dataDirectory, 'cache', `code-cache-${process.versions.modules}.bin`);
  writeFileSync(cacheFile, readFileSync(cacheFile).subarray(0, 5000));
  await printVersion(dataDirectory);
  expect(statSync(cacheFile).size).toBeGreaterThan(100_000);
});

test('the cache alone does not create the data directory', async () => {
  const dataDirectory = path.join(createTempDirectory(), 'absent');
  await printVersion(dataDirectory);
  expect(existsSync(dataDirectory)).toBe(false);
});
