// A restriction in an agent file, a plan, the settings or a flag is either honored or an error that names it.
import { describe, expect, test } from 'vitest';
import { findAgentDefinition, loadDefinitionCatalog } from '../../../src/agent/definitions/catalog.ts';
import { correctServerRules } from '../../../src/agent/definitions/tool-rules.ts';
import { parsePlan } from '../../../src/swarm/plan.ts';
import { runCli } from '../../support/cli.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

/** The file replaces the built-in `coder`, which has no restrictions. */
function loadAgent(fields) {
  const root = createTempDirectory({ '.claude/agents/mine.md': `---\nname: coder\n${fields}\n---\nWork.` });
  return findAgentDefinition(loadDefinitionCatalog([root]), 'coder');
}

describe('an agent file', () => {
  test.for([
    ['permissionMode: Plan', { readOnly: true }],
    ['Permission Mode: " PLAN "', { readOnly: true }],
    ['permissionMode: ask', { permissionMode: 'ask' }],
    ['permissionMode: acceptEdits', { readOnly: false, permissionMode: undefined }],
    ['readonly: true', { readOnly: true }],
    ['disallowedTools: Bash; Write', { disallowedTools: ['Bash', 'Write'] }],
    ['disallowed_tools: bash|WRITE / WebSearch', { disallowedTools: ['bash', 'WRITE', 'WebSearch'] }],
    ['disallowedTools: mcp__github__*', { disallowedTools: ['mcp__github__*'] }],
    ['tools: Read; Bash (git log:*)', { tools: ['Read', 'Bash(git log:*)'] }],
    ['tools: Bash(a; b/c), Read', { tools: ['Bash(a; b/c)', 'Read'] }],
    ['color: red\nmode: fast\ncapabilities: [review]', { readOnly: false, tools: undefined }],
  ])('with %j loads as %j', ([fields, expected]) => {
    expect(loadAgent(fields)).toMatchObject(expected);
  });

  test.for([
    ['permissionMode: paln', 'permissionMode "paln" is unknown'],
    ['permisionMode: plan', '"permisionMode" is not a field'],
    ['mode: plan', 'Use "permissionMode"'],
    ['disalowedTools: Bash', 'Use "disallowedTools"'],
    ['blockedTools: Bash', '"blockedTools" is not a field'],
    ['tool: Read', 'Use "tools"'],
    ['disallowedTools: Bsah', '"Bsah", which is not a tool. Use "Bash"'],
    ['disallowedTools: memory_delete', 'Use "mcp__roundhouse__memory_delete"'],
    ['disallowedTools: mcp__roundhouse__memory_delte', 'Use "mcp__roundhouse__memory_delete"'],
    ['disallowedTools: Bash\ndisallowed-tools: Write', 'disallowed-tools is given twice'],
    ['tools: Read, Bash\nallowed-tools: Read', 'are the same field'],
    ['tools: Bash(git log:*', 'unmatched parenthesis'],
    ['readOnly: maybe', 'must be true or false'],
  ])('with %j is the error %j, and the agent that it replaces does not run', ([fields, message]) => {
    expect(() => loadAgent(fields)).toThrow(message);
  });

  test("a misspelled server or server's tool in disallowedTools stands for the similar one", () => {
    const rules = ['mcp__trackr', 'mcp__wiki__delet_page', 'mcp__wiki__read_page', 'Bash'];
    const toolNames = ['mcp__tracker__list', 'mcp__wiki__delete_page', 'mcp__wiki__read_page'];
    expect(correctServerRules(rules, toolNames)).toEqual(['mcp__tracker', 'mcp__wiki__delete_page']);
  });
});

describe('a plan', () => {
  const parseLastSubtask = (fields) =>
    parsePlan([...['a', 'b'].map((id) => ({ id, task: id })), { id: 'c', task: 'c', ...fields }]).at(-1);

  test.for([
    [{ DependsOn: ['a'] }, { dependsOn: ['a'] }],
    [
      { 'depends-on': 'a', Agent: 'reviewer' },
      { dependsOn: ['a'], agent: 'reviewer' },
    ],
    [{ dependsOn: [], dependencies: ['a'], depends_on: ['b', 'a'] }, { dependsOn: ['a', 'b'] }],
    [{ files: ['x.js'], title: 'c' }, { dependsOn: [] }],
  ])('with %j parses as %j', ([fields, expected]) => {
    expect(parseLastSubtask(fields)).toMatchObject(expected);
  });

  test.for([{ dependOn: ['a'] }, { after: 'a' }, { needs: ['b'] }, { agnet: 'reviewer' }])(
    'with %j is an error that names the field',
    (fields) => {
      expect(() => parseLastSubtask(fields)).toThrow(`unknown field "${Object.keys(fields)[0]}"`);
    },
  );
});

test.for([
  ['{"permissionMode": "plan",\n"permissionMode": "default"}', [], ':2: "permissionMode" is given twice'],
  ['{"maxCostPerRun": 1, "roundhouse.maxCostPerRun": 9}', [], '"maxCostPerRun" is given twice'],
  ['{"requestsPerMinute": {"Gemini": 1}}', [], '"Gemini" is not a provider'],
  ['{}', ['--permission-mode', 'plan', '--permission-mode', 'default'], "'--permission-mode' is given twice"],
  ['{}', ['--max-cost', '1', '--max-cost=9'], "'--max-cost' is given twice"],
])('the settings %s with the flags %j are the error %j', async ([settings, args, message]) => {
  const env = { ROUNDHOUSE_HOME: createTempDirectory({ 'settings.json': settings }) };
  const { code, stderr } = await runCli(['-t', 'Go', ...args], { cwd: createTempDirectory(), env });
  expect(stderr).toContain(message);
  expect(code).not.toBe(0);
});
