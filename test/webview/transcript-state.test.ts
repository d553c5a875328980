import { expect, test } from 'vitest';
import { applyPatches, findLastUserIndex, insertItems } from '../../src/webview/chat/transcript-state.ts';

const createItems = (startIndex, count) =>
  Array.from({ length: count }, (_, offset) => ({ kind: 'text', text: String(startIndex + offset) }));

test('pages that arrive out of order form the whole transcript, and an append to an unloaded item is dropped', () => {
  const lastPage = insertItems([], 47, createItems(47, 30));
  const patched = applyPatches(lastPage, [{ index: 3, append: ' lost' }]);
  expect(patched.flat().filter(Boolean)).toHaveLength(30);
  expect(insertItems(patched, 0, createItems(0, 60)).flat()).toEqual(createItems(0, 77));
});

test('a patch replaces only the chunk of its item', () => {
  const chunks = insertItems([], 0, createItems(0, 50));
  const patched = applyPatches(chunks, [{ index: 49, append: '!' }]);
  expect(patched.map((chunk, index) => chunk === chunks[index])).toEqual([true, true, false]);
  expect([chunks.flat()[49].text, patched.flat()[49].text]).toEqual(['49', '49!']);
});

test('findLastUserIndex returns the index of the last loaded user message, or -1', () => {
  const chunks = insertItems([], 47, createItems(47, 30));
  expect(findLastUserIndex(chunks)).toBe(-1);
  expect(findLastUserIndex(applyPatches(chunks, [{ index: 52, item: { kind: 'user' } }]))).toBe(52);
});
