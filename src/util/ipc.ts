// Remote procedure calls between Roundhouse's processes, on birpc. Errors keep their code across the channel.
import { EventEmitter } from 'node:events';
import { type BirpcReturn, createBirpc } from 'birpc';
import { getErrorCode, getErrorMessage, RoundhouseError } from './errors.ts';

/** Either end of an IPC channel: a `ChildProcess`, or the child's own `process`. */
interface IpcChannel extends Pick<EventEmitter, 'on'> {
  send?(message: object, callback: (error: Error | null) => void): boolean;
}

type IpcMethods = Record<string, (...args: never[]) => unknown>;

/** Calls a method of the process at the other end of the channel. */
export type IpcCall<Remote extends IpcMethods> = <Name extends keyof Remote & string>(
  method: Name,
  ...args: Parameters<Remote[Name]>
) => Promise<Awaited<ReturnType<Remote[Name]>>>;

export interface StreamingCallOptions<Event> {
  onEvent?(event: Event): void;
  /** Aborting rejects the call immediately and aborts the handler's signal. */
  signal?: AbortSignal;
}

export interface StreamingHandlerContext<Event> {
  emit(event: Event): void;
  signal: AbortSignal;
}

export interface StreamingClient<Request, Event, Result> {
  call(request: Request, options?: StreamingCallOptions<Event>): Promise<Result>;
  /** Rejects all pending calls with `error`. The owner of the process calls this, since it knows why that exited. */
  rejectPendingCalls(error: Error): void;
}

interface StreamingServerMethods<Request, Result> {
  run(callId: number, request: Request): Promise<Result>;
  cancel(callId: number): void;
}

interface StreamingClientMethods<Event> {
  emit(callId: number, event: Event): void;
}

interface RpcOptions {
  /** The code given to a remote error that has none. */
  defaultErrorCode?: string;
  onSendError?(): void;
}

const NO_TIMEOUT = -1;

function createRpc<Remote extends object>(
  channel: IpcChannel,
  localMethods: object,
  { defaultErrorCode = 'failed', onSendError }: RpcOptions = {},
): BirpcReturn<Remote, object, false> {
  return createBirpc<Remote, object, false>(localMethods, {
    proxify: false,
    bind: 'functions',
    timeout: NO_TIMEOUT,
    post: (message) => channel.send?.(message, (error) => error && onSendError?.()),
    on: (listener) => void channel.on('message', (message) => listener(message)),
    // `e` holds the error of a birpc response. Neither of Node's serialization modes preserves an error's code.
    serialize: (message) =>
      message.e ? { ...message, e: { code: getErrorCode(message.e), message: getErrorMessage(message.e) } } : message,
    deserialize: (message) =>
      message.e
        ? { ...message, e: new RoundhouseError(message.e.code ?? defaultErrorCode, message.e.message) }
        : message,
    // `method` is set if a result could not be serialized. Returning true sends that error to the caller.
    onGeneralError: (_error, method) => method !== undefined,
  });
}

/**
 * Exposes `localMethods` to the other process and returns a function that calls its methods. If the channel closes,
 * pending and later calls reject with the code `child_failed`.
 */
export function connectIpc<Remote extends IpcMethods>(channel: IpcChannel, localMethods: IpcMethods): IpcCall<Remote> {
  function rejectPendingCalls(): void {
    const error = new RoundhouseError('child_failed', 'A Roundhouse process exited before it responded. Try again.');
    rpc.$rejectPendingCalls(({ reject }) => reject(error));
  }
  const rpc = createRpc<Remote>(channel, localMethods, { onSendError: rejectPendingCalls });
  channel.on('disconnect', rejectPendingCalls);
  return rpc.$call as IpcCall<Remote>;
}

/** Returns a channel whose messages travel on `channel` under `name`, so that one process can have a second client. */
export function createSubchannel(channel: IpcChannel, name: string): IpcChannel {
  const emitter = new EventEmitter();
  channel.on('message', (message) => message.subchannel === name && emitter.emit('message', message.payload));
  channel.on('disconnect', () => emitter.emit('disconnect'));
  const send: IpcChannel['send'] = (payload, callback) =>
    channel.send?.({ subchannel: name, payload }, callback) ?? false;
  return Object.assign(emitter, { send });
}

/** Creates the client for `serveStreamingCalls`: each call can be cancelled, and receives events before its result. */
export function createStreamingClient<Request, Event, Result>(
  channel: IpcChannel,
  defaultErrorCode: string,
): StreamingClient<Request, Event, Result> {
  const eventListeners = new Map<number, (event: Event) => void>();
  const methods: StreamingClientMethods<Event> = { emit: (callId, event) => eventListeners.get(callId)?.(event) };
  const rpc = createRpc<StreamingServerMethods<Request, Result>>(channel, methods, { defaultErrorCode });
  let lastCallId = 0;

  async function sendCall(request: Request, { onEvent, signal }: StreamingCallOptions<Event> = {}): Promise<Result> {
    signal?.throwIfAborted();
    const callId = ++lastCallId;
    const { promise: cancellation, reject } = Promise.withResolvers<never>();
    function cancelCall(reason: unknown): void {
      eventListeners.delete(callId);
      void rpc.$callEvent('cancel', callId);
      reject(reason);
    }
    const onAbort = (): void => cancelCall(signal?.reason);
    signal?.addEventListener('abort', onAbort);
    eventListeners.set(callId, (event) => {
      try {
        onEvent?.(event);
      } catch (error) {
        // birpc discards the errors of event handlers, which would lose this event silently.
        cancelCall(error);
      }
    });
    try {
      return await Promise.race([cancellation, rpc.$call('run', callId, request)]);
    } finally {
      signal?.removeEventListener('abort', onAbort);
      eventListeners.delete(callId);
    }
  }

  return { call: sendCall, rejectPendingCalls: (error) => void rpc.$rejectPendingCalls(({ reject }) => reject(error)) };
}

/** Runs `handler` for each call that a `StreamingClient` makes on `channel`. */
export function serveStreamingCalls<Request, Event, Result>(
  channel: IpcChannel,
  handler: (request: Request, context: StreamingHandlerContext<Event>) => Promise<Result>,
): void {
  const abortControllers = new Map<number, AbortController>();
  const methods: StreamingServerMethods<Request, Result> = {
    async run(callId, request) {
      const controller = new AbortController();
      abortControllers.set(callId, controller);
      try {
        return await handler(request, {
          emit: (event) => void rpc.$callEvent('emit', callId, event),
          signal: controller.signal,
        });
      } finally {
        abortControllers.delete(callId);
      }
    },
    cancel: (callId) => abortControllers.get(callId)?.abort(),
  };
  const rpc = createRpc<StreamingClientMethods<Event>>(channel, methods);
  channel.on('disconnect', () => {
    for (const controller of abortControllers.values()) controller.abort();
  });
}
