// Reads a PDF as text, which every model accepts. A scanned page becomes an image.
import { extractPdfPages, type PdfPage } from '../../pdf/pdf-reader.ts';
import { formatQuantity } from '../../util/text.ts';
import { createTextBlock, extractText } from '../messages.ts';
import { createImageBlock } from './image.ts';
import type { ToolResult } from './tool-definition.ts';

const MAX_PAGE_COUNT = 20;
const PAGE_RANGE = /^(\d{1,9})\s*(?:([-–])\s*(\d{1,9})?)?$/;

/** Accepts `3`, `1-5`, `7-` and lists of them. Returns the first pages in order: one more than a call can read. */
function parsePageSelection(selection: string): number[] {
  const pageNumbers = selection.split(',').flatMap((range) => {
    const [, first = '0', dash, last = dash ? 'Infinity' : first] = PAGE_RANGE.exec(range.trim()) ?? [];
    const length = Math.min(Number(last) - Number(first) + 1, MAX_PAGE_COUNT + 1);
    if (Number(first) < 1 || length < 1) throw new Error(`pages must be like "3" or "1-5", not "${selection}".`);
    return Array.from({ length }, (_, index) => Number(first) + index);
  });
  return [...new Set(pageNumbers)].sort((a, b) => a - b).slice(0, MAX_PAGE_COUNT + 1);
}

function formatPage(
  { pageNumber, text, imageCount, scanBase64 }: PdfPage,
  pageCount: number,
): Exclude<ToolResult, string> {
  const omittedCount = imageCount - (scanBase64 ? 1 : 0);
  const notes = [
    `Page ${pageNumber} of ${pageCount}`,
    scanBase64 ? 'a scan, which follows in grayscale' : !text && 'no extractable text',
    omittedCount > 0 && `${formatQuantity(omittedCount, 'image')} not shown`,
  ];
  const textBlock = createTextBlock(`[${notes.filter(Boolean).join('; ')}]\n${text}`.trim().toWellFormed());
  return scanBase64
    ? [textBlock, createImageBlock(Buffer.from(scanBase64, 'base64'), `Page ${pageNumber}`)]
    : [textBlock];
}

export async function readPdfPages(
  bytes: Buffer,
  { displayPath, selection, signal }: { displayPath: string; selection: string; signal: AbortSignal },
): Promise<ToolResult> {
  const pageNumbers = parsePageSelection(selection);
  const result = await extractPdfPages(bytes, pageNumbers.slice(0, MAX_PAGE_COUNT), signal);
  if ('error' in result) throw new Error(`${displayPath} could not be read as a PDF: ${result.error}`);
  const { pageCount, pages } = result;
  if (pages.length === 0) throw new Error(`pages "${selection}" is past the end: the last page is ${pageCount}.`);
  const blocks = pages.flatMap((page) => formatPage(page, pageCount));
  const nextPage = pageNumbers[pages.length];
  if (nextPage && nextPage <= pageCount)
    blocks.push(createTextBlock(`[Truncated: continue with pages="${nextPage}-"]`));
  blocks.push(createTextBlock('[Drawings and layout are not shown]'));
  return pages.some(({ scanBase64 }) => scanBase64) ? blocks : extractText(blocks);
}
