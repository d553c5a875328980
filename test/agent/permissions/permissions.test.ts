import { mkdirSync, readdirSync, symlinkSync, truncateSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { getDataPath } from '../../../src/util/paths.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';
import { createToolFixture, getRejectionMessage } from '../tools/fixture.ts';

vi.mock('../../../src/agent/shell/sandbox-probe.ts', () => ({ probeSandbox: async () => ({ available: false }) }));

function createProjectFixture(options) {
  const root = createTempRepository({
    'a.txt': 'a\n',
    'b.txt': 'b\n',
    'app/c.txt': 'c\n',
    '.gitignore': '.env\ndata/\n',
  });
  const outside = createTempDirectory({ 'o.txt': 'outside' });
  writeFiles(root, { '.env': 'SECRET', 'data/db': 'ignored data', 'odd/-delete': '' });
  symlinkSync(outside, `${root}/link`);
  symlinkSync(`${outside}/new`, `${root}/dangling`);
  symlinkSync('.env', `${root}/env-link`);
  symlinkSync('.git/hooks', `${root}/hooks`);
  return Object.assign(createToolFixture({}, { root, ...options }), { outside });
}

/** Returns the commands that request approval. The fixture denies each request, so those commands never run. */
async function filterNeedingApproval(fixture, commands) {
  const commandsNeedingApproval = [];
  for (const command of commands) {
    fixture.approvalRequests.length = 0;
    await fixture.callBash(command).catch(() => {});
    if (fixture.approvalRequests.length > 0) commandsNeedingApproval.push(command);
  }
  return commandsNeedingApproval;
}

describe('file access', () => {
  test('reading and writing non-secret files in any root needs no approval', async () => {
    const roots = [createTempDirectory({ '.env.example': 'A=' }), createTempDirectory()];
    const fixture = createToolFixture({}, { root: roots[0], roots });
    await fixture.callRead('.env.example');
    for (const file of ['..name', '.github/ci.yml', `${roots[1]}/deep/a`]) await fixture.callWrite(file, 'x');
    expect(fixture.approvalRequests).toEqual([]);
  });

  test('reading a secret file or a file outside the workspace needs approval, also through a symlink', async () => {
    const fixture = createProjectFixture();
    const files = ['.env', 'env-link', 'link/o.txt', `${fixture.outside}/o.txt`, getDataPath('settings.json')];
    for (const file of files) expect(await getRejectionMessage(fixture.callRead(file)), file).toMatch(/^Refused/);
    expect(await getRejectionMessage(fixture.callEdit('.env', 'SECRE', 'x'))).not.toContain('SECRET');
  });

  test('writing an outside, secret or auto-executed path needs approval, without an "always" option', async () => {
    const fixture = createProjectFixture();
    const files = [
      'link/new',
      'dangling',
      `${fixture.root}-sibling`,
      '.env.local',
      '.git/hooks/pre-commit',
      'hooks/pre-push',
      '.vscode/tasks.json',
      'app/.VSCode/x',
      '.mcp.json',
      '.claude/settings.json',
      'a.code-workspace',
    ];
    for (const file of files) expect(await getRejectionMessage(fixture.callWrite(file, 'x')), file).toMatch(/^Refused/);
    expect(readdirSync(fixture.outside)).toEqual(['o.txt']);
    expect(fixture.approvalRequests.filter(({ always }) => always !== undefined)).toEqual([]);
  });

  test('"always" for an outside directory covers its subdirectories but not its secret files', async () => {
    const fixture = createProjectFixture({ decision: 'always' });
    writeFiles(fixture.outside, { 'sub/p.txt': 'p', '.env': 'SECRET' });
    await fixture.callRead('link/o.txt');
    fixture.decision = DENIAL;
    expect(await fixture.callRead('link/sub/p.txt')).toBe('1\tp');
    await getRejectionMessage(fixture.callRead('link/.env'));
  });

  test('a root inside the data directory is accessible, and its sibling directories are not', async () => {
    const root = getDataPath('worktrees', 'one');
    mkdirSync(root, { recursive: true });
    const fixture = createToolFixture({}, { root });
    await fixture.callWrite('a', 'needle');
    expect(await fixture.callTool('Grep', { pattern: 'needle' })).toBe('a:1:needle');
    expect(await getRejectionMessage(fixture.callRead('../two/a'))).toMatch(/secrets/);
  });
});

describe('commands without a sandbox', () => {
  test('a read-only command runs without approval or a checkpoint', async () => {
    const fixture = createProjectFixture();
    const commands = [
      ...['ls -la', 'pwd', 'cd app && cat c.txt', 'cat *.txt | sort | uniq -c | head -n 3', 'wc -l < a.txt'],
      ...['git status --short', 'git log --oneline -5', 'git diff HEAD~1..HEAD -- app 2>&1', 'git branch -a'],
      ...[
        'grep -n "/api/" a.txt 2>/dev/null',
        'grep -rn c app',
        "find . -name '*.txt'",
        "sed -n '1,5p' a.txt",
        'echo "a; b"',
        "test -f a.txt && printf '%s\\n' yes; date +%F; sha256sum a.txt",
      ],
    ];
    expect(await filterNeedingApproval(fixture, commands)).toEqual([]);
    expect(fixture.checkpointCount).toBe(0);
  });

  test('a command that may write, run code or read a secret or outside path needs approval', async () => {
    const fixture = createProjectFixture();
    const commands = [
      ...['cd app && touch x', 'cd app > x', 'ls; touch x', 'ls\ntouch x', 'ls | tee x', 'ls & touch x', 'ls >& x'],
      ...['echo $(touch x)', 'echo `touch x`', 'cat <(touch x)', 'cat <<E\n$(touch x)\nE', 'echo $((a[$(touch x)]))'],
      ...['PATH=. ls', 'ls() { touch x; }; ls', './ls', '$CMD', 'ls "', 'env touch x', 'constructor'],
      ...['printf -v PATH .; ls', 'printf %n PATH; ls', "test -v 'a[$(touch x)]'"],
      ...[
        'find . -delete',
        'find . -exec touch x ;',
        'cd odd; find . *',
        'sort -o x a.txt',
        'uniq a.txt x',
        'sed -i s/a/b/ a.txt',
        "sed -n '1w x' a.txt",
      ],
      ...[
        'git diff --output=x',
        'git -c core.pager=x log',
        'git branch new',
        'git grep --no-index S',
        'rg --pre ./x a app',
      ],
      ...[
        'cat .env',
        'cat .e*',
        'cat .{env,x}',
        'cat .e"n"v',
        'cat env-link',
        'cat < .env',
        'git show HEAD:.env',
        'grep -r S .',
        'grep -r app',
        'grep -rA 1 app',
      ],
      ...[
        'cat link/o.txt',
        'cat link/../a.txt',
        'cd link && cat o.txt',
        'cd && ls',
        'cd - && ls',
        'cd .. && ls',
        'ls ~',
        'cat $HOME/x',
      ],
    ];
    expect(await filterNeedingApproval(fixture, commands)).toEqual(commands);
  });

  test('"always" approves a command prefix in one project, but not other commands combined with it', async () => {
    const fixture = createProjectFixture({ decision: 'always' });
    await fixture.callBash('mkdir one && git add a.txt');
    expect(fixture.approvalRequests[0].always).toBe('commands that start with mkdir, or git add');
    const laterFixture = createToolFixture({}, { root: fixture.root });
    expect(
      await filterNeedingApproval(laterFixture, [
        'mkdir -p two/three',
        'cd app && git add . | tail -1',
        'CI=1 mkdir "$(echo four)"',
      ]),
    ).toEqual([]);
    const uncoveredCommands = [
      'mkdir x; touch y',
      'mkdir x > y',
      'mkdir $(touch y)',
      'mkdirs',
      'git rm a.txt',
      'git -c a=b add .',
      'mkdir link/x',
      'mkdir .vscode',
      'LD_PRELOAD=x mkdir y',
    ];
    expect(await filterNeedingApproval(laterFixture, uncoveredCommands)).toEqual(uncoveredCommands);
    expect(await filterNeedingApproval(createProjectFixture(), ['mkdir one'])).toEqual(['mkdir one']);
  });

  test('"always" is not offered if no prefix limits what the command runs', async () => {
    const fixture = createProjectFixture();
    for (const command of ['bash -c ls', 'node -e 1', 'sudo ls', 'xargs ls', 'npm run', 'touch a > b'])
      await getRejectionMessage(fixture.callBash(command));
    expect(fixture.approvalRequests.map(({ always }) => always)).toEqual(Array(6).fill(undefined));
  });

  test('a command that destroys data excluded from checkpoints needs approval, even if its prefix is approved', async () => {
    const fixture = createProjectFixture({ decision: 'always' });
    runGitSync(fixture.root, 'init', '-q', 'vendor/lib');
    truncateSync(fixture.resolvePath('data/db'), 21 << 20);
    await fixture.callBash('git clean -n; rm -f none; mv -n a.txt b.txt; true');
    fixture.decision = DENIAL;
    const commands = [
      'git clean -fdx',
      'git -C . clean -X -f',
      'rm -rf data',
      'rm data/db',
      'cd app && rm -r ../d*',
      'rm -rf .',
      'rm -rf "$X"',
      'ls | xargs rm -r',
      "sh -c 'rm -r data'",
      'find . -name db -delete',
      'find . -name data -exec rm -r {} +',
      'find . -name none -o -delete',
      'TMPDIR=.; rm -r $TMPDIR/data',
      'd=$(mktemp -d); d=data; rm -r $d',
      'rm -r $TMPDIR/../..',
      'mv -f a.txt data/db',
      'git reset --hard',
      'git push -f',
      'rm -rf vendor',
    ];
    for (const command of commands) {
      await getRejectionMessage(fixture.callBash(command));
      expect(fixture.approvalRequests.at(-1), command).toEqual(
        expect.objectContaining({ detail: command, reason: expect.stringMatching(/checkpoint|discard/) }),
      );
      expect(fixture.approvalRequests.at(-1).always).toBeUndefined();
    }
    expect(fixture.readFile('data/db').slice(0, 12)).toBe('ignored data');
    expect(fixture.readFile('a.txt')).toBe('a\n');
    expect(fixture.readFile('b.txt')).toBe('b\n');
    expect(await filterNeedingApproval(fixture, ['rm -r app', 'mv a.txt b.txt'])).toEqual([]);
    expect(readdirSync(fixture.root)).not.toContain('app');
  });
});

describe('permission modes', () => {
  test('in ask mode, every read, edit and command needs approval, despite an earlier "always"', async () => {
    const fixture = createProjectFixture({ decision: 'always' });
    await fixture.callBash('mkdir one');
    Object.assign(fixture, { mode: 'ask', decision: DENIAL });
    expect(await filterNeedingApproval(fixture, ['ls', 'mkdir two'])).toHaveLength(2);
    expect(await getRejectionMessage(fixture.callWrite('new', 'x'))).toMatch(/^Refused/);
    expect(await getRejectionMessage(fixture.callRead('a.txt'))).toMatch(/^Refused/);
    expect(await getRejectionMessage(fixture.callTool('Grep', { pattern: 'a' }))).toMatch(/^Refused/);
  });

  test('in plan mode, writes are denied without an approval request', async () => {
    const fixture = createProjectFixture({ decision: 'always' });
    await fixture.callBash('mkdir one');
    Object.assign(fixture, { mode: 'plan', approvalRequests: [] });
    expect(await fixture.callBash('cat a.txt')).toBe('a');
    for (const callTool of [
      () => fixture.callBash('mkdir two'),
      () => fixture.callWrite('new', 'x'),
      () => fixture.callEdit('a.txt', 'a', 'b'),
    ]) {
      expect(await getRejectionMessage(callTool())).toMatch(/plan/);
    }
    expect(fixture.approvalRequests).toEqual([]);
  });
});
