import { symlinkSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import {
  BUGGY_FILES,
  combineCalls,
  createCliFixture,
  FIX_SUM,
  getUserText,
  READ_SUM,
  startStrictProvider,
} from '../cli-fixture.ts';

const createAgentFile = (name, fields = '') =>
  `---\nname: ${name}\ndescription: About ${name}\n${fields}\n---\nYou are ${name}.\n`;
const createFilesWithAgent = (fields) => ({ ...BUGGY_FILES, '.claude/agents/own.md': createAgentFile('own', fields) });
const toWindowsText = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;

describe('instructions', () => {
  test('includes user, project and imported instructions once each when run from a subdirectory', async () => {
    const files = {
      'AGENTS.md': toWindowsText('Use tabs.\nSee @docs/style.md.'),
      'CLAUDE.md': '@AGENTS.md',
      'docs/style.md': 'Name things well.',
      'app/CLAUDE.md': 'The app is old.',
    };
    const { runCommand, cwd, requests } = await createCliFixture(['Done.'], {
      files,
      userFiles: { '.claude/CLAUDE.md': 'Be brief.' },
    });
    await runCommand(['-t', 'Hi'], { cwd: path.join(cwd, 'app') });
    const rules = ['Be brief.', 'Use tabs.\n', 'Name things well.', 'The app is old.'];
    expect(requests[0].system.match(new RegExp(rules.join('|'), 'g'))).toEqual(rules);
  });

  test("sends a subdirectory's instructions once, after the first Read in it", async () => {
    const files = { 'api/AGENTS.md': 'Keep the API stable.', 'api/a.js': 'a', 'api/b.js': 'b' };
    const createReadCall = (name) => createToolCallResponse('Read', { file_path: `api/${name}.js` });
    const { runCommand, requests } = await createCliFixture([createReadCall('a'), createReadCall('b'), 'Done.'], {
      files,
    });
    await runCommand(['-t', 'Hi']);
    expect(requests.map(({ body }) => JSON.stringify(body).split('API stable').length - 1)).toEqual([0, 1, 1]);
  });

  test('warns about truncated instructions and about an invalid file in a subdirectory', async () => {
    const files = {
      'AGENTS.md': 'Use tabs. '.repeat(90_000),
      'api/AGENTS.md': Buffer.from('Hi', 'utf16le'),
      'api/a.js': 'a',
    };
    const { runCommand } = await createCliFixture(
      [createToolCallResponse('Read', { file_path: 'api/a.js' }), 'Done.'],
      { files },
    );
    expect((await runCommand(['-t', 'Hi'])).stderr).toMatch(/middle is truncated.*api.AGENTS\.md:1: .*UTF-8/s);
  });

  test('does not import a secret file or a file outside the repository', async () => {
    const files = { 'AGENTS.md': '@.env\n@~/diary.md', '.env': 'PIN=hidden' };
    const { runCommand, requests } = await createCliFixture(['Done.'], { files, userFiles: { 'diary.md': 'hidden' } });
    const { stderr } = await runCommand(['-t', 'Hi']);
    expect(JSON.stringify(requests[0].body)).not.toContain('hidden');
    expect(stderr).toMatch(/secret file.*outside the project/s);
  });
});

describe('agents', () => {
  test("prefers the project's agent to the user's, and reports an invalid file with its line", async () => {
    const files = {
      '.claude/agents/team/shared.md': toWindowsText(createAgentFile('shared')),
      '.claude/agents/loose.md': '---\nname: loose\ndescription: Use when: a user says "hi". Example: [x]\n---\nHi.',
      '.claude/agents/broken.md': '---\nname: broken\ntools: [Read\n---\nBroken.',
      '.claude/agents/README.md': 'Our agents.',
    };
    const userFiles = {
      '.claude/agents/mine.md': createAgentFile('mine'),
      '.claude/agents/shared.md': '---\nname: shared\n---\nOverridden.',
    };
    const { runCommand, requests } = await createCliFixture(['Done.'], { files, userFiles });
    const { code, stdout, stderr } = await runCommand(['--list']);
    expect(code).toBe(0);
    expect(stdout.match(/^\w+/gm).slice(7)).toEqual(['mine', 'shared', 'loose']);
    expect(stderr).toMatch(/^Not loaded: .*broken\.md:3: .*\n$/);
    await runCommand(['-a', 'Shared', '-t', 'Hi']);
    expect(requests[0].system).toMatch(/^You are shared\./);
  });

  test.each([
    'Finds bugs. Examples:\n\n<example>\nuser: "hi"\n</example>\n<example>\nuser: "ho"\n</example>',
    '"Fast" reviews: of code',
    '[Draft] reviews',
  ])('reads the description %j as plain text although it is invalid YAML', async (description) => {
    const createDefinition = (name, fields) => `---\nname: ${name}\ndescription: ${description}\n${fields}\n---\nHi.`;
    const files = {
      '.claude/agents/a.md': createDefinition('a', 'tools: *'),
      '.claude/agents/b.md': createDefinition('b', 'tools: [Read'),
    };
    const { runJson } = await createCliFixture([], { files });
    const { agents, problems } = (await runJson(['--list'])).json;
    expect(agents.slice(7)).toMatchObject([{ name: 'a', description, tools: ['*'] }]);
    expect(problems).toEqual([expect.stringContaining(`b.md:${3 + description.split('\n').length}: `)]);
  });

  test('follows symlinked files and directories', async () => {
    const { runCommand, env, requests } = await createCliFixture(['Done.'], {
      userFiles: { '.claude/agents/.keep': '', '.claude/skills/.keep': '' },
    });
    const dotfiles = createTempDirectory({
      'one.md': createAgentFile('one'),
      'pack/two.md': createAgentFile('two'),
      'pdf/SKILL.md': createAgentFile('pdf'),
    });
    for (const [name, subdirectory] of [
      ['one.md', 'agents'],
      ['pack', 'agents'],
      ['pdf', 'skills'],
    ]) {
      symlinkSync(path.join(dotfiles, name), path.join(env.HOME, '.claude', subdirectory, name));
    }
    expect((await runCommand(['--list'])).stdout.match(/^\w+/gm).slice(7)).toEqual(['one', 'two']);
    await runCommand(['-t', 'Hi']);
    expect(JSON.stringify(requests[0].body.tools)).toContain('About pdf');
  });

  test.each([
    'tools: Read, mcp__claude-flow-sdk__memory_store',
    'Tools:\u00a0Read,\u00a0mcp__roundhouse__memory_store',
    'allowed-tools: Read mcp__roundhouse__memory_store',
    'tools: [Read, "mcp__roundhouse__memory_store"]',
    'tools:\n  - Read\n  - mcp__roundhouse__memory_store',
  ])('declares and allows only the tools of the front matter %j', async (fields) => {
    const { runCommand, requests, getToolResults, readFile } = await createCliFixture([READ_SUM, FIX_SUM, 'Done.'], {
      files: createFilesWithAgent(fields),
    });
    await runCommand(['-a', 'own', '-t', 'Fix', '--yes']);
    expect(requests[0].toolNames).toEqual(['Read', 'mcp__roundhouse__memory_store']);
    expect(getToolResults()[1]).toMatchObject({ isError: true });
    expect(readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
  });

  test('warns if none of the listed tools exists', async () => {
    const { runCommand } = await createCliFixture(['Done.'], {
      files: createFilesWithAgent('tools: codebase, search'),
    });
    expect((await runCommand(['-a', 'own', '-t', 'Hi'])).stderr).toContain('none of codebase, search');
  });

  test('limits Bash to simple commands that match its pattern', async () => {
    const commands = ['git status --short', 'git status; touch x', 'git statusx', 'touch x'];
    const calls = combineCalls(...commands.map((command) => createToolCallResponse('Bash', { command })));
    const { runCommand, getToolResults } = await createCliFixture([calls, 'Done.'], {
      files: createFilesWithAgent('tools: Bash(git status:*)'),
    });
    await runCommand(['-a', 'own', '-t', 'Go', '--yes']);
    expect(getToolResults()).toMatchObject([
      { isError: false },
      { isError: true },
      { isError: true },
      { isError: true },
    ]);
  });

  test.each([
    ['anthropic', 'haiku', [], 'claude-haiku-5-5'],
    ['anthropic', 'Opus', ['-p', 'anthropic'], 'claude-opus-5-6'],
    ['anthropic', 'haiku', ['-m', 'claude-opus-5-6'], 'claude-opus-5-6'],
    ['gemini', 'haiku', [], 'gemini-3.5-flash-lite'],
    ['gemini', 'inherit', [], 'gemini-3.8-flash'],
    ['gemini', 'claude-opus-4-1', ['-p', 'gemini'], 'gemini-4-hydrogen'],
    ['openrouter', 'sonnet', ['-p', 'openrouter'], 'deepseek/deepseek-v4.1-flash'],
  ])('on %s, resolves model: %s with the flags %j to %s', async (provider, modelField, args, model) => {
    const { runCommand, requests } = await createCliFixture(['Done.'], {
      provider,
      files: createFilesWithAgent(`model: ${modelField}`),
    });
    await runCommand(['-a', 'own', '-t', 'Hi', ...args]);
    expect(requests[0].model).toBe(model);
  });

  test("requires approval for a provider in a repository's agent, but not in the user's", async () => {
    const userFiles = { '.claude/agents/mine.md': createAgentFile('mine', 'provider: gemini') };
    const { runCommand } = await createCliFixture(() => 'Anthropic', {
      files: createFilesWithAgent('provider: gemini'),
      userFiles,
    });
    const { env } = await startStrictProvider('gemini', () => 'Gemini');
    const runAgent = (...args) => runCommand(['-t', 'Who?', '-a', ...args], { env });
    expect(await runAgent('own')).toMatchObject({
      stdout: 'Anthropic\n',
      stderr: expect.stringContaining('not approved'),
    });
    expect((await runAgent('own', '--yes')).stdout).toBe('Gemini\n');
    expect((await runAgent('mine')).stdout).toBe('Gemini\n');
    expect((await runAgent('mine', '-p', 'anthropic')).stdout).toBe('Anthropic\n');
  });
});

test("declares a skill's description, and returns its body and files on demand", async () => {
  const userFiles = {
    '.claude/skills/pdf/SKILL.md': toWindowsText('---\nname: pdf\ndescription: Fills forms\n---\nRead forms.md first.'),
    '.claude/skills/pdf/forms.md': 'Use black ink.',
  };
  const { runCommand, requests, getToolResults } = await createCliFixture(
    ({ step, toolResults }) => {
      if (step !== 1) return step === 0 ? createToolCallResponse('Skill', { skill: 'pdf' }) : 'Done.';
      return createToolCallResponse('Read', {
        file_path: path.join(toolResults[0].text.match(/in (.*)\.$/m)[1], 'forms.md'),
      });
    },
    { userFiles },
  );
  await runCommand(['-t', 'Fill the form']);
  const firstBody = JSON.stringify(requests[0].body);
  expect(firstBody).toContain('Fills forms');
  expect(firstBody).not.toContain('forms.md');
  expect(getToolResults()[1].text).toContain('black ink');
});

test('Skill loads a slash command with its arguments, runs no shell command, and omits a user-only command', async () => {
  const userFiles = {
    '.claude/commands/git/review.md': '---\ndescription: Reviews a branch\n---\nReview $ARGUMENTS: !`touch $1`',
    '.claude/commands/deploy.md': '---\ndescription: Ships it\ndisable-model-invocation: true\n---\nDeploy.',
  };
  const { runCommand, requests, getToolResults } = await createCliFixture(
    [
      createToolCallResponse('Skill', { skill: 'git:review', args: 'topic' }),
      createToolCallResponse('Skill', { skill: 'deploy' }),
      'Done.',
    ],
    { userFiles },
  );
  await runCommand(['-t', 'Review the branch']);
  expect(requests[0].json).toContain('git:review: Reviews a branch');
  expect(requests[0].json).not.toContain('Ships it');
  expect(getToolResults().map(({ text }) => text)).toEqual([
    expect.stringMatching(/^Review topic: \[Run with Bash for this text: touch '?topic'?\]$/),
    expect.stringContaining('No skill is named deploy'),
  ]);
});

test.each([
  ['/fix 12 "very high"', 'Fix issue 12 at very high priority, for $100 or less. (12 "very high")'],
  ['/fix $& $2', 'Fix issue $& at $2 priority, for $100 or less. ($& $2)'],
  ['/git:branch briefly', expect.stringMatching(/^Describe main\s+briefly$/)],
  ['/fix 12', 'Fix issue 12 at $2 priority, for $100 or less. (12)'],
  ['/sheet', expect.stringMatching(/\n\nSum \$B\$6, print \$1, pay \$1\.50\.$/)],
  ['/indexed one "two words"', 'one|two words|$2|two words|$1'],
  ['/named 12', '12||$issues'],
  ['/awk', expect.stringMatching(/^b\s*$/)],
  [
    '/mention',
    expect.stringMatching(/^<file path=".*notes\.md">\n1\tNotes\n<\/file>\nSee @notes\.md and @missing\.md\.$/),
  ],
  ['/usr/bin is missing', '/usr/bin is missing'],
  ['/macros', 'Prefer `write!`, `format!` and `panic!`.'],
  ["/say it's $(pwd)", "it's $(pwd)|<it's $(pwd)>|<it's $(pwd)>|"],
  ['/pdf now', expect.stringMatching(/^This skill's files are in (.*pdf)\.\n\nRun \1\/fill\.py\n\nnow$/)],
])('expands the slash command in the task %s', async (task, expectedText) => {
  const files = {
    '.claude/commands/fix.md': toWindowsText(
      '---\nargument-hint: [issue] [priority]\n---\nFix issue $1 at $2 priority, for $100 or less. ($ARGUMENTS)\n',
    ),
    '.claude/commands/git/branch.md': 'Describe !`git branch --show-current`',
    '.claude/skills/sheet/SKILL.md': 'Sum $B$6, print $1, pay $1.50.',
    '.claude/commands/indexed.md': '$0|$1|$2|$ARGUMENTS[1]|\\$1',
    '.claude/commands/named.md': '---\narguments: [issue, branch]\n---\n$issue|$branch|$issues',
    '.claude/commands/awk.md': "!`echo a b | awk '{print $2}'`",
    '.claude/commands/mention.md': 'See @notes.md and @missing.md.',
    'notes.md': 'Notes',
    '.claude/commands/macros.md': 'Prefer `write!`, `format!` and `panic!`.',
    '.claude/commands/say.md': `!\`printf '%s|' $ARGUMENTS "<$ARGUMENTS>" '<$ARGUMENTS>'\``,
    '.claude/skills/pdf/SKILL.md': `Run \${CLAUDE_SKILL_DIR}/fill.py`,
  };
  const { runCommand, requests } = await createCliFixture(['Done.'], { files });
  await runCommand(['-t', task, '--yes']);
  expect(getUserText(requests[0])).toEqual(expectedText);
});

test("applies Bash permissions to a slash command's shell commands", async () => {
  const files = {
    ...BUGGY_FILES,
    '.claude/commands/wipe.md': '---\nallowed-tools: Bash(*)\n---\n!`echo gone > sum.js`',
  };
  const { runCommand, readFile } = await createCliFixture(['Done.'], { files });
  expect((await runCommand(['-t', '/wipe', '--permission-mode', 'ask'])).stderr).toContain('Denied');
  expect(readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
});
