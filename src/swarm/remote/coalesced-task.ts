/** Runs an operation on request, never concurrently. All requests that arrive during a run share the next run. */
export class CoalescedTask {
  readonly #operation: () => Promise<void>;
  #isRequested = false;
  #activeRuns: Promise<void> | undefined;

  /** `operation` must not reject. */
  constructor(operation: () => Promise<void>) {
    this.#operation = operation;
  }

  /** Resolves once a run that started after this call has ended, and no other is requested. */
  readonly requestRun = (): Promise<void> => {
    this.#isRequested = true;
    this.#activeRuns ??= this.#runWhileRequested();
    return this.#activeRuns;
  };

  async #runWhileRequested(): Promise<void> {
    // Lets `#activeRuns` be assigned before the operation can request another run.
    await Promise.resolve();
    while (this.#isRequested) {
      this.#isRequested = false;
      await this.#operation();
    }
    this.#activeRuns = undefined;
  }
}
