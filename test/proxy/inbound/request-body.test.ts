import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readJsonBody } from '../../../src/proxy/inbound/request-body.ts';
import { toWellFormedJson } from '../../../src/util/json.ts';

const readBody = (...parts) =>
  readJsonBody(Object.assign(Readable.from(parts.map((part) => Buffer.from(part))), { headers: {} }));
const PADDING = 'x'.repeat(1100);

const arbitraryString = fc
  .tuple(
    fc.constantFrom('', PADDING),
    fc.array(fc.constantFrom('a', 'b', '"', '\\', ':', '\n', 'é', '🙂', '\ud83d'), { maxLength: 3 }),
  )
  .map(([padding, parts]) => padding + parts.join(''));
const arbitraryJson = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    arbitraryString,
    fc.integer(),
    fc.array(tie('value'), { maxLength: 8 }),
    fc
      .array(fc.tuple(fc.oneof(arbitraryString, fc.constantFrom('1', '__proto__')), tie('value')), { maxLength: 5 })
      .map(Object.fromEntries),
  ),
})).value;

test('a body with long keys and values is parsed and serialized as JSON.parse and JSON.stringify would', async () => {
  const property = fc.asyncProperty(arbitraryJson, arbitraryJson, fc.nat(1), async (value, otherValue, indent) => {
    const json = JSON.stringify(value, undefined, indent);
    const { body, literals } = await readBody(json.replaceAll('": ', '" : '));
    expect(JSON.stringify(body)).toBe(JSON.stringify(JSON.parse(json.replaceAll('": ', '" : '))));
    const upstreamBody = [otherValue, body, body];
    expect(literals.encodeJson(upstreamBody).toString()).toBe(toWellFormedJson(upstreamBody));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a byte-order mark, invalid UTF-8 and a 64-bit number beside a long string give valid output', async () => {
  const { body, literals } = await readBody(`\ufeff[9007199254740993,"${PADDING}`, [0xff], '"]');
  expect(literals.encodeJson(body)).toEqual(Buffer.from(`[9007199254740993,"${PADDING}\ufffd"]`));
});

test('a syntax error after a long string is reported at its position in the body', async () => {
  await expect(readBody(`["${PADDING}" 1]`)).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining('1104'),
  });
});
