import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { revertContent } from '../../src/checkpoints/revert-content.ts';

const toContent = (text) => (text === undefined ? undefined : { mode: '100644', bytes: Buffer.from(text, 'latin1') });

/** Returns the text with `edits` reverted, or undefined for a conflict. */
async function revertEdits(text, edits, resolveConflicts = false) {
  const steps = edits.map(({ before, after }) => ({ before: toContent(before), after: toContent(after) }));
  return (await revertContent(toContent(text), steps, resolveConflicts))?.content.bytes.toString('latin1');
}

describe('revertContent', () => {
  describe.for(['\n', '\r\n'])('with the line ending %j', (lineEnding) => {
    const toLines = (words) => words.replaceAll(' ', lineEnding) + lineEnding;
    const edits = [{ before: toLines('a b c d e'), after: toLines('a b c D e') }];

    test.for([
      ['a distant insertion', 'typed a b c D e', 'typed a b c d e'],
      ['a change to the previous line', 'a b typed D e', 'a b typed d e'],
      ['a change to the next line', 'a b c D typed', 'a b c d typed'],
      ['an insertion directly before the edit', 'a b c typed D e', 'a b c typed d e'],
      ['an insertion directly after the edit', 'a b c D typed e', 'a b c d typed e'],
      ['changes to both adjacent lines', 'a b typed D typed', 'a b typed d typed'],
      ['insertions on both sides of the edit', 'a b c typed D typed e', 'a b c typed d typed e'],
      ['a deletion of the previous line', 'a b D e', 'a b d e'],
    ])('reverts the edit and keeps %s', async ([, current, expected]) => {
      expect(await revertEdits(toLines(current), edits)).toBe(toLines(expected));
    });

    test('returns undefined if the edited line changed afterwards', async () => {
      expect(await revertEdits(toLines('a b c Dtyped e'), edits)).toBeUndefined();
    });
  });

  test('restores a deleted line at its original position when similar lines have moved to its line number', async () => {
    const edit = { before: 'a\n}\n\nb\n}\ngone\n\nc\n', after: 'a\n}\n\nb\n}\n\nc\n' };
    expect(await revertEdits(`1\n2\n3\n${edit.after}`, [edit])).toBe(`1\n2\n3\n${edit.before}`);
  });

  test('reverts two edited lines and keeps a change to the line between them', async () => {
    expect(await revertEdits('A\ntyped\nC\n', [{ before: 'a\nb\nc\n', after: 'A\nb\nC\n' }])).toBe('a\ntyped\nc\n');
  });

  test('removes inserted lines and keeps a line that the user added directly after them', async () => {
    expect(await revertEdits('a\nagent\nuser\nb\n', [{ before: 'a\nb\n', after: 'a\nagent\nb\n' }])).toBe(
      'a\nuser\nb\n',
    );
  });

  test('returns undefined if the user inserted a line where a deleted line would be restored', async () => {
    expect(await revertEdits('a\nuser\nb\n', [{ before: 'a\ndeleted\nb\n', after: 'a\nb\n' }])).toBeUndefined();
  });

  test('keeps lines that look like conflict markers', async () => {
    const typed = '<<<<<<< current\n||||||| base\n=======\n>>>>>>> other\n';
    expect(await revertEdits(`${typed}A\n`, [{ before: 'a\n', after: 'A\n' }])).toBe(`${typed}a\n`);
  });

  test('reverts the rest of an edit that the user partly reverted', async () => {
    expect(await revertEdits('a\nb\nC\n', [{ before: 'a\nb\nc\n', after: 'A\nb\nC\n' }])).toBe('a\nb\nc\n');
  });

  test('returns the exact previous text for any edit if the text has not changed since', async () => {
    const text = fc.array(fc.constantFrom('a', 'b', '}', ''), { maxLength: 12 }).map((lines) => lines.join('\n'));
    const property = fc.asyncProperty(text, text, async (before, after) => {
      expect(await revertEdits(after, [{ before, after }])).toBe(before);
    });
    await fc.assert(property, { seed: 7, numRuns: 500 });
  });

  test('restores the exact bytes of a line that is not valid UTF-8', async () => {
    expect(await revertEdits('tea\nuser\n', [{ before: 'caf\xe9\n', after: 'tea\n' }])).toBe('caf\xe9\nuser\n');
  });

  test('restores the version that the user wrote between two steps, if the first step conflicts with it', async () => {
    const edits = [
      { before: 'original\n', after: 'first\n' },
      { before: 'user\n', after: 'second\n' },
    ];
    expect(await revertEdits('second\n', edits)).toBe('user\n');
    expect(await revertEdits('second\n', edits, true)).toBe(
      '<<<<<<< current\nuser\n=======\noriginal\n>>>>>>> restored\n',
    );
  });

  test.for([
    [
      'the same line',
      'a\nb\nc\n',
      'a\nB\nc\n',
      'a\nuser\nc\n',
      'a\n<<<<<<< current\nuser\n=======\nb\n>>>>>>> restored\nc\n',
    ],
    ['an added file', undefined, 'B\n', 'user\n', '<<<<<<< current\nuser\n=======\n>>>>>>> restored\n'],
    ['a binary file', 'a\0', 'b\0', 'c\0', 'a\0'],
  ])(
    'a later change to %s is a conflict, which resolveConflicts resolves',
    async ([, before, after, current, expected]) => {
      expect(await revertEdits(current, [{ before, after }])).toBeUndefined();
      expect(await revertEdits(current, [{ before, after }], true)).toBe(expected);
    },
  );
});
