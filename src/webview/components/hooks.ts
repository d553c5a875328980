// Subscriptions that last as long as a component is mounted.
import { useLayoutEffect, useRef } from 'preact/hooks';

export function useWindowEvent<Type extends keyof WindowEventMap>(
  type: Type,
  listener: (event: WindowEventMap[Type]) => void,
  options?: { capture: boolean },
): void {
  const listenerRef = useRef(listener);
  listenerRef.current = listener;
  // Unlike `useEffect`, this subscribes before the next message from the extension is dispatched.
  useLayoutEffect(() => {
    const controller = new AbortController();
    window.addEventListener(type, (event) => listenerRef.current(event), { ...options, signal: controller.signal });
    return () => controller.abort();
  }, [type]);
}

/** Calls `listener` with each message that the extension posts to the page. */
export function useHostMessage<Message>(listener: (message: Message) => void): void {
  useWindowEvent('message', ({ data }) => listener(data));
}
