import { expect, test, vi } from 'vitest';
import { createCliFixture } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createFindCall, createTrackerEntry, formatVariable } from './fixture.ts';

const mcpServers = { tracker: createTrackerEntry() };
const FORM = {
  message: 'Describe the ticket',
  requestedSchema: {
    type: 'object',
    properties: {
      count: { type: 'integer', minimum: 1 },
      owner: { type: 'string', format: 'email' },
      isUrgent: { type: 'boolean', default: false },
      team: { type: 'string', oneOf: [{ const: 'fe', title: 'Front end' }] },
      labels: { type: 'array', items: { type: 'string', enum: ['bug', 'docs'] } },
      note: { type: 'string' },
    },
    required: ['count', 'team'],
  },
};
const CONFIRMATION = { message: 'Delete it?', requestedSchema: { type: 'object', properties: {} } };
const createPageRequest = (url) => ({ mode: 'url', message: 'Pay', elicitationId: '1', url });
const createElicitingCall = (request) => createFindCall(JSON.stringify(request));
const INPUT_FILES = {
  '.vscode/mcp.json': JSON.stringify({
    inputs: [
      { id: 'key', type: 'promptString', description: 'API key', password: true },
      { id: 'region', type: 'pickString', options: ['eu', 'us'] },
    ],
    servers: {
      tracker: createTrackerEntry({ KEY: formatVariable('input:key'), REGION: formatVariable('input:region') }),
    },
  }),
};

async function runElicitation(request, answerQueue) {
  const hostMethods = { askQuestions: vi.fn(async () => answerQueue.shift()), openUrl: vi.fn() };
  const fixture = await createHostFixture([createElicitingCall(request), 'Done.'], { mcpServers, hostMethods });
  await (await fixture.startConversation()).sendText('Go');
  return { ...hostMethods, result: JSON.parse(fixture.anthropic.requests[1].toolResults[0].text) };
}

test('an elicitation form gets typed values, and only invalid answers are asked again', async () => {
  const { result, askQuestions } = await runElicitation(FORM, [
    [['1.5'], ['nobody'], ['Yes'], [], ['bug', 'docs'], []],
    [['2'], ['a@example.com'], ['Front end']],
  ]);
  const content = { count: 2, owner: 'a@example.com', isUrgent: true, team: 'fe', labels: ['bug', 'docs'] };
  expect(result).toEqual({ action: 'accept', content });
  const [[firstRequest], [secondRequest]] = askQuestions.mock.calls;
  expect(firstRequest).toMatchObject({ title: expect.stringContaining('"tracker"'), detail: FORM.message });
  expect(firstRequest.questions[2]).toMatchObject({ defaultAnswer: ['No'], isOptional: true, allowsText: false });
  expect(secondRequest.questions.map(({ error }) => error)).toEqual([
    expect.stringContaining('int'),
    expect.stringContaining('email'),
    'An answer is required.',
  ]);
});

test.for([
  ['a dismissed form', FORM, undefined, 'cancel', []],
  ['a declined confirmation', CONFIRMATION, [['Decline']], 'decline', []],
  [
    'an accepted page',
    createPageRequest('https://example.invalid/pay'),
    [['Accept']],
    'accept',
    [['https://example.invalid/pay']],
  ],
  ['a file URL', createPageRequest('file:///pay'), [['Accept']], 'decline', []],
])('the action for %s is as the user chose', async ([, request, answers, expectedAction, expectedCalls]) => {
  const { result, openUrl } = await runElicitation(request, [answers]);
  expect([result.action, openUrl.mock.calls]).toEqual([expectedAction, expectedCalls]);
});

test('a script run cancels an elicitation with a warning, also under --yes', async () => {
  const { runCommand, getToolResults } = await createCliFixture([createElicitingCall(CONFIRMATION), 'Done.'], {
    settings: { mcpServers },
  });
  expect((await runCommand(['-t', 'Go', '--yes'])).stderr).toMatch(/"tracker" asked for input.*Delete it\?/);
  expect(getToolResults()[0].text).toBe('{"action":"cancel"}');
});

test('inputs are asked for once, and a password input is redacted from results', async () => {
  const askQuestions = vi.fn(async () => [['secret-value'], ['eu']]);
  const fixture = await createHostFixture(({ step }) => (step ? 'Done.' : createFindCall()), {
    files: INPUT_FILES,
    decision: 'once',
    hostMethods: { askQuestions },
  });
  for (const text of ['First', 'Second']) await (await fixture.startConversation()).sendText(text);
  expect(askQuestions.mock.calls.map(([{ questions }]) => questions)).toMatchObject([
    [{ text: 'API key', isSecret: true }, { options: [{ label: 'eu' }, { label: 'us' }] }],
  ]);
  const { env } = JSON.parse(fixture.anthropic.requests[3].toolResults[0].text);
  expect(env).toMatchObject({ KEY: '[redacted]', REGION: 'eu' });
  expect(JSON.stringify(fixture.events)).not.toContain('secret-value');
});

test('a script run names an input that has no value, and does not start its server', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.'], { files: INPUT_FILES });
  expect((await runCommand(['-t', 'Go', '--yes'])).stderr).toMatch(/input:key\} has no value.*mcp login tracker/);
  expect(requests[0].json).not.toContain('mcp__tracker');
});
