import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useWindowEvent } from './hooks.ts';

declare global {
  interface WindowEventMap {
    announce: CustomEvent<string>;
  }
}

/** Makes screen readers speak `text`. The page must contain a `LiveRegion`. */
export function announceStatus(text: string): void {
  window.dispatchEvent(new CustomEvent('announce', { detail: text }));
}

export function LiveRegion(): VNode {
  const [{ text, count }, setAnnouncement] = useState({ text: '', count: 0 });
  useWindowEvent('announce', ({ detail }) => setAnnouncement({ text: detail, count: count + 1 }));
  // The key replaces the paragraph, so that a repeated text is spoken again.
  return (
    <div class="visually-hidden" role="status">
      <p key={count}>{text}</p>
    </div>
  );
}
