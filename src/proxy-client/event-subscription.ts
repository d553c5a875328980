// Turns the proxy's rate-limit waits and model fallbacks into notices for the user.
import { readProxyEventStream, sendProxyRequest } from './client.ts';
import { formatProxyEvent, PROXY_ROUTES, type ProxyEndpoint, type ProxyEvent } from './protocol.ts';

const WAIT_DEDUPLICATION_WINDOW_MS = 10_000;

/** Yields the events of one run, or of all requests, until `signal` aborts or the proxy closes the stream. */
export async function* subscribeToProxyEvents(
  proxy: ProxyEndpoint,
  runId?: string,
  signal?: AbortSignal,
): AsyncGenerator<ProxyEvent> {
  const response = await sendProxyRequest(proxy, { path: PROXY_ROUTES.events, query: { run: runId }, signal });
  yield* readProxyEventStream<ProxyEvent>(response);
}

/** Reports the events of one swarm worker if `part` is given, otherwise those of the whole run with its workers. */
export async function watchProxyNotices(
  proxy: ProxyEndpoint,
  { runId, part }: { runId: string; part?: string },
  onNotice: (text: string, isWait: boolean) => void,
  signal: AbortSignal,
): Promise<void> {
  let lastFallbackText: string | undefined;
  let suppressWaitsUntil = 0;
  for await (const event of subscribeToProxyEvents(proxy, runId, signal)) {
    const text = formatProxyEvent(event);
    if ((part !== undefined && event.part !== part) || text === lastFallbackText) continue;
    if (event.type === 'fallback') lastFallbackText = text;
    else if (event.part !== part) {
      // Workers are rate limited together, so one notice covers all waits that end at about the same time.
      const waitEndsAt = performance.now() + event.seconds * 1000;
      if (waitEndsAt < suppressWaitsUntil) continue;
      suppressWaitsUntil = waitEndsAt + WAIT_DEDUPLICATION_WINDOW_MS;
    }
    onNotice(text, event.type === 'wait');
  }
}
