/**
 * Returns a function that gives the value cached under `key`, or else computes and caches it. A cache with `maxSize`
 * entries is emptied before the next insertion, so keys from clients cannot exhaust the memory.
 */
export function createBoundedCache<Value>(maxSize: number): (key: string, computeValue: () => Value) => Value {
  const values = new Map<string, Value>();
  return (key, computeValue) => {
    if (values.has(key)) return values.get(key) as Value;
    const value = computeValue();
    if (values.size >= maxSize) values.clear();
    values.set(key, value);
    return value;
  };
}
