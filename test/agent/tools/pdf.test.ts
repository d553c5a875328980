import { inflateSync } from 'node:zlib';
import { imageSize } from 'image-size';
import { expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createCliFixture } from '../cli-fixture.ts';
import { createToolFixture, getRejectionMessage } from './fixture.ts';

const createTextPage = (text) => `BT /F1 12 Tf 20 100 Td (${text}) Tj ET`;
/** A page that a black and a white pixel cover. */
const SCANNED_PAGE = '200 0 0 200 0 0 cm /Scan Do';

/** Returns a PDF with one page for each content stream. */
function createPdf(contents) {
  const createStream = (data, fields = '') => `<< ${fields} /Length ${data.length} >>\nstream\n${data}\nendstream`;
  const resources = '<< /Font << /F1 3 0 R >> /XObject << /Scan 4 0 R >> >>';
  const objects = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    `<< /Type /Pages /Count ${contents.length} /Kids [${contents.map((_, index) => `${5 + 2 * index} 0 R`).join(' ')}] >>`,
    '<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>',
    createStream(
      '00FF>',
      '/Subtype /Image /Width 2 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8 /Filter /ASCIIHexDecode',
    ),
    ...contents.flatMap((content, index) => [
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 200] /Resources ${resources} /Contents ${6 + 2 * index} 0 R >>`,
      createStream(content),
    ]),
  ];
  const body = objects.map((object, index) => `${index + 1} 0 obj\n${object}\nendobj\n`).join('');
  return `%PDF-1.4\n${body}trailer\n<< /Root 1 0 R >>\n%%EOF\n`;
}

test('a model without PDF input gets the text of each page', async () => {
  const { runCommand, getToolResults } = await createCliFixture(
    [createToolCallResponse('Read', { file_path: 'a.PDF' }), 'Done.'],
    {
      provider: 'openrouter',
      files: { 'a.PDF': createPdf([createTextPage('Total: 42'), '']) },
    },
  );
  await runCommand(['-t', 'Read it']);
  expect(getToolResults()[0].text).toBe(
    '[Page 1 of 2]\nTotal: 42\n[Page 2 of 2; no extractable text]\n[Drawings and layout are not shown]',
  );
});

test('a PDF of 25 pages is read 20 at a time, or by pages', async () => {
  const { callRead } = createToolFixture({
    'a.pdf': createPdf(Array.from({ length: 25 }, (_, index) => createTextPage(`p${index + 1}`))),
  });
  expect(await callRead('a.pdf')).toContain('p20\n[Truncated: continue with pages="21-"]');
  expect((await callRead('a.pdf', { pages: '2, 24-' })).match(/^p\d+/gm)).toEqual(['p2', 'p24', 'p25']);
  expect(await getRejectionMessage(callRead('a.pdf', { pages: 26 }))).toContain('the last page is 25');
  expect(await getRejectionMessage(callRead('a.pdf', { pages: '5-2' }))).toContain('pages must be');
});

test('a scanned page is returned as a PNG with its pixels', async () => {
  const [heading, image] = await createToolFixture({ 'a.pdf': createPdf([SCANNED_PAGE]) }).callRead('a.pdf');
  const png = Buffer.from(image.source.data, 'base64');
  expect(heading.text).toContain('a scan');
  expect(imageSize(png)).toMatchObject({ type: 'png', width: 2, height: 1 });
  expect([...inflateSync(png.subarray(png.indexOf('IDAT') + 4))]).toEqual([0, 0, 255]);
});

test('a corrupt PDF is an error, and a text file named .pdf is read as text', async () => {
  const { callRead } = createToolFixture({ 'corrupt.pdf': '%PDF-1.4\nnothing', 'pointer.pdf': 'version 1' });
  expect(await getRejectionMessage(callRead('corrupt.pdf'))).toContain('corrupt.pdf could not be read as a PDF');
  expect(await callRead('pointer.pdf')).toBe('1\tversion 1');
});
