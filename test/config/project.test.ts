import { mkdirSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { findProject } from '../../src/config/project.ts';
import { createCliFixture } from '../agent/cli-fixture.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempRepository, writeFiles } from '../support/temporary-directory.ts';

test.for([
  ['the home directory', '*', 'a', 'separate'],
  ['the home directory', '', 'a', 'separate'],
  ['the home directory', '*', 'tracked', 'shared'],
  ['another directory', '/*', 'a/deep', 'separate'],
  ['another directory', 'a/', 'a/deep', 'separate'],
  ['another directory', '', 'a', 'shared'],
  ['another directory', '*', 'tracked', 'shared'],
])('in a repository at %s that ignores %j, the project of %s is %s', ([location, pattern, name, expected]) => {
  const repository = realpathSync(createTempRepository({ 'tracked/file': '' }));
  writeFiles(repository, { '.gitignore': pattern, 'a/deep/file': '' });
  if (location === 'the home directory')
    for (const variable of ['HOME', 'USERPROFILE']) vi.stubEnv(variable, repository);
  onTestFinished(() => void vi.unstubAllEnvs());
  const directory = path.join(repository, name);
  expect(findProject(directory)).toMatchObject(
    expected === 'shared' ? { root: repository, isRepository: true } : { root: directory, isRepository: false },
  );
});

test("ignored directories share no memory, and can still reach the repository's memory and conversations", async () => {
  const storeNote = (key) => [createToolCallResponse('mcp__roundhouse__memory_store', { key, value: 'x' }), 'Done.'];
  const { runJson, runCommand, cwd } = await createCliFixture([...storeNote('old'), ...storeNote('new'), 'Resumed.']);
  writeFiles(cwd, { '.gitignore': '*' });
  const [a, b] = ['a', 'b'].map((name) => ({ cwd: mkdirSync(path.join(cwd, name), { recursive: true }) }));
  const hasNote = async (key, options) => (await runCommand(['memory', 'get', key], options)).code === 0;

  const { conversationId } = (await runJson(['-t', 'Go'])).json;
  expect((await runJson(['-t', 'Go'], a)).stderr).toContain('roundhouse memory recover');
  expect([await hasNote('new', a), await hasNote('new', b), await hasNote('old', b)]).toEqual([true, false, false]);

  await runCommand(['memory', 'recover', realpathSync(cwd)], b);
  expect(await hasNote('old', b)).toBe(true);
  expect((await runJson(['--resume', conversationId], b)).json).toMatchObject({ result: 'Resumed.' });
});
