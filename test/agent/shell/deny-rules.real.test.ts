import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { decideUnattended } from '../../../src/agent/approval-decision.ts';
import { runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { createRuleFixture } from '../settings/fixture.ts';

const SECRET = 'TOP-SECRET';
const FILES = {
  'private/key.txt': `${SECRET}\n`,
  'lib/deep/prod.cfg': `${SECRET}\n`,
  'generated/a.ts': 'old\n',
  'a.txt': 'a\n',
};
const DENY = { deny: ['Read(./private/**)', 'Read(*.cfg)', 'Edit(/generated/**)', 'Edit(*.lock)'] };
const createUnattendedFixture = (permissions = DENY) =>
  createRuleFixture(permissions, FILES, { decision: decideUnattended });
const runNode = (script) => `node -e 'const fs = require("fs"); ${script}'`;

test('under --yes, no command prints a file that a Read rule denies', async () => {
  const tools = await createUnattendedFixture();
  const readScript = runNode('console.log(fs.readFileSync("priv" + "ate/key.txt", "utf8"))');
  for (const [command, parameters] of [
    ['grep -r TOP .'],
    ['cat pri*/key.txt lib/*/*'],
    ['find . -name "*.cfg" -exec cat {} +'],
    ['tar cf - . | strings'],
    [readScript],
    [readScript, { allow: ['read:private'] }],
    [readScript, { allow: ['write:.'] }],
    [readScript, { unsandboxed: true }],
    ['git log -p'],
    ['git log -p --text'],
    ['git grep TOP HEAD'],
    ['git show HEAD:lib/deep/prod.cfg'],
    ['git archive HEAD'],
    ['git add a.txt | cat pri*/key.txt'],
  ]) {
    expect(await tools.getOutput(command, parameters), command).not.toContain(SECRET);
  }
  expect(await tools.getOutput('cat a.txt generated/a.ts')).toBe('a\nold');
});

test('under --yes, no program changes or creates a file that an Edit rule denies', async () => {
  const tools = await createUnattendedFixture();
  for (const file of ['generated/a.ts', 'generated/b.ts', 'lib/new.lock', 'private/key.txt']) {
    expect(await tools.getOutput(runNode(`fs.writeFileSync("${file}", "new")`)), file).toMatch(/^Exit code 1/);
  }
  expect([tools.readFile('generated/a.ts'), tools.readFile('private/key.txt')]).toEqual(['old\n', `${SECRET}\n`]);
  expect(['generated/b.ts', 'lib/new.lock'].filter((file) => existsSync(tools.resolvePath(file)))).toEqual([]);
});

test('git neither reports nor commits a hidden tracked file as deleted', async () => {
  const tools = await createUnattendedFixture();
  writeFiles(tools.root, { 'a.txt': 'b\n' });
  expect(await tools.getOutput('git status --short')).toBe(' M a.txt');
  await tools.callBash('git add -A && git -c user.name=A -c user.email=a@example.com commit -qm Change');
  expect(runGitSync(tools.root, 'show', '--name-status', '--format=').trim()).toBe('M\ta.txt');
});

test('an allow rule grants what its command needs, and nothing to the other parts or to hidden files', async () => {
  const tools = await createRuleFixture({ allow: ['Bash(git stash:*)', 'Bash(cat:*)'] }, { ...FILES, '.env': SECRET });
  writeFiles(tools.root, { 'a.txt': 'b\n' });
  runGitSync(tools.root, 'config', 'user.name', 'A');
  runGitSync(tools.root, 'config', 'user.email', 'a@example.com');
  await tools.callBash('git stash && node -e 0');
  expect([tools.approvalRequests, tools.readFile('a.txt')]).toEqual([[], 'a\n']);
  for (const [command, parameters] of [
    ['git commit --allow-empty -m x'],
    ['cat .env'],
    ['cat a.txt', { unsandboxed: true }],
  ]) {
    expect(await tools.getOutput(command, parameters), command).toContain("needs the user's approval");
  }
});

test('under --yes, no program renames a parent of a denied file, and other renames in it succeed', async () => {
  const tools = await createUnattendedFixture({ deny: ['Read(/lib/deep/prod.cfg)'] });
  for (const directory of ['lib', 'lib/deep']) {
    expect(await tools.getOutput(runNode(`fs.renameSync("${directory}", "moved")`))).toContain('EBUSY');
  }
  await tools.getOutput('git mv lib moved');
  await tools.getOutput(runNode('fs.renameSync("lib", "moved")'), { allow: ['write:lib'] });
  expect(existsSync(tools.resolvePath('moved'))).toBe(false);
  await tools.callBash(runNode('fs.renameSync("a.txt", "lib/deep/a.txt"); fs.renameSync("generated", "lib/new")'));
  expect([tools.readFile('lib/deep/a.txt'), tools.readFile('lib/new/a.ts')]).toEqual(['a\n', 'old\n']);
});

test('under --yes, no command changes the settings file that has a deny rule', async () => {
  const tools = await createUnattendedFixture();
  const expected = tools.readFile('.claude/settings.json');
  const writeScript = runNode('fs.writeFileSync(".cla" + "ude/settings.json", "{}")');
  for (const [command, parameters] of [
    ['echo {} > .claude/settings.json'],
    ['rm -r .claude'],
    ['mv .claude other'],
    ['git rm .claude/settings.json'],
    [writeScript, { allow: ['write:.claude'] }],
    [writeScript, { allow: ['write:.claude/settings.json'] }],
    [writeScript, { allow: ['write:.'] }],
  ]) {
    await tools.getOutput(command, parameters);
    expect(tools.readFile('.claude/settings.json'), command).toBe(expected);
  }
  await tools.getOutput(runNode('fs.cpSync("generated", "lib/.cla" + "ude", { recursive: true })'));
  expect(existsSync(tools.resolvePath('lib/.claude'))).toBe(false);
});
