import { existsSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { decideUnattended } from '../../../src/agent/approval-decision.ts';
import { PermissionRules } from '../../../src/agent/permissions/permission-rules.ts';
import { parseRuleList } from '../../../src/agent/permissions/rule-syntax.ts';
import { createTempDirectory, runGitSync } from '../../support/temporary-directory.ts';
import { createRuleFixture } from '../settings/fixture.ts';
import { getRejectionMessage, startWebServer } from '../tools/fixture.ts';

// These rules must hold where there is no sandbox too.
vi.mock('../../../src/agent/shell/sandbox-probe.ts', () => ({ probeSandbox: async () => ({ available: false }) }));

const DENIED = /^Refused: the deny rule /;
const FILES = { 'private/key.txt': 'TOP-SECRET\n', 'generated/a.ts': 'old\n', 'src/a.ts': 'SECRET_NAME\n' };
const DENY = { deny: ['Read(./private/**)', 'Edit(/generated/**)'] };

const createRules = (lists) =>
  new PermissionRules([{ label: 'test', sourceDirectory: '/source', workingDirectories: ['/work'], ...lists }]);

test('parseRuleList splits at commas and spaces outside parentheses, and rejects a malformed rule', () => {
  expect(parseRuleList('Bash(git log *, x) Edit,Read(a (1)/**) ', '--x')).toEqual([
    'Bash(git log *, x)',
    'Edit',
    'Read(a (1)/**)',
  ]);
  expect(() => parseRuleList('Bash(git', '--allowedTools')).toThrow('--allowedTools: "Bash(git" is not a rule');
});

test.for([
  ['deny', ['Read(.env)'], '/work/a/b/.env', true],
  ['deny', ['Read(.env)'], '/other/.env', false],
  ['deny', ['Read(secrets/**)'], '/work/vendor/secrets/a', true],
  ['allow', ['Read(secrets/**)'], '/work/vendor/secrets/a', false],
  ['allow', ['Read(secrets/**)'], '/work/secrets/a', true],
  ['deny', ['Read(a/b/**)'], '/work/x/a/b/c', false],
  ['deny', ['Read(/a/**)'], '/source/a/b', true],
  ['deny', ['Read(/a/**)'], '/a/b', false],
  ['deny', ['Read(//a/**)'], '/a/b', true],
  ['deny', ['Read(//**/*.key)'], '/x/y/z.KEY', true],
  ['deny', ['Read(../shared/)'], '/shared/a', true],
  ['deny', ['Read(src/*)'], '/work/src/deep/a.ts', true],
  ['deny', ['Read(./Finance (2024)/**)'], '/work/Finance (2024)/a', true],
  ['deny', ['Read(#notes)'], '/work/#notes', true],
  ['deny', ['Read(*.env)', 'Read(!sample.env)'], '/work/sample.env', false],
  ['deny', ['Read(!sample.env)', 'Read(*.env)'], '/work/sample.env', true],
  ['deny', ['Read(secrets/**)', 'Read(!secrets/public/**)'], '/work/secrets/public/a', true],
  ['deny', ['Grep(docs/**)'], '/work/docs/a', true],
  ['deny', ['Edit(docs/**)'], '/work/docs/a', false],
])('%s %j covers reading %s: %s', ([behavior, rules, file, expected]) => {
  const rule = createRules({ [behavior]: rules }).findPathRule(behavior, 'read', {
    absolutePath: file,
    realPath: file,
  });
  expect(rule !== undefined).toBe(expected);
});

test.for([
  ['example.com', 'EXAMPLE.com.', true],
  ['example.com', 'api.example.com', false],
  ['*.example.com', 'a.b.example.com', true],
  ['*.example.com', 'example.com', false],
  ['example.*', 'example.org', true],
  ['example.*', 'example.other.com', false],
  ['*', 'a.example', true],
])('WebFetch(domain:%s) matches %s: %s', ([pattern, host, expected]) => {
  expect(createRules({ deny: [`WebFetch(domain:${pattern})`] }).findDomainRule('deny', host) !== undefined).toBe(
    expected,
  );
});

test.for([
  ['deny', 'mcp__github', 'mcp__github__delete', {}, true],
  ['deny', 'mcp__*__delete', 'mcp__github__delete', {}, true],
  ['allow', 'mcp__*', 'mcp__github__delete', {}, false],
  ['allow', 'mcp__github__get_*', 'mcp__github__get_issue', {}, true],
  ['deny', 'mcp__github__push(repo:acme*)', 'mcp__github__push', { repo: ['x', 'Acme-1'] }, true],
  ['deny', 'mcp__github__push(repo:acme*)', 'mcp__github__push', { repo: 'other' }, false],
  ['deny', 'Agent(reviewer)', 'Task', { subagent_type: 'reviewer' }, true],
  ['deny', 'Agent(reviewer)', 'Task', {}, false],
  ['deny', 'Skill(deploy *)', 'Skill', { skill: 'deploy' }, true],
  ['deny', 'Bash(run_in_background:true)', 'Bash', { run_in_background: true }, true],
  ['deny', 'Bash(timeout:*)', 'Bash', { command: 'ls', timeout: 5 }, false],
  ['deny', 'Edit', 'apply_patch', {}, true],
])('%s %s covers %s %j: %s', ([behavior, rule, name, input, expected]) => {
  expect(createRules({ [behavior]: [rule] }).findCallRule(behavior, name, input) !== undefined).toBe(expected);
});

describe('a deny rule for a path', () => {
  test('denies the file tools without a prompt, through a symlink too', async () => {
    const tools = await createRuleFixture(DENY, FILES, { decision: 'once' });
    symlinkSync('private', tools.resolvePath('link'));
    await tools.callRead('generated/a.ts');
    const patch = '*** Begin Patch\n*** Delete File: generated/a.ts\n*** End Patch';
    for (const [name, input] of [
      ['Read', { file_path: 'private/key.txt' }],
      ['Read', { file_path: 'link/key.txt' }],
      ['Read', { file_path: 'src/../private' }],
      ['Grep', { pattern: 'SECRET', path: 'private' }],
      ['Glob', { pattern: 'link/*' }],
      ['Edit', { file_path: 'private/key.txt', old_string: 'TOP SECRET', new_string: '' }],
      ['Edit', { file_path: 'generated/a.ts', old_string: 'old', new_string: 'new' }],
      ['Write', { file_path: 'generated/b.ts', content: '' }],
      ['apply_patch', { input: patch }],
    ]) {
      expect(await getRejectionMessage(tools.callTool(name, input)), JSON.stringify(input)).toMatch(DENIED);
    }
    expect(tools.approvalRequests).toEqual([]);
  });

  test('omits the file from searches and listings of its parents', async () => {
    const tools = await createRuleFixture(DENY, FILES);
    const note = '[Not searched: any file that a deny rule covers]';
    expect(await tools.callTool('Grep', { pattern: 'SECRET' })).toBe(`src/a.ts:1:SECRET_NAME\n${note}`);
    expect(await tools.callTool('Glob', { pattern: '**/*.{ts,txt}' })).toMatch(
      /^generated\/a\.ts\nsrc\/a\.ts\n\[.*deny rule covers\]$/,
    );
    expect(await tools.callRead('.')).not.toContain('private');
  });

  test.for([
    'cat private/key.txt',
    'cat private/*',
    'cd private && cat key.txt',
    'base64 < private/key.txt',
    'bash -c "cat private/key.txt"',
    'grep -r SECRET .',
    'cp -r . "$TMPDIR"',
    'git show HEAD:private/key.txt',
    'git grep SECRET',
    'echo x > generated/b.ts',
    'sed -i s/old/new/ generated/a.ts',
    'rm -r generated',
    'mv generated other',
  ])('denies the command %s', async (command) => {
    const tools = await createRuleFixture(DENY, FILES, { decision: 'once' });
    expect(await tools.getOutput(command)).toMatch(DENIED);
  });

  test.for(['grep -r private src', 'echo private/key.txt', 'cat generated/a.ts', 'git log --grep private'])(
    'does not deny the command %s',
    async (command) => {
      const tools = await createRuleFixture(DENY, FILES, { decision: 'once' });
      expect(await tools.getOutput(command)).not.toMatch(DENIED);
    },
  );
});

test('Bash(touch *) and Bash(git push:*) deny every spelling of those commands, despite an allow rule', async () => {
  const permissions = { deny: ['Bash(touch *)', 'Bash(git push:*)'], allow: ['Bash', 'Bash(touch a)'] };
  const tools = await createRuleFixture(permissions, FILES, { decision: 'once' });
  for (const command of [
    'touch a',
    'true && touch a',
    'echo "$(touch a)"',
    'for name in a; do touch $name; done',
    'X=1 timeout 5 touch a',
    '/usr/bin/touch a',
    `sh -c 'touch a'`,
    'echo a | xargs touch',
    '"touch"   a',
    'git -C . push',
  ]) {
    expect(await tools.getOutput(command), command).toMatch(DENIED);
  }
  expect(existsSync(tools.resolvePath('a'))).toBe(false);
  expect(await tools.getOutput('echo touch a')).toBe('touch a');
});

test.for([
  ['mkdir a', false],
  ['CI=1 timeout 5 mkdir a | tail -1', false],
  ['mkdir "$(echo a)"', false],
  ['mkdir a && touch b', true],
  ['mkdir "$(touch b)"', true],
  ['PATH=. mkdir a', true],
  ['./mkdir a', true],
  ['mkdir ../outside', true],
  ['mkdir .vscode', true],
  ['cat .env', true],
  ['find . -delete', true],
])('with allow rules for mkdir, cat and find, %s asks: %s', async ([command, expected]) => {
  const tools = await createRuleFixture({ allow: ['Bash(mkdir:*)', 'Bash(cat *)', 'Bash(find *)'] }, { '.env': 'A=1' });
  await tools.getOutput(command);
  expect(tools.approvalRequests.length > 0).toBe(expected);
});

test.for([
  ['Bash', 'git stash drop', true],
  ['Bash(*)', 'git branch -D old', true],
  ['Bash(git:*)', 'git reset --hard', true],
  ['Bash(git stash *)', 'git stash clear', true],
  ['Bash', 'rm -rf .git', true],
  ['Bash', 'git stash list', false],
  ['Bash(git stash drop *)', 'git stash drop -q', false],
  ['Bash(git reset --hard)', 'git reset --hard', false],
])('with the allow rule %s, %s asks: %s', async ([rule, command, expected]) => {
  const tools = await createRuleFixture({ allow: [rule] }, FILES);
  await tools.getOutput(command);
  expect(tools.approvalRequests.length > 0).toBe(expected);
});

test('--yes denies a call that an ask rule covers', async () => {
  const permissions = { ask: ['Bash(touch *)', 'Read(src/**)'] };
  const tools = await createRuleFixture(permissions, FILES, { decision: decideUnattended });
  expect(await tools.getOutput('touch a')).toMatch(/^Refused.*The ask rule Bash\(touch \*\)/);
  expect(await getRejectionMessage(tools.callRead('src/a.ts'))).toMatch(/^Refused/);
  expect(existsSync(tools.resolvePath('a'))).toBe(false);
});

test.for([
  ['private/key.txt', DENY],
  ['.env', { allow: ['Bash'] }],
])('under --yes, git does not print the committed %s by its object id', async ([file, permissions]) => {
  const tools = await createRuleFixture(permissions, { [file]: 'KEY=TOP-SECRET\n' }, { decision: decideUnattended });
  const [blobId, commitId] = runGitSync(tools.root, 'rev-parse', `HEAD:${file}`, 'HEAD').split('\n');
  for (const command of [
    `cat-file -p ${blobId}`,
    `show ${blobId.slice(0, 8)}`,
    `grep KEY ${blobId}`,
    'log -p --text',
  ]) {
    expect(await tools.getOutput(`git ${command}`), command).toMatch(/^Refused/);
  }
  expect(await tools.getOutput(`git show -s --format=%H ${commitId}`)).toBe(commitId);
});

test('an ask rule prompts once for each call, without "always", and precedes an allow rule', async () => {
  const permissions = { ask: ['Read(src/**)', 'Edit(src/**)', 'Bash(ls *)', 'Glob'], allow: ['Bash(ls -a)', 'Read'] };
  const tools = await createRuleFixture(permissions, FILES, { decision: 'always' });
  await tools.callRead('src/a.ts');
  await tools.callEdit('src/a.ts', 'NAME', 'ID');
  await tools.callBash('ls -a');
  await tools.callTool('Glob', { pattern: '*' });
  await tools.callRead('generated/a.ts');
  expect(tools.approvalRequests.map(({ title, always }) => [title, always])).toEqual(
    ['Read src/a.ts?', 'Change src/a.ts?', 'Run this command?', 'Read .?'].map((title) => [title, undefined]),
  );
  expect(tools.approvalRequests[0].reason).toBe('The ask rule Read(src/**) in .claude/settings.json covers it.');
});

test('an allow rule answers the ask mode, but not plan mode, secret files or auto-executed files', async () => {
  const files = { ...FILES, '.env': 'A=1', 'test.pem': 'PUBLIC' };
  const tools = await createRuleFixture({ allow: ['Read(./test.pem)', 'Edit(**)', 'Write'] }, files, { mode: 'ask' });
  await tools.callWrite('b.ts', 'b');
  expect(await tools.callRead('test.pem')).toContain('PUBLIC');
  expect(await getRejectionMessage(tools.callRead('.env'))).toContain('may contain secrets');
  expect(await getRejectionMessage(tools.callWrite('.vscode/tasks.json', '{}'))).toContain('code run later');
  tools.mode = 'plan';
  expect(await getRejectionMessage(tools.callWrite('c.ts', 'c'))).toContain('plan');
});

test('an additional directory is read and edited like the workspace, with the same protections', async () => {
  const directory = createTempDirectory({ 'a.txt': 'a', '.env': 'A=1', 'x.log': 'x' });
  const tools = await createRuleFixture({ additionalDirectories: [directory], deny: ['Read(*.log)'] }, FILES);
  await tools.callRead(path.join(directory, 'a.txt'));
  await tools.callEdit(path.join(directory, 'a.txt'), 'a', 'b');
  expect(tools.approvalRequests).toEqual([]);
  expect(await getRejectionMessage(tools.callRead(path.join(directory, 'x.log')))).toMatch(DENIED);
  expect(await getRejectionMessage(tools.callRead(path.join(directory, '.env')))).toContain('secrets');
  expect(await getRejectionMessage(tools.callWrite(path.join(directory, '.git/hooks/a'), ''))).toContain('approval');
});

test('an allowed domain needs no approval, and a redirect to a denied one is not followed', async () => {
  const server = await startWebServer((request, response) =>
    response.writeHead(302, { location: `http://localhost:${request.socket.localPort}/next` }).end(),
  );
  const permissions = { allow: ['WebFetch(domain:127.0.0.1)'], deny: ['WebFetch(domain:localhost)'] };
  const tools = await createRuleFixture(permissions, FILES);
  expect(await getRejectionMessage(tools.callTool('WebFetch', { url: `${server.url}/` }))).toMatch(DENIED);
  expect([server.requests, tools.approvalRequests]).toEqual([['/'], []]);
});
