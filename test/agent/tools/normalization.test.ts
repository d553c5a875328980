import { existsSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { adaptMcpTool } from '../../../src/agent/mcp/tool-adapter.ts';
import { createToolSet } from '../../../src/agent/tools/tool-definition.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createToolFixture, getRejectionMessage } from './fixture.ts';

const FILES = { f: 'one\ntwo\nthree\n', 'sub/inner.txt': 'call(x)\n', 'sub/a.js': 'items[0] call(y)\n' };
const { signal } = new AbortController();
const removeNotes = (result) => result.replaceAll(/\n\[.*\]$/gm, '');

describe('a call in the form of another agent', () => {
  test.each([
    ['read', { filePath: 'f', offset: 2, limit: 1 }, '2\ttwo'],
    ['read_file', { absolute_path: 'f', start_line: 2, end_line: 2 }, '2\ttwo'],
    ['read_file', { target_file: 'f', start_line_one_indexed: 3, end_line_one_indexed_inclusive: 9 }, '3\tthree'],
    ['str_replace_editor', { command: 'view', path: 'f', view_range: [2, -1] }, '2\ttwo\n3\tthree'],
    ['functions.Read:0', { arguments: '{"path": "f", "limit": "1"}' }, '1\tone'],
    ['Read', JSON.stringify({ name: 'Read', parameters: { file_path: 'f', limit: 1 } }), '1\tone'],
    ['LS', {}, 'f\nsub/'],
    ['list_directory', { dir_path: 'sub' }, 'a.js\ninner.txt'],
    ['list_files', { path: 'sub', recursive: true }, 'sub/a.js\nsub/inner.txt'],
    ['Grep', { pattern: 'call', include: '*.txt' }, 'sub/inner.txt:1:call(x)'],
    ['search_files', { regex: 'CALL', file_pattern: '*.txt', case_sensitive: false }, 'sub/inner.txt:1:call(x)'],
    ['grep_search', { query: 'call', exclude_pattern: '*.js' }, 'sub/inner.txt:1:call(x)'],
    ['Grep', { pattern: 'call(x' }, 'sub/inner.txt:1:call(x)'],
    ['Grep', { pattern: 'open(|call(x' }, 'sub/inner.txt:1:call(x)'],
    ['Grep', { pattern: 'items[0]' }, 'sub/a.js:1:items[0] call(y)'],
    ['glob_file_search', { glob_pattern: '*.js', target_directory: 'sub' }, 'sub/a.js'],
    ['bash', { cmd: 'echo hi' }, 'hi'],
    ['shell', { commands: ['echo hi'] }, 'hi'],
    ['Bash', { command: 'ls', args: 'sub' }, 'a.js\ninner.txt'],
    ['shell', { command: ['bash', '-lc', 'ls | head -1'], workdir: 'sub' }, 'a.js'],
    ['Bash', { command: ['echo', '$HOME; a  b'] }, '$HOME; a  b'],
    ['Bash', { command: '["ls", "sub"]' }, 'a.js\ninner.txt'],
    ['run_shell_command', { command: 'cat inner.txt', dir_path: 'sub' }, 'call(x)'],
    ['Bash', { command: 'sleep 0.2; echo done', timeout: 30 }, 'done'],
  ])('%s %j returns %j with a note', async (name, input, expected) => {
    const result = await createToolFixture(FILES, { decision: 'once' }).callTool(name, input);
    expect(removeNotes(result)).toBe(expected);
    expect(result).toMatch(/\[Repaired: /);
  });

  const diff = '------- SEARCH\ntwo\n=======\n2\n+++++++ REPLACE\n';
  test.each([
    ['edit', { filePath: 'f', oldString: 'two', newString: '2' }],
    ['edit', { path: 'f', edits: [{ oldText: 'two', newText: '2' }] }],
    ['replace', { file_path: 'f', old_string: 'two', new_string: '2', expected_replacements: 1, instruction: 'Fix' }],
    ['str_replace_based_edit_tool', { command: 'str_replace', path: 'f', old_str: 'two', new_str: '2' }],
    ['replace_in_file', { path: 'f', diff }],
    ['MultiEdit', { file_path: 'f', edits: '[{"old_string": "two", "new_string": "2"}]' }],
    ['multi_edit', { edits: [{ filePath: 'f', oldString: 'two', newString: '2' }] }],
    ['apply_patch', { patchText: '*** Begin Patch\n*** Update File: f\n-two\n+2\n*** End Patch' }],
    ['apply_patch', { patch: 'diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n' }],
    ['apply_patch', { operation: { type: 'update_file', path: 'f', diff: '@@\n-two\n+2\n' } }],
  ])('%s %j replaces the second line', async (name, input) => {
    const fixture = createToolFixture(FILES);
    expect(await fixture.callTool(name, input)).not.toContain('Unknown');
    expect(fixture.readFile('f')).toBe('one\n2\nthree\n');
  });

  test('the text editor commands create and insert, and delete_file, change files', async () => {
    const fixture = createToolFixture();
    await fixture.callTool('str_replace_editor', { command: 'create', path: 'new', file_text: 'a\r\nc' });
    await fixture.callTool('str_replace_editor', { command: 'insert', path: 'new', insert_line: 1, new_str: 'b' });
    expect(fixture.readFile('new')).toBe('a\r\nb\r\nc');
    await fixture.callTool('delete_file', { target_file: 'new' });
    expect(existsSync(fixture.resolvePath('new'))).toBe(false);
  });

  test.each([
    ['Write', '{"file_path": "f", "content": "trunc', /not one complete JSON object/],
    ['Write', { arguments: '{"file_path": "f", "content": "trunc' }, /not one complete JSON object/],
    ['Write', { file_path: 'f', path: 'g', content: 'x' }, /file_path and path give different values/],
    ['Write', { file_path: 'f', content: 'x', append: true }, /append is not supported/],
    ['Edit', { path: 'f', old_string: 'one', new_string: '1', dryRun: true }, /dryRun is not supported/],
    ['Edit', { path: 'f', old_string: 'e', new_string: 'E', expected_replacements: 2 }, /number of matches is 3/],
    ['MultiEdit', { file_path: 'f', edits: '[{"old_string": "one", "new_string": "1"}, {"old' }, /expected array/],
    ['MultiEdit', { file_path: 'f', edits: [{ path: 'g', old_string: 'one', new_string: '1' }] }, /several files/],
    ['replace_in_file', { path: 'f', diff: `${diff}------- SEARCH\none\n====` }, /complete SEARCH\/REPLACE/],
    ['str_replace_editor', { command: 'undo_edit', path: 'f' }, /"undo_edit" is not supported/],
    ['Write', { file_path: 'f', content: 'x', insert_line: 1 }, /insert_line is not supported/],
    ['Write', { file_path: 'f', old_string: 'two', content: '2' }, /old_string is not supported/],
    ['shell', { commands: ['pwd', 'rm f'] }, /commands has several elements/],
    ['Bash', { command: 'rm f', args: { interactive: true } }, /args is neither/],
    ['Bash', { command: ['rm f', 'ls sub'] }, /several commands or one/],
    ['Bash', { command: ['echo', 'x', '>', 'f'] }, /operator or an argument/],
    ['apply_patch', { patch: '--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-two\n' }, /fewer lines than its header/],
    ['teleport', { file_path: 'f' }, /teleport is not available/],
  ])('%s %j is rejected and changes nothing', async (name, input, message) => {
    const fixture = createToolFixture(FILES, { decision: 'once' });
    await fixture.callRead('f');
    expect(await getRejectionMessage(fixture.callTool(name, input))).toMatch(message);
    expect(fixture.readFile('f')).toBe(FILES.f);
  });

  test('an unknown parameter is named in a result and in an error, and a description is not', async () => {
    const fixture = createToolFixture(FILES);
    const note = '[Unknown parameter, ignored: colour. Read takes file_path, offset, limit, column, pages]';
    expect(await fixture.callRead('f', { limit: 9, colour: 'red', description: 'Look' })).toContain(`three\n${note}`);
    expect(await getRejectionMessage(fixture.callRead('missing', { colour: 'red' }))).toContain(note);
  });
});

describe('a call to an MCP tool', () => {
  const inputSchema = {
    type: 'object',
    properties: {
      issueId: { type: 'integer' },
      labels: { type: 'array', items: { type: 'string' } },
      title: { type: 'string' },
      assignee: { type: ['string', 'null'] },
      state: { enum: ['OPEN', 'CLOSED'] },
    },
  };
  const createEchoTool = (name) =>
    adaptMcpTool(name, { name, inputSchema }, (input) => ({ run: async () => JSON.stringify(input) }));
  const callTool = (toolNames, name, input) =>
    createToolFixture().executor.execute({ name, input, signal }, createToolSet(toolNames.map(createEchoTool)));

  test('gets its prefix, and its arguments the names and types of its schema', async () => {
    const input = { issue_id: '7', labels: '["bug"]', title: '[1]', assignee: null, state: 'open', extra: 1 };
    const result = await callTool(['mcp__tracker__update_issue'], 'updateIssue', { arguments: input });
    const expected = { issueId: 7, labels: ['bug'], title: '[1]', assignee: null, state: 'OPEN', extra: 1 };
    expect(JSON.parse(removeNotes(result))).toEqual(expected);
    expect(result).toMatch(/updateIssue → mcp__tracker__update_issue.*\n.*sent as given: extra/);
  });

  test('without a prefix is rejected if two servers have the tool, and runs with the server name', async () => {
    const toolNames = ['mcp__a__close', 'mcp__b__close'];
    expect(await getRejectionMessage(callTool(toolNames, 'close', {}))).toMatch(
      /ambiguous.*mcp__a__close, mcp__b__close/,
    );
    expect(await callTool(toolNames, 'b.close', {})).toContain('b.close → mcp__b__close');
  });
});

describe('the working directory of Bash', () => {
  test('follows a bare cd until the next one, except for a path that exists only at the root', async () => {
    const fixture = createToolFixture(FILES, { decision: 'once' });
    expect(await fixture.callBash('cd sub')).toContain('Later commands start in sub');
    expect(await fixture.callBash('ls')).toBe('a.js\ninner.txt\n[Ran in sub, after your earlier cd]');
    expect(removeNotes(await fixture.callBash('cd sub && cat inner.txt'))).toBe('call(x)');
    expect(await fixture.callBash('ls', { workdir: '.' })).toBe('f\nsub');
    await fixture.callBash('cd ..');
    expect(await fixture.callBash('ls')).toBe('f\nsub');
  });

  test('is the root after "cd sub && …", unless the next command reads a path that exists only in sub', async () => {
    const fixture = createToolFixture(FILES, { decision: 'once' });
    await fixture.callBash('cd sub && ls');
    expect(await fixture.callBash('ls')).toBe('f\nsub');
    expect(await fixture.callBash('cat inner.txt')).toBe('call(x)\n[Ran in sub, after your earlier cd]');
    await fixture.callBash('rm -f inner.txt');
    expect(fixture.readFile('sub/inner.txt')).toBe('call(x)\n');
  });

  test('that is missing stops the command, instead of running it at the root', async () => {
    const fixture = createToolFixture(FILES, { decision: 'once' });
    expect(await getRejectionMessage(fixture.callBash('rm f', { cwd: 'missing' }))).toMatch(
      /missing is not a directory/,
    );
    await fixture.callBash('cd sub');
    rmSync(fixture.resolvePath('sub'), { recursive: true });
    expect(await getRejectionMessage(fixture.callBash('rm f'))).toMatch(/sub no longer exists/);
    expect(fixture.readFile('f')).toBe(FILES.f);
  });

  test('is shown in the approval prompt, inside and outside the workspace', async () => {
    const fixture = createToolFixture(FILES, { mode: 'ask' });
    const outside = createTempDirectory();
    await getRejectionMessage(fixture.callBash('touch x', { workdir: 'sub' }));
    await getRejectionMessage(fixture.callBash('touch x', { workdir: outside }));
    expect(fixture.approvalRequests.map(({ detail }) => detail)).toEqual([
      '# in "sub"\ntouch x',
      `cd '${outside}' && (\ntouch x\n)`,
    ]);
  });
});
