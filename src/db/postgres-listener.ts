// The LISTEN connection. It detects a network partition with pings, and reconnects until its last subscription ends.

import { setTimeout as sleep } from 'node:timers/promises';
import type { RoundhouseError } from '../util/errors.ts';
import { PostgresClient } from './postgres-client.ts';
import { translatePostgresError } from './postgres-errors.ts';
import type { PostgresTarget } from './postgres-url.ts';

const PING_INTERVAL_MS = 2000;
const RESPONSE_TIMEOUT_MS = 5000;
const MIN_RECONNECT_DELAY_MS = 250;
const MAX_RECONNECT_DELAY_MS = 2000;
/** The delay after an error that a retry is unlikely to fix, such as a wrong password. */
const PERMANENT_ERROR_DELAY_MS = 10_000;

export interface ListenHandlers {
  onNotification(payload: string): void;
  /** Called after each (re)connection, once LISTEN is active. Notifications sent before that are lost. */
  onConnect?(): void;
  /** Called when the connection is lost, and after each failed attempt to connect. */
  onDisconnect?(error: RoundhouseError): void;
}

interface Subscription {
  channel: string;
  handlers: ListenHandlers;
}

export class PostgresListener {
  readonly #target: PostgresTarget;
  readonly #subscriptions = new Set<Subscription>();
  #stopController?: AbortController;
  /** Aborted to end the wait for the next ping. */
  #wakeController?: AbortController;

  constructor(target: PostgresTarget) {
    this.#target = target;
  }

  /** Returns a function that ends the subscription. */
  subscribe(channel: string, handlers: ListenHandlers): () => void {
    const subscription = { channel, handlers };
    this.#subscriptions.add(subscription);
    this.#wakeController?.abort();
    if (!this.#stopController) {
      this.#stopController = new AbortController();
      void this.#maintainConnection(this.#stopController.signal);
    }
    return () => {
      this.#subscriptions.delete(subscription);
      if (this.#subscriptions.size === 0) this.close();
    };
  }

  close(): void {
    this.#subscriptions.clear();
    this.#stopController?.abort();
    this.#stopController = undefined;
  }

  async #maintainConnection(stopSignal: AbortSignal): Promise<void> {
    let backoffMs = MIN_RECONNECT_DELAY_MS;
    while (!stopSignal.aborted) {
      const client = new PostgresClient(this.#target);
      const failure = Promise.withResolvers<unknown>();
      client.on('error', failure.resolve);
      stopSignal.addEventListener('abort', failure.resolve);
      const connectionController = new AbortController();
      client
        .connect()
        .then(() => {
          backoffMs = MIN_RECONNECT_DELAY_MS;
          return this.#serveSubscriptions(client, connectionController.signal);
        })
        .catch(failure.resolve);
      const cause = await failure.promise;
      stopSignal.removeEventListener('abort', failure.resolve);
      connectionController.abort();
      client.destroy();
      if (stopSignal.aborted) return;

      const error = translatePostgresError(cause, this.#target);
      for (const { handlers } of this.#subscriptions) handlers.onDisconnect?.(error);
      // Jitter spreads the reconnections of many machines after a server restart.
      const delayMs = error.code === 'database_unreachable' ? backoffMs : PERMANENT_ERROR_DELAY_MS;
      await sleep(delayMs * (0.5 + Math.random() / 2), undefined, { signal: stopSignal }).catch(() => {});
      backoffMs = Math.min(backoffMs * 2, MAX_RECONNECT_DELAY_MS);
    }
  }

  /** Keeps the server's channels equal to the subscribed ones. Each round trip is also the ping. */
  async #serveSubscriptions(client: PostgresClient, signal: AbortSignal): Promise<void> {
    client.on('notification', ({ channel, payload = '' }) => {
      for (const subscription of this.#subscriptions) {
        if (subscription.channel === channel) subscription.handlers.onNotification(payload);
      }
    });
    const connectedSubscriptions = new WeakSet<Subscription>();
    let activeChannels = new Set<string>();
    while (!signal.aborted) {
      const wakeController = new AbortController();
      this.#wakeController = wakeController;
      const subscriptions = [...this.#subscriptions];
      const channels = new Set(subscriptions.map(({ channel }) => channel));
      const formatStatements = (command: string, names: Set<string>, exceptNames: Set<string>): string[] =>
        [...names]
          .filter((name) => !exceptNames.has(name))
          .map((name) => `${command} ${client.escapeIdentifier(name)}`);
      const statements = [
        ...formatStatements('LISTEN', channels, activeChannels),
        ...formatStatements('UNLISTEN', activeChannels, channels),
      ];
      const query = { text: statements.join(';') || 'SELECT 1', query_timeout: RESPONSE_TIMEOUT_MS };
      await client.query(query);
      activeChannels = channels;
      for (const subscription of subscriptions) {
        if (connectedSubscriptions.has(subscription) || !this.#subscriptions.has(subscription)) continue;
        connectedSubscriptions.add(subscription);
        subscription.handlers.onConnect?.();
      }
      // The open socket keeps the process alive, so the timer must not outlive it.
      await sleep(PING_INTERVAL_MS, undefined, { signal: wakeController.signal, ref: false }).catch(() => {});
    }
  }
}
