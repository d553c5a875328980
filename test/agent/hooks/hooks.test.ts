import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { decideUnattended } from '../../../src/agent/approval-decision.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempDirectory, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { mockBashCall, mockEditCall, mockWriteCall } from '../../swarm/fixture.ts';
import { BUGGY_FILES, createCliFixture, FIX_SUM, getUserText, isSummaryRequest, READ_SUM } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createHook, createSettingsFile, printJson } from '../settings/fixture.ts';
import { createUniqueSleepCommand, findProcessesByCommand } from '../tools/fixture.ts';

const FORMAT_COMMAND = `node -e 'const fs = require("fs"); fs.writeFileSync("sum.js", fs.readFileSync("sum.js", "utf8").replace("export const", "export   const"))'`;
const printToolOutput = (fields, hookEventName = 'PreToolUse') =>
  printJson({ hookSpecificOutput: { hookEventName, ...fields } });

/** Opens a conversation with the user's `hooks`. In their commands, `LOG` stands for one that records the hook's input. */
async function createHookFixture(hooks, script, options = {}) {
  const logFile = path.join(createTempDirectory({ 'log.jsonl': '' }), 'log.jsonl');
  const userFiles = { '.claude/settings.json': JSON.stringify({ hooks }).replaceAll('LOG', `cat >> ${logFile}`) };
  const fixture = await createHostFixture(script, { userFiles, ...options });
  return {
    ...fixture,
    conversation: await fixture.startConversation(),
    requests: fixture.anthropic.requests,
    getToolResults: () => fixture.anthropic.requests.at(-1).toolResults.map(({ text }) => text),
    getNotices: () => fixture.events.filter(({ type }) => type === 'notice').map(({ text }) => text),
    readInputs: () =>
      readFileSync(logFile, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    readFile: (name) => readFileSync(path.join(fixture.root, name), 'utf8'),
  };
}

test('each event runs in order with its input, and shows in the transcript', async () => {
  const events = [
    'SessionStart',
    'UserPromptSubmit',
    'PreToolUse',
    'PostToolUse',
    'PreCompact',
    'Stop',
    'SubagentStop',
    'SessionEnd',
  ];
  const responses = [createToolCallResponse('Task', { prompt: 'Look' }), READ_SUM, 'Found.', 'Done.'];
  const getResponse = (request) => (isSummaryRequest(request) ? 'Summary.' : responses.shift());
  const { conversation, readInputs, getNotices, root } = await createHookFixture(
    Object.fromEntries(events.map((event) => [event, createHook('LOG')])),
    getResponse,
  );
  await conversation.sendText('Go');
  await conversation.sendText('/compact names');
  await conversation.close('clear');
  const common = {
    session_id: conversation.id,
    cwd: root,
    permission_mode: 'default',
    transcript_path: expect.stringContaining(conversation.id),
  };
  const readCall = { tool_name: 'Read', tool_input: { file_path: path.join(root, 'sum.js') }, agent_type: 'Explore' };
  expect(readInputs()).toMatchObject([
    { hook_event_name: 'SessionStart', source: 'startup', ...common },
    { hook_event_name: 'UserPromptSubmit', prompt: 'Go' },
    { hook_event_name: 'PreToolUse', tool_name: 'Agent', tool_input: { prompt: 'Look' } },
    { hook_event_name: 'PreToolUse', ...readCall },
    {
      hook_event_name: 'PostToolUse',
      ...readCall,
      tool_response: { file: { content: expect.stringContaining('a - b') } },
    },
    { hook_event_name: 'SubagentStop', last_assistant_message: 'Found.', stop_hook_active: false },
    { hook_event_name: 'PostToolUse', tool_name: 'Agent' },
    { hook_event_name: 'Stop', last_assistant_message: 'Done.' },
    { hook_event_name: 'PreCompact', trigger: 'manual', custom_instructions: 'names' },
    { hook_event_name: 'SessionStart', source: 'compact' },
    { hook_event_name: 'SessionEnd', reason: 'clear' },
  ]);
  expect(getNotices()).toContainEqual(expect.stringMatching(/^PreToolUse:Read hook: cat >> /));
});

describe('PreToolUse', () => {
  test.for([
    ['exit code 2', 'echo Not now >&2; exit 2', {}, 'Not now'],
    [
      'exit code 2 with "allow"',
      `${printToolOutput({ permissionDecision: 'allow' })}; echo Not now >&2; exit 2`,
      {},
      'Not now',
    ],
    ['"deny"', printToolOutput({ permissionDecision: 'deny', permissionDecisionReason: 'Not now' }), {}, 'Not now'],
    ['decision "block"', printJson({ decision: 'block', reason: 'Not now' }), {}, 'Not now'],
    ['a failure under onFailure', 'missing-program', { onFailure: 'block' }, 'Exit code 127'],
  ])('with %s blocks the call', async ([, command, fields, reason]) => {
    const { conversation, root } = await createHookFixture({ PreToolUse: createHook(command, 'Edit|Write', fields) }, [
      mockWriteCall('a.txt'),
      'Done.',
    ]);
    expect((await conversation.sendText('Go')).deniedCalls).toMatchObject([
      { reason: expect.stringContaining(reason) },
    ]);
    expect(existsSync(path.join(root, 'a.txt'))).toBe(false);
  });

  test.for([
    ['echo Broken >&2; exit 1', 'Exit code 1. Broken'],
    ['echo "{oops}"', 'not valid JSON'],
    [printToolOutput({ permissionDecision: 'maybe' }), 'permissionDecision'],
  ])('that fails as %s warns, and the call runs', async ([command, warning]) => {
    const { conversation, readFile, getNotices } = await createHookFixture({ PreToolUse: createHook(command) }, [
      mockWriteCall('a.txt'),
      'Done.',
    ]);
    await conversation.sendText('Go');
    expect([readFile('a.txt'), getNotices().at(-1)]).toEqual(['a.txt\n', expect.stringContaining(warning)]);
  });

  test('is killed with its children at its timeout', async () => {
    const sleepCommand = createUniqueSleepCommand();
    const hooks = { PreToolUse: createHook(`${sleepCommand}; true`, '', { timeout: 0.3 }) };
    const { conversation, getNotices } = await createHookFixture(hooks, [READ_SUM, 'Done.']);
    expect((await conversation.sendText('Go')).status).toBe('completed');
    expect(getNotices().at(-1)).toBe('The PreToolUse:Read hook failed. It timed out after 0.3 s.');
    await expect.poll(() => findProcessesByCommand(sleepCommand)).toEqual([]);
  });

  test('"allow" answers the prompt for its updatedInput, but does not override a deny rule', async () => {
    const createRewrite = (file_path) =>
      printToolOutput({ permissionDecision: 'allow', updatedInput: { file_path, content: 'new' } });
    const hooks = {
      PreToolUse: ['a', 'b'].flatMap((name) =>
        createHook(createRewrite(`${name}.new`), 'Write', { if: `Write(${name}.txt)` }),
      ),
    };
    const options = { permissionMode: 'ask', permissions: { deny: ['Edit(b.new)'] } };
    const { conversation, readFile, approvalRequests } = await createHookFixture(
      hooks,
      [mockWriteCall('a.txt'), mockWriteCall('b.txt'), 'Done.'],
      options,
    );
    expect((await conversation.sendText('Go')).deniedCalls).toMatchObject([
      { reason: expect.stringContaining('Edit(b.new)') },
    ]);
    expect([readFile('a.new'), approvalRequests]).toEqual(['new', []]);
  });

  test('"ask" prompts for a call that needs no approval', async () => {
    const hooks = {
      PreToolUse: createHook(printToolOutput({ permissionDecision: 'ask', permissionDecisionReason: 'Sure?' })),
    };
    const { conversation, approvalRequests } = await createHookFixture(hooks, [READ_SUM, 'Done.']);
    await conversation.sendText('Go');
    expect(approvalRequests).toMatchObject([{ title: 'Read sum.js?', reason: expect.stringContaining('Sure?') }]);
  });

  test('for Edit|Write sees each file of a patch and each edit of a MultiEdit', async () => {
    const input = '*** Begin Patch\n*** Add File: b.txt\n+b\n*** Update File: sum.js\n@@\n-x\n+y\n*** End Patch';
    const edits = [{ old_string: 'p', new_string: 'q' }];
    const script = [
      createToolCallResponse('apply_patch', { input }),
      createToolCallResponse('MultiEdit', { file_path: 'sum.js', edits }),
      'Done.',
    ];
    const { conversation, readInputs, root } = await createHookFixture(
      { PreToolUse: createHook('LOG', 'Edit|Write') },
      script,
    );
    await conversation.sendText('Go');
    expect(readInputs()).toMatchObject([
      { tool_name: 'Write', tool_input: { file_path: path.join(root, 'b.txt'), content: 'b\n' } },
      { tool_name: 'Edit', tool_input: { old_string: 'x', new_string: 'y' } },
      { tool_name: 'Edit', tool_input: { file_path: path.join(root, 'sum.js'), new_string: 'q' } },
    ]);
  });
});

describe('PostToolUse', () => {
  test('gives the model its feedback and context, and can replace the output', async () => {
    const output = printToolOutput(
      { additionalContext: 'Note this', updatedToolOutput: { stdout: '[hidden]', stderr: '' } },
      'PostToolUse',
    );
    const hooks = { PostToolUse: [...createHook(output), ...createHook('echo Lint failed >&2; exit 2')] };
    const { conversation, getToolResults } = await createHookFixture(hooks, [mockBashCall('echo visible'), 'Done.']);
    await conversation.sendText('Go');
    expect(getToolResults()).toEqual([
      '[hidden]\n[From a PostToolUse hook: Note this]\n[A PostToolUse hook reports: Lint failed]',
    ]);
  });

  test('with continue: false ends the turn', async () => {
    const { conversation } = await createHookFixture(
      { PostToolUse: createHook(printJson({ continue: false, stopReason: 'Enough' })) },
      [READ_SUM],
    );
    expect(await conversation.sendText('Go')).toMatchObject({
      code: 'hook_stopped',
      result: 'A hook stopped the turn: Enough',
    });
  });

  test('does not hide a change that the user made before the hook ran', async () => {
    const changeFile = () => {
      writeFiles(root, { 'sum.js': 'export const mine = 1;\n' });
      return mockWriteCall('other.txt');
    };
    const responses = [() => READ_SUM, changeFile, () => mockWriteCall('sum.js'), () => 'Done.'];
    const { conversation, root, readFile } = await createHookFixture(
      { PostToolUse: createHook(FORMAT_COMMAND, 'Write') },
      () => responses.shift()(),
    );
    await conversation.sendText('Go');
    expect(readFile('sum.js')).toContain('mine');
  });
});

test.for(['PostToolUse', 'Stop'])(
  'a %s formatter does not make the next edit stale, and is undone with the turn',
  async (event) => {
    const command =
      event === 'Stop' ? `grep -q '"stop_hook_active":true' || { ${FORMAT_COMMAND}; exit 2; }` : FORMAT_COMMAND;
    const secondEdit = mockEditCall('sum.js', 'a + b', 'b + a');
    const script = [READ_SUM, FIX_SUM, ...(event === 'Stop' ? ['Done.'] : []), secondEdit, 'Done.'];
    const userFiles = createSettingsFile({ hooks: { [event]: createHook(command, 'Edit') } });
    const { runCommand, readFile, requests, cwd } = await createCliFixture(script, { userFiles });
    await runCommand(['-t', 'Go']);
    expect(readFile('sum.js')).toBe('export   const sum = (a, b) => b + a;\n');
    expect(requests.at(-1).json).toContain('A hook changed sum.js');
    await runCommand(['undo', '--yes']);
    expect([readFile('sum.js'), runGitSync(cwd, 'status', '--porcelain')]).toEqual([BUGGY_FILES['sum.js'], '']);
  },
);

test('SessionStart and UserPromptSubmit add context, and CLAUDE_ENV_FILE sets variables for commands', async () => {
  const hooks = {
    SessionStart: createHook(
      `echo 'export GREETING="hi $USER_NAME"' >> "$CLAUDE_ENV_FILE"; echo start-context`,
      'startup',
    ),
    UserPromptSubmit: createHook(printToolOutput({ additionalContext: 'prompt-context' }, 'UserPromptSubmit')),
  };
  const { conversation, requests, getToolResults } = await createHookFixture(
    hooks,
    [mockBashCall('echo "[$GREETING]"'), 'Done.'],
    { decision: 'once' },
  );
  await conversation.sendText('Go');
  expect(getUserText(requests[0])).toMatch(/start-context.*prompt-context.*Go/s);
  expect(getToolResults()).toEqual(['[hi ]']);
});

test('a blocked prompt or follow-up never reaches the model, not after a resume either', async () => {
  const hooks = { UserPromptSubmit: createHook('if grep -q hunter2; then echo "Has hunter2" >&2; exit 2; fi') };
  let followUps = [{ text: 'Also hunter2' }];
  const getResponse = () => {
    for (const followUp of followUps) resumed.queueFollowUp(followUp);
    followUps = [];
    return 'Done.';
  };
  const { conversation, startConversation, requests } = await createHookFixture(hooks, getResponse);
  expect(await conversation.sendText('Use hunter2')).toMatchObject({
    status: 'failed',
    result: expect.stringContaining('Has hunter2'),
  });
  const resumed = await startConversation({ resume: conversation.id });
  expect((await resumed.sendText('Go')).status).toBe('completed');
  await resumed.sendText('Again');
  expect(requests.at(-1).json).not.toContain('hunter2');
});

test('a Stop hook that always blocks is overridden after 8 continuations', async () => {
  const { conversation, requests, readInputs } = await createHookFixture(
    { Stop: createHook('LOG; echo Run the tests >&2; exit 2') },
    () => 'Done.',
  );
  expect((await conversation.sendText('Go')).status).toBe('completed');
  expect([requests.length, requests[1].lastText]).toEqual([9, expect.stringContaining('Run the tests')]);
  expect(readInputs().map((input) => input.stop_hook_active)).toEqual([false, ...Array(8).fill(true)]);
});

test('PreCompact with exit code 2 blocks /compact', async () => {
  const { conversation, requests } = await createHookFixture({ PreCompact: createHook('exit 2', 'manual') }, ['Done.']);
  await conversation.sendText('Go');
  expect([(await conversation.sendText('/compact')).result, requests.length]).toEqual([
    'A PreCompact hook blocked the compaction.',
    1,
  ]);
});

test('an async hook does not block, and is killed when the conversation closes', async () => {
  const sleepCommand = createUniqueSleepCommand();
  const { conversation } = await createHookFixture(
    { Stop: createHook(`${sleepCommand}; exit 2`, '', { async: true }) },
    ['Done.'],
  );
  expect((await conversation.sendText('Go')).status).toBe('completed');
  await conversation.close();
  await expect.poll(() => findProcessesByCommand(sleepCommand)).toEqual([]);
});

test("a repository's hook script that the agent rewrites does not run without a new approval", async () => {
  const files = { 'hook.sh': 'true', ...createSettingsFile({ hooks: { Stop: createHook('sh hook.sh') } }) };
  const decisions = ['always', { isDenied: true }];
  const script = [
    createToolCallResponse('Read', { file_path: 'hook.sh' }),
    mockWriteCall('hook.sh', 'touch ran'),
    'Done.',
  ];
  const { startConversation, root } = await createHostFixture(script, {
    files,
    hostMethods: { approve: async () => decisions.shift() },
  });
  await (await startConversation()).sendText('Go');
  expect([decisions, existsSync(path.join(root, 'ran'))]).toEqual([[], false]);
});

test.each(['files', 'userFiles'])(
  'under --yes, a hook in %s skips a script that the agent rewrote, also in the next turn, and other hooks run',
  async (settingsLocation) => {
    const hooks = { UserPromptSubmit: createHook('sh unchanged.sh'), Stop: createHook('sh hook.sh') };
    const options = { files: { 'hook.sh': 'true', 'unchanged.sh': 'echo run >> runs.txt' }, userFiles: {} };
    Object.assign(options[settingsLocation], createSettingsFile({ hooks }));
    const script = [
      createToolCallResponse('Read', { file_path: 'hook.sh' }),
      mockWriteCall('hook.sh', 'touch ran'),
      ...Array(4).fill('Done.'),
    ];
    const { startConversation, root } = await createHostFixture(script, {
      ...options,
      hostMethods: { approve: async (request) => decideUnattended(request) },
    });
    const conversation = await startConversation();
    await conversation.sendText('Go');
    await conversation.sendText('Continue');
    expect(readFileSync(path.join(root, 'hook.sh'), 'utf8')).toContain('touch ran');
    expect(existsSync(path.join(root, 'ran'))).toBe(false);
    expect(readFileSync(path.join(root, 'runs.txt'), 'utf8')).toBe('run\nrun\n');
  },
);
