import { ConversationJournal } from '../../src/agent/conversation-journal.ts';
import { ensureProjectDataPath, findProject } from '../../src/config/project.ts';

/** Each turn is four messages: a user message, assistant text, a tool call and `answer`. */
export function storeConversation(directory, title, messageCount, answer = 'The tests pass.') {
  const project = findProject(directory);
  const journal = new ConversationJournal(
    project,
    ensureProjectDataPath(project, 'conversations', `${crypto.randomUUID()}.jsonl`),
  );
  journal.open({ title, agent: 'coder' });
  for (let turn = 0; turn < messageCount / 4; turn++) {
    const callId = String(turn);
    journal.recordEvent({ type: 'user', input: { text: `${title}, request ${turn}` } });
    journal.recordEvent({ type: 'text', text: 'I will run the tests first.' });
    journal.recordEvent({
      type: 'tool_start',
      callId,
      name: 'Bash',
      input: { command: 'npm test' },
      summary: 'npm test',
    });
    journal.recordEvent({ type: 'tool_end', callId, text: 'a test passed\n'.repeat(20), status: 'success' });
    journal.recordEvent({ type: 'text', text: answer });
    journal.recordEvent({ type: 'done', outcome: { status: 'completed', costUsd: 0 } });
  }
  journal.close();
}
