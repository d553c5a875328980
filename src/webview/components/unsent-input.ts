import { useState } from 'preact/hooks';

const valuesByKey = new Map<string, unknown>();

/** Like `useState`, but the value under `key` survives a switch to another conversation and back. */
export function useUnsentInput<Value>(key: string, initialValue: Value): [Value, (value: Value) => void] {
  const [value, setValue] = useState(valuesByKey.has(key) ? (valuesByKey.get(key) as Value) : initialValue);
  return [
    value,
    (newValue) => {
      valuesByKey.set(key, newValue);
      setValue(newValue);
    },
  ];
}
