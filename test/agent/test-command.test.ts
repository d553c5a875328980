import { expect, test } from 'vitest';
import { detectTestCommand } from '../../src/agent/test-command.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const createManifest = (script, fields = {}) => JSON.stringify({ scripts: { test: script }, ...fields });

const IS_WINDOWS = process.platform === 'win32';
const INTERPRETER = IS_WINDOWS ? '.venv/Scripts/python.exe' : '.venv/bin/python';

test.each([
  [{ 'package.json': createManifest('vitest') }, 'npm test'],
  [{ 'package.json': createManifest('vitest'), 'pnpm-lock.yaml': '' }, 'pnpm test'],
  [{ 'package.json': createManifest('vitest'), 'bun.lock': '' }, 'bun run test'],
  [{ 'package.json': createManifest('jest', { packageManager: 'yarn@4.1.0' }) }, 'yarn test'],
  [{ 'package.json': createManifest('jest', { packageManager: 'rm -rf .@1' }) }, 'npm test'],
  [{ 'package.json': createManifest('echo "Error: no test specified" && exit 1') }, undefined],
  [{ 'package.json': '{ not json', 'Cargo.toml': '' }, 'cargo test'],
  [{ 'package.json/index.js': '', 'go.mod': '' }, 'go test ./...'],
  [{ 'pyproject.toml': '[tool.pytest.ini_options]' }, IS_WINDOWS ? 'python -m pytest' : 'python3 -m pytest'],
  [{ 'pytest.ini': '', [INTERPRETER]: '' }, `${INTERPRETER} -m pytest`],
  [{ 'pyproject.toml': '[project]' }, undefined],
  [{ 'pom.xml': '', mvnw: '' }, IS_WINDOWS ? './mvnw.cmd test' : './mvnw test'],
  [{ Makefile: 'all:\n\ntest: all\n' }, 'make test'],
  [{ Makefile: 'test := 1\ncheck:\n' }, 'make check'],
  [{ 'README.md': '' }, undefined],
])('detects for the files %j the test command %s', (files, expectedCommand) => {
  expect(detectTestCommand(createTempDirectory(files))).toBe(expectedCommand);
});
