import type { ApiError } from '../core/api-error.ts';

const SLOW_FAILURE_MS = 5000;
/** Limits the share of a run's time that is spent on finding that a model is still down. */
const COOLDOWN_PER_FAILURE_MS = 10;
const MAX_COOLDOWN_MS = 30 * 60_000;

/** Tracks the models that exhausted their retries and have not succeeded since, so that requests fall back quickly. */
export class CircuitBreaker {
  readonly #failureByModel = new Map<string, { error: ApiError; cooldownEndsAt: number }>();

  recordFailure(model: string, error: ApiError, durationMs: number): void {
    const cooldownMs =
      durationMs < SLOW_FAILURE_MS ? 0 : Math.min(durationMs * COOLDOWN_PER_FAILURE_MS, MAX_COOLDOWN_MS);
    this.#failureByModel.set(model, { error, cooldownEndsAt: performance.now() + cooldownMs });
  }

  recordSuccess(model: string): void {
    this.#failureByModel.delete(model);
  }

  isTripped(model: string): boolean {
    return this.#failureByModel.has(model);
  }

  /** Returns the last error of `model` during the cooldown that follows a slow failure. */
  getCooldownError(model: string): ApiError | undefined {
    const failure = this.#failureByModel.get(model);
    return failure && performance.now() < failure.cooldownEndsAt ? failure.error : undefined;
  }
}
