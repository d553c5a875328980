import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { BUGGY_FILES, combineCalls, createCliFixture } from '../cli-fixture.ts';

const FIX_SUM = { command: 'str_replace', path: 'sum.js', old_str: 'a - b ', new_str: 'a + b' };
const ADD_FILE = { cmd: "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch\nEOF" };

test.each(['anthropic', 'openrouter', 'gemini'])(
  'with %s, repaired calls of one response run in order, and the provider accepts the history',
  async (provider) => {
    const calls = [
      ['str_replace_editor', FIX_SUM],
      ['functions.read_file', { path: 'sum.js' }],
      ['shell', ADD_FILE],
      ['write_todos', { todos: '[{"description": "Fix", "status": "done", "id": 1}]' }],
      ['memory_search', { q: 'sum' }],
    ];
    const response = combineCalls(...calls.map(([name, input]) => createToolCallResponse(name, input)));
    const fixture = await createCliFixture([response, 'Done.'], { provider });
    expect((await fixture.runJson(['--task', 'Fix'])).json.status).toBe('completed');
    expect(fixture.getToolResults().map(({ text }) => text)).toEqual([
      expect.stringMatching(/^Edited sum\.js.*str_replace_editor → Edit/s),
      expect.stringMatching(/^1\t.*a \+ b;\n\[Repaired/),
      expect.stringMatching(/^Created new\.txt/),
      expect.stringMatching(/^Saved\.\n\[Repaired[^\n]*$/),
      expect.stringMatching(/^\{.*memory_search → mcp__roundhouse__memory_search/s),
    ]);
  },
);

test.each([
  ['Read, Bash', [true, true, false], BUGGY_FILES['sum.js']],
  ['Read, Edit', [false, true, false], BUGGY_FILES['sum.js'].replace('-', '+')],
])('an agent with the tools %s has them under any name, and no others', async (tools, expectedErrors, expectedText) => {
  const view = { command: 'view', path: 'sum.js' };
  const script = [
    ['str_replace_editor', FIX_SUM],
    ['Bash', ADD_FILE],
    ['str_replace_editor', view],
  ];
  const fixture = await createCliFixture(
    [...script.map(([name, input]) => createToolCallResponse(name, input)), 'Done.'],
    {
      files: {
        ...BUGGY_FILES,
        '.claude/agents/limited.md': `---\nname: limited\ndescription: Limited\ntools: ${tools}\n---\nWork.`,
      },
    },
  );
  await fixture.runCommand(['--agent', 'limited', '--task', 'Fix']);
  const results = fixture.requests.slice(1).map(({ toolResults }) => toolResults.at(-1).text);
  expect(results.map((text) => text.includes('is not available'))).toEqual(expectedErrors);
  expect(fixture.readFile('sum.js')).toBe(expectedText);
  expect(existsSync(`${fixture.cwd}/new.txt`)).toBe(false);
});

test('one failing call in five spellings stops the run as a loop', async () => {
  const spellings = ['Read', 'read', 'read_file', 'view', 'cat'];
  const fixture = await createCliFixture([
    ...spellings.map((name) => createToolCallResponse(name, { path: 'missing' })),
    'Done.',
  ]);
  expect((await fixture.runJson(['--task', 'Go'])).json.result).toMatch(/the same Read call failed 5 times/);
});

test.each([
  ['openai/gpt-5-mini', 'apply_patch'],
  ['qwen/qwen3-coder', 'MultiEdit'],
])('%s is declared %s, and not the other multi-edit tool', async (model, expectedName) => {
  const fixture = await createCliFixture(['Done.'], { provider: 'openrouter' });
  await fixture.runCommand(['--task', 'Go', '--model', model]);
  const names = fixture.requests[0].body.tools.map((tool) => tool.function.name);
  expect(names.filter((name) => ['apply_patch', 'MultiEdit'].includes(name))).toEqual([expectedName]);
});
