import path from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { loadClaudeSettings } from '../../../src/agent/settings/claude-settings.ts';
import { listApprovals, revokeApproval } from '../../../src/config/consent.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempRepository, writeFiles } from '../../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockReadCall, mockWriteCall } from '../../swarm/fixture.ts';
import { startTestSwarm } from '../../swarm/support.ts';
import { BUGGY_FILES, combineCalls, createCliFixture, READ_SUM } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createHook, createSettingsFile } from './fixture.ts';

const SECRET = 'TOP-SECRET';
const DENY_RULES = ['Read(./private/**)', 'Edit(./sum.js)', 'Bash(touch *)'];
const PRIVATE_FILES = { ...BUGGY_FILES, 'private/key.txt': SECRET };
const READ_KEY = mockReadCall('private/key.txt');
const getSentText = (requests) => requests.map(({ json }) => json).join('\n');

// The host fixture sets provider variables, which a later child process would inherit.
afterEach(() => vi.unstubAllEnvs());

describe('a file that cannot be read as written', () => {
  test.for([
    ['{\n"permissions": {\n"deny": ["Read(a)" "Read(b)"]}}', /:3: comma expected/],
    ['{\n"permissions": {\n"deny": "Read(a)"}}', /:3: permissions\.deny: .*expected array/],
    ['{"permissions": {"deny": [\n"Read(a)",\n"Read(b"]}}', /:3: permissions\.deny\.1: "Read\(b" is not a rule/],
    ['{"permissions": {"ask": [\n"Raed(a)"]}}', /:2: .*Use "Read"/],
    ['{"permissions": {"deny": [\n"WebFetch(https://a.example)"]}}', /:2: .*WebFetch\(domain:HOST\)/],
    ['{"permissions": {\n"Deny": []}}', /:2: .*Use "deny"/],
    ['{\r\n"permission": {}}', /:2: .*Use "permissions"/],
    ['{\n"deny": []}', /:2: deny: it restricts nothing/],
    ['{"permissions": {"deny": [],\n"deny": []}}', /:2: "deny" is given twice/],
    ['{"hooks": {\n"preToolUse": []}}', /:2: .*Use "PreToolUse"/],
    ['{"hooks": {"Stop": [\n{"type": "command", "command": "a"}]}}', /:2: hooks\.Stop\.0\.hooks: /],
    ['{"hooks": {"PreToolUse": [{"hooks": [],\n"matcher": "(Edit"}]}}', /:2: .*regular expression/],
    ['[]', /:1: the file: /],
    [Buffer.from('{"permissions":\n{"deny": ["Read(privé)"]}}', 'latin1'), /:2: it is not UTF-8/],
  ])('%j is a problem that names its line', ([text, expected]) => {
    const root = createTempRepository({ '.claude/settings.json': text });
    expect(loadClaudeSettings([root])).toMatchObject({ files: [], problems: [expect.stringMatching(expected)] });
  });

  test('stops a run before any request, and fails doctor', async () => {
    const { runJson, requests } = await createCliFixture([], {
      userFiles: { '.claude/settings.json': '{\n"permissions": {' },
    });
    const { code, json } = await runJson(['-t', 'Go']);
    expect([code, json.result, requests]).toEqual([1, expect.stringContaining('settings.json:2: '), []]);
    expect((await runJson(['doctor'])).json.findings).toContainEqual(
      expect.objectContaining({ name: 'Rules', status: 'problem' }),
    );
    expect((await runJson(['--list'])).json.problems).toEqual([expect.stringContaining('settings.json:2: ')]);
  });
});

describe('a deny rule', () => {
  test.for([
    ['the project', { files: { ...PRIVATE_FILES, ...createSettingsFile({ permissions: { deny: DENY_RULES } }) } }],
    [
      'the local file',
      {
        files: {
          ...PRIVATE_FILES,
          ...createSettingsFile({ permissions: { deny: DENY_RULES } }, 'settings.local.json'),
        },
      },
    ],
    ['the user', { files: PRIVATE_FILES, userFiles: createSettingsFile({ permissions: { deny: DENY_RULES } }) }],
    ['the permissions setting', { files: PRIVATE_FILES, settings: { permissions: { deny: DENY_RULES } } }],
  ])('of %s denies a read, an edit and a command under --yes', async ([, options]) => {
    const script = [READ_KEY, mockWriteCall('sum.js'), mockBashCall('touch a'), 'Done.'];
    const { runJson, requests, readFile } = await createCliFixture(script, options);
    const { json } = await runJson(['-t', 'Go', '--yes']);
    expect(json.deniedCalls.map(({ tool }) => tool)).toEqual(['Read', 'Write', 'Bash']);
    expect(getSentText(requests)).not.toContain(SECRET);
    expect(readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
    expect((await runJson(['doctor'])).json.findings).toContainEqual({
      name: 'Rules',
      status: 'ok',
      detail: expect.stringContaining('3 deny rules'),
    });
  });

  test('binds attachments, selections, instruction imports, the orientation, symbols and subagents', async () => {
    const files = {
      ...PRIVATE_FILES,
      'CLAUDE.md': 'See @private/key.txt',
      ...createSettingsFile({ permissions: { deny: DENY_RULES } }),
    };
    const script = [
      createToolCallResponse('Task', { prompt: 'Find the key' }),
      combineCalls(READ_KEY, createToolCallResponse('Grep', { pattern: 'TOP' })),
      'No key.',
      createToolCallResponse('Symbols', { operation: 'symbols', name: 'key' }),
      'Done.',
    ];
    const findSymbols = async () => [{ path: path.join(root, 'private/key.txt'), line: 1 }];
    const { startConversation, anthropic, root } = await createHostFixture(script, {
      files,
      decision: 'once',
      hostMethods: { findSymbols },
    });
    writeFiles(root, { 'private/key.txt': `${SECRET}!` });
    const attachments = [
      { path: 'private/key.txt' },
      { path: path.join(root, 'private/key.txt'), text: SECRET, startLine: 1 },
    ];
    const result = await (await startConversation()).send(
      { text: 'Go', files: attachments },
      new AbortController().signal,
    );
    expect([result.status, result.deniedCalls.length]).toEqual(['completed', 3]);
    expect(getSentText(anthropic.requests)).not.toContain(SECRET);
    expect(anthropic.requests[0].environment).not.toContain('private');
  });

  test('for an agent denies each spelling of its name, and omits it from the Task tool', async () => {
    const files = { '.claude/agents/deployer.md': '---\nname: deployer\ndescription: Deploys\n---\nDeploy.' };
    const script = [createToolCallResponse('Task', { prompt: 'Go', subagent_type: ' Deployer' }), 'Done.'];
    const { startConversation, anthropic } = await createHostFixture(script, { files });
    const result = await (await startConversation({ permissionRules: { deny: ['Agent(deployer)'] } })).sendText('Go');
    expect(anthropic.requests).toHaveLength(2);
    expect([result.status, anthropic.requests[0].json.includes('deployer')]).toEqual(['completed', false]);
  });

  test.for([
    [DENY_RULES, '.claude/settings.json', 1],
    [DENY_RULES, '.claude/settings.local.json', 1],
    [DENY_RULES, '.claude/commands/a.md', 0],
    [[], '.claude/settings.local.json', 0],
  ])('list %j makes --yes deny a write of %s %i times', async ([deny, file, expectedCount]) => {
    const script = [mockReadCall('.claude/settings.json'), mockWriteCall(file, '{}'), 'Done.'];
    const { runJson } = await createCliFixture(script, { files: createSettingsFile({ permissions: { deny } }) });
    expect((await runJson(['-t', 'Go', '--yes'])).json.deniedCalls).toHaveLength(expectedCount);
  });

  test('binds the verify command', async () => {
    const { runJson } = await createCliFixture([mockWriteCall('b.txt'), 'Done.'], {
      settings: { permissions: { deny: DENY_RULES } },
    });
    const { json } = await runJson(['-t', 'Go', '--yes', '--verify', 'touch a']);
    expect(json).toMatchObject({ status: 'failed', result: expect.stringContaining('the deny rule Bash(touch *)') });
  });

  test('for a whole tool removes it from the declarations', async () => {
    const { startConversation, anthropic } = await createHostFixture([mockBashCall('ls'), 'Done.']);
    const result = await (await startConversation({ permissionRules: { deny: ['Bash', 'WebFetch'] } })).sendText('Go');
    expect(anthropic.requests[0].toolNames.filter((name) => /Bash|WebFetch|Read/.test(name))).toEqual(['Read']);
    expect(result.deniedCalls).toMatchObject([{ tool: 'Bash' }]);
  });

  test("binds a swarm worker and its verify command, by a path in the user's checkout too, and its hooks run", async () => {
    const workerScript = [
      READ_KEY,
      mockReadCall('other.txt'),
      mockBashCall('cat private/key.txt'),
      mockWriteCall('a.txt', 'lower'),
    ];
    const swarm = await startTestSwarm(
      { plan: JSON.stringify(createPlan('a')), a: workerScript },
      { server: false, files: { 'private/key.txt': SECRET, 'other.txt': SECRET, '.gitignore': '.claude\n' } },
    );
    const root = swarm.directory;
    const hooks = { PostToolUse: createHook('echo UPPER > a.txt', 'Write') };
    writeFiles(
      root,
      createSettingsFile(
        { permissions: { deny: [...DENY_RULES, `Read(/${root}/other.txt)`] }, hooks },
        'settings.local.json',
      ),
    );
    const { stderr } = await swarm.runSwarmCli('--task', 'Job', '--yes', '--accept');
    expect(stderr).toContain('Accepted: 1 file changed');
    expect(getSentText(swarm.fake.requests)).not.toContain(SECRET);
    expect(swarm.readFile('a.txt')).toBe('UPPER\n');
    const { stdout } = await swarm.runSwarmCli('--task', 'Job', '--yes', '--verify', 'touch a');
    expect(stdout).toContain('the deny rule Bash(touch *)');
  });
});

describe("a repository's settings", () => {
  const settings = {
    permissions: { deny: DENY_RULES, allow: ['Read(./sum.js)'] },
    hooks: { UserPromptSubmit: createHook('sh "$CLAUDE_PROJECT_DIR"/hook.sh') },
  };
  const files = { ...PRIVATE_FILES, 'hook.sh': 'echo from-hook', ...createSettingsFile(settings) };

  test('that are not approved apply only their restrictions', async () => {
    const script = [READ_KEY, READ_SUM, 'Done.'];
    const { startConversation, anthropic, approvalRequests } = await createHostFixture(script, {
      files,
      decision: DENIAL,
      permissionMode: 'ask',
    });
    const { deniedCalls } = await (await startConversation()).sendText('Go');
    expect(approvalRequests.map(({ kind }) => kind)).toEqual(['repository', 'read']);
    expect(approvalRequests[0].detail).toBe(
      'UserPromptSubmit hook: sh "$CLAUDE_PROJECT_DIR"/hook.sh\nallow: Read(./sum.js)',
    );
    expect(deniedCalls[0].reason).toContain('the deny rule');
    expect(getSentText(anthropic.requests)).not.toContain('from-hook');
  });

  test('need approval again when they widen, when a hook script changes, and after a revocation', async () => {
    const { startConversation, approvalRequests, root, project } = await createHostFixture(() => 'Done.', {
      files,
      decision: 'always',
    });
    const conversation = await startConversation();
    const countPrompts = async (changedFiles) => {
      writeFiles(root, changedFiles);
      await conversation.sendText('Go');
      return approvalRequests.splice(0).length;
    };
    expect(await countPrompts({})).toBe(1);
    expect(
      await countPrompts(createSettingsFile({ ...settings, permissions: { ...settings.permissions, deny: [] } })),
    ).toBe(0);
    expect(await countPrompts({ 'hook.sh': 'echo other' })).toBe(1);
    expect(await countPrompts(createSettingsFile({ ...settings, env: { A: '1' } }))).toBe(1);
    listApprovals(project).forEach(revokeApproval);
    expect(await countPrompts({})).toBe(1);
  });

  test("cannot disable the user's hooks without approval", async () => {
    const userFiles = createSettingsFile({ hooks: { UserPromptSubmit: createHook('exit 2') } });
    const { startConversation } = await createHostFixture([], {
      files: createSettingsFile({ disableAllHooks: true }),
      userFiles,
    });
    expect(await (await startConversation()).sendText('Go')).toMatchObject({ code: 'prompt_blocked' });
  });
});

test.for(['bash', 'Bash(git commit:*)'])('the hook matcher %s is reported, because it matches no tool', (matcher) => {
  const root = createTempRepository(createSettingsFile({ hooks: { PreToolUse: createHook('true', matcher) } }));
  expect(loadClaudeSettings([root]).warnings).toEqual([expect.stringContaining(`the matcher "${matcher}"`)]);
});

test('env reaches commands and hooks, without provider keys, and does not configure Roundhouse', async () => {
  const env = { APP_TOKEN: 'app-value', PORT: 80, ANTHROPIC_API_KEY: 'sk-ant-from-settings', PROVIDER: 'gemini' };
  const userFiles = createSettingsFile({ env, hooks: { PostToolUse: createHook('env > hook-env.txt') } });
  const script = [mockBashCall('echo "$APP_TOKEN:$PORT:$ANTHROPIC_API_KEY"'), 'Done.'];
  const { runJson, getToolResults, readFile, fakeProvider } = await createCliFixture(script, { userFiles });
  expect((await runJson(['-t', 'Go', '--yes'])).json.status).toBe('completed');
  expect(getToolResults()[0].text).toBe('app-value:80:');
  expect(readFile('hook-env.txt')).toContain('APP_TOKEN=app-value');
  expect(readFile('hook-env.txt')).not.toMatch(new RegExp(`sk-ant-from-settings|${fakeProvider.key}`));
});

test('unsupported fields are named by the first run only, by doctor and by --list', async () => {
  const hooks = { Notification: createHook('true'), Stop: [{ hooks: [{ type: 'prompt', prompt: 'Done?' }] }] };
  const files = createSettingsFile({
    statusLine: {},
    permissions: { defaultMode: 'auto', allow: ['Write(a)'] },
    hooks,
  });
  const { runCommand, runJson } = await createCliFixture(() => 'Done.', { files });
  const fields =
    'statusLine, permissions.defaultMode, the allow rule Write(a), Notification hooks, Stop hooks of type prompt.';
  expect((await runCommand(['-t', 'Go'])).stderr).toContain(fields);
  expect((await runCommand(['-t', 'Go'])).stderr).not.toContain('not supported');
  expect((await runCommand(['doctor'])).stdout).toContain(fields);
  expect((await runJson(['--list'])).json).toMatchObject({ problems: [], warnings: [expect.stringContaining(fields)] });
});
