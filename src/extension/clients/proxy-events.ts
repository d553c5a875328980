import * as vscode from 'vscode';
import { subscribeToProxyEvents } from '../../proxy-client/event-subscription.ts';
import { formatProxyEvent, type ProxyEndpoint } from '../../proxy-client/protocol.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';

const MIN_DISPLAY_SECONDS = 10;

let isSubscribed = false;

/** Shows the proxy's retry delays and fallbacks for external clients, which cannot show them, until the proxy exits. */
export async function showProxyEventsInStatusBar(endpoint: ProxyEndpoint): Promise<void> {
  if (isSubscribed) return;
  isSubscribed = true;
  try {
    for await (const event of subscribeToProxyEvents(endpoint)) {
      // An event with a run id is shown by the agent that owns the run.
      if (event.run) continue;
      const displaySeconds = Math.max(event.type === 'wait' ? event.seconds : 0, MIN_DISPLAY_SECONDS);
      vscode.window.setStatusBarMessage(`Roundhouse: ${formatProxyEvent(event)}`, displaySeconds * 1000);
    }
  } catch (error) {
    log.debug('The proxy event stream closed', { reason: getErrorMessage(error) });
  }
  isSubscribed = false;
}
