import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { decodeTextLenient, decodeUtf8Strict } from '../../src/util/encoding.ts';
import { readJsoncFile } from '../../src/util/jsonc.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const LATIN1_BYTES = Buffer.from('café', 'latin1');

const createJsonFile = (content) => path.join(createTempDirectory({ 'a.json': content }), 'a.json');

test.each([
  ['decodeUtf8Strict', (bytes) => decodeUtf8Strict(bytes, 'a.json')],
  ['decodeTextLenient', decodeTextLenient],
])('%s drops a byte-order mark', (_name, decode) => {
  expect(decode(Buffer.from('\ufeffcafé'))).toBe('café');
});

test('decodeUtf8Strict rejects Latin-1 with the source name and error code', () => {
  expect(() => decodeUtf8Strict(LATIN1_BYTES, 'a.json', 'invalid_arguments')).toThrow(
    expect.objectContaining({ code: 'invalid_arguments', message: expect.stringContaining('a.json is not UTF-8') }),
  );
});

test('decodeTextLenient replaces invalid UTF-8 with U+FFFD', () => {
  expect(decodeTextLenient(LATIN1_BYTES)).toBe('caf\ufffd');
});

test('decodeTextLenient decodes the given charset', () => {
  expect(decodeTextLenient(LATIN1_BYTES, 'iso-8859-1')).toBe('café');
});

describe('readJsoncFile', () => {
  test('parses a byte-order mark, CRLF, comments and a trailing comma', () => {
    const file = createJsonFile('\ufeff{\r\n// résumé\r\n"name": "café // à", /* 日本 */\r\n}');
    expect(readJsoncFile(file)).toEqual({ name: 'café // à' });
  });

  test('accepts Latin-1 bytes in comments', () => {
    const file = createJsonFile(Buffer.from('{\n// café\n"limit": /* é */ 1}', 'latin1'));
    expect(readJsoncFile(file)).toEqual({ limit: 1 });
  });

  test('rejects Latin-1 bytes in a value', () => {
    const file = createJsonFile(Buffer.from('{"name": "// café"}', 'latin1'));
    expect(() => readJsoncFile(file)).toThrow(`${file} is not UTF-8`);
  });

  test('reports the line number of a syntax error', () => {
    const file = createJsonFile('{\n// café\n"limit" 1}');
    expect(() => readJsoncFile(file)).toThrow(`${file}:3: colon expected`);
  });

  test('returns undefined for an empty or missing file', () => {
    const file = createJsonFile('');
    expect(readJsoncFile(file)).toBeUndefined();
    expect(readJsoncFile(`${file}.missing`)).toBeUndefined();
  });
});
