import type { Conversation } from '../../agent/conversation.ts';
import type { RunResult, UserInput } from '../../agent/host.ts';
import type { TurnInterruption } from '../../agent/interruption.ts';

interface RunQueueCallbacks {
  /** Returns the conversation for the next turn, or undefined if the user declines a setup prompt. */
  prepareTurn(signal: AbortSignal, message: UserInput | undefined): Promise<Conversation | undefined>;
  onQueueChange(): void;
  onRunEnd(unconsumedMessages: UserInput[]): void;
}

/** Sends the user's messages to the agent in order, and keeps each one until the agent has consumed it. */
export class RunQueue {
  readonly #callbacks: RunQueueCallbacks;
  readonly #messages: UserInput[] = [];
  readonly #messageIds = new WeakMap<UserInput, number>();
  #lastMessageId = 0;
  #activeRun: { controller: AbortController; result: Promise<unknown> } | undefined;
  #conversation: Conversation | undefined;
  #turnController: AbortController | undefined;
  /** The message that starts the current turn. */
  #initialMessage: UserInput | undefined;

  constructor(callbacks: RunQueueCallbacks) {
    this.#callbacks = callbacks;
  }

  get isRunning(): boolean {
    return this.#activeRun !== undefined;
  }

  get unconsumedMessages(): readonly UserInput[] {
    return this.#messages;
  }

  get followUps(): { id: number; text: string }[] {
    return this.#messages
      .filter((input) => input !== this.#initialMessage)
      .map((input) => ({ id: this.#messageIds.get(input) as number, text: input.text }));
  }

  /** Starts a run and returns its result. During a run, queues `input` as a follow-up and returns undefined. */
  async send(input: UserInput): Promise<RunResult | undefined> {
    this.#messages.push(input);
    this.#messageIds.set(input, ++this.#lastMessageId);
    if (this.#activeRun) {
      this.#conversation?.queueFollowUp(input);
      this.#callbacks.onQueueChange();
      return undefined;
    }
    this.#initialMessage = input;
    const controller = new AbortController();
    const result = this.#runTurns(controller.signal).finally(() => {
      this.#activeRun = undefined;
      this.#callbacks.onRunEnd(this.#messages.splice(0));
    });
    this.#activeRun = { controller, result };
    this.#callbacks.onQueueChange();
    return result;
  }

  /** Returns the removed follow-up, or undefined if the agent has already consumed it. */
  removeFollowUp(id: number): UserInput | undefined {
    const input = this.#messages.find((message) => this.#messageIds.get(message) === id);
    if (!input || input === this.#initialMessage) return undefined;
    this.#messages.splice(this.#messages.indexOf(input), 1);
    this.#conversation?.removeFollowUp(input);
    this.#callbacks.onQueueChange();
    return input;
  }

  /** Removes the oldest message. The agent consumes messages in the order that they were sent. */
  markMessageConsumed(): void {
    this.#messages.shift();
    this.#callbacks.onQueueChange();
  }

  /** Without `interruption`, the user has stopped the run. */
  async stop(interruption?: TurnInterruption): Promise<void> {
    this.#activeRun?.controller.abort(interruption);
    await Promise.allSettled([this.#activeRun?.result]);
  }

  /** Interrupts the running turn, and continues the run with `input` and the queued messages. */
  restartTurn(interruption: TurnInterruption, input: UserInput): void {
    this.#initialMessage = input;
    this.#messages.unshift(input);
    this.#turnController?.abort(interruption);
  }

  /** A message that arrives too late to join the ending turn starts another turn. */
  async #runTurns(signal: AbortSignal): Promise<RunResult | undefined> {
    for (;;) {
      this.#conversation = await this.#callbacks.prepareTurn(signal, this.#messages[0]);
      const [firstMessage, ...followUps] = this.#messages;
      if (!this.#conversation || !firstMessage || signal.aborted) return undefined;
      this.#initialMessage = firstMessage;
      const turnController = new AbortController();
      this.#turnController = turnController;
      const turn = this.#conversation.send(firstMessage, AbortSignal.any([signal, turnController.signal]));
      for (const input of followUps) this.#conversation.queueFollowUp(input);
      const result = await turn;
      if (turnController.signal.aborted && !signal.aborted) continue;
      if (result.status !== 'completed' || this.#messages.length === 0) return result;
    }
  }
}
