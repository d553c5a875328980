import type { AgentEventListener, UserInput } from './host.ts';

export const WITHHELD_MESSAGE_REMINDER = 'A message of the user was withheld from you.';

/** The user messages that a turn has not yet sent to the model. */
export class MessageQueue {
  readonly #entries: { input: UserInput; isFollowUp: boolean }[];
  readonly #emit: AgentEventListener;
  #nextMessageController = new AbortController();
  #isClosed = false;

  constructor(firstInput: UserInput, emit: AgentEventListener) {
    this.#entries = [{ input: firstInput, isFollowUp: false }];
    this.#emit = emit;
  }

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /** Aborts when the next message is enqueued. */
  get nextMessageSignal(): AbortSignal {
    return this.#nextMessageController.signal;
  }

  /** Returns false if the queue is closed. */
  enqueue(input: UserInput): boolean {
    if (this.#isClosed) return false;
    this.#entries.push({ input, isFollowUp: true });
    this.#nextMessageController.abort();
    this.#nextMessageController = new AbortController();
    return true;
  }

  /** Does nothing unless `input` is a queued follow-up. */
  removeFollowUp(input: UserInput): void {
    const index = this.#entries.findIndex((entry) => entry.isFollowUp && entry.input === input);
    if (index >= 0) this.#entries.splice(index, 1);
  }

  /** Emits the `user` event of a follow-up. That of the first message is emitted when the turn starts. */
  dequeue(): UserInput | undefined {
    const entry = this.#entries.shift();
    if (entry?.isFollowUp) this.#emit({ type: 'user', input: entry.input, isFollowUp: true });
    return entry?.input;
  }

  close(): void {
    this.#isClosed = true;
  }
}
