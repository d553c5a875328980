import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mergeTextChunks } from '../../../src/proxy/providers/openai-chat/text-chunks.ts';
import { formatChatChunk } from '../upstream-responses.ts';

const CALLS = [{ index: 0, function: { arguments: 'a' } }];
const DELTA_FACTORIES = [
  (content) => ({ content }),
  (content) => ({ role: 'assistant', content, reasoning: null }),
  (reasoning_content) => ({ content: null, reasoning_content }),
  (content) => ({ content, reasoning: 'a' }),
  (content) => ({ reasoning: 'a', content }),
  (content) => ({ content, tool_calls: CALLS }),
];

/** Returns each character and call of a stream in order, with the field that it arrived in. */
function listOutput(stream) {
  const deltas = [...stream.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data).choices[0].delta);
  return deltas.flatMap((delta) =>
    ['reasoning', 'reasoning_content', 'content', 'tool_calls'].flatMap((field) =>
      [...(delta[field] ?? [])].map((item) => [field, item]),
    ),
  );
}

test('chunks that differ only in their text become one chunk', () => {
  const stream = ['a', '"b', '\\', '\n\ndata: '].map((content) => formatChatChunk({ content })).join('');
  expect(mergeTextChunks(`:\n\n${stream}`)).toBe(`:\n\n${formatChatChunk({ content: 'a"b\\\n\ndata: ' })}`);
});

test('merging any sequence of chunks preserves its output', () => {
  const arbitraryText = fc.string({ unit: fc.constantFrom('a', '"', '\\', '\n', '\0', '🙂', '"},'), maxLength: 3 });
  const arbitraryRun = fc
    .tuple(fc.constantFrom(...DELTA_FACTORIES), fc.array(arbitraryText, { maxLength: 4 }))
    .map(([createDelta, texts]) => texts.map((text) => formatChatChunk(createDelta(text))).join(''));
  const property = fc.property(fc.array(arbitraryRun), (runs) => {
    const stream = runs.join('');
    expect(listOutput(mergeTextChunks(stream))).toEqual(listOutput(stream));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
