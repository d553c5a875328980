import { expect, test } from 'vitest';
import { formatConversationCost } from '../../src/agent/conversation-cost.ts';
import { createEmptyUsage } from '../../src/proxy-client/tokens.ts';

const createDoneEvent = (costUsd, usage) => ({
  type: 'done',
  outcome: { costUsd, usage: { ...createEmptyUsage(), ...usage } },
});

test('a paid turn, a free turn and a command without a request count as 2 turns', () => {
  const usage = { input_tokens: 100, output_tokens: 10 };
  const events = [createDoneEvent(0.5, usage), createDoneEvent(0, usage), createDoneEvent(0)];
  expect(formatConversationCost(events)).toBe('Cost: $0.50 for 2 turns. 200 tokens in (0 cached), 20 out.');
});
