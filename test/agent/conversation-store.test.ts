import { expect, test } from 'vitest';
import { ConversationJournal } from '../../src/agent/conversation-journal.ts';
import { searchConversations } from '../../src/agent/conversation-search.ts';
import {
  deleteConversation,
  getConversationPath,
  listConversations,
  renameConversation,
} from '../../src/agent/conversation-store.ts';
import { findProject } from '../../src/config/project.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

/** Returns the open journal of a conversation with one message and one tool call. */
function startConversation(project, id, text) {
  const journal = new ConversationJournal(project, getConversationPath(project, id, false));
  journal.open({ title: id, agent: 'coder' });
  journal.recordEvent({ type: 'user', input: { text } });
  journal.recordEvent({ type: 'tool_end', callId: '1', text: 'tool output', status: 'success' });
  return journal;
}

test.for([
  ['ÉCLAIR', ['first']],
  ['"C:\\dir" (a+b)', ['first']],
  ['--force', ['second']],
  ['tool output', []],
  ['type', []],
])('a search for %s matches the messages of %j', async ([query, expectedIds]) => {
  const project = findProject(createTempDirectory());
  startConversation(project, 'first', 'An éclair\nin "C:\\dir" (a+b)').close();
  startConversation(project, 'second', 'Push with --force').close();
  expect([...(await searchConversations(project, query, new AbortController().signal))]).toEqual(expectedIds);
});

test('a running conversation can be renamed, but is deleted only after its turn', () => {
  const project = findProject(createTempDirectory());
  const journal = startConversation(project, 'first', 'Hello');
  renameConversation(project, 'first', 'Two\nlines');
  expect(() => deleteConversation(project, 'first')).toThrow('running in another window');
  expect(listConversations(project)).toMatchObject([{ id: 'first', title: 'Two lines' }]);
  journal.close();
  deleteConversation(project, 'first');
  expect(listConversations(project)).toEqual([]);
});
