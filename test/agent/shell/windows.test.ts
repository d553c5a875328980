import { win32 } from 'node:path';
import { expect, test } from 'vitest';
import { parsePowerShell } from '../../../src/agent/permissions/command-parser.ts';
import { isAutoExecutedPath } from '../../../src/agent/permissions/path-classifier.ts';
import { createShellInvocation, findShell } from '../../../src/agent/shell/shell.ts';
import { createTaskkillCommand, selectTaggedProcesses } from '../../../src/agent/shell/windows-processes.ts';
import { isPathInside, toAbsolutePath } from '../../../src/util/path-resolution.ts';
import { isSecretFile } from '../../../src/util/secret-files.ts';

test.each([
  ['C:\\Work\\App\\a.ts', true],
  ['c:/work/app/src/a.ts', true],
  ['/c/work/app/a.ts', true],
  ['src\\a.ts', true],
  ['..\\app2\\a.ts', false],
  ['D:\\work\\app\\a.ts', false],
  ['\\\\server\\share\\a.ts', false],
])('isPathInside(c:\\work\\app, %s) is %s', (inputPath, expected) => {
  expect(isPathInside('c:\\work\\app', toAbsolutePath('c:\\work\\app', inputPath, win32), win32)).toBe(expected);
});

test('Windows aliases of auto-executed and secret file names are detected', () => {
  expect(
    ['.GIT\\hooks\\a', '.git.\\config', 'GIT~1\\config', '.mcp.json::$DATA'].filter(
      (file) => !isAutoExecutedPath(file),
    ),
  ).toEqual([]);
  expect(['app\\.ENV', '.env.', '.env ', '.env::$DATA'].filter((file) => !isSecretFile(file))).toEqual([]);
});

test("findShell prefers Git's bash, then PowerShell, and never selects WSL's bash", () => {
  const env = { PATH: '.;C:\\Windows\\System32;D:\\Git\\cmd;C:\\pwsh' };
  const findShellWithFiles = (...files) =>
    findShell({
      platform: 'win32',
      env,
      exists: (file) => [...files, 'C:\\Windows\\System32\\bash.exe', 'pwsh.exe'].includes(file),
    });
  expect(findShellWithFiles('D:\\Git\\cmd\\git.exe', 'D:\\Git\\bin\\bash.exe').file).toBe('D:\\Git\\bin\\bash.exe');
  expect(findShellWithFiles('C:\\pwsh\\pwsh.exe')).toEqual({ name: 'PowerShell', file: 'C:\\pwsh\\pwsh.exe' });
  expect(findShellWithFiles().file).toBe('C:\\Windows\\System32\\WindowsPowerShell\\v1.0\\powershell.exe');
  expect(createShellInvocation(findShellWithFiles(), 'x').args).toEqual([
    '-NoProfile',
    '-NonInteractive',
    '-Command',
    'x',
  ]);
});

test('a PowerShell command is fully parsed only if it consists of bare words', () => {
  const commands = ['git status', 'cat src\\a.ts', 'cat env:PATH', 'ls (rm a)', 'echo a,$b', 'cat a,.env', 'ls; rm a'];
  expect(commands.filter((command) => parsePowerShell(command).isFullyParsed)).toEqual(['git status', 'cat src\\a.ts']);
});

test('createTaskkillCommand uses taskkill.exe under SystemRoot', () => {
  expect(createTaskkillCommand([42, 43], { SystemRoot: 'D:\\Win' })).toEqual({
    file: 'D:\\Win\\System32\\taskkill.exe',
    args: ['/PID', '42', '/PID', '43', '/T', '/F'],
  });
});

test('selectTaggedProcesses returns every process in the group of a tagged one, and no other', () => {
  expect(selectTaggedProcesses('232 1018 1\n272 1018 0\n304 1020 0\n310 0 1\n320 0 0\n')).toEqual([232, 272]);
});
