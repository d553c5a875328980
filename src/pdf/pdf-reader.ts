// Parses a PDF in a child process with a timeout and a heap limit, because a malformed file can exhaust either.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { resolveEntryPoint } from '../util/paths.ts';

const TIMEOUT_SECONDS = 60;
const MAX_OUTPUT_BYTES = 50_000_000;

export interface PdfPage {
  pageNumber: number;
  text: string;
  imageCount: number;
  /** The page's largest image as a PNG, if the page has next to no text. */
  scanBase64?: string;
}

export interface PdfPages {
  pageCount: number;
  pages: PdfPage[];
}

/** `tokenCount` is null if it reaches the request's `maxTokens`. */
export interface PdfTokenCount {
  tokenCount: number | null;
}

export interface PdfFailure {
  error: string;
}

export type PdfRequest =
  { operation: 'extractPages'; pageNumbers: number[] } | { operation: 'countTokens'; maxTokens: number };

export const extractPdfPages = (
  bytes: Buffer,
  pageNumbers: number[],
  signal: AbortSignal,
): Promise<PdfPages | PdfFailure> => runPdfReader(bytes, { operation: 'extractPages', pageNumbers }, signal);

/** Returns an upper bound: infinity if it reaches `maxTokens`, or if the PDF cannot be read. */
export async function countPdfTokens(bytes: Buffer, maxTokens: number): Promise<number> {
  const result = await runPdfReader<PdfTokenCount>(bytes, { operation: 'countTokens', maxTokens });
  return 'error' in result ? Infinity : (result.tokenCount ?? Infinity);
}

async function runPdfReader<Result>(
  bytes: Buffer,
  request: PdfRequest,
  signal?: AbortSignal,
): Promise<Result | PdfFailure> {
  const args = ['--max-old-space-size=1024', resolveEntryPoint('pdf-reader'), JSON.stringify(request)];
  const completion = promisify(execFile)(process.execPath, args, {
    env: { ELECTRON_RUN_AS_NODE: '1', SystemRoot: process.env.SystemRoot },
    timeout: TIMEOUT_SECONDS * 1000,
    maxBuffer: MAX_OUTPUT_BYTES,
    windowsHide: true,
    signal,
  });
  completion.child.stdin?.on('error', () => {}).end(bytes);
  try {
    return JSON.parse((await completion).stdout);
  } catch {
    signal?.throwIfAborted();
    return { error: `the reader crashed, or took over ${TIMEOUT_SECONDS} seconds. Try fewer pages` };
  }
}
