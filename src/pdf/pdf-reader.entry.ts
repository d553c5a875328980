// A child process that runs a `PdfRequest` on the PDF on stdin. A malformed file can exhaust its time or memory.
import { buffer } from 'node:stream/consumers';
import { crc32, deflateSync } from 'node:zlib';
import {
  extractFormFields,
  extractImages,
  extractText,
  getDocumentProxy,
  inspectPages,
  registerImageDecoders,
} from 'unpdf';
import { getErrorMessage } from '../util/errors.ts';
import type { PdfFailure, PdfPage, PdfPages, PdfRequest, PdfTokenCount } from './pdf-reader.ts';

const MAX_CHARACTERS = 40_000;
const MAX_SCAN_COUNT = 4;
const MAX_SCAN_SIDE_PIXELS = 1600;
/** A scanned page often has a stamp or a page number as text. */
const MAX_SCAN_TEXT_LENGTH = 100;
const MIN_SCAN_COVERAGE = 0.5;
/** Providers send each page to the model as an image too. This is the size of Anthropic's largest. */
const PAGE_IMAGE_TOKENS = 4800;
const PNG_SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');

type PdfDocument = Awaited<ReturnType<typeof getDocumentProxy>>;
type RgbaImage = { data: Uint8Array; width: number; height: number };

function createPngChunk(type: string, data: Buffer): Buffer {
  const chunk = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
  chunk.writeUInt32BE(data.length);
  chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
  return chunk;
}

/** Reduces `image` with a box filter, over a white background. In grayscale it stays under the providers' size limit. */
function encodeGrayscalePng({ data, width, height }: RgbaImage): Buffer {
  const scale = Math.min(1, MAX_SCAN_SIDE_PIXELS / Math.max(width, height));
  const [outputWidth, outputHeight] = [Math.floor((width - 1) * scale) + 1, Math.floor((height - 1) * scale) + 1];
  // Each PNG row starts with a filter byte, which stays 0.
  const sums = new Float32Array((outputWidth + 1) * outputHeight);
  const counts = new Uint32Array(sums.length);
  for (let y = 0, offset = 0; y < height; y++) {
    for (let x = 0; x < width; x++, offset += 4) {
      const index = Math.floor(y * scale) * (outputWidth + 1) + 1 + Math.floor(x * scale);
      const gray = ((data[offset] ?? 0) + 2 * (data[offset + 1] ?? 0) + (data[offset + 2] ?? 0)) / 4;
      sums[index] = (sums[index] ?? 0) + 255 - ((255 - gray) * (data[offset + 3] ?? 0)) / 255;
      counts[index] = (counts[index] ?? 0) + 1;
    }
  }
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0]);
  header.writeUInt32BE(outputWidth, 0);
  header.writeUInt32BE(outputHeight, 4);
  const rows = Uint8Array.from(sums, (sum, index) => sum / (counts[index] || 1));
  const chunks = { IHDR: header, IDAT: deflateSync(rows), IEND: Buffer.alloc(0) };
  return Buffer.concat([PNG_SIGNATURE, ...Object.entries(chunks).map(([type, chunk]) => createPngChunk(type, chunk))]);
}

/** Stops after the page that reaches a limit. */
async function extractPages(pdf: PdfDocument, pageNumbers: number[]): Promise<PdfPages> {
  const fields = (await extractFormFields(pdf)).filter(({ value }) => value);
  const pages: PdfPage[] = [];
  let [characterCount, scanCount] = [0, 0];
  for (const pageNumber of pageNumbers.filter((candidate) => candidate <= pdf.numPages)) {
    if (characterCount >= MAX_CHARACTERS || scanCount >= MAX_SCAN_COUNT) break;
    const selection = { pages: [pageNumber] };
    const fieldLines = fields
      .filter((field) => field.pageNumber === pageNumber)
      .map(({ name, value }) => `${name}: ${value}`);
    const text = [...(await extractText(pdf, selection)).text, ...fieldLines].join('\n').trim();
    const { imageCount = 0, imageCoverage = 0 } = (await inspectPages(pdf, selection)).pages[0] ?? {};
    const isScan = imageCount > 0 && text.length <= (imageCoverage >= MIN_SCAN_COVERAGE ? MAX_SCAN_TEXT_LENGTH : 0);
    const images = isScan ? await extractImages(pdf, pageNumber, { format: 'rgba' }) : [];
    const [scan] = images.sort((a, b) => b.data.length - a.data.length);
    pages.push({ pageNumber, text, imageCount, scanBase64: scan && encodeGrayscalePng(scan).toString('base64') });
    characterCount += text.length;
    if (scan) scanCount++;
  }
  return { pageCount: pdf.numPages, pages };
}

/** Counts an image for each page, and a token for each byte of its text. */
async function countTokens(pdf: PdfDocument, maxTokens: number): Promise<PdfTokenCount> {
  let tokenCount = pdf.numPages * PAGE_IMAGE_TOKENS;
  for (let pageNumber = 1; pageNumber <= pdf.numPages && tokenCount < maxTokens; pageNumber++) {
    const { items } = await (await pdf.getPage(pageNumber)).getTextContent();
    for (const item of items) if ('str' in item) tokenCount += Buffer.byteLength(item.str) + 1;
  }
  return { tokenCount: tokenCount < maxTokens ? tokenCount : null };
}

async function runRequest(bytes: Buffer, request: PdfRequest): Promise<PdfPages | PdfTokenCount> {
  registerImageDecoders();
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
  return request.operation === 'extractPages'
    ? extractPages(pdf, request.pageNumbers)
    : countTokens(pdf, request.maxTokens);
}

const result = await runRequest(await buffer(process.stdin), JSON.parse(process.argv[2] ?? '')).catch(
  (error: Error): PdfFailure => ({
    error: error.name === 'PasswordException' ? 'it needs a password' : getErrorMessage(error),
  }),
);
process.stdout.write(JSON.stringify(result));
