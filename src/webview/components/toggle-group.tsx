import type { VNode } from 'preact';
import { Button } from './button.tsx';

interface ToggleGroupProps<Value> {
  label: string;
  values: readonly Value[];
  value: Value;
  formatLabel?(value: Value): string;
  onChange(value: Value): void;
}

/** A row of buttons, of which the one for `value` is pressed. */
export function ToggleGroup<Value>(props: ToggleGroupProps<Value>): VNode {
  const { label, values, formatLabel = String, onChange } = props;
  return (
    <fieldset class="toggle-group" aria-label={label}>
      {values.map((value) => (
        <Button variant="secondary" aria-pressed={value === props.value} onClick={() => onChange(value)}>
          {formatLabel(value)}
        </Button>
      ))}
    </fieldset>
  );
}
