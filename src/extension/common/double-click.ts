const DOUBLE_CLICK_INTERVAL_MS = 500;

/**
 * Returns a function that calls `handler`, except for a repetition: a call with the same key while the previous one is
 * pending, or within the time of a double click.
 */
export function ignoreRepeatedCalls<Args extends unknown[]>(
  handler: (...args: Args) => Promise<unknown>,
  getKey: (...args: Args) => string,
): (...args: Args) => Promise<unknown> {
  const pendingKeys = new Set<string>();
  return (...args) => {
    const key = getKey(...args);
    if (pendingKeys.has(key)) return Promise.resolve();
    const result = handler(...args);
    const interval = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_INTERVAL_MS));
    pendingKeys.add(key);
    void Promise.allSettled([result, interval]).then(() => pendingKeys.delete(key));
    return result;
  };
}
