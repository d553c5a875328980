import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { recordConsent } from '../../../src/config/consent.ts';
import { findProject } from '../../../src/config/project.ts';
import { getDataPath } from '../../../src/util/paths.ts';
import { runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { createToolFixture, getRejectionMessage, startWebServer } from '../tools/fixture.ts';
import { createHomeFixture } from './fixture.ts';

const toOffer = (phrase) => `The sandbox blocked this command. Let it ${phrase}, and run it again?`;
/** Prints what a command can reach beyond the default sandbox. */
const PROBE_SCRIPT = 'cat ~/notes.txt 2>/dev/null; touch .git/probe 2>/dev/null && echo wrote git; echo probed';

describe('offers', () => {
  test('a script that lacks a file, a directory, a variable or Unix sockets is offered exactly that', async () => {
    const fixture = createHomeFixture({
      decision: 'once',
      env: { APP_NAME: 'shop' },
      homeFiles: { 'notes.txt': 'notes', 'other.txt': 'MARK', '.cache/other/file': 'MARK' },
      files: {
        'read.sh': 'cat ~/notes.txt || exit; cat ~/other.txt 2>/dev/null; true',
        'write.sh': 'mkdir -p ~/.cache/tool && echo cached > ~/.cache/tool/file && ls ~/.cache/',
        'variable.sh': `echo \${APP_NAME:?}`,
        'socket.js': "require('net').createServer().listen(process.env.TMPDIR + '/s', () => process.exit())",
      },
    });
    expect(await fixture.callBash('sh read.sh')).toMatch(/^notes\n\[/);
    expect(await fixture.callBash('sh write.sh')).toMatch(/^tool\n\[/);
    expect(await fixture.callBash('sh variable.sh')).toMatch(/^shop\n\[/);
    await fixture.callBash('node socket.js');
    expect(fixture.approvalRequests.map(({ requiresUser }) => requiresUser)).toEqual([true, true, true, true]);
    expect(fixture.takeTitles()).toEqual(
      ['read ~/notes.txt', 'write ~/.cache/tool', 'use the variable APP_NAME', 'use Unix sockets'].map(toOffer),
    );
    expect(readFileSync(`${fixture.home}/.cache/tool/file`, 'utf8')).toBe('cached\n');
  });

  test('a test that only prints sandbox errors gets no offer, and runs once', async () => {
    const script = 'echo run >> log; echo "ECONNREFUSED EROFS: read-only file system EPERM"; exit 1';
    const fixture = createHomeFixture({ decision: 'once', files: { 'test.sh': script } });
    await getRejectionMessage(fixture.callBash('sh test.sh'));
    expect(fixture.takeTitles()).toEqual([]);
    expect(fixture.readFile('log')).toBe('run\n');
  });

  test('a redirection to a new outside file exposes only that file, which stays readable', async () => {
    const fixture = createHomeFixture({ decision: 'once', homeFiles: { 'notes.txt': 'MARK' } });
    await fixture.callBash('(echo list; grep -rs MARK ~) > ~/list.txt; true');
    expect(await fixture.callBash('cat ~/list.txt')).toBe('list');
    expect(fixture.takeTitles()).toEqual(['Let this command write ~/list.txt?']);
  });

  test('an allowed host is reached through the proxy, and any other is offered', async () => {
    const server = await startWebServer((_, response) => response.end('page'));
    const { port } = new URL(server.url);
    const fixture = createHomeFixture({ settings: { sandboxHosts: ['localhost'] } });
    const curl = "curl -sSf --noproxy ''";
    expect(await fixture.callBash(`${curl} http://localhost:${port}; ${curl} -p http://localhost:${port}`)).toBe(
      'pagepage',
    );
    await getRejectionMessage(fixture.callBash(`u=http://other.invalid:${port}; curl -sSf $u`));
    expect(fixture.takeTitles()).toEqual([toOffer(`connect to other.invalid:${port}`)]);
  });
});

describe('git', () => {
  test('commands that only add need no approval, and run no hook', async () => {
    const fixture = createHomeFixture({ files: { 'app/a.txt': 'a', '.env': 'A=1' } });
    writeFileSync(fixture.resolvePath('.git/hooks/post-checkout'), '#!/bin/sh\ntouch hooked', { mode: 0o755 });
    await fixture.callBash('echo b > b.txt && git add -A && git checkout -b topic && git tag v1 && git branch copy');
    await fixture.callBash(`cd app && git mv a.txt c.txt && cat > d.txt <<E\nd\nE\ngit add d.txt`);
    expect(fixture.takeTitles()).toEqual([]);
    expect(fixture.runGit('status', '--short', '--branch')).toBe(
      '## topic\nR  app/a.txt -> app/c.txt\nA  app/d.txt\nA  b.txt',
    );
  });

  test.each([{}, { '.env': 'A=1' }])(
    'git add -A asks before it stages a new or changed .env (committed: %j)',
    async (files) => {
      const fixture = createHomeFixture({ files: { 'a.txt': 'a', ...files } });
      writeFiles(fixture.root, { '.env': 'A=MARK' });
      expect(await fixture.getOutput('git add -A; git diff --cached')).not.toContain('MARK');
      expect(fixture.runGit('diff', '--cached', '--text')).not.toContain('MARK');
      expect(fixture.takeTitles()).toEqual([toOffer('read ~/code/app/.env')]);
      fixture.decision = 'once';
      await fixture.callBash('git add -A');
      expect(fixture.runGit('show', ':.env')).toBe('A=MARK');
    },
  );

  test('commands that can move a ref or change the configuration need approval', async () => {
    const fixture = createHomeFixture();
    const commands = [
      ...['git commit -am x', 'git checkout -B main', 'git branch -f main HEAD', 'git tag v1 -f', 'git tag -d v1'],
      ...[
        'git stash',
        'git reset HEAD~1',
        'git config core.pager x',
        'git -c core.fsmonitor=x add .',
        'git add . | sh',
      ],
    ];
    for (const command of commands) expect(await fixture.getOutput(command), command).toMatch(/^Refused/);
  });

  test('"always" for git stash && sh probe.sh lets git stash write to .git, and gives the script nothing', async () => {
    const fixture = createHomeFixture({
      decision: 'always',
      files: { 'a.txt': 'a', 'probe.sh': PROBE_SCRIPT },
      homeFiles: { 'notes.txt': 'MARK' },
    });
    writeFiles(fixture.root, { 'a.txt': 'changed' });
    expect(await fixture.callBash('git stash -q && sh probe.sh')).toBe('probed');
    expect(fixture.approvalRequests.pop().always).toBe(
      "commands that start with git stash to change git's refs and index",
    );
    fixture.decision = DENIAL;
    expect(await fixture.callBash('sh probe.sh; git stash pop -q || echo failed')).toBe('probed');
    expect(fixture.readFile('a.txt')).toBe('changed');
    expect(fixture.takeTitles()).toEqual([]);
  });

  test('a line that shares one shell names each program that gets the capability, and "always" holds for that line only', async () => {
    const fixture = createHomeFixture({ decision: 'always', files: { 'env.sh': 'NAME=first' } });
    const command = 'source env.sh; git commit -q --allow-empty -m "$NAME"';
    await fixture.callBash(command);
    expect(fixture.approvalRequests.pop()).toMatchObject({
      reason: expect.stringMatching(/This applies to each of: source.*, git commit\.$/),
      always: "this exact command line to change git's refs and index",
    });
    fixture.decision = DENIAL;
    await fixture.callBash(command);
    for (const other of [`${command}; true`, 'git commit --allow-empty -m x'])
      expect(await fixture.getOutput(other)).toMatch(/^Refused/);
    expect(await fixture.getOutput(command, { unsandboxed: true })).toMatch(/^Refused/);
    expect(fixture.approvalRequests.pop().always).toBeUndefined();
    expect(fixture.runGit('log', '--format=%s')).toBe('first\nfirst\nStart');
  });

  test("an approved commit's hook cannot read the home directory or change hooks and configuration", async () => {
    const fixture = createHomeFixture({ decision: 'once', homeFiles: { 'notes.txt': 'MARK' } });
    const hook = '#!/bin/sh\n(cat ~/notes.txt; echo x >> .git/config; touch .git/hooks/new; echo hook ran) 2>/dev/null';
    writeFileSync(fixture.resolvePath('.git/hooks/pre-commit'), hook, { mode: 0o755 });
    const config = fixture.readFile('.git/config');
    expect(await fixture.callBash('git commit -q --allow-empty -m "$(cat <<E\nSecond\nE\n)"')).toBe('hook ran');
    expect(fixture.runGit('log', '-1', '--format=%an %s')).toBe('Ada Second');
    expect(fixture.readFile('.git/config')).toBe(config);
    expect(readdirSync(fixture.resolvePath('.git/hooks'))).not.toContain('new');
  });

  test('an approved stash replaces tracked secret and auto-executed files', async () => {
    const files = { '.env': 'A=1', '.vscode/settings.json': '{}' };
    const fixture = createHomeFixture({ decision: 'once', files });
    writeFiles(fixture.root, { '.env': 'A=2', '.vscode/settings.json': '[]' });
    await fixture.callBash('git stash');
    expect(Object.keys(files).map((name) => fixture.readFile(name))).toEqual(Object.values(files));
  });

  test('a prefix approval of 0.1.0 covers what the prefix is known to need, inside the sandbox', async () => {
    const fixture = createHomeFixture({ files: { 'probe.sh': PROBE_SCRIPT }, homeFiles: { 'notes.txt': 'MARK' } });
    for (const prefix of ['git commit', 'sh probe.sh'])
      recordConsent(findProject(fixture.root), ['always', `command ${prefix}`], '');
    expect(await fixture.callBash('git commit -q --allow-empty -m x && sh probe.sh')).toBe('probed');
    expect(fixture.takeTitles()).toEqual([]);
    expect(await fixture.getOutput('sh probe.sh', { unsandboxed: true })).toMatch(/^Refused/);
  });

  test("with every request approved, a worker cannot change the user's checkout, stash or refs", async () => {
    const user = createHomeFixture({ files: { 'a.txt': 'a', '.gitignore': 'node_modules\n' } });
    writeFiles(user.root, { 'node_modules/dep/index.js': 'dep', 'a.txt': 'stashed' });
    user.runGit('stash');
    const root = getDataPath('worktrees', 'isolated');
    user.runGit('worktree', 'add', '-q', '--detach', root);
    const refs = user.runGit('for-each-ref');
    const worker = createToolFixture({}, { root, project: findProject(user.root), isWorker: true, decision: 'once' });
    const dependency = user.resolvePath('node_modules/dep/index.js');
    const commands = [
      ...[
        `sed -i s/dep/x/ ${dependency}`,
        `echo > ${user.root}/a.txt`,
        'git stash pop',
        'git update-ref -d refs/stash',
      ],
      ...['git tag v1', 'git branch -D main', 'git config user.name x', 'git update-ref refs/heads/new HEAD'],
    ];
    for (const command of commands) {
      for (const unsandboxed of [false, true]) await getRejectionMessage(worker.callBash(command, { unsandboxed }));
    }
    await worker.callBash('echo b > b.txt && git add b.txt && git commit -qm own');
    expect(user.runGit('for-each-ref')).toBe(refs);
    expect([user.readFile('a.txt'), readFileSync(dependency, 'utf8')]).toEqual(['a', 'dep']);
  });
});

describe('auto-executed files and background commands', () => {
  test('a clone and an .envrc that the user creates during a command are left alone', async () => {
    const fixture = createHomeFixture();
    const command = fixture.callBash('mkdir -p vendor; touch started; until [ -f .envrc ]; do sleep 0.02; done');
    await expect.poll(() => existsSync(fixture.resolvePath('started'))).toBe(true);
    runGitSync(fixture.root, 'clone', '-q', '.', 'vendor/lib');
    writeFiles(fixture.root, { '.envrc': 'mine' });
    await command;
    expect(fixture.readFile('.envrc')).toBe('mine');
    expect(existsSync(fixture.resolvePath('vendor/lib/.git'))).toBe(true);
    expect(fixture.takeTitles()).toEqual([]);
  });

  test('renaming a directory that contains .vscode needs no approval, and a new .vscode at the old path does', async () => {
    const fixture = createHomeFixture({ files: { 'app/.vscode/tasks.json': 'mine' } });
    const script = 'mv app web; d=app/.vscode; mkdir -p $d; echo {} > $d/tasks.json';
    expect(await fixture.getOutput(script)).toMatch(/Refused: creating app\/\.vscode needs/);
    expect(fixture.readFile('web/.vscode/tasks.json')).toBe('mine');
  });

  test("a background command's .mcp.json is removed while it runs, and the user's .envrc stays", async () => {
    const script = 'until [ -f .envrc ]; do sleep 0.02; done; echo {} > .mcp.json; touch created; sleep 60';
    const fixture = createHomeFixture({ files: { 'serve.sh': script } });
    await fixture.callBash('sh serve.sh', { run_in_background: true });
    writeFiles(fixture.root, { '.envrc': 'mine' });
    await expect.poll(() => readdirSync(fixture.root).filter((name) => /created|mcp/.test(name))).toEqual(['created']);
    expect(await fixture.callTool('BashOutput', { id: 1, kill: true })).toMatch(/Refused: creating \.mcp\.json/);
    expect(fixture.readFile('.envrc')).toBe('mine');
  });

  test('with Unix sockets, a protected name that appears during a background command stays only if it is approved', async () => {
    const script = 'until [ -f go ]; do sleep 0.02; done; mkdir app; echo {} > app/.mcp.json; sleep 60';
    const settings = { sandboxUnixSockets: true };
    const fixture = createHomeFixture({ files: { 'serve.sh': script }, settings, decision: 'once' });
    await fixture.callBash('sh serve.sh', { run_in_background: true });
    writeFiles(fixture.root, { '.envrc': 'mine' });
    await expect.poll(() => fixture.approvalRequests).toHaveLength(1);
    fixture.decision = DENIAL;
    writeFiles(fixture.root, { go: '' });
    await expect.poll(() => fixture.approvalRequests).toHaveLength(2);
    await expect.poll(() => readdirSync(fixture.resolvePath('app'))).toEqual([]);
    expect(fixture.takeTitles()[1]).toContain('Keep app/.mcp.json');
    expect(fixture.readFile('.envrc')).toBe('mine');
  });

  test("ps lists the background commands, and WebFetch reaches the agent's own server without approval", async () => {
    const script = `require('http').createServer((_, response) => response.end('own')).listen(0, '127.0.0.1', function () {
      require('fs').writeFileSync('port', String(this.address().port));
    });`;
    const fixture = createHomeFixture({ files: { 'serve.js': script } });
    await fixture.callBash('node serve.js', { run_in_background: true });
    expect(await fixture.callBash('until [ -s port ]; do sleep 0.05; done; ps aux')).toContain(
      'id 1 is running: node serve.js',
    );
    expect(await fixture.callTool('WebFetch', { url: `http://localhost:${fixture.readFile('port')}/` })).toBe('own');
    expect(fixture.takeTitles()).toEqual([]);
  });
});
