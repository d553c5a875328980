// Selects the advice in a message that both the editor and the command line can show.

let isInEditor = false;

/** The extension host and its child processes call this at start. */
export function useEditorAdvice(): void {
  isInEditor = true;
}

/**
 * `terminalAdvice` may name flags, commands and environment variables. `editorAdvice` must not: the editor adds a
 * button for the error's code.
 */
export const selectAdvice = (terminalAdvice: string, editorAdvice: string): string =>
  isInEditor ? editorAdvice : terminalAdvice;
