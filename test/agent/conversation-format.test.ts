import { expect, test } from 'vitest';
import { fromStoredEvent, toStoredEvent } from '../../src/agent/conversation-format.ts';

const USAGE = { input_tokens: 1, output_tokens: 2, cache_read_input_tokens: 3, cache_creation_input_tokens: 4 };

test.each([
  ['Saved.', false, 'success'],
  ['Refused: printed by a command', false, 'success'],
  ['Exit code 1', true, 'error'],
  ['Refused: this is read-only (plan) mode.', true, 'denied'],
])('reads a 0.1.0 result %j with isError %s as %s, and writes the same bytes back', (text, isError, status) => {
  const stored = { type: 'tool_end', callId: 'call', text, isError };
  const event = fromStoredEvent(stored);
  expect(event).toEqual({ type: 'tool_end', callId: 'call', text, status });
  expect(JSON.stringify(toStoredEvent(event))).toBe(JSON.stringify(stored));
});

test.each([
  { type: 'tool_end', callId: 'call', text: 'This run is read-only.', status: 'denied' },
  { type: 'tool_end', callId: 'call', text: 'Refused: returned by an MCP server', status: 'error' },
  {
    type: 'user',
    input: {
      text: 'Look',
      files: [{ path: 'a.js', text: 'a', startLine: 1, endLine: 2 }],
      images: [{ mediaType: 'image/png', base64: 'AAAA' }],
    },
    isFollowUp: true,
  },
  {
    type: 'done',
    outcome: {
      status: 'limit',
      result: 'Stopped.',
      code: 'step_limit',
      costUsd: 1,
      usage: USAGE,
      conversationId: 'id',
    },
  },
])('reads back the event %j unchanged', (event) => {
  expect(fromStoredEvent(JSON.parse(JSON.stringify(toStoredEvent(event))))).toEqual(event);
});
