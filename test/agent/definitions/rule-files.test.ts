import { expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createCliFixture } from '../cli-fixture.ts';

const createRule = (name, frontMatter) => ({
  [`.claude/rules/${name}.md`]: `---\n${frontMatter}\n---\nRULE_${name}\n`,
});
const listRules = (text) => (text.match(/(?<=RULE_)\w+/g) ?? []).sort();
const READ_API = createToolCallResponse('Read', { file_path: 'src/api/a.ts' });

test('rules without paths are in the system prompt, and the others arrive once, after a matching Read', async () => {
  const files = {
    'src/api/a.ts': 'a',
    '.claude/rules/team/always.md': 'RULE_always',
    'src/.claude/rules/nested.md': '---\npaths: api/*.ts\n---\nRULE_nested',
    ...createRule('everything', 'paths: "**"'),
    ...createRule('baseName', 'paths: "*.ts"'),
    ...createRule('braces', 'paths: src/**/*.{ts,tsx}'),
    ...createRule('commas', 'paths: docs/**, src/api/**'),
    ...createRule('unquoted', 'paths: **/*.ts'),
    ...createRule('unquotedItem', 'paths:\n  - **/*.ts'),
    ...createRule('negated', 'paths: ["**/*.ts", "!src/api/*.ts"]'),
    ...createRule('python', 'paths: ["*.py"]'),
  };
  const userFiles = { '.claude/rules/own.md': '\ufeff---\r\npaths: "src/**"\r\n---\r\nRULE_user' };
  const { runCommand, requests } = await createCliFixture([READ_API, READ_API, 'Done.'], { files, userFiles });
  await runCommand(['-t', 'Go']);
  expect(listRules(requests[0].json)).toEqual(['always', 'everything']);
  expect(listRules(JSON.stringify(requests[2].body.messages))).toEqual([
    'baseName',
    'braces',
    'commas',
    'nested',
    'unquoted',
    'unquotedItem',
    'user',
  ]);
});

test('names the line of an invalid rule file in each run, and an unsupported field once', async () => {
  const files = { ...createRule('broken', 'description: x\npaths: {a: 1}'), ...createRule('cursor', 'globs: "*.py"') };
  const { runCommand, requests } = await createCliFixture(() => 'Done.', { files });
  const [first, second] = [await runCommand(['-t', 'Go']), await runCommand(['-t', 'Go'])];
  expect(first.stderr).toMatch(/cursor\.md: .*ignored: globs/);
  expect(second.stderr).not.toContain('globs');
  expect(second.stderr).toMatch(/broken\.md:3: paths must be/);
  expect(listRules(requests[0].json)).toEqual(['cursor']);
});
