// Follows the events of a running turn to tell what it is waiting for, and for how long.
import type { AgentEvent } from '../../agent/host.ts';
import type { TurnActivityState } from '../../webview/protocol.ts';

/** A request that produces no event for this long is shown as a wait for its provider. */
const SILENCE_THRESHOLD_MS = 5000;

export class TurnActivity {
  /** Undefined outside a turn. */
  #turnStartTime: number | undefined;
  #lastProgressTime = 0;
  #model: string | undefined;
  #delay: TurnActivityState['delay'] = null;
  readonly #activeCallIds = new Set<string>();

  getState(getProviderLabel: (model: string) => string | undefined): TurnActivityState | null {
    if (this.#turnStartTime === undefined) return null;
    const now = performance.now();
    const isSilent = this.#activeCallIds.size === 0 && now - this.#lastProgressTime >= SILENCE_THRESHOLD_MS;
    return {
      label: isSilent ? `Waiting for ${(this.#model && getProviderLabel(this.#model)) || 'the model'}` : 'Working',
      elapsedSeconds: Math.floor((now - (isSilent ? this.#lastProgressTime : this.#turnStartTime)) / 1000),
      delay: this.#delay,
    };
  }

  endTurn(): void {
    this.#turnStartTime = undefined;
  }

  applyEvent(event: AgentEvent): void {
    if (event.type === 'notice' && event.isDelay) {
      this.#delay = { text: event.text, count: (this.#delay?.count ?? 0) + 1 };
      return;
    }
    this.#lastProgressTime = performance.now();
    // Text does not end a delay, because its stream can break off again. `usage` follows a complete response.
    if (['user', 'usage', 'tool_start', 'tool_end'].includes(event.type)) this.#delay = null;
    if (event.type === 'user' && !event.isFollowUp) {
      this.#turnStartTime = this.#lastProgressTime;
      this.#activeCallIds.clear();
    }
    if (event.type === 'done') this.endTurn();
    if (event.type === 'tool_start') this.#activeCallIds.add(event.callId);
    if (event.type === 'tool_end') this.#activeCallIds.delete(event.callId);
    const model = event.type === 'model' ? event.model : event.type === 'notice' && event.handoff?.nextModel;
    if (model) this.#model = model;
  }
}
