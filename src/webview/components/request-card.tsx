// The frame and the buttons of a card that waits for the user's decision. It never takes the keyboard focus.
import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { takeHead } from '../../util/text.ts';
import { Button, type ButtonProps } from './button.tsx';
import { useWindowEvent } from './hooks.ts';
import { Icon } from './icon.tsx';
import { announceStatus } from './live-region.tsx';

// Option alone types characters on macOS, and Control+Alt does on other platforms.
const IS_MAC = navigator.userAgent.includes('Mac');
const SHORTCUT_MODIFIER = IS_MAC ? 'Control+Option' : 'Alt';
/** A new card ignores input for this long, because a key or click that soon was meant for something else. */
const INPUT_DELAY_MS = 500;
const MAX_ANNOUNCEMENT_LENGTH = 400;

const AcceptsInputContext = createContext(false);

interface RequestCardProps {
  class: string;
  icon: string;
  title: string;
  /** Spoken by screen readers when the card appears. */
  announcement: string;
  children: ComponentChildren;
}

/** Give it the request's id as its `key`, so that each request starts its own input delay. */
export function RequestCard({ class: className, icon, title, announcement, children }: RequestCardProps): VNode {
  const [acceptsInput, setAcceptsInput] = useState(false);
  useEffect(() => {
    announceStatus(takeHead(announcement, MAX_ANNOUNCEMENT_LENGTH));
    const timer = setTimeout(() => setAcceptsInput(true), INPUT_DELAY_MS);
    return () => clearTimeout(timer);
  }, []);
  return (
    <fieldset class={`approval ${className}`} aria-label={title} disabled={!acceptsInput}>
      <h2>
        <Icon name={icon} />
        {title}
      </h2>
      <AcceptsInputContext value={acceptsInput}>{children}</AcceptsInputContext>
    </fieldset>
  );
}

/** A button of a `RequestCard`. `shortcut` is the upper-case letter that presses it from anywhere in the page. */
export function DecisionButton({ shortcut, ...props }: ButtonProps & { shortcut?: string }): VNode {
  const isEnabled = useContext(AcceptsInputContext) && !props.disabled;
  const handleKeyDown = (event: KeyboardEvent): void => {
    if (!event.altKey || event.ctrlKey !== IS_MAC || event.repeat) return;
    // Unlike `key`, `keyCode` does not depend on the modifiers or the keyboard's alphabet.
    if (String.fromCharCode(event.keyCode) !== shortcut) return;
    event.preventDefault();
    event.stopPropagation();
    if (isEnabled) props.onClick();
  };
  // The capture phase precedes the listener with which VS Code forwards keys to its own key bindings.
  useWindowEvent('keydown', handleKeyDown, { capture: true });
  const keys = shortcut && `${SHORTCUT_MODIFIER}+${shortcut}`;
  return <Button title={keys} aria-keyshortcuts={keys?.replace('Option', 'Alt')} {...props} />;
}
