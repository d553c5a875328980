import path from 'node:path';
import { expect, test } from 'vitest';
import { readConversationEvents } from '../../src/agent/conversation-store.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { writeFiles } from '../support/temporary-directory.ts';
import { BUGGY_FILES, FIX_SUM, getUserText, READ_SUM } from './cli-fixture.ts';
import { createHostFixture, MODELS } from './host-fixture.ts';

test.for([
  ['setModel applies from the next request', true, ['anthropic', 'gemini', 'anthropic']],
  ["a change of the proxy's selection does not apply", false, ['anthropic', 'anthropic', 'anthropic']],
])('during a turn, %s', async ([, callsSetModel, expectedProviders]) => {
  const host = await createHostFixture(({ step }) => {
    const provider = step === 0 ? 'gemini' : 'anthropic';
    if (callsSetModel) conversation.setModel(`${provider}:${MODELS[provider]}`);
    else host.selectProvider(provider);
    return { thinking: 'Hm.', ...[READ_SUM, FIX_SUM, { text: 'Done.' }][step] };
  });
  const conversation = await host.startConversation();
  expect(await conversation.sendText('Fix')).toMatchObject({ status: 'completed', result: 'Done.' });
  const providers = host.events.filter(({ type }) => type === 'usage').map(({ model }) => model.split(':')[0]);
  expect(providers).toEqual(expectedProviders);
});

test('a model that is set after the last turn applies when the conversation is resumed', async () => {
  const host = await createHostFixture(() => 'Done.');
  const conversation = await host.startConversation();
  await conversation.sendText('One');
  conversation.setModel(`gemini:${MODELS.gemini}`);
  await conversation.close();
  await (await host.startConversation({ resume: conversation.id })).sendText('Two');
  const providers = host.events.filter(({ type }) => type === 'usage').map(({ model }) => model.split(':')[0]);
  expect(providers).toEqual(['anthropic', 'gemini']);
});

test('adds a follow-up to the running turn, even during its last response', async () => {
  const host = await createHostFixture(({ step }) => {
    if (step === 0) conversation.queueFollowUp({ text: 'And the docs' });
    return `Answer ${step}`;
  });
  const conversation = await host.startConversation();
  expect((await conversation.sendText('Fix')).result).toBe('Answer 1');
  expect(host.anthropic.requests[1].userTexts).toEqual(['Fix', 'And the docs']);
  expect(host.events.filter(({ type }) => type === 'user')).toEqual([
    { type: 'user', input: { text: 'Fix' } },
    { type: 'user', input: { text: 'And the docs' }, isFollowUp: true },
  ]);
  expect(conversation.queueFollowUp({ text: 'Too late' })).toBe(false);
});

test('stores the emitted events, with a change log only for a turn that changed files', async () => {
  const host = await createHostFixture([READ_SUM, FIX_SUM, 'Done.', 'Nothing to change.']);
  const conversation = await host.startConversation();
  await conversation.sendText('Fix');
  await conversation.sendText('Thanks');
  const stored = readConversationEvents(host.project, conversation.id);
  const eventTypes = stored.map(({ type }) => type).filter((type) => /^(user|change_log|done)$/.test(type));
  expect(eventTypes).toEqual(['user', 'change_log', 'done', 'user', 'done']);
  const joinText = (events) => events.flatMap(({ type, text }) => (type === 'text' ? text : [])).join('');
  expect(joinText(stored)).toBe(joinText(host.events));
});

test('announces a permission mode change in a reminder, and keeps the request prefix', async () => {
  const host = await createHostFixture(() => 'Done.');
  const conversation = await host.startConversation();
  for (const permissionMode of ['plan', 'plan', 'default']) {
    Object.assign(host.settings, { permissionMode });
    await conversation.sendText('Go');
  }
  const { requests } = host.anthropic;
  expect(getUserText(requests[2]).match(/Plan mode is \w+/g)).toEqual(['Plan mode is on', 'Plan mode is off']);
  expect(new Set(requests.map(({ body }) => JSON.stringify([body.system, body.tools]))).size).toBe(1);
});

test.each([
  [{ maxCostPerRun: 0.05 }, 'Spend up to $0.05 more?'],
  [{ maxCostPerDay: 0.05 }, 'Spend up to $0.05 more today?'],
])('asks the user at the cap %j, and continues after approval', async (cap, title) => {
  const usage = { input: 3000, output: 500 };
  const host = await createHostFixture(({ step }) => (step < 5 ? { ...READ_SUM, usage } : 'Done.'), {
    ...cap,
    decision: 'once',
  });
  expect((await (await host.startConversation()).sendText('Go')).status).toBe('completed');
  expect(host.approvalRequests).toMatchObject([{ kind: 'spend', title }]);
});

test("asks once for a repository's MCP server, and again when its entry changes", async () => {
  const createMcpConfig = (command) => ({ '.mcp.json': JSON.stringify({ mcpServers: { own: { command } } }) });
  const host = await createHostFixture(() => 'Done.', {
    files: createMcpConfig('no-such-program'),
    decision: 'always',
  });
  await (await host.startConversation()).sendText('Hi');
  await (await host.startConversation()).sendText('Hi');
  expect(host.approvalRequests).toHaveLength(1);
  writeFiles(host.root, createMcpConfig('another-program'));
  await (await host.startConversation()).sendText('Hi');
  expect(host.approvalRequests[1]).toMatchObject({
    kind: 'repository',
    detail: expect.stringContaining('another-program'),
  });
});

test('declares the tools of an MCP server that was added between two turns', async () => {
  const { startConversation, root, anthropic } = await createHostFixture(() => 'Done.', { decision: 'once' });
  const conversation = await startConversation();
  await conversation.sendText('Hi');
  const tracker = { command: process.execPath, args: [path.join(import.meta.dirname, 'mcp/tracker-server.ts')] };
  writeFiles(root, { '.mcp.json': JSON.stringify({ mcpServers: { tracker } }) });
  await conversation.sendText('Find it');
  expect(JSON.stringify(anthropic.requests[1].body.tools)).toContain('mcp__tracker__');
});

test.each([
  ['default', READ_SUM, 'success'],
  ['default', createToolCallResponse('Read', { file_path: 'missing.js' }), 'error'],
  ['ask', FIX_SUM, 'denied'],
  ['plan', FIX_SUM, 'denied'],
])('in %s mode, emits and stores the call %j with the status %s', async (permissionMode, response, status) => {
  const host = await createHostFixture([response, 'Done.'], { permissionMode });
  const conversation = await host.startConversation();
  await conversation.sendText('Go');
  const isToolEnd = ({ type }) => type === 'tool_end';
  expect(host.events.filter(isToolEnd)).toMatchObject([{ status }]);
  expect(readConversationEvents(host.project, conversation.id).filter(isToolEnd)).toEqual(
    host.events.filter(isToolEnd),
  );
});

test('reads an attached file under the permission policy', async () => {
  const host = await createHostFixture(['Done.'], { files: { ...BUGGY_FILES, '.env': 'PIN=hidden' } });
  const conversation = await host.startConversation();
  await conversation.send(
    { text: 'Look', files: [{ path: 'sum.js' }, { path: '.env' }] },
    new AbortController().signal,
  );
  const userText = getUserText(host.anthropic.requests[0]);
  expect(host.approvalRequests).toMatchObject([{ kind: 'read', title: 'Read .env?' }]);
  expect(userText).toContain('a - b');
  expect(userText).toContain('Not read: Refused');
  expect(userText).not.toContain('hidden');
});
