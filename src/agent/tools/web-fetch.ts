// The WebFetch tool: follows redirects, and returns a page's text in ranges.

import * as z from 'zod/mini';
import { isLoopbackUrl } from '../../util/network-settings.ts';
import { sliceAtCodePoints } from '../../util/text.ts';
import type { PortTunnel } from '../shell/network-bridge.ts';
import {
  type AuthorizedToolCall,
  defineTool,
  nonBlankString,
  optionalNumber,
  type ToolDefinition,
} from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_RESULT_CHARACTERS = 30_000;
const MAX_REDIRECTS = 10;

/** Returns a tunnel if a sandboxed command of this agent listens on `port`, which is closed to other processes. */
type TunnelOpener = (port: number) => Promise<PortTunnel | undefined>;

export function createWebFetchTool(openTunnel: TunnelOpener): ToolDefinition {
  /** Serves the later ranges of a long page without another request. */
  let lastPage: { url: string; text: string } | undefined;
  return defineTool(BUILT_IN_TOOLS.webFetch, {
    description: 'Fetch a web page as text.',
    schema: z.object({ url: nonBlankString, offset: optionalNumber }),
    async prepare({ url, offset = 0 }) {
      if (offset > 0 && lastPage?.url === url) {
        const { text } = lastPage;
        return { run: async () => formatPageRange(text, offset) };
      }
      const parsedUrl = (await import('./web-page.ts')).parseHttpUrl(url);
      const tunnel = await openTunnelFor(parsedUrl, openTunnel);
      tunnel?.close();
      return {
        permissionRequests: [{ type: 'fetch-url', url: parsedUrl, isSandboxServer: tunnel !== undefined }],
        async run(call) {
          const text = await fetchFollowingRedirects(parsedUrl, call, tunnel && openTunnel);
          lastPage = { url, text };
          return formatPageRange(text, offset);
        },
      };
    },
  });
}

const openTunnelFor = async (url: URL, openTunnel: TunnelOpener): Promise<PortTunnel | undefined> =>
  url.protocol === 'http:' && isLoopbackUrl(url.href) ? openTunnel(Number(url.port || 80)) : undefined;

/** Never falls back to the machine's own port, which the user has not approved. */
async function fetchFromSandbox(url: URL, signal: AbortSignal, openTunnel: TunnelOpener): Promise<string | URL> {
  const { fetchPageText } = await import('./web-page.ts');
  const tunnel = await openTunnelFor(url, openTunnel);
  if (!tunnel) throw new Error(`Could not fetch ${url.href}: the server in the sandbox has stopped.`);
  const tunnelHost = `127.0.0.1:${tunnel.port}`;
  const result = await fetchPageText(Object.assign(new URL(url), { host: tunnelHost }), signal)
    .catch((error: Error) => Promise.reject(new Error(error.message.replace(tunnelHost, url.host))))
    .finally(tunnel.close);
  return typeof result !== 'string' && result.host === tunnelHost
    ? new URL(result.pathname + result.search, url)
    : result;
}

/** Requests permission before following a redirect to another host. With `openTunnel`, the first host is in the sandbox. */
async function fetchFollowingRedirects(
  startUrl: URL,
  call: AuthorizedToolCall,
  openTunnel?: TunnelOpener,
): Promise<string> {
  const { fetchPageText } = await import('./web-page.ts');
  const authorizedHosts = new Set([startUrl.host]);
  let url = startUrl;
  for (let redirectCount = 0; ; redirectCount++) {
    const textOrRedirect = await (openTunnel && url.host === startUrl.host
      ? fetchFromSandbox(url, call.signal, openTunnel)
      : fetchPageText(url, call.signal));
    if (typeof textOrRedirect === 'string') return textOrRedirect;
    if (redirectCount === MAX_REDIRECTS)
      throw new Error(`${startUrl.href} redirects more than ${MAX_REDIRECTS} times.`);
    if (!authorizedHosts.has(textOrRedirect.host)) {
      await call.requestPermission({ type: 'fetch-url', url: textOrRedirect, redirectedFrom: url });
      authorizedHosts.add(textOrRedirect.host);
    }
    url = textOrRedirect;
  }
}

function formatPageRange(text: string, offset: number): string {
  if (offset < 0 || offset > text.length) throw new Error(`offset must be between 0 and ${text.length}.`);
  const end = offset + MAX_RESULT_CHARACTERS;
  const marker = end < text.length ? `\n[Truncated, of ${text.length} characters; continue with offset=${end}]` : '';
  return (sliceAtCodePoints(text, offset, end).toWellFormed() || '(no text)') + marker;
}
