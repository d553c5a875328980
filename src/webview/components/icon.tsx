// Codicons, and the text that stands in for them in a screen reader.
import type { ComponentChildren, VNode } from 'preact';

export const Icon = ({ name }: { name: string }): VNode => (
  <span class={`codicon codicon-${name}`} aria-hidden="true" />
);

export const Spinner = (): VNode => <Icon name="loading codicon-modifier-spin" />;

export const ScreenReaderText = ({ children }: { children: ComponentChildren }): VNode => (
  <span class="visually-hidden">{children}</span>
);
