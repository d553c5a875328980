import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

interface TextAreaProps {
  label: string;
  value: string;
  onInput(value: string): void;
  /** If given, Enter calls it, and Shift+Enter starts a new line. */
  onSubmit?(): void;
  /** Called by Escape. */
  onCancel(): void;
}

/** A text field that grows with its content. It takes the focus, so render it only when the user asks to edit. */
export function TextArea({ label, value, onInput, onSubmit, onCancel }: TextAreaProps): VNode {
  const inputRef = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => inputRef.current?.focus(), []);

  function handleKeyDown(event: KeyboardEvent): void {
    const action = { Enter: onSubmit, Escape: onCancel }[event.key];
    if (!action || event.isComposing || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  return (
    <textarea
      class="text-field"
      ref={inputRef}
      aria-label={label}
      value={value}
      onInput={({ currentTarget }) => onInput(currentTarget.value)}
      onKeyDown={handleKeyDown}
    />
  );
}
