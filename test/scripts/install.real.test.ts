import { execFile } from 'node:child_process';
import { existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import which from 'which';
import { startFakeProvider } from '../fakes/provider.ts';
import { ECHO_SCRIPT, startFakeUpdateService } from '../fakes/vscode-update-service.ts';
import { projectRoot } from '../support/cli.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';

// The npm process that runs these tests exports this package's settings as environment variables.
const cleanEnvironment = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name)),
);
const runProgram = (program, args, cwd, env) =>
  promisify(execFile)(program, args, { cwd, env: { ...cleanEnvironment, ...env } });

function createFreshClone() {
  const clone = createTempDirectory();
  runGitSync(clone, 'clone', '-q', projectRoot, '.');
  return clone;
}

async function expectTaskToRun(program, args = [], cwd = createTempRepository({ 'notes.txt': 'a needle\n' })) {
  const calls = [
    { name: 'Grep', input: { pattern: 'needle', glob: 'notes.txt' } },
    { name: 'Bash', input: { command: 'echo $((6 * 7))' } },
    { name: 'mcp__roundhouse__memory_store', input: { key: 'k', value: 'v' } },
  ];
  const fake = await startFakeProvider('gemini', [{ calls }, 'All three ran.']);
  onTestFinished(fake.close);
  const { stdout } = await runProgram(program, [...args, '--task', 'Look around', '--yes'], cwd, fake.env);
  expect(stdout).toContain('All three ran.');
  const results = fake.requests[1].toolResults.map(({ text }) => text);
  expect(results).toEqual(['notes.txt', '42', 'Memory stored'].map((text) => expect.stringContaining(text)));
}

async function expectInstallToWork(spec) {
  const installDirectory = createTempDirectory({ 'package.json': '{}' });
  await runProgram('npm', ['install', '--prefer-offline', spec], installDirectory);
  await expectTaskToRun(path.join(installDirectory, 'node_modules/.bin/roundhouse'));
  const loadRuntime = 'console.log(typeof require("onnxruntime-node").InferenceSession)';
  const { stdout } = await runProgram(
    process.execPath,
    ['-e', loadRuntime],
    path.join(installDirectory, 'node_modules/roundhouse/dist'),
  );
  expect(stdout.trim()).toBe('function');
}

test('the CLI installed from a git URL runs a task', () => expectInstallToWork(`git+file://${createFreshClone()}`));

describe('a fresh clone', () => {
  let clone = '';
  beforeAll(() => {
    clone = createFreshClone();
  });

  test('npm start with --task installs dependencies and runs the task in the calling directory', async () => {
    expect(existsSync(path.join(clone, 'node_modules'))).toBe(false);
    await expectTaskToRun('npm', ['--prefix', clone, 'start', '--']);
  });

  describe.runIf(process.platform === 'linux')('npm start without arguments', () => {
    /** Runs scripts/start.ts with only `tar` and `gzip` in `bin` on the PATH, and types `input`. */
    async function runStartScript({ bin = createTempDirectory(), input = '', env }) {
      for (const name of ['tar', 'gzip']) symlinkSync(which.sync(name), path.join(bin, name));
      const options = { PATH: bin, DISPLAY: ':0', WAYLAND_DISPLAY: '', INIT_CWD: createTempDirectory(), ...env };
      const running = runProgram(process.execPath, ['scripts/start.ts'], clone, options);
      running.child.stdin.end(input);
      return running;
    }

    async function startUpdateService(options) {
      const service = await startFakeUpdateService(options);
      onTestFinished(service.close);
      return service;
    }

    test('opens an installed editor on the extension, and downloads nothing', async () => {
      const service = await startUpdateService();
      const bin = createTempDirectory();
      writeFileSync(path.join(bin, 'code'), ECHO_SCRIPT, { mode: 0o755 });
      const { stdout } = await runStartScript({ bin, env: service.env });
      expect(stdout).toContain(`--extensionDevelopmentPath=${clone}`);
      expect(service.requestedPaths).toEqual([]);
    });

    test('reports a failed download, and runs the task typed in the terminal', async () => {
      const service = await startUpdateService({ isAvailable: false });
      const fake = await startFakeProvider('gemini', ['It is empty.']);
      onTestFinished(fake.close);
      const { stdout, stderr } = await runStartScript({ input: 'Describe it\n', env: { ...service.env, ...fake.env } });
      expect(stderr).toMatch(/VS Code could not be downloaded: .+\nTo use the editor, install VS Code from/);
      expect(stderr).toContain('Continuing in the terminal.');
      expect(fake.requests[0].json).toContain('Describe it');
      expect(stdout).toContain('It is empty.');
    });

    test('skips the download without a display, and exits with 1 if no task is typed', async () => {
      const service = await startUpdateService();
      await expect(runStartScript({ env: { ...service.env, DISPLAY: '' } })).rejects.toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/no display.*No task was given/s),
      });
      expect(service.requestedPaths).toEqual([]);
    });

    test('downloads VS Code if none is installed, and opens it on the extension', async () => {
      const service = await startUpdateService();
      const { stdout } = await runStartScript({ env: service.env });
      expect(stdout).toContain(`--extensionDevelopmentPath=${clone}`);
      expect(stdout).toContain(`--user-data-dir=${path.join(clone, '.vscode-test')}`);
    });
  });

  test('the CLI installed from the npm tarball runs a task', async () => {
    const { stdout } = await runProgram('npm', ['pack', '--silent'], clone);
    await expectInstallToWork(path.join(clone, stdout.trim()));
  });

  test.each([
    ['linux-x64', 25, 'rg', true],
    ['linux-arm64', 25, 'rg', true],
    ['darwin-arm64', 40, 'rg', true],
    ['darwin-x64', 40, 'rg', false],
    ['win32-x64', 40, 'rg.exe', true],
    ['win32-arm64', 40, 'rg.exe', true],
  ])(
    'the %s package is under %i MB, and contains only the binaries of that target',
    async (target, limit, ripgrep, hasOnnx) => {
      const { stdout } = await runProgram('npm', ['run', 'package', '--', '--target', target], clone);
      const { version } = JSON.parse(readFileSync(path.join(clone, 'package.json'), 'utf8'));
      const file = path.join(clone, `roundhouse-${target}-${version}.vsix`);
      expect(statSync(file).size).toBeLessThan(limit * 1e6);
      const listing = (await runProgram('python3', ['-m', 'zipfile', '-l', file])).stdout;
      expect(listing.match(/ripgrep-[\w-]+\/bin\/\S+/g)).toEqual([`ripgrep-${target}/bin/${ripgrep}`]);
      const bindings = listing.match(/\w+\/\w+(?=\/onnxruntime_binding)/g);
      expect(bindings).toEqual(hasOnnx ? [target.replace('-', '/')] : null);
      expect(stdout).toEqual((hasOnnx ? expect.not : expect).stringContaining('has no local models'));
      expect(listing).not.toMatch(/\/test\/|fakes/);
    },
  );
});
