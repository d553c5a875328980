import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createMcpServerConfig } from '../../src/proxy-client/client-setup.ts';
import { projectRoot } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createUserFixture, startTestProvider } from '../usage/fixture.ts';

const parseServerConfig = (json) => JSON.parse(json).mcpServers.roundhouse;

function copyInstallation(name) {
  const directory = path.join(createTempDirectory(), name);
  for (const entryName of ['dist', 'package.json']) {
    cpSync(path.join(projectRoot, entryName), path.join(directory, entryName), { recursive: true });
  }
  return directory;
}

/** Starts the server as an MCP client would: in an unrelated directory, with only the configured variables. */
function callTool({ command, args, env }, name, input) {
  const request = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: input } };
  const response = execFileSync(command, args, {
    env,
    cwd: createTempDirectory(),
    input: `${JSON.stringify(request)}\n`,
  });
  return JSON.parse(JSON.parse(response).result.content[0].text);
}

testOnUnix('a printed configuration still works after the installation is replaced', () => {
  const { cwd, env } = createUserFixture().getSpawnOptions();
  const printConfig = (directory) =>
    execFileSync(process.execPath, [path.join(directory, 'dist/cli.js'), 'mcp', '--print-config'], { cwd, env });
  const previousInstallation = copyInstallation("Ann's $HOME é 1.0");
  const server = parseServerConfig(printConfig(previousInstallation));
  callTool(server, 'memory_store', { key: 'fruit', value: 'plum' });

  rmSync(previousInstallation, { recursive: true });
  expect(parseServerConfig(printConfig(copyInstallation('1.1')))).toEqual(server);

  expect(callTool(server, 'memory_retrieve', { key: 'fruit' }).value).toBe('plum');
});

test('--print-config includes the given options, and no API key', async () => {
  const fake = await startTestProvider('gemini');
  const user = createUserFixture({ fakes: [fake] });
  const options = [
    '--provider',
    'gemini',
    '--yes',
    '--max-cost',
    '2',
    '--fallback',
    'ollama:a',
    '--fallback',
    'ollama:b',
  ];

  const { stdout } = await user.runCommand(['mcp', '--print-config', ...options]);

  expect(parseServerConfig(stdout).args.join(' ')).toContain(['mcp', '--workspace', user.cwd, ...options].join(' '));
  expect(stdout).not.toContain(fake.key);
});

test('on Windows the configuration runs the launcher through cmd, because clients use no shell', () => {
  const { command, args } = createMcpServerConfig('C:\\My Work', [], 'win32');
  const launcher = args[3];
  expect([command, ...args]).toEqual(['cmd', '/d', '/c', 'call', launcher, 'mcp', '--workspace', 'C:\\My Work']);
  expect(readFileSync(launcher, 'utf8')).toMatch(/^@echo off\r\n.*cli\.js" %\*\r\n$/s);
});
