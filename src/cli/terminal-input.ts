// The only reader of a terminal's stdin. It edits lines with readline, and buffers what is typed between two prompts.

import { constants } from 'node:os';
import { type CompleterResult, createInterface, type Interface, type Key } from 'node:readline';
import { PassThrough, Writable } from 'node:stream';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';

const ESCAPE = '\x1b';
const CTRL_C = '\x03';
const CTRL_Z = '\x1a';
const ENABLE_BRACKETED_PASTE = '\x1b[?2004h';
const DISABLE_BRACKETED_PASTE = '\x1b[?2004l';
const CONTINUATION_PROMPT = '  ';
const PENDING_INPUT_TIMEOUT_MS = 50;
/** After discarded input, a prompt waits for a pause of this length, so that it does not appear in mid-sentence. */
const TYPING_PAUSE_MS = 800;

/** `interrupt` is Ctrl+C. */
type InterruptKey = 'escape' | 'interrupt';

export interface InputListener {
  /** Called instead of raising SIGINT. */
  onInterrupt(key: InterruptKey): void;
  /** Receives the lines that were typed ahead, and discarded by a question or an interrupt. */
  onDiscard?(lines: string[]): void;
}

interface ReadLineOptions {
  prompt: string;
  signal?: AbortSignal;
  /** Newest first. */
  history?: string[];
  /** The input is not echoed. */
  isSecret?: boolean;
  complete?(line: string): CompleterResult;
}

const DEFAULT_LISTENER: InputListener = {
  // On Windows, `process.kill` ends the process without calling its signal listeners.
  onInterrupt: (key) =>
    key === 'interrupt' && (process.emit('SIGINT', 'SIGINT') || process.kill(process.pid, 'SIGINT')),
};

class TerminalInput {
  #listener = DEFAULT_LISTENER;
  #captureCount = 0;
  /** Each ends with at most one line break, so that a prompt consumes nothing beyond its own line. */
  #pendingChunks: string[] = [];
  #onInput: (() => void) | undefined;
  #editor: Interface | undefined;
  #hasEnded = false;

  get isAvailable(): boolean {
    return process.stdin.isTTY && !this.#hasEnded && !process.stdin.readableEnded;
  }

  /** Keeps the terminal in raw mode until `callback` settles, so that Escape arrives at once and typing is not echoed. */
  async capture<Result>(callback: () => Promise<Result>, listener = this.#listener): Promise<Result> {
    const previousListener = this.#listener;
    this.#listener = listener;
    if (this.#captureCount++ === 0) this.#setCapturing(true);
    try {
      return await callback();
    } finally {
      this.#listener = previousListener;
      if (--this.#captureCount === 0) this.#setCapturing(false);
    }
  }

  /** Discards what has been typed so far, and resolves when the user has stopped typing. */
  discardPendingInput(): Promise<void> {
    return this.capture(async () => {
      let timeoutMs = PENDING_INPUT_TIMEOUT_MS;
      if (this.#pendingChunks.length > 0) timeoutMs = TYPING_PAUSE_MS;
      while (await this.#waitForInput(AbortSignal.timeout(timeoutMs))) timeoutMs = TYPING_PAUSE_MS;
      this.#discardChunks();
    });
  }

  /**
   * Reads one input, which has several lines if they were pasted, or end with a backslash or Alt+Enter.
   * Resolves to undefined at the end of input or when `signal` aborts.
   */
  readLine(options: ReadLineOptions): Promise<string | undefined> {
    return this.capture(async () => {
      const keys = new PassThrough();
      const { editor, result } = createLineEditor(keys, options);
      const closeController = new AbortController();
      editor.once('close', () => closeController.abort());
      this.#editor = editor;
      while (!closeController.signal.aborted) {
        const chunk = this.#pendingChunks.shift();
        if (chunk !== undefined) {
          keys.write(chunk);
          await yieldToEventLoop();
        } else if (this.#hasEnded) editor.close();
        else await this.#waitForInput(closeController.signal);
      }
      this.#editor = undefined;
      return result;
    });
  }

  #setCapturing(isCapturing: boolean): void {
    const { stdin, stderr } = process;
    if (isCapturing) stdin.setEncoding('utf8').on('data', this.#handleData).on('end', this.#handleEnd).resume();
    else stdin.off('data', this.#handleData).off('end', this.#handleEnd).pause();
    if (this.#hasEnded) return;
    stdin.setRawMode(isCapturing);
    if (stderr.isTTY) stderr.write(isCapturing ? ENABLE_BRACKETED_PASTE : DISABLE_BRACKETED_PASTE);
  }

  readonly #handleData = (text: string): void => {
    // Every other key that starts with ESC arrives with its whole sequence in one read.
    if (text.replaceAll(ESCAPE, '') === '' || text.includes(CTRL_C)) {
      this.#discardChunks();
      this.#listener.onInterrupt(text.includes(CTRL_C) ? 'interrupt' : 'escape');
    } else {
      this.#pendingChunks = this.#pendingChunks.concat(text.replaceAll(CTRL_Z, '').split(/(?<=\n|\r(?!\n))/));
      this.#onInput?.();
      if (text.includes(CTRL_Z) && 'SIGTSTP' in constants.signals) this.#suspend();
    }
  };

  #discardChunks(): void {
    const lines = stripVTControlCharacters(this.#pendingChunks.splice(0).join('')).split(/[\r\n]+/);
    this.#listener.onDiscard?.(lines.filter((line) => line.trim() && !/\p{Cc}/u.test(line)));
  }

  readonly #handleEnd = (): void => {
    this.#hasEnded = true;
    this.#onInput?.();
  };

  /** Resolves to true if input arrives before `signal` aborts. */
  async #waitForInput(signal: AbortSignal): Promise<boolean> {
    const chunkCount = this.#pendingChunks.length;
    const { promise, resolve } = Promise.withResolvers<unknown>();
    // The timer of `AbortSignal.timeout` does not keep the process alive, but stdin does.
    signal.addEventListener('abort', resolve);
    this.#onInput = () => resolve(undefined);
    await promise;
    signal.removeEventListener('abort', resolve);
    // A timer can fire before the poll phase has delivered waiting input, and an immediate cannot.
    await yieldToEventLoop();
    return this.#pendingChunks.length > chunkCount;
  }

  #suspend(): void {
    this.#setCapturing(false);
    // The call returns when the process continues.
    process.kill(0, 'SIGTSTP');
    this.#setCapturing(true);
    this.#editor?.prompt(true);
  }
}

function createLineEditor(
  keys: PassThrough,
  { prompt, signal, history = [], isSecret, complete }: ReadLineOptions,
): { editor: Interface; result: Promise<string | undefined> } {
  if (isSecret) process.stderr.write(prompt);
  const editor = createInterface({
    input: keys,
    output: isSecret ? new Writable({ write: (_chunk, _encoding, callback) => callback() }) : process.stderr,
    terminal: true,
    prompt,
    signal,
    // readline splits a recalled entry at line breaks.
    history: history.map((entry) => entry.replaceAll('\n', '↵')),
    historySize: history.length + 1,
    completer: complete,
  });
  const { promise, resolve } = Promise.withResolvers<string | undefined>();
  const lines: string[] = [];
  let isPasting = false;
  let isAltEnter = false;
  let text: string | undefined;
  keys.on('keypress', (_text: string, { name, meta }: Key) => {
    if (name === 'paste-start' || name === 'paste-end') isPasting = name === 'paste-start';
    if (name !== 'return' || !meta) return;
    // readline ignores Alt+Enter. `write` emits the line synchronously.
    isAltEnter = true;
    editor.write('\n');
    isAltEnter = false;
  });
  editor.on('line', (line) => {
    const isContinued = !isPasting && line.endsWith('\\');
    lines.push(isContinued ? line.slice(0, -1) : line);
    if (isPasting || isContinued || isAltEnter) {
      editor.setPrompt(CONTINUATION_PROMPT);
      editor.prompt();
      return;
    }
    text = lines.join('\n').replaceAll('↵', '\n');
    editor.close();
  });
  editor.once('close', () => {
    if (text === undefined || isSecret) process.stderr.write('\n');
    resolve(text);
  });
  editor.prompt();
  return { editor, result: promise };
}

export const terminalInput = new TerminalInput();
