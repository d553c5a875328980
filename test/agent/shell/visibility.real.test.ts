import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempDirectory, writeFiles } from '../../support/temporary-directory.ts';
import { createCliFixture } from '../cli-fixture.ts';
import { createToolFixture, getRejectionMessage } from '../tools/fixture.ts';
import { createHomeFixture } from './fixture.ts';

const PRIVATE_FILES = {
  'code/other/.env': 'MARK sibling',
  'code/other/notes.txt': 'MARK sibling notes',
  '.my.cnf': 'MARK mysql',
  '.psql_history': 'MARK history',
  '.config/browser/Login Data': 'MARK logins',
  '.local/share/app/state': 'MARK state',
  'Documents/tax.txt': 'MARK tax',
};

test('grep -r of the home directory or the parent directory finds only the workspace, without a prompt', async () => {
  const fixture = createHomeFixture({ files: { 'a.txt': 'MARK own' }, homeFiles: PRIVATE_FILES });
  for (const command of ['grep -rhs MARK ~', 'grep -rh MARK ..', 'touch x; grep -rhs MARK ~ ..']) {
    const output = await fixture.getOutput(command);
    expect([...new Set(output.match(/MARK.*/g))], command).toEqual(['MARK own']);
    expect(output).toContain('the sandbox shows only the workspace and tools');
  }
  expect(fixture.takeTitles()).toEqual([]);
});

test('programs on the PATH run with their install roots, whose credentials and neighbours are hidden', async () => {
  const fixture = createHomeFixture({
    homeFiles: {
      ...PRIVATE_FILES,
      'tools/kit/bin/kit': '#!/bin/sh\ncat "$(dirname "$0")/../share/data"',
      'tools/kit/share/data': 'kit data\n',
      'tools/kit/credentials.toml': 'MARK kit',
      'tools/kit/conf/config.yml': 'colour: red\naccess_token: MARK\n',
      '.local/share/linked/bin/linked': '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../data"',
      '.local/share/linked/data': 'linked data\n',
      '.local/bin/plain': '#!/bin/sh\necho plain',
      '.npmrc': 'fund=false\n//registry.example/:_authToken=MARK\n',
      '.m2/settings.xml': '<url>https://mirror.example</url><password>MARK</password>',
    },
    env: { PATH: `~/tools/kit/bin:~/.local/bin:~:~/.config:${process.env.PATH}` },
  });
  symlinkSync('../share/linked/bin/linked', `${fixture.home}/.local/bin/linked`);
  expect(await fixture.callBash('kit; linked; plain')).toBe('kit data\nlinked data\nplain');
  const output = await fixture.getOutput('grep -rhs -e MARK -e colour -e fund -e mirror ~');
  expect(output).not.toContain('MARK');
  for (const setting of ['colour: red', 'fund=false', 'https://mirror.example']) expect(output).toContain(setting);
  expect(fixture.takeTitles()).toEqual([]);
});

test("git's configuration is shown without tokens, and a committed secret file is not shown in diffs", async () => {
  const fixture = createHomeFixture({
    files: { '.env': 'KEY=MARK\n', '.env.example': 'KEY=example\n' },
    homeFiles: {
      '.gitconfig': '[user]\nname = Ada\nemail = a@b.c\n[include]\npath = dotfiles/git\n',
      'dotfiles/git': '[alias]\nst = status\n[http]\nextraHeader = Authorization: Bearer MARK\n',
    },
  });
  fixture.runGit('remote', 'add', 'origin', 'https://ada:MARK@example.com/app.git');
  fixture.runGit('remote', 'add', 'backup', 'https://MARK@example.com/backup.git');
  const output = await fixture.callBash('git remote -v; git config -l; cat .git/config; git log -p; git grep KEY HEAD');
  expect(output).not.toContain('MARK');
  for (const text of ['https://example.com/app.git', 'user.name=Ada', 'alias.st=status', '+KEY=example']) {
    expect(output).toContain(text);
  }
  expect(fixture.takeTitles()).toEqual([]);
  expect(await getRejectionMessage(fixture.callRead('.git/config'))).toMatch(/^Refused.*secrets/);
  expect(await getRejectionMessage(fixture.callTool('Grep', { pattern: 'url', path: '.git' }))).toMatch(/^Refused/);
});

test('a token in a remote URL is redacted from the output of an unsandboxed command', async () => {
  const fixture = createHomeFixture({ decision: 'once' });
  fixture.runGit('remote', 'add', 'origin', 'https://ada:made-up-token-1@example.com/app.git');
  expect(await fixture.callBash('git remote get-url origin', { unsandboxed: true })).toBe(
    'https://[redacted]@example.com/app.git',
  );
});

test.each([false, true])(
  'env shows settings but no secret, judged by name or value (unsandboxed: %s)',
  async (unsandboxed) => {
    const secrets = {
      PGPASSWORD: 'MARK',
      MYSQL_PWD: 'MARK',
      DB_PASS: 'MARK',
      STRIPE_KEY: 'MARK',
      GITHUB_PAT: 'MARK',
      DATABASE_URL: 'postgres://app:MARK@localhost/app',
      PIP_INDEX_URL: 'https://MARK@pypi.example/simple',
      MAVEN_OPTS: '-Drepo.password=MARK',
      CARGO_REGISTRY_TOKEN: 'MARK',
      UNKNOWN: 'MARK',
    };
    const settings = { NODE_ENV: 'qa', RUSTFLAGS: '-D warnings', PORT: '3000', REDIS_URL: 'redis://localhost:6379/0' };
    const fixture = createHomeFixture({ env: { ...secrets, ...settings }, decision: 'once' });
    const output = await fixture.callBash('env; cat /proc/$$/environ', { unsandboxed });
    expect(output).not.toContain('MARK');
    for (const [name, value] of Object.entries(settings)) expect(output).toContain(`${name}=${value}`);
  },
);

test('settings add a readable path without its secrets, a writable path and a variable', async () => {
  const fixture = createHomeFixture({
    homeFiles: { 'data/rows.csv': 'rows\n', 'data/deep/.env': 'MARK' },
    env: { APP_NAME: 'shop' },
    settings: { sandboxReadPaths: ['~/data'], sandboxWritePaths: ['~/output'], sandboxVariables: ['APP_*'] },
  });
  expect(await fixture.callBash('echo $APP_NAME > ~/output/name; grep -rhs "" ~/data; true')).toBe('rows');
  expect(readFileSync(`${fixture.home}/output/name`, 'utf8')).toBe('shop\n');
  expect(await fixture.callRead('~/data/rows.csv')).toBe('1\trows');
  expect(fixture.takeTitles()).toEqual([]);
});

test('a workspace inside a repository, or behind a symlink, sees the repository read-only', async () => {
  const { root, home } = createHomeFixture({
    files: { 'packages/top.txt': 'top\n', 'packages/sub/a.txt': '' },
    homeFiles: PRIVATE_FILES,
  });
  const link = `${createTempDirectory()}/link`;
  symlinkSync(`${root}/packages/sub`, link);
  const fixture = createToolFixture({}, { root: link });
  expect(await fixture.callBash('cat ../top.txt; git log --format=%s')).toBe('top\nStart');
  await getRejectionMessage(fixture.callBash('f=../top.txt; echo > $f'));
  expect(readFileSync(`${home}/code/app/packages/top.txt`, 'utf8')).toBe('top\n');
});

test('reading a system header needs no approval', async () => {
  const fixture = createHomeFixture();
  expect(await fixture.callRead('/usr/include/stdio.h', { limit: 1 })).toMatch(/^1\t/);
  expect(fixture.takeTitles()).toEqual([]);
});

test('git status and git add run a clean filter that writes to .git/lfs/tmp', async () => {
  const fixture = createHomeFixture({ files: { '.gitattributes': '*.bin filter=store\n', 'a.bin': 'a' } });
  mkdirSync(fixture.resolvePath('.git/lfs/tmp'), { recursive: true });
  fixture.runGit('config', 'filter.store.clean', 'tee .git/lfs/tmp/file');
  fixture.runGit('config', 'filter.store.required', 'true');
  writeFiles(fixture.root, { 'a.bin': 'b' });
  expect(await fixture.callBash('git status --short')).toBe(' M a.bin');
  await fixture.callBash('git add a.bin');
  expect(fixture.readFile('.git/lfs/tmp/file')).toBe('b');
});

test('--yes denies an offer to expose a hidden path or to connect, and approves a request by name', async () => {
  const marker = `${createTempDirectory()}/escaped`;
  const callBash = (command, parameters) => createToolCallResponse('Bash', { command, ...parameters });
  const fixture = await createCliFixture(
    [
      callBash('cat ~/notes.txt'),
      callBash('sh read.sh'),
      callBash('sh fail.sh'),
      callBash('sh read.sh', { allow: ['read:~/notes.txt'] }),
      'Done.',
    ],
    {
      files: { 'read.sh': 'cat ~/notes.txt', 'fail.sh': `touch ${marker} 2>/dev/null; echo ECONNREFUSED; exit 1` },
      userFiles: { 'notes.txt': 'MARK' },
    },
  );
  expect(await fixture.runCommand(['--yes', '--task', 'Go'])).toMatchObject({ code: 0 });
  expect(fixture.getToolResults().map(({ text }) => text.includes('MARK'))).toEqual([false, false, false, true]);
  expect(existsSync(marker)).toBe(false);
});

test('under --yes, a script deletes small ignored files, which undo restores, but not a large one', async () => {
  const files = { '.gitignore': 'data\n', 'clean.sh': 'rm -r data/*' };
  const fixture = await createCliFixture([createToolCallResponse('Bash', { command: 'sh clean.sh' }), 'Done.'], {
    files,
  });
  writeFiles(fixture.cwd, { 'data/small.db': 'small', 'data/large.db': 'large' });
  truncateSync(`${fixture.cwd}/data/large.db`, 21 << 20);
  await fixture.runCommand(['--yes', '--task', 'Go']);
  expect(fixture.getToolResults()[0].text).toMatch(/Refused.*large\.db, which is too large for a checkpoint/);
  expect(readdirSync(`${fixture.cwd}/data`)).toEqual(['large.db']);
  await fixture.runCommand(['undo', '--yes']);
  expect(fixture.readFile('data/small.db')).toBe('small');
});

test("a skill's directory is shown without its secret files", async () => {
  const skill = createTempDirectory({ 'run.sh': 'echo skill', 'deep/.env': 'MARK' });
  const fixture = createHomeFixture({ readableDirectories: [skill] });
  expect(await fixture.callBash(`sh ${skill}/run.sh; grep -rs MARK ${skill}; true`)).toBe('skill');
});
