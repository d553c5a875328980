import { afterEach, expect, test, vi } from 'vitest';
import { readGitText } from '../../src/git/runner.ts';
import { createToolFixture } from '../agent/tools/fixture.ts';
import { createTempRepository } from '../support/temporary-directory.ts';

const SETTINGS = [
  ['safe.directory', '*'],
  ['user.name', "O'Neil"],
  ['http.extraHeader', 'Authorization: Basic abc'],
];
const NUMBERED_VARIABLES = SETTINGS.flatMap(([key, value], index) => [
  [`GIT_CONFIG_KEY_${index}`, key],
  [`GIT_CONFIG_VALUE_${index}`, value],
]);

afterEach(() => vi.unstubAllEnvs());

test.for([
  { GIT_CONFIG_COUNT: '3', ...Object.fromEntries(NUMBERED_VARIABLES) },
  {
    GIT_CONFIG_PARAMETERS: `'safe.directory=*' 'user.name'='O'\\''Neil' 'http.extraHeader'='Authorization: Basic abc'`,
  },
])('settings in the environment reach git, except a credential (%#)', async (variables) => {
  const root = createTempRepository({ 'a.txt': 'a' });
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  expect(await readGitText(['config', '--show-scope', 'safe.directory'], { cwd: root })).toBe('command\t*');
  const output = await createToolFixture({}, { root, decision: 'once' }).callBash('git config --list --show-scope');
  expect(output).toContain("command\tsafe.directory=*\ncommand\tuser.name=O'Neil");
  expect(output).not.toContain('Basic abc');
});
