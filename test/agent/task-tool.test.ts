import { expect, test } from 'vitest';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { BUGGY_FILES, combineCalls, createCliFixture, FIX_SUM, READ_SUM, startStrictProvider } from './cli-fixture.ts';
import { createFindCall, createTrackerEntry } from './mcp/fixture.ts';

const createAgentFile = (name, fields = '', fileName = name) => ({
  [`.claude/agents/${fileName}.md`]: `---\nname: ${name}\ndescription: About ${fileName}\n${fields}\n---\nYou are ${fileName}.\n`,
});
const createTaskCall = (subagent_type, prompt = 'Do it') => createToolCallResponse('Task', { subagent_type, prompt });
const isSubagentRequest = ({ system }) => system.includes('Another agent gave you');

/** The main agent makes `calls`, and each subagent follows `subagentScript`, a list of responses or a function. */
function createTaskFixture(calls, subagentScript, { files, ...options } = {}) {
  const getResponse = (request) => {
    if (!isSubagentRequest(request)) return request.step === 0 ? calls : 'Done.';
    return Array.isArray(subagentScript) ? subagentScript[request.step] : subagentScript(request);
  };
  return createCliFixture(getResponse, { ...options, files: { ...BUGGY_FILES, ...files } });
}

test("Task lists the user's agents, and runs the named one with its prompt, skills, tools and model", async () => {
  const files = {
    ...createAgentFile('fixer', 'tools: Read, Edit\nmodel: haiku\nskills: style'),
    '.claude/skills/style/SKILL.md': '---\ndescription: Style\n---\nUse spaces.',
    'CLAUDE.md': 'Be careful.',
  };
  const fixture = await createTaskFixture(createTaskCall('fixer'), [READ_SUM, FIX_SUM, 'Fixed.'], { files });
  const { json } = await fixture.runJson(['-t', 'Fix']);
  const [mainRequest, subagentRequest] = fixture.requests;
  expect(mainRequest.body.tools.find(({ name }) => name === 'Task').description).toMatch(/:\n- fixer: About fixer$/);
  expect(subagentRequest).toMatchObject({ model: expect.stringContaining('haiku'), toolNames: ['Read', 'Edit'] });
  expect(subagentRequest.system).toMatch(/^You are fixer\..*Use spaces\..*Be careful\./s);
  expect(fixture.getToolResults()[0].text).toBe('Fixed.');
  expect(json.changedFiles).toEqual([{ path: 'sum.js', added: 1, removed: 1 }]);
  await fixture.runCommand(['undo', '--yes']);
  expect(fixture.readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
});

test('without agent files, Task declares no subagent_type', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.']);
  await runCommand(['-t', 'Go']);
  expect(requests[0].json).not.toContain('subagent_type');
});

test('two read-only agents run concurrently', async () => {
  const [bothStarted, prompts] = [Promise.withResolvers(), []];
  const waitForOther = ({ lastText }) => {
    if (prompts.push(lastText) === 2) bothStarted.resolve();
    return bothStarted.promise.then(() => lastText);
  };
  const calls = combineCalls(createTaskCall('reader', 'A'), createTaskCall('reviewer', 'B'));
  const fixture = await createTaskFixture(calls, waitForOther, { files: createAgentFile('reader', 'tools: Read') });
  await fixture.runCommand(['-t', 'Go']);
  expect(fixture.getToolResults().map(({ text }) => text)).toEqual(['A', 'B']);
});

test('two agents that can write run in order', async () => {
  const calls = combineCalls(createTaskCall('general-purpose', 'A'), createTaskCall('tester', 'B'));
  const { runCommand, requests } = await createTaskFixture(calls, [READ_SUM, 'Read.']);
  await runCommand(['-t', 'Go']);
  expect(requests.filter(isSubagentRequest).map(({ userTexts }) => userTexts[0])).toEqual(['A', 'A', 'B', 'B']);
});

test.for([
  ['tools: Task(worker, tester)', '', true],
  ['tools: Agent(worker), Read', '', true],
  ['tools: Task(tester)', '', false],
  ['tools: Task, Read, Bash', '', false],
  ['tools: Task(worker)\ndisallowedTools: Edit', '', false],
  ['tools: Task(worker)\npermissionMode: plan', '', false],
  ['', 'permissionMode: plan', false],
  ['', 'permissionMode: ask', false],
  ['', 'maxTurns: 1', false],
])('with a caller that has %j, a worker that has %j can edit: %s', async ([callerFields, workerFields, canEdit]) => {
  const files = { ...createAgentFile('boss', callerFields), ...createAgentFile('worker', workerFields) };
  const { runCommand, readFile } = await createTaskFixture(createTaskCall('worker'), [READ_SUM, FIX_SUM, 'Ended.'], {
    files,
  });
  expect((await runCommand(['-a', 'boss', '-t', 'Fix'])).stdout).toBe('Done.\n');
  expect(readFile('sum.js').includes('a + b')).toBe(canEdit);
});

test("a subagent can call the user's MCP servers, and cannot start a subagent or a swarm", async () => {
  const settings = { mcpServers: { tracker: createTrackerEntry() } };
  const { runCommand, requests } = await createTaskFixture(createTaskCall('coder'), [createFindCall(), 'Found.'], {
    settings,
  });
  await runCommand(['-t', 'Go']);
  expect(requests[2].toolResults[0].text).toContain('find.ticket');
  expect(requests[2].toolNames.filter((name) => /^Task$|orchestrate/.test(name))).toEqual([]);
});

test.for([
  [[], 0],
  [['--yes'], 1],
])(
  "with the flags %j, a repository's subagent sends %i requests to its own provider",
  async ([flags, expectedCount]) => {
    const gemini = await startStrictProvider('gemini', () => 'Ended.');
    const files = createAgentFile('worker', 'provider: gemini');
    const { runCommand, getToolResults } = await createTaskFixture(createTaskCall('worker'), ['Ended.'], {
      files,
      settings: { provider: 'anthropic' },
    });
    await runCommand(['-t', 'Go', ...flags], { env: gemini.env });
    expect([gemini.requests.length, getToolResults()[0].text]).toEqual([expectedCount, 'Ended.']);
  },
);

test('a Task(NAME) deny rule matches a padded name, and a blank one as Explore', async () => {
  const calls = combineCalls(createTaskCall(' Reviewer '), createTaskCall(''));
  const { runCommand, requests, getToolResults } = await createTaskFixture(calls, ['Ended.']);
  await runCommand(['-t', 'Go', '--disallowedTools', 'Task(reviewer),Task(Explore)']);
  expect([requests.length, ...getToolResults().map(({ isError }) => isError)]).toEqual([2, true, true]);
});

test('an unknown subagent_type fails with the known names', async () => {
  const { runCommand, getToolResults } = await createTaskFixture(createTaskCall('wroker'), [], {
    files: createAgentFile('worker'),
  });
  await runCommand(['-t', 'Go']);
  expect(getToolResults()[0]).toMatchObject({
    isError: true,
    text: expect.stringMatching(/Unknown agent "wroker".*worker/),
  });
});

test.for([
  ['the same restrictions', '', /a\.md:1: the name "twin" is also in .*b\.md, which is used/, ['About b']],
  ['other restrictions', 'tools: Read', /a\.md:1: .*b\.md, with other restrictions, so none runs/, []],
])('two agent files with one name and %s are reported', async ([, fields, expectedProblem, expectedDescriptions]) => {
  const files = { ...createAgentFile('twin', fields, 'a'), ...createAgentFile('twin', '', 'b') };
  const { runJson, runCommand } = await createCliFixture(['Done.'], { files });
  const { agents } = (await runJson(['--list'])).json;
  expect(agents.filter(({ name }) => name === 'twin').map(({ description }) => description)).toEqual(
    expectedDescriptions,
  );
  expect((await runCommand(['-t', 'Go'])).stderr).toMatch(expectedProblem);
});
