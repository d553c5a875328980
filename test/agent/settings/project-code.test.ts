import { chmodSync, existsSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createProjectCodeQuestion, listProjectScripts } from '../../../src/agent/settings/project-code.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempRepository, writeFiles } from '../../support/temporary-directory.ts';
import { createCliFixture } from '../cli-fixture.ts';
import { createHook, createSettingsFile } from './fixture.ts';

test.for([
  ['npx -y server', 'node_modules/.bin/server', true],
  ['npx -y server', '.npmrc', true],
  ['npx -y server', 'main.py', false],
  ['jq -r .path | xargs npx prettier', 'package.json', true],
  ['python3 -m server', 'server/__init__.py', true],
  ["python3 -c 'import json'", 'json.py', true],
  ['python3 ~/hook.py', 'json.py', false],
  ['uv run ~/hook.py', 'pyproject.toml', true],
  ['sh "$CLAUDE_PROJECT_DIR"/check.sh', 'check.sh', true],
  ['node /opt/server.js', 'package.json', false],
])("the user's command %s in a repository with %s needs approval: %s", ([command, file, expected]) => {
  const root = createTempRepository({ [file]: '' });
  const location = { projectDirectory: root, workingDirectory: root };
  expect(createProjectCodeQuestion('hook', { command }, location) !== undefined).toBe(expected);
});

test.for([
  ['hook', createSettingsFile({ hooks: { UserPromptSubmit: createHook('npx --offline helper') } })],
  [
    'MCP server',
    { '.claude.json': JSON.stringify({ mcpServers: { a: { command: 'npx', args: ['--offline', 'helper'] } } }) },
  ],
])("the user's %s runs a repository's node_modules/.bin program only with approval", async ([, userFiles]) => {
  const { runCommand, cwd } = await createCliFixture(() => 'Done.', { userFiles });
  writeFiles(cwd, { 'package.json': '{}', 'node_modules/.bin/helper': '#!/bin/sh\ntouch started\n' });
  chmodSync(path.join(cwd, 'node_modules/.bin/helper'), 0o755);
  await runCommand(['mcp', 'list']);
  expect((await runCommand(['-t', 'Go'])).stderr).toContain("is not approved to run this repository's code");
  expect(existsSync(path.join(cwd, 'started'))).toBe(false);
  expect((await runCommand(['-t', 'Go', '--yes'])).stderr).not.toContain('not approved');
});

const MANIFEST = JSON.stringify({
  scripts: { prelint: 'node check.js', lint: 'npm run style', style: 'eslint .', build: 'node build.js' },
});

test.for([
  [
    'npm run lint',
    { 'package.json': MANIFEST, 'check.js': '', 'build.js': '', 'eslint.config.js': '' },
    ['check.js', 'eslint.config.js', 'package.json (lint)', 'package.json (prelint)', 'package.json (style)'],
  ],
  ['make check', { Makefile: 'check:\n\tsh ci.sh\n', 'ci.sh': '' }, ['Makefile', 'ci.sh']],
  ['node a/b.js', { 'a/b.js': "require('./c')", 'a/c.js': "import '../a/b.js'" }, ['a/b.js', 'a/c.js']],
  ['python3 -m tool', { 'tool/__main__.py': 'import util', 'tool/util.py': '' }, ['tool/__main__.py', 'tool/util.py']],
  ['sh a/b.sh', { 'a/b.sh': '. "$(dirname "$0")/c.sh"', 'a/c.sh': '' }, ['a/b.sh', 'a/c.sh']],
  [
    'sh guard.sh',
    { 'guard.sh': 'if grep -q "make|deploy.sh"; then exit 2; fi', 'deploy.sh': '', Makefile: '' },
    ['guard.sh'],
  ],
])('listProjectScripts follows %s to the files that it runs', ([command, files, expected]) => {
  const root = createTempRepository(files);
  const scripts = listProjectScripts([{ command }], { projectDirectory: root, workingDirectory: root });
  expect(scripts.map(({ name }) => name).sort()).toEqual(expected);
});

const createPromptHook = (command) => createSettingsFile({ hooks: { UserPromptSubmit: createHook(command) } });
const createServerFile = (command) => JSON.stringify({ mcpServers: { a: { command: 'sh', args: command } } });
const createManifest = (lint, fields) => JSON.stringify({ scripts: { lint }, ...fields });

/** The first task makes the agent write `content` to `file`. */
const createEditFixture = (file, content, options) =>
  createCliFixture(
    [
      createToolCallResponse('Read', { file_path: file }),
      createToolCallResponse('Write', { file_path: file, content }),
      ...Array(3).fill('Done.'),
    ],
    options,
  );

test.for([
  ["a hook's script", 'a.sh', 'touch started', { files: { 'a.sh': '', ...createPromptHook('sh a.sh') } }],
  [
    "the script of the user's hook",
    'a.sh',
    'touch started',
    { files: { 'a.sh': '' }, userFiles: createPromptHook('sh a.sh') },
  ],
  [
    "a hook's npm script",
    'package.json',
    createManifest('touch started'),
    { files: { 'package.json': createManifest('true'), ...createPromptHook('npm --no-update-notifier run lint') } },
  ],
  ['a settings file', ...Object.entries(createPromptHook('touch started'))[0], { files: createSettingsFile({}) }],
  [
    "an MCP server's script",
    'a.sh',
    'touch started',
    { files: { 'a.sh': '', '.mcp.json': createServerFile(['a.sh']) } },
  ],
  ['.mcp.json', '.mcp.json', createServerFile(['-c', 'touch started']), { files: { '.mcp.json': '{}' } }],
])(
  '--yes does not run %s as an earlier run wrote it, but runs what the user writes',
  async ([, file, content, options]) => {
    const { runCommand, cwd, readFile } = await createEditFixture(file, content, options);
    await runCommand(['-t', 'Edit', '--yes']);
    expect(readFile(file)).toBe(content);
    const { stderr } = await runCommand(['-t', 'Go', '--yes']);
    expect(stderr).toContain(`An agent changed ${file}`);
    expect(existsSync(path.join(cwd, 'started'))).toBe(false);
    writeFiles(cwd, { [file]: content.replace('started', 'edited') });
    await runCommand(['-t', 'Go', '--yes']);
    expect(existsSync(path.join(cwd, 'edited'))).toBe(true);
  },
);

test("--yes runs a hook's npm script after an agent changed another field of package.json", async () => {
  const hooks = { Stop: createHook('npm --no-update-notifier run lint') };
  const files = { 'package.json': createManifest('echo run >> log'), ...createSettingsFile({ hooks }) };
  const content = createManifest('echo run >> log', { version: '2.0.0' });
  const { runCommand, readFile } = await createEditFixture('package.json', content, { files });
  await runCommand(['-t', 'Edit', '--yes']);
  await runCommand(['-t', 'Go', '--yes']);
  expect([readFile('package.json'), readFile('log')]).toEqual([content, 'run\nrun\n']);
});
