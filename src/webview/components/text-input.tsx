import type { VNode } from 'preact';

interface TextInputProps {
  label: string;
  placeholder?: string;
  isSecret?: boolean;
  value: string;
  onInput(value: string): void;
  /** Called by Enter, unless `value` is blank. */
  onSubmit(): void;
}

/** Prevents Enter's default action, which would add a line to a text area that `onSubmit` focuses. */
export const createSubmitHandler =
  (onSubmit: () => unknown) =>
  (event: KeyboardEvent): void => {
    if (event.key !== 'Enter' || event.isComposing) return;
    event.preventDefault();
    onSubmit();
  };

export function TextInput({ label, placeholder, isSecret, value, onInput, onSubmit }: TextInputProps): VNode {
  return (
    <input
      type={(isSecret ? 'password' : 'text') as 'text'}
      class="text-field"
      aria-label={label}
      placeholder={placeholder}
      value={value}
      onInput={({ currentTarget }) => onInput(currentTarget.value)}
      onKeyDown={createSubmitHandler(() => value.trim() && onSubmit())}
    />
  );
}
