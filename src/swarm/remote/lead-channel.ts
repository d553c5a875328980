// A worker's connection to the lead of one attempt: an ordered stream of messages, and requests with responses.

import { RoundhouseError } from '../../util/errors.ts';
import { tryParseJson } from '../../util/json.ts';
import { CoalescedTask } from './coalesced-task.ts';
import { retryWhileUnreachable } from './database.ts';
import {
  errorResponseSchema,
  isRequest,
  type LeadResponse,
  parseRemoteJson,
  RESPONSE_SCHEMAS,
  type RequestType,
  type ResultMessage,
  type WorkerMessage,
  type WorkerRequest,
} from './protocol.ts';
import type { AttemptQueue, StoredMessage } from './queue.ts';

/** Messages that need no response wait this long for others, with which they share one write. */
const BATCH_DELAY_MS = 200;

interface LeadChannelOptions {
  queue: AttemptQueue;
  attemptId: string;
  /** Strings that are removed from every message. */
  secrets: string[];
  /** Aborts when messages can no longer be delivered. */
  signal: AbortSignal;
  /** Called if the database rejects a message. */
  onError(error: unknown): void;
}

export class LeadChannel {
  readonly #options: LeadChannelOptions;
  readonly #delivery = new CoalescedTask(() => this.#deliverMessages().catch(this.#options.onError));
  readonly #responseListeners = new Map<number, (body: string) => void>();
  #pendingMessages: WorkerMessage[] = [];
  #messageCount = 0;
  #batchTimer: NodeJS.Timeout | undefined;

  constructor(options: LeadChannelOptions) {
    this.#options = options;
  }

  sendMessage(message: WorkerMessage): void {
    const previous = this.#pendingMessages.at(-1);
    const isText = message.type === 'event' && message.event.type === 'text';
    if (isText && previous?.type === 'event' && previous.event.type === 'text') {
      previous.event.text += (message.event as typeof previous.event).text;
      return;
    }
    this.#pendingMessages.push(message);
    this.#messageCount++;
    this.#batchTimer ??= setTimeout(this.#delivery.requestRun, BATCH_DELAY_MS);
  }

  /** Waits for the lead, also through its restart. Throws the lead's error, or the reason of `signal`. */
  async sendRequest<Type extends RequestType>(
    request: WorkerRequest & { type: Type },
    signal: AbortSignal,
  ): Promise<LeadResponse<Type>> {
    signal.throwIfAborted();
    this.sendMessage(request);
    const { promise, resolve, reject } = Promise.withResolvers<string>();
    const handleAbort = (): void => reject(signal.reason);
    this.#responseListeners.set(this.#messageCount, resolve);
    signal.addEventListener('abort', handleAbort);
    void this.#delivery.requestRun();
    const body = await promise.finally(() => signal.removeEventListener('abort', handleAbort));
    const failure = errorResponseSchema.safeParse(tryParseJson(body)).data?.error;
    if (failure) throw new RoundhouseError(failure.code ?? 'lead_failed', failure.message);
    return parseRemoteJson(RESPONSE_SCHEMAS[request.type], body, 'response') as LeadResponse<Type>;
  }

  receiveResponses(responses: StoredMessage[]): void {
    for (const { sequence, body } of responses) {
      this.#responseListeners.get(sequence)?.(body);
      this.#responseListeners.delete(sequence);
    }
  }

  /** Resolves once every message is stored, or cannot be. */
  sendResult(message: ResultMessage): Promise<void> {
    this.sendMessage(message);
    return this.#delivery.requestRun();
  }

  async #deliverMessages(): Promise<void> {
    const { queue, attemptId, signal } = this.#options;
    clearTimeout(this.#batchTimer);
    this.#batchTimer = undefined;
    const messages = this.#pendingMessages.splice(0);
    if (messages.length === 0 || signal.aborted) return;
    const firstSequence = this.#messageCount - messages.length + 1;
    const rows = messages.map((message, index) => ({
      sequence: firstSequence + index,
      body: JSON.stringify(message, (_, value) => (typeof value === 'string' ? this.#redactSecrets(value) : value)),
      isRequest: isRequest(message),
    }));
    const isFinal = messages.some(({ type }) => type === 'result');
    await retryWhileUnreachable(() => queue.appendMessages(attemptId, rows, isFinal), signal);
  }

  #redactSecrets(text: string): string {
    return this.#options.secrets.reduce((redacted, secret) => redacted.replaceAll(secret, '[redacted]'), text);
  }
}
