// Fetches one URL and converts the response to text. The HTML converter is slow to load, so import this lazily.
import { runInNewContext } from 'node:vm';
import { convert } from 'html-to-text';
import { decodeTextLenient } from '../../util/encoding.ts';
import { getErrorCauseMessage, getErrorCode } from '../../util/errors.ts';
import { type FetchResponse, httpFetch } from '../../util/http-client.ts';
import { truncateLine } from '../../util/text.ts';

const MAX_BODY_BYTES = 5_000_000;
const FETCH_TIMEOUT_SECONDS = 30;
const CONVERSION_TIMEOUT_SECONDS = 10;
const REQUEST_HEADERS = { accept: 'text/markdown, text/html;q=0.9, */*;q=0.8', 'user-agent': 'Roundhouse' };

export function parseHttpUrl(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error(`${truncateLine(text, 200)} is not an http(s) URL.`);
  if (url.username || url.password) throw new Error('A URL with a user name or password is not fetched.');
  return url;
}

/** Returns the page's text, or the target of a redirect without following it. */
export async function fetchPageText(url: URL, signal: AbortSignal): Promise<string | URL> {
  const timeout = AbortSignal.timeout(FETCH_TIMEOUT_SECONDS * 1000);
  try {
    const response = await httpFetch(url, {
      redirect: 'manual',
      headers: REQUEST_HEADERS,
      signal: AbortSignal.any([signal, timeout]),
    });
    const location = response.headers.get('location');
    if (location && response.status >= 300 && response.status < 400) {
      await response.body?.cancel();
      return parseHttpUrl(location, url);
    }
    if (response.ok) return await readResponseText(response, url);
    const errorText = await readResponseText(response, url).catch(() => '');
    throw new Error(`HTTP ${response.status} ${truncateLine(errorText, 300)}`);
  } catch (error) {
    const cause = timeout.aborted ? `it took over ${FETCH_TIMEOUT_SECONDS} seconds` : getErrorCauseMessage(error);
    throw new Error(`Could not fetch ${url.href}: ${cause}`);
  }
}

/** Returns undefined for a label that the Encoding Standard lacks, such as `utf8mb4`. Browsers ignore it too. */
function findCharset(contentType: string): string | undefined {
  try {
    return new TextDecoder(/charset=["']?([\w-]+)/i.exec(contentType)?.[1]).encoding;
  } catch {
    return undefined;
  }
}

async function readResponseText(response: FetchResponse, url: URL): Promise<string> {
  const contentType = response.headers.get('content-type') ?? 'text/plain';
  if (!/^text\/|json|xml|javascript|yaml|toml/i.test(contentType)) {
    await response.body?.cancel();
    throw new Error(`it is ${contentType}, not text`);
  }
  const chunks: Uint8Array[] = [];
  let byteCount = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk);
    byteCount += chunk.length;
    if (byteCount > MAX_BODY_BYTES) break;
  }
  const text = decodeTextLenient(Buffer.concat(chunks), findCharset(contentType));
  const marker = byteCount > MAX_BODY_BYTES ? `\n[Only the first ${MAX_BODY_BYTES / 1e6} MB were fetched]` : '';
  return (/html/i.test(contentType) ? convertHtmlWithTimeout(text, url) : text) + marker;
}

/** Converting deeply nested elements can block the event loop for minutes. Only `vm` can interrupt synchronous code. */
function convertHtmlWithTimeout(html: string, url: URL): string {
  try {
    const context = { runConversion: () => convertHtml(html, url) };
    return runInNewContext('runConversion()', context, { timeout: CONVERSION_TIMEOUT_SECONDS * 1000 });
  } catch (error) {
    if (getErrorCode(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new Error(`its HTML took over ${CONVERSION_TIMEOUT_SECONDS} seconds to read`);
  }
}

function convertHtml(html: string, url: URL): string {
  return convert(html, {
    wordwrap: false,
    limits: { maxDepth: 200 },
    selectors: [
      ...['img', 'svg', 'nav', 'script', 'style', 'title'].map((selector) => ({ selector, format: 'skip' })),
      ...['h1', 'h2', 'h3', 'h4', 'h5', 'h6'].map((selector) => ({ selector, options: { uppercase: false } })),
      { selector: 'a', options: { pathRewrite: (href: string) => URL.parse(href, url.href)?.href ?? href } },
      { selector: 'a[href^="#"]', format: 'inline' },
      { selector: 'tr', format: 'block' },
      ...['td', 'th'].map((selector) => ({ selector, format: 'inlineSurround', options: { suffix: ' | ' } })),
    ],
  });
}
