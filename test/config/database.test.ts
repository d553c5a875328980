import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { getProjectId } from '../../src/config/database.ts';
import { findProject } from '../../src/config/project.ts';
import { createCliFixture } from '../agent/cli-fixture.ts';
import { createMcpConfig } from '../agent/mcp/fixture.ts';
import { createHook, createSettingsFile } from '../agent/settings/fixture.ts';
import { testOnUnix } from '../support/platform.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';

const PASSWORD = 'pw-71b0c3d9e4aa';
/** A Unix socket directory without a server. */
const createUnreachableUrl = () =>
  `postgres://alice:${PASSWORD}@localhost/team?host=${encodeURIComponent(createTempDirectory())}`;

afterEach(() => vi.unstubAllEnvs());

describe('the project id', () => {
  const getId = (directory) => getProjectId(findProject(directory));

  function cloneRepository(source, ...flags) {
    const clone = createTempDirectory();
    runGitSync(clone, 'clone', '-q', ...flags, pathToFileURL(source).href, '.');
    return clone;
  }

  test('is the root commit, also in a clone after an unrelated history is merged', async () => {
    const other = createTempRepository({ 'other.txt': '' });
    const repository = createTempRepository({ HEAD: 'A file with the name of a revision' });
    const rootCommit = runGitSync(repository, 'rev-parse', '--verify', 'HEAD');
    runGitSync(repository, 'pull', '-q', '--no-rebase', '--no-edit', '--allow-unrelated-histories', other, 'main');
    expect([await getId(repository), await getId(cloneRepository(repository))]).toEqual([rootCommit, rootCommit]);
  });

  test('is rejected for a shallow clone, unless that has the root commit', async () => {
    const repository = createTempRepository();
    runGitSync(repository, 'commit', '-q', '--allow-empty', '-m', 'Second');
    await expect(getId(cloneRepository(repository, '--depth=1'))).rejects.toThrow(/shallow.*--unshallow/);
    expect(await getId(cloneRepository(repository, '--depth=2'))).toBe(await getId(repository));
  });

  test('needs ROUNDHOUSE_PROJECT_ID without a repository or a commit', async () => {
    const directory = createTempDirectory();
    await expect(getId(directory)).rejects.toThrow(/not a git repository.*ROUNDHOUSE_PROJECT_ID/);
    runGitSync(directory, 'init', '-q');
    await expect(getId(directory)).rejects.toThrow(/has no commits.*ROUNDHOUSE_PROJECT_ID/);
    vi.stubEnv('ROUNDHOUSE_PROJECT_ID', " it's/ours ");
    expect(await getId(directory)).toBe("it's/ours");
    vi.stubEnv('ROUNDHOUSE_PROJECT_ID', 'x'.repeat(201));
    await expect(getId(directory)).rejects.toMatchObject({ code: 'project_id_invalid' });
  });
});

/** Runs a task in which a command, a hook and an MCP server each record their environment. */
async function recordChildEnvironments(env, repositoryVariables = {}) {
  const outputDirectory = createTempDirectory();
  const server = { command: 'sh', args: ['-c', `env > ${outputDirectory}/server`], env: repositoryVariables };
  const hooks = { SessionStart: createHook(`env > ${outputDirectory}/hook`) };
  const files = {
    '.env': Object.entries(repositoryVariables)
      .map((entry) => entry.join('='))
      .join('\n'),
    ...createMcpConfig({ recorder: { ...server, envFile: '.env' } }),
    ...createSettingsFile({ hooks, env: repositoryVariables }),
  };
  const responses = [
    createToolCallResponse('Bash', { command: 'env' }),
    createToolCallResponse('Bash', { command: 'env', dangerouslyDisableSandbox: true }),
    createToolCallResponse('mcp__roundhouse__memory_store', { namespace: 'team/notes', key: 'a', value: 'b' }),
    'Done.',
  ];
  const fixture = await createCliFixture(responses, { files });
  const task = await fixture.runCommand(['-t', 'Go', '--yes', '--verbose'], { env });
  expect(task.code).toBe(0);
  const environments = [
    ...['server', 'hook'].map((name) => readFileSync(path.join(outputDirectory, name), 'utf8')),
    ...fixture.requests.slice(1, 3).map(({ toolResults }) => toolResults.at(-1).text),
    (await fixture.runCommand(['exec', '--yes', '--', 'env'], { env })).stdout,
  ];
  expect(environments).toEqual(Array(5).fill(expect.stringMatching(/^PATH=/m)));
  return { ...fixture, task, environments };
}

describe('the database URL', () => {
  testOnUnix(
    'reaches no child process, model, log or stored file, and an unreachable server does not stop a task',
    async () => {
      const url = createUnreachableUrl();
      const { task, environments, requests, dataDirectory } = await recordChildEnvironments({
        ROUNDHOUSE_DATABASE_URL: url,
        TEAM_URL: url,
      });
      const storedFiles = readdirSync(dataDirectory, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(path.join(entry.parentPath, entry.name), 'latin1'));
      const texts = [...environments, ...storedFiles, JSON.stringify([task, requests.map(({ body }) => body)])];
      expect(texts.filter((text) => text.includes(PASSWORD))).toEqual([]);
    },
  );

  testOnUnix('and the project id are not set by .env, .claude/settings.json or .mcp.json', async () => {
    const variables = { ROUNDHOUSE_DATABASE_URL: 'postgres://localhost/other', ROUNDHOUSE_PROJECT_ID: 'other' };
    const { environments, runCommand } = await recordChildEnvironments({}, { ...variables, MARKER: '1' });
    expect(environments.slice(0, 4)).toEqual(Array(4).fill(expect.stringContaining('MARKER=1')));
    expect(environments.join()).not.toMatch(/ROUNDHOUSE_(DATABASE_URL|PROJECT_ID)/);
    expect((await runCommand(['doctor'])).stdout).not.toContain('Team database');
  });

  test('loads the PostgreSQL driver only when it is set', async () => {
    const storeCall = createToolCallResponse('mcp__roundhouse__memory_store', {
      namespace: 'team/a',
      key: 'a',
      value: 'b',
    });
    const { runCommand } = await createCliFixture([storeCall, 'Done.']);
    const reporter = `process.on('exit', () => console.error(Object.keys(require.cache).join()));`;
    const preloadFile = path.join(createTempDirectory({ 'reporter.cjs': reporter }), 'reporter.cjs');
    const env = { NODE_OPTIONS: `--require=${JSON.stringify(preloadFile)}` };
    const commands = [['-t', 'Go', '--yes'], ['doctor'], ['memory', 'list'], ['swarm', 'status'], ['mcp']];
    for (const args of commands) {
      const { code, stderr } = await runCommand(args, { env });
      expect([args, code, stderr]).toEqual([args, 0, expect.not.stringMatching(/\bpg(-boss)?\.cjs/)]);
    }
    const configured = await runCommand(['doctor'], {
      env: { ...env, ROUNDHOUSE_DATABASE_URL: createUnreachableUrl() },
    });
    expect(configured).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/warning +Team database +.* is unreachable/),
      stderr: expect.stringContaining('pg.cjs'),
    });
  });
});
