// Runs Roundhouse and the real Claude Code on the same settings files and the same scripted calls, and compares them.
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runClaudeCode } from '../../support/claude-code.ts';
import { runCli } from '../../support/cli.ts';
import { startProxyProcess } from '../../support/proxy.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';
import { createHook, createSettingsFile, printJson } from './fixture.ts';

const createReadCall = (file_path) => ['Read', { file_path }];
const createWriteCall = (file_path) => ['Write', { file_path, content: 'new\n' }];
const createBashCall = (command) => ['Bash', { command }];

async function runProgram(program, { files = {}, userFiles, calls, args }) {
  const [cwd, home] = [createTempRepository(files), createTempDirectory(userFiles)];
  const fake = await startFakeProvider('anthropic', ({ toolNames, toolResults }) => {
    const [name, input] = (toolNames.length > 0 && calls[toolResults.length]) || [];
    if (!name) return 'Done.';
    return {
      calls: [{ name, input: { ...input, ...(input.file_path && { file_path: path.join(cwd, input.file_path) }) } }],
    };
  });
  onTestFinished(() => fake.close());
  if (program === 'roundhouse') {
    const env = { ...fake.env, HOME: home, CLAUDE_CONFIG_DIR: '', ROUNDHOUSE_HOME: createTempDirectory() };
    await runCli(['-t', 'Go', ...args.roundhouse], { cwd, env });
  } else {
    const proxy = await startProxyProcess({ env: fake.env });
    onTestFinished(() => proxy.stop());
    await runClaudeCode('Go', { proxy, cwd, args: args.claude, env: { HOME: home } });
  }
  const lastRequest = fake.requests.findLast(({ toolNames }) => toolNames.length > 0);
  const toolResults = lastRequest?.toolResults ?? [];
  const logFile = path.join(home, 'hooks.jsonl');
  const log = existsSync(logFile) ? readFileSync(logFile, 'utf8').replaceAll(cwd, 'ROOT') : '';
  return {
    toolResults,
    sentText: lastRequest?.json,
    /** Maps each call to whether it ran. */
    outcomes: Object.fromEntries(
      calls.map((call, index) => [
        JSON.stringify(call),
        toolResults[index]?.isError ? 'denied' : toolResults[index] && 'ran',
      ]),
    ),
    hookInputs: log
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line)),
  };
}

async function runBothPrograms(scenario) {
  return { claude: await runProgram('claude', scenario), roundhouse: await runProgram('roundhouse', scenario) };
}

const UNATTENDED = {
  roundhouse: ['--yes'],
  claude: ['--permission-mode', 'default', '--allowedTools', 'Bash,Read,Edit,Write,Grep,Glob'],
};

test('deny rules deny the same calls', async () => {
  const deny = [
    ...['./private/**', 'secrets/**', '/top/**', 'a/b/**', './one.txt', '*.cfg', '!sample.cfg'].map(
      (rule) => `Read(${rule})`,
    ),
    ...['Edit(/generated/**)', 'Bash(touch *)', 'Bash(git tag:*)', 'Bash(mkdir exact)'],
  ];
  const names = [
    'private/a',
    'x/private/a',
    'x/secrets/a',
    'top/a',
    'x/top/a',
    'a/b/c',
    'x/a/b/c',
    'one.txt',
    'x/one.txt',
    'x/y.cfg',
    'sample.cfg',
    'generated/a',
  ];
  const files = {
    ...Object.fromEntries(names.map((name) => [name, `content of ${name}\n`])),
    ...createSettingsFile({ permissions: { deny } }),
  };
  const calls = [
    ['Grep', { pattern: 'content of', output_mode: 'content' }],
    ...names.map(createReadCall),
    ...['generated/b', 'x/generated/b', 'private/b'].map(createWriteCall),
    ...['touch a', 'echo a && touch a', 'echo $(touch a)', 'X=1 timeout 5 touch a', 'echo touch a'].map(createBashCall),
    ...['git tag', 'mkdir exact', 'mkdir exact2', 'cat private/a', 'echo a > generated/c'].map(createBashCall),
  ];
  const { claude, roundhouse } = await runBothPrograms({ files, calls, args: UNATTENDED });
  expect(roundhouse.outcomes).toEqual(claude.outcomes);
  expect(new Set(Object.values(claude.outcomes))).toEqual(new Set(['ran', 'denied']));
  // Claude Code's Grep also omits some files that its Read allows, so Read is the reference.
  const readableNames = names.filter((name) => claude.outcomes[JSON.stringify(createReadCall(name))] === 'ran');
  expect(roundhouse.toolResults[0].text.match(/(?<=content of )\S+/g).sort()).toEqual(readableNames.sort());
});

test('allow and ask rules let the same calls run without approval', async () => {
  const permissions = {
    allow: ['Bash(node --version)', 'Bash(node build.js:*)', 'Bash(make -n *)', 'Edit(docs/**)'],
    ask: ['Bash(node build.js --force)', 'Edit(docs/locked.md)'],
  };
  const commands = [
    'node --version',
    'node -v -v',
    'node build.js',
    'node build.js a | tail -1',
    'NODE_ENV=test timeout 5 node build.js',
    'X=1 node build.js',
    'node build.js && node other.js',
    'node build.js --force',
  ];
  const calls = [
    ...commands.map(createBashCall),
    ...['docs/a.md', 'x/docs/a.md', 'docs/locked.md'].map(createWriteCall),
  ];
  const args = { roundhouse: ['--permission-mode', 'ask'], claude: ['--permission-mode', 'default'] };
  const { claude, roundhouse } = await runBothPrograms({
    files: { 'build.js': '', 'other.js': '' },
    userFiles: createSettingsFile({ permissions }),
    calls,
    args,
  });
  expect(roundhouse.outcomes).toEqual(claude.outcomes);
  expect(new Set(Object.values(claude.outcomes))).toEqual(new Set(['ran', 'denied']));
});

test('hooks get the same input, and their exit codes and output have the same effect', async () => {
  const logHook = createHook('{ cat; echo; } >> "$HOME/hooks.jsonl"');
  const printOutput = (hookEventName, fields) => printJson({ hookSpecificOutput: { hookEventName, ...fields } });
  const onCommand = (name, command) => createHook(command, 'Bash', { if: `Bash(echo ${name})` });
  const hooks = {
    SessionStart: [
      ...logHook,
      ...createHook(`echo start-context; echo 'export FROM_HOOK=exported' >> "$CLAUDE_ENV_FILE"`),
    ],
    UserPromptSubmit: [
      ...logHook,
      ...createHook(printOutput('UserPromptSubmit', { additionalContext: 'prompt-context' })),
    ],
    PreToolUse: [
      ...logHook,
      ...onCommand('two', 'echo exit-reason >&2; exit 2'),
      ...onCommand('one', 'echo unseen-error >&2; exit 1'),
      ...onCommand(
        'deny',
        printOutput('PreToolUse', { permissionDecision: 'deny', permissionDecisionReason: 'json-reason' }),
      ),
      ...onCommand(
        'old',
        printOutput('PreToolUse', { permissionDecision: 'allow', updatedInput: { command: 'echo rewritten' } }),
      ),
    ],
    PostToolUse: [...logHook, ...createHook('echo unseen-output; echo post-feedback >&2; exit 2', 'Edit|Write')],
    Stop: [...logHook, ...createHook(`grep -q '"stop_hook_active":true' || { echo stop-feedback >&2; exit 2; }`)],
    SessionEnd: logHook,
  };
  const commands = ['echo two', 'echo one', 'echo deny', 'echo old', 'printenv FROM_ENV FROM_HOOK', 'ls missing'];
  const files = { 'a.txt': 'a\n', ...createSettingsFile({ hooks, env: { FROM_ENV: 'configured' } }) };
  const { claude, roundhouse } = await runBothPrograms({
    files,
    calls: [...commands.map(createBashCall), createReadCall('a.txt'), createWriteCall('b.txt')],
    args: UNATTENDED,
  });

  expect(roundhouse.outcomes).toEqual(claude.outcomes);
  const selectFields = ({ hookInputs }) =>
    hookInputs.map((input) => [
      ...[
        'hook_event_name',
        'cwd',
        'source',
        'prompt',
        'tool_name',
        'tool_input',
        'stop_hook_active',
        'last_assistant_message',
        'reason',
      ].map((name) => input[name]),
      input.tool_response?.stdout,
      input.tool_response?.filePath ?? input.tool_response?.file?.filePath,
    ]);
  expect(selectFields(roundhouse)).toEqual(selectFields(claude));
  for (const { sentText, toolResults } of [claude, roundhouse]) {
    for (const text of [
      'start-context',
      'prompt-context',
      'exit-reason',
      'json-reason',
      'post-feedback',
      'stop-feedback',
    ]) {
      expect(sentText).toContain(text);
    }
    expect(toolResults.slice(3, 5).map(({ text }) => text.split('\n<')[0].trim())).toEqual([
      'rewritten',
      'configured\nexported',
    ]);
    expect(toolResults[1].text).not.toContain('unseen-error');
  }
});
