declare module '*.css';

/** Returns the page's channel to the extension, and the state that VS Code keeps across reloads. Callable once. */
declare function acquireVsCodeApi<Message, State>(): {
  postMessage(message: Message): void;
  getState(): State | undefined;
  setState(state: State): void;
};
