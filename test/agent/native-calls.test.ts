import { expect, test } from 'vitest';
import { MARKED_FORMATS } from '../proxy/native-call-samples.ts';
import { createCliFixture, FIX_SUM, getUserText } from './cli-fixture.ts';

const { 'GLM 4.7': formatGlm, 'DeepSeek V4.1': formatDsml } = MARKED_FORMATS;
const READ_CALL = formatGlm('Read', { file_path: 'sum.js' });
const FENCED_CALL = '```json\n{"name": "Read", "arguments": {"file_path": "sum.js"}}\n```';

/** The model gives `responses` in order, and then repeats the last. */
async function runTask(responses) {
  let requestCount = 0;
  const fixture = await createCliFixture(() => responses[requestCount++] ?? responses.at(-1), {
    provider: 'openrouter',
  });
  return { ...fixture, ...(await fixture.runJson(['-t', 'Go', '--yes'])) };
}

test('calls in native formats run without an extra request, and reasoning stays out of the answer', async () => {
  const editCall = formatDsml('Edit', FIX_SUM.calls[0].input);
  const { readFile, requests } = await runTask([`<think>Read first.</think>${READ_CALL}`, editCall, 'Fixed.']);
  expect(readFile('sum.js')).toContain('a + b');
  expect(requests).toHaveLength(3);
  expect((await runTask(['<think>Hmm.</think>\nIt adds.'])).json).toMatchObject({ result: 'It adds.' });
});

test('a native call to an unknown tool gets an error result', async () => {
  const { getToolResults } = await runTask([formatGlm('launch_rocket', {}), 'Done.']);
  expect(getToolResults()).toMatchObject([{ text: expect.stringContaining('launch_rocket') }]);
});

test.each([FENCED_CALL, READ_CALL.slice(0, -30)])('%j goes back to the model and is not the answer', async (text) => {
  const { json, requests, getToolResults } = await runTask([text, 'It subtracts.']);
  expect(getUserText(requests[1])).toContain('was not run');
  expect(getToolResults()).toEqual([]);
  expect(json).toMatchObject({ status: 'completed', result: 'It subtracts.' });
});

test('a fenced call in three consecutive responses fails the run with malformed_call', async () => {
  const { json, requests } = await runTask([FENCED_CALL]);
  expect(json).toMatchObject({ status: 'failed', code: 'malformed_call' });
  expect(requests).toHaveLength(3);
});

test('a fenced call that is introduced as an example is the answer', async () => {
  const answer = `Here is an example:\n${FENCED_CALL}`;
  const { json, requests } = await runTask([answer]);
  expect(json).toMatchObject({ status: 'completed', result: answer });
  expect(requests).toHaveLength(1);
});
