// Rewinding a conversation, withdrawing a follow-up, and the events from which a view builds its cards.
import { expect, test } from 'vitest';
import { readConversationEvents } from '../../src/agent/conversation-store.ts';
import { TurnInterruption } from '../../src/agent/interruption.ts';
import { rewindConversation } from '../../src/agent/rewind.ts';
import { createDeferredResponse, createToolCallResponse } from '../support/scripted-model.ts';
import { createHostFixture } from './host-fixture.ts';

async function startScriptedConversation(responses, { verifyCommand, ...options } = {}) {
  const fixture = await createHostFixture((turn) => {
    const response = responses.shift() ?? 'Done.';
    return typeof response === 'function' ? response(turn) : response;
  }, options);
  const conversation = await fixture.startConversation({ verifyCommand });
  const { project, root } = fixture;
  return {
    ...fixture,
    conversation,
    getLastRequest: () => fixture.anthropic.requests.at(-1),
    rewindTo: (messageIndex) =>
      rewindConversation({ project, root, conversationId: conversation.id, messageIndex, removedLogs: [] }),
  };
}

const listFruits = ({ json }) => json.match(/apple|banana|cherry|damson|elder/g);

test('each rewind removes its message and all later ones, also across /compact and an earlier rewind', async () => {
  const responses = ['Done.', 'Done.', 'A summary.'];
  const { conversation, rewindTo, getLastRequest } = await startScriptedConversation(responses);
  for (const text of ['apple', 'banana', '/compact']) await conversation.sendText(text);
  expect(rewindTo(1)).toEqual({ text: 'banana' });
  await conversation.sendText('cherry');
  expect(listFruits(getLastRequest())).toEqual(['apple', 'cherry']);
  expect(getLastRequest().json).not.toContain('A summary.');
  await conversation.sendText('damson');
  expect(rewindTo(4)).toEqual({ text: 'damson' });
  await conversation.sendText('elder');
  expect(listFruits(getLastRequest())).toEqual(['apple', 'cherry', 'elder']);
});

test('a rewind to the first message restores the empty to-do list, and the workspace is described once', async () => {
  const todoCall = createToolCallResponse('TodoWrite', { todos: [{ content: 'banana', status: 'completed' }] });
  const { conversation, project, rewindTo, getLastRequest } = await startScriptedConversation([todoCall]);
  await conversation.sendText('apple');
  rewindTo(0);
  await conversation.sendText('cherry');
  expect(listFruits(getLastRequest())).toEqual(['cherry']);
  expect(getLastRequest().json.match(/<environment>/g)).toHaveLength(1);
  expect(readConversationEvents(project, conversation.id).findLast(({ type }) => type === 'todos').todos).toEqual([]);
});

test('a rewind past the move to a worktree tells the model the current workspace root', async () => {
  const response = createDeferredResponse();
  const { conversation, root, rewindTo, getLastRequest } = await startScriptedConversation(['Done.', response]);
  await conversation.sendText('apple');
  const controller = new AbortController();
  const turn = conversation.send({ text: 'banana' }, controller.signal);
  await response.requested;
  controller.abort(new TurnInterruption('moved_to_worktree', 'The workspace has moved.'));
  await turn;
  response.release();
  rewindTo(1);
  await conversation.sendText('cherry');
  expect(listFruits(getLastRequest())).toEqual(['apple', 'cherry']);
  expect(getLastRequest().json).toContain(JSON.stringify(`The workspace is now ${root}.`).slice(1, -1));
});

test('a rewind to a follow-up keeps the tool results before it', async () => {
  const response = createDeferredResponse(createToolCallResponse('Read', { file_path: 'a.txt' }));
  const fixture = await startScriptedConversation([response], { files: { 'a.txt': 'banana' } });
  const turn = fixture.conversation.sendText('apple');
  await response.requested;
  fixture.conversation.queueFollowUp({ text: 'cherry' });
  response.release();
  await turn;
  fixture.rewindTo(1);
  expect(await fixture.conversation.sendText('damson')).toMatchObject({ status: 'completed' });
  expect(listFruits(fixture.getLastRequest())).toEqual(['apple', 'banana', 'damson']);
});

test('during a turn a rewind fails with conversation_busy, and a removed follow-up is not sent', async () => {
  const response = createDeferredResponse();
  const { conversation, rewindTo, getLastRequest } = await startScriptedConversation([response]);
  const turn = conversation.sendText('apple');
  await response.requested;
  expect(() => rewindTo(0)).toThrow(expect.objectContaining({ code: 'conversation_busy' }));
  const followUps = [{ text: 'banana' }, { text: 'cherry' }];
  for (const input of followUps) conversation.queueFollowUp(input);
  conversation.removeFollowUp(followUps[0]);
  response.release();
  await turn;
  expect(listFruits(getLastRequest())).toEqual(['apple', 'cherry']);
  expect(() => rewindTo(2)).toThrow('no message at index 2');
});

test('an attachment with only a start line contains that line', async () => {
  const { conversation, getLastRequest } = await startScriptedConversation([], {
    files: { 'a.txt': 'apple\nbanana\ncherry\n' },
  });
  await conversation.send({ text: 'Look', files: [{ path: 'a.txt', startLine: 2 }] }, new AbortController().signal);
  expect(listFruits(getLastRequest())).toEqual(['banana']);
});

test('the stored result of an Edit with repaired indentation has the applied diff', async () => {
  const edit = createToolCallResponse('Edit', { file_path: 'a.py', old_string: 'a()\nb()', new_string: 'a()\nc()' });
  const { conversation, project } = await startScriptedConversation([edit], {
    files: { 'a.py': 'if x:\r\n\ta()\r\n\tb()\r\n' },
  });
  await conversation.sendText('Edit');
  const { diff } = readConversationEvents(project, conversation.id).find(({ type }) => type === 'tool_end');
  expect(diff).toBe('--- a.py\n+++ a.py\n@@ -1,3 +1,3 @@\n if x:\n \ta()\n-\tb()\n+\tc()\n');
});

test("a failed check's card has only the command's output, while the model is told where all of it is saved", async () => {
  const verifyCommand = `node -e "for (let i = 0; i < 900; i++) console.log('line ' + i); process.exit(1)"`;
  const fixture = await startScriptedConversation([], { verifyCommand, decision: 'once' });
  await fixture.conversation.sendText('Fix');
  const { text } = fixture.events.findLast(({ type }) => type === 'tool_end');
  expect(text.trimEnd()).toBe(
    ['Exit code 1', ...Array.from({ length: 900 }, (_, index) => `line ${index}`)].join('\n'),
  );
  expect(fixture.getLastRequest().lastText).toContain('The full output is saved');
});
