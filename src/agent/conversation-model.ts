// Keeps a conversation on one provider and model until the user chooses another.
import { assertProviderConfigured, formatModelRef, listProviders, parseModelRef } from '../config/providers.ts';
import type { AgentRun } from './agent-run.ts';
import type { ConversationOptions } from './conversation-options.ts';
import type { AgentEvent, AgentEventListener } from './host.ts';

type ModelChoice = Pick<ConversationOptions, 'model' | 'baseModel'>;

/**
 * Returns the `PROVIDER:MODEL` of the conversation that has `events`. Version 0.1.0 stored no `model` event, so there
 * it is the first response's model in the latest turn: a later response may have come from a fallback.
 */
export function findConversationModel(events: AgentEvent[]): string | undefined {
  const modelEvent = events.findLast((event) => event.type === 'model');
  if (modelEvent) return modelEvent.model;
  const lastUsageIndex = events.findLastIndex(({ type }) => type === 'usage');
  const turnIndex = events.findLastIndex(
    (event, index) => index < lastUsageIndex && event.type === 'user' && !event.isFollowUp,
  );
  return events.slice(turnIndex + 1).find((event) => event.type === 'usage')?.model;
}

export class ConversationModel {
  readonly #options: ConversationOptions;
  readonly #emit: AgentEventListener;
  /** The user's choice, until a run has recorded it. */
  #pendingChoice: ModelChoice;
  #activeRun: AgentRun | undefined;
  /** The argument of `setModel`, until a run has recorded it. */
  unrecordedModel: string | undefined;

  constructor(options: ConversationOptions, emit: AgentEventListener) {
    this.#options = options;
    this.#emit = emit;
    this.#pendingChoice = { model: options.model, baseModel: options.baseModel };
  }

  /** Returns the user's new choice if there is one, and otherwise `storedModel`. */
  getChoice(storedModel: string | undefined): ModelChoice {
    const { model, baseModel } = this.#pendingChoice;
    if (model !== undefined || baseModel !== undefined || storedModel === undefined) return this.#pendingChoice;
    assertProviderConfigured(listProviders(this.#options.getSettings()), storedModel);
    return { model: storedModel };
  }

  /** Replaces an alias or tier in `run` by `PROVIDER:MODEL`, which a new key or setting cannot redirect, and records it. */
  async startRun(run: AgentRun): Promise<void> {
    if (this.#options.worker) return;
    const choice = this.#pendingChoice;
    const resolvedModel = await run.getModelLimits();
    // The proxy of another process has its own settings, and sends a name with an unknown prefix to its selected provider.
    if (parseModelRef(listProviders(this.#options.getSettings()), run.model)) {
      assertProviderConfigured([{ id: resolvedModel.provider }], run.model);
    }
    this.#activeRun = run;
    const newerModel = choice === this.#pendingChoice ? undefined : this.#pendingChoice.model;
    this.setModel(newerModel ?? formatModelRef(resolvedModel));
  }

  endRun(): void {
    this.#activeRun = undefined;
  }

  /** `model` is `PROVIDER:MODEL`. It applies from the next request. */
  setModel(model: string): void {
    const run = this.#activeRun;
    this.#pendingChoice = run ? {} : { model };
    this.unrecordedModel = run ? undefined : model;
    if (!run) return;
    if (run.model !== model) run.switchModel(model);
    this.#emit({ type: 'model', model });
  }
}
