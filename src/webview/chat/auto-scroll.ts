import type { RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

const SCROLL_END_TOLERANCE_PX = 24;

interface AutoScroll {
  /** For the scrolling element, which must have a single child. */
  scrollerRef: RefObject<HTMLElement | null>;
  /** True if the end of the content is out of view. */
  isPaused: boolean;
  scrollToEnd(): void;
}

/** Keeps the end of the content in view until the user scrolls up. */
export function useAutoScroll(): AutoScroll {
  const scrollerRef = useRef<HTMLElement>(null);
  const tracking = useRef({ isEnabled: true, lastScrollTop: 0 }).current;
  const [isPaused, setPaused] = useState(false);

  function isAtEnd(): boolean {
    const { scrollHeight, scrollTop, clientHeight } = scrollerRef.current as HTMLElement;
    return scrollHeight - scrollTop - clientHeight < SCROLL_END_TOLERANCE_PX;
  }

  function setEnabled(isEnabled: boolean): void {
    tracking.isEnabled = isEnabled;
    setPaused(!isEnabled && !isAtEnd());
  }

  function scrollToEnd(): void {
    const scroller = scrollerRef.current as HTMLElement;
    scroller.scrollTop = scroller.scrollHeight;
    tracking.lastScrollTop = scroller.scrollTop;
    setEnabled(true);
  }

  useLayoutEffect(() => {
    const scroller = scrollerRef.current as HTMLElement;
    const handleScroll = (): void => {
      if (isAtEnd()) setEnabled(true);
      else if (scroller.scrollTop < tracking.lastScrollTop) setEnabled(false);
      tracking.lastScrollTop = scroller.scrollTop;
    };
    scroller.addEventListener('scroll', handleScroll);
    // An item that the user expands must stay under the pointer.
    scroller.addEventListener('click', ({ target }) => {
      if ((target as Element).closest('summary, [aria-expanded]')) tracking.isEnabled = false;
    });
    const observer = new ResizeObserver(() => (tracking.isEnabled || isAtEnd() ? scrollToEnd() : setEnabled(false)));
    observer.observe(scroller);
    observer.observe(scroller.firstElementChild as Element);
    return () => {
      observer.disconnect();
      scroller.removeEventListener('scroll', handleScroll);
    };
  }, []);

  return { scrollerRef, isPaused, scrollToEnd };
}
