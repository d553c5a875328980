import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { probeSandbox } from '../../../src/agent/shell/sandbox-probe.ts';
import { getDataPath } from '../../../src/util/paths.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';
import {
  createToolFixture,
  createUniqueSleepCommand,
  findProcessesByCommand,
  getRejectionMessage,
  startWebServer,
} from '../tools/fixture.ts';

const createRepositoryFixture = (files, options) =>
  createToolFixture({}, { root: createTempRepository(files), ...options });

beforeAll(async () => expect(await probeSandbox()).toEqual({ available: true, sharesLoopback: true }));

test('a command writes to the workspace and $TMPDIR without approval, and leaves no other files', async () => {
  const fixture = createRepositoryFixture({ 'a.txt': 'a' });
  expect(await fixture.callBash('echo hi > b.txt && t=$(mktemp) && cp b.txt $t && cat $t; git status --short')).toBe(
    'hi\n?? b.txt',
  );
  await fixture.executor.close();
  expect(readdirSync(fixture.root).sort()).toEqual(['.git', 'a.txt', 'b.txt']);
  expect(fixture.approvalRequests).toEqual([]);
});

test('a write outside the workspace fails, also through a symlink, and runs again if the user allows that directory', async () => {
  const outside = createTempDirectory();
  const fixture = createRepositoryFixture({});
  symlinkSync(outside, fixture.resolvePath('link'));
  expect(await getRejectionMessage(fixture.callBash(`f=${outside}/a; touch $f`))).toMatch(/No such file[\s\S]*Refused/);
  await getRejectionMessage(fixture.callBash('echo x > link/b'));
  expect(readdirSync(outside)).toEqual([]);
  expect(fixture.approvalRequests).toHaveLength(2);
  fixture.decision = 'once';
  expect(await fixture.callBash(`f=${outside}/a; touch $f`)).toMatch(/ran again with permission to write/);
  expect(readdirSync(outside)).toEqual(['a']);
});

test('a command with a literal outside path or URL requests approval once, before any part of it runs', async () => {
  const outside = createTempDirectory({ old: '' });
  const fixture = createRepositoryFixture({}, { decision: 'once' });
  const commands = [`echo > ${outside}/a`, `cp log ${outside}/b`, `rm ${outside}/old`];
  for (const command of commands) await fixture.callBash(`echo ran >> log; ${command}; true`);
  expect(fixture.readFile('log')).toBe('ran\n'.repeat(3));
  expect(readdirSync(outside)).toEqual(['a', 'b']);
  expect(fixture.approvalRequests).toHaveLength(3);
  fixture.decision = DENIAL;
  expect(await getRejectionMessage(fixture.callBash('curl -s https://example.invalid | head'))).toMatch(
    /^Refused.*network/,
  );
});

test('searching, cleaning and using temporary files need no approval in a project with secret and ignored files', async () => {
  const fixture = createRepositoryFixture({ '.gitignore': '.env\n*.log\n', 'app/a.txt': 'needle\n' });
  writeFiles(fixture.root, { '.env': 'needle SECRET', 'app/.env': 'needle SECRET', 'run.log': '', junk: '' });
  expect(await fixture.callBash('grep -rn needle .')).toBe('./app/a.txt:1:needle');
  expect(await fixture.callBash('git clean -fd')).toBe('Removing junk');
  expect(await getRejectionMessage(fixture.callBash('find app -type f | xargs grep needle'))).not.toMatch(
    /SECRET|Refused/,
  );
  await fixture.callBash('d=$(mktemp -d) && cp app/a.txt "$d" && rm -rf "$d"; mkdir $TMPDIR/x && rm -r $TMPDIR/x');
  await fixture.callBash('cd app && echo > ../b.tmp && echo > /dev/null');
  await fixture.callBash('find . -type f -name "*.tmp" -delete');
  expect(await fixture.callRead(await fixture.callBash('echo kept > $TMPDIR/note; echo $TMPDIR/note'))).toBe('1\tkept');
  expect(fixture.approvalRequests).toEqual([]);
  expect(readdirSync(fixture.root)).not.toContain('b.tmp');
});

test('a command that references a secret file reads it after approval', async () => {
  const fixture = createRepositoryFixture({ '.env': 'A=SECRET' }, { decision: 'once' });
  expect(await fixture.callBash('cat .env | head -1')).toBe('A=SECRET');
  expect(await fixture.callBash('node --env-file=.env -p process.env.A')).toMatch(/^SECRET/);
  expect(fixture.approvalRequests).toHaveLength(2);
});

test('.git and auto-executed files are read-only, also in nested directories', async () => {
  const fixture = createRepositoryFixture({
    '.mcp.json': '{}',
    'app/.vscode/tasks.json': '{}',
    '.husky/pre-commit': '',
  });
  runGitSync(fixture.root, 'init', '-q', 'vendor/lib');
  const files = [
    '.git/hooks/pre-commit',
    '.git/config',
    '.mcp.json',
    'app/.vscode/tasks.json',
    '.husky/pre-commit',
    'vendor/lib/.git/config',
  ];
  for (const file of files)
    expect(await getRejectionMessage(fixture.callBash(`f=${file}; echo x >> $f`)), file).toMatch(/Read-only/);
  await getRejectionMessage(fixture.callBash('d=.vscode; mkdir -p $d && echo {} > $d/settings.json'));
  await getRejectionMessage(fixture.callBash('mv .git moved'));
  await fixture.executor.close();
  expect(readdirSync(fixture.root)).not.toContain('.vscode');
  expect(readdirSync(fixture.root)).not.toContain('moved');
});

test('an auto-executed file that a command creates is removed unless it is approved', async () => {
  const fixture = createRepositoryFixture({});
  expect(await getRejectionMessage(fixture.callBash('mkdir -p app/.vscode'))).toMatch(/Refused.*run later/);
  expect(await getRejectionMessage(fixture.callBash('f=.mcp.json; echo {} > $f'))).toMatch(
    /Refused: creating .mcp.json/,
  );
  expect(readdirSync(fixture.root)).not.toContain('.mcp.json');
  expect(await getRejectionMessage(fixture.callBash('d=sub/.vscode; mkdir -p $d; echo {} > $d/tasks.json'))).toMatch(
    /creating sub.\.vscode/,
  );
  expect(readdirSync(fixture.resolvePath('sub'))).toEqual([]);
  fixture.decision = 'once';
  await fixture.callBash('f=.mcp.json; echo {} > $f');
  expect(fixture.readFile('.mcp.json')).toBe('{}\n');
});

test('secret files, credential directories and the data directory are hidden', async () => {
  const home = createTempDirectory({ '.ssh/config': 'SECRET', '.netrc': 'SECRET', 'other/.env': 'SECRET' });
  vi.stubEnv('HOME', home);
  writeFileSync(getDataPath('note.txt'), 'SECRET');
  const fixture = createRepositoryFixture({
    '.gitignore': '.env\n',
    '.env.example': 'EXAMPLE',
    '.npmrc': 'fund=false',
  });
  writeFiles(fixture.root, { '.env': 'SECRET', 'deep/er/server.key': 'SECRET' });
  writeFiles(fixture.root, {
    'look.sh': `cat .env deep/er/server.key ~/.ssh/config ~/.netrc ${getDataPath('note.txt')} .env.example .npmrc; true`,
  });
  const output = await fixture.callBash('sh look.sh; grep -rs SECRET .; true');
  expect(output).not.toContain('SECRET');
  expect(output).toContain('EXAMPLEfund=false');
  for (const command of ['cat .env', 'cat ~/.ssh/config', 'cat ~/other/.env']) {
    expect(await getRejectionMessage(fixture.callBash(command))).not.toContain('SECRET');
    expect(fixture.approvalRequests.pop()).toMatchObject({ reason: expect.stringContaining('secrets') });
  }
  vi.unstubAllEnvs();
});

test('credential directories are hidden when the workspace is the home directory', async () => {
  const fixture = createToolFixture({ '.ssh/work': 'SECRET', 'a.txt': 'a' });
  vi.stubEnv('HOME', fixture.root);
  expect(await fixture.callBash('find . -type f')).toBe('./a.txt');
  expect(await getRejectionMessage(fixture.callBash('cat .ssh/work'))).toMatch(/^Refused.*secrets/);
  vi.unstubAllEnvs();
});

test('git status and git diff succeed when a tracked file is hidden', async () => {
  const fixture = createRepositoryFixture({ '.env': 'SECRET', 'a.txt': 'one\n' });
  writeFiles(fixture.root, { 'a.txt': 'two\n' });
  const output = await fixture.callBash('git status --short && git diff');
  expect(output).toMatch(/^ M a.txt\ndiff[\s\S]*\+two$/);
  expect(await getRejectionMessage(fixture.callBash('git show HEAD:.env'))).toMatch(/^Refused/);
  expect(runGitSync(fixture.root, 'ls-files', '-v')).toBe('H .env\nH a.txt');
});

test('the sandbox has no network, and "always" opens one port for the approved prefix only', async () => {
  const server = await startWebServer((_, response) => response.end('page'));
  const script = `fetch('${server.url}').then((r) => r.text()).then(console.log)`;
  const fixture = createRepositoryFixture({ 'get.js': script, 'other.js': script });
  await getRejectionMessage(fixture.callBash('node get.js'));
  expect(server.requests).toEqual([]);
  fixture.decision = 'always';
  expect(await fixture.callBash('node get.js')).toMatch(/^page\n\[.*connect to localhost:\d+\]$/);
  fixture.decision = DENIAL;
  fixture.approvalRequests.length = 0;
  expect(await fixture.callBash('node get.js --again')).toBe('page');
  expect(fixture.approvalRequests).toEqual([]);
  expect(await getRejectionMessage(fixture.callBash('node get.js && node other.js'))).toMatch(
    /page\n[\s\S]*ECONNREFUSED/,
  );
  expect(server.requests).toHaveLength(3);
});

test("a background server is reachable from the same agent's commands only", async () => {
  const fixture = createRepositoryFixture({
    'serve.js': `require('http').createServer((_, response) => response.end('own')).listen(0, '127.0.0.1', function () {
      require('fs').writeFileSync('port', String(this.address().port));
    });`,
    'get.js': "fetch('http://127.0.0.1:' + require('fs').readFileSync('port')).then((r) => r.text()).then(console.log)",
  });
  await fixture.callBash('node serve.js', { run_in_background: true });
  expect(await fixture.callBash('until [ -s port ]; do sleep 0.05; done; node get.js')).toBe('own');
  expect(fixture.approvalRequests).toEqual([]);
  expect(await getRejectionMessage(createToolFixture({}, { root: fixture.root }).callBash('node get.js'))).toMatch(
    /ECONNREFUSED/,
  );
});

test('git commit requests approval before any part of the command runs', async () => {
  const fixture = createRepositoryFixture({});
  await getRejectionMessage(fixture.callBash('touch a && git add a && git commit -m a'));
  expect(readdirSync(fixture.root)).not.toContain('a');
  expect(fixture.approvalRequests).toMatchObject([
    { reason: 'It writes to .git.', always: expect.stringContaining('git commit') },
  ]);
});

test('in plan mode, any command runs read-only, and unsandboxed is denied without an approval request', async () => {
  const fixture = createRepositoryFixture({ 'a.txt': 'a' }, { mode: 'plan', decision: 'once' });
  expect(await fixture.callBash('node -p 6*7')).toBe('42');
  expect(await getRejectionMessage(fixture.callBash('rm a.txt'))).toMatch(/plan/);
  expect(await getRejectionMessage(fixture.callBash('rm a.txt', { unsandboxed: true }))).toMatch(/plan/);
  expect(fixture.readFile('a.txt')).toBe('a');
  expect(fixture.approvalRequests).toEqual([]);
  expect(fixture.checkpointCount).toBe(0);
});

test('roots whose names contain quotes, glob characters or spaces are writable', async () => {
  const roots = ["it's [a] $b*", 'two words'].map((name) => path.join(createTempDirectory(), name));
  for (const root of roots) mkdirSync(root);
  const fixture = createToolFixture({}, { root: roots[0], roots });
  await fixture.callBash(`touch a "${roots[1]}/b"`);
  expect(readdirSync(roots[0])).toContain('a');
  expect(readdirSync(roots[1])).toContain('b');
  expect(fixture.approvalRequests).toEqual([]);
});

test('concurrent workers in the data directory each see only their own worktree', async () => {
  const main = createTempRepository({ 'a.txt': 'a', '.gitignore': '.env\n' });
  writeFiles(main, { '.env': 'SECRET' });
  const roots = [1, 2, 3, 4, 5, 6].map((number) => getDataPath('worktrees', `w${number}`));
  for (const root of roots) runGitSync(main, 'worktree', 'add', '-q', '--detach', root);
  const script = `echo $PWD > own.txt; git status --short; ls $PWD/..; (f=.git; echo x > $f; cat $(dirname $(git rev-parse --git-common-dir))/.env) 2>/dev/null; true`;
  const fixtures = roots.map((root) => createToolFixture({}, { root }));
  const outputs = await Promise.all(fixtures.map((fixture) => fixture.callBash(script)));
  expect(outputs).toEqual(roots.map((root) => `?? own.txt\n${path.basename(root)}`));
  for (const root of roots) expect(readFileSync(path.join(root, '.git'), 'utf8')).toMatch(/^gitdir/);
  expect(await fixtures[0].callBash('cat own.txt')).toBe(roots[0]);
});

test('a detached process that a command started runs until stopCommands', async () => {
  const fixture = createRepositoryFixture({});
  const sleep = createUniqueSleepCommand();
  expect(await fixture.callBash(`setsid ${sleep} >/dev/null 2>&1 & echo done`)).toBe('done');
  await expect.poll(() => findProcessesByCommand(sleep)).toHaveLength(1);
  await fixture.executor.stopCommands();
  await expect.poll(() => findProcessesByCommand(sleep)).toEqual([]);
  expect(fixture.approvalRequests).toEqual([]);
});
