// Runs the built `roundhouse` command against a fake provider, in a temporary project with its own user and data.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { quoteForShell } from '../../src/util/text.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { cliPath, runCli, spawnCli } from '../support/cli.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository, writeFiles } from '../support/temporary-directory.ts';

export const BUGGY_FILES = { 'sum.js': 'export const sum = (a, b) => a - b;\n' };
export const READ_SUM = createToolCallResponse('Read', { file_path: 'sum.js' });
export const FIX_SUM = createToolCallResponse('Edit', {
  file_path: 'sum.js',
  old_string: 'a - b',
  new_string: 'a + b',
});
/** A response that does not arrive before the test ends. */
export const HANGING_RESPONSE = { delayMs: 600_000 };

/** Returns one response with the tool calls of all `responses`. */
export const combineCalls = (...responses) => ({ calls: responses.flatMap(({ calls }) => calls) });
export const isSummaryRequest = (request) => request.lastText.startsWith('<transcript>');
export const getUserText = (request) => request.userTexts.join('\n');

/** Starts a fake provider, and fails the test if the provider rejects any request. */
export async function startStrictProvider(name, script) {
  const provider = await startFakeProvider(name, script);
  onTestFinished(async () => {
    await provider.close();
    expect(provider.rejections).toEqual([]);
  });
  return provider;
}

export async function createCliFixture(
  script,
  { provider = 'anthropic', files = BUGGY_FILES, userFiles, settings } = {},
) {
  const fakeProvider = await startStrictProvider(provider, script);
  const cwd = createTempRepository(files);
  const homeDirectory = createTempDirectory(userFiles);
  const dataDirectory = createTempDirectory({ 'settings.json': JSON.stringify({ ...settings }) });
  const env = {
    ...fakeProvider.env,
    HOME: homeDirectory,
    USERPROFILE: homeDirectory,
    CLAUDE_CONFIG_DIR: '',
    ROUNDHOUSE_HOME: dataDirectory,
  };
  const runCommand = (args, options = {}) => runCli(args, { cwd, ...options, env: { ...env, ...options.env } });
  return {
    fakeProvider,
    cwd,
    dataDirectory,
    env,
    requests: fakeProvider.requests,
    /** Returns the tool results in the latest request. */
    getToolResults: () => fakeProvider.requests.at(-1).toolResults,
    readFile: (name) => readFileSync(path.join(cwd, name), 'utf8'),
    runCommand,
    /** Adds `--json`, and returns the parsed stdout as `json`. */
    async runJson(args, options) {
      const result = await runCommand([...args, '--json'], options);
      return { ...result, json: JSON.parse(result.stdout) };
    },
    startCommand(args, { keepsStdinOpen = false } = {}) {
      const child = spawnCli(args, { cwd, env });
      if (!keepsStdinOpen) child.stdin.end();
      const output = { stdout: '', stderr: '' };
      for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (output[name] += text));
      onTestFinished(() => child.kill('SIGKILL'));
      return { child, output, exited: once(child, 'close').then(([code]) => ({ code, ...output })) };
    },
    /** Runs the command on a pseudoterminal, through util-linux `script`. `type` sends keys, as a user does. */
    startInTerminal(args) {
      const command = [process.execPath, cliPath, ...args].map(quoteForShell).join(' ');
      const child = spawn('script', ['-qec', `exec ${command}`, '/dev/null'], { cwd, env: { ...process.env, ...env } });
      let screen = '';
      child.stdout.on('data', (text) => (screen += text));
      onTestFinished(() => child.kill('SIGKILL'));
      return {
        type: (keys) => child.stdin.write(keys),
        waitForText: (text) => expect.poll(() => screen, { timeout: 20_000 }).toContain(text),
        exited: once(child, 'close').then(([code]) => ({ code, screen })),
      };
    },
    /** Requires `provider: 'openrouter'`. */
    setContextWindow(contextWindow) {
      const providers = { openrouter: { baseUrl: env.ROUNDHOUSE_OPENROUTER_BASE_URL, contextWindow } };
      writeFiles(dataDirectory, { 'settings.json': JSON.stringify({ providers }) });
    },
  };
}
