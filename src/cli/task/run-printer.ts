import type { AgentEvent, RunResult } from '../../agent/host.ts';
import { removeHints } from '../../agent/tools/result-hints.ts';
import { VERIFY_CALL } from '../../agent/tools/tool-metadata.ts';
import { getPromptTokenCount } from '../../proxy-client/tokens.ts';
import { escapeControlCharacters } from '../../util/sanitize.ts';
import { formatQuantity, takeTail, truncateLine, truncateMiddle } from '../../util/text.ts';
import { formatChangedFiles, formatCommandName } from '../changed-files.ts';
import { printStyledLine, type TextStyle } from '../terminal.ts';
import { formatMemoryEvent } from './memory-output.ts';
import type { TaskOptions } from './options.ts';
import { RetryFilter } from './retry-filter.ts';
import { formatVerificationSummary } from './verification-output.ts';

const MAX_LISTED_FILES = 40;
const MAX_EXCERPT_LENGTH = 300;
const VERIFICATION_STYLES = { passed: 'green', failed: 'red', none: 'yellow' } as const;
const TODO_MARKERS = { pending: '[ ]', in_progress: '[>]', completed: '[x]' };

/** Prints an agent run to the terminal: the final response on stdout, and progress on stderr. */
export class RunPrinter {
  readonly #isInteractive: boolean;
  readonly #isVerbose: boolean;
  readonly #streamsText: boolean;
  readonly #printsResult: boolean;
  /** Model text is buffered until a tool call shows that it is progress rather than the final response. */
  #bufferedText = '';
  #printedModel: string | undefined;
  readonly #retryFilter = new RetryFilter();
  /** The stream whose last write did not end with a newline. */
  #unterminatedStream: NodeJS.WriteStream | undefined;
  /** A retried response continues its line, so progress on stderr must not insert a newline into piped stdout. */
  #keepsLineOpen = false;

  constructor({ verbose, stream, json }: TaskOptions, { isInteractive = false } = {}) {
    this.#isInteractive = isInteractive;
    this.#isVerbose = verbose === true;
    this.#streamsText = stream === true && !json;
    this.#printsResult = !stream && !json;
  }

  printEvent(event: AgentEvent): void {
    // A `usage` event is emitted when the ledger answers, which can be during a later response.
    if (!['notice', 'thinking', 'usage'].includes(event.type)) this.#keepsLineOpen = false;
    switch (event.type) {
      case 'text':
        if (this.#streamsText) this.#writeDelta(process.stdout, this.#retryFilter.filterDelta(event.text));
        else this.#bufferedText += event.text;
        break;
      case 'discard':
        if (event.textLength > 0) this.#bufferedText = this.#bufferedText.slice(0, -event.textLength);
        this.#retryFilter.discardText(event.textLength);
        this.#keepsLineOpen = !process.stdout.isTTY && this.#unterminatedStream === process.stdout;
        break;
      case 'thinking':
        if (this.#isVerbose) this.#writeDelta(process.stderr, event.text);
        break;
      case 'notice':
        this.#printProgress(event.text, event.level === 'warning' ? 'yellow' : 'dim');
        break;
      case 'model':
      case 'usage':
        if (event.model !== this.#printedModel) this.#printProgress(`Model: ${event.model}`);
        this.#printedModel = event.model;
        break;
      case 'memory_recalled':
      case 'memory_stored':
      case 'memory_import_offer':
        this.#printProgress(formatMemoryEvent(event));
        break;
      case 'todos':
        for (const { status, content } of event.todos) {
          this.#printProgress(`  ${TODO_MARKERS[status]} ${truncateLine(content, 120)}`);
        }
        break;
      case 'tool_start':
        this.#retryFilter.endResponse();
        // The text before a check is the final response, unless the check fails.
        if (event.name !== VERIFY_CALL.name) this.#flushBufferedText();
        this.#printProgress(`> ${event.name} ${event.summary}`);
        break;
      case 'tool_end':
        // A failed command keeps its hints, which say what the sandbox blocked.
        this.#printToolResult(
          event.status === 'denied' ? removeHints(event.text, event.hints) : event.text,
          event.status === 'success',
        );
        if (event.status !== 'success') this.#flushBufferedText();
        break;
    }
  }

  printResult(runResult: RunResult): void {
    this.#retryFilter.endResponse();
    this.#keepsLineOpen = false;
    this.#terminateLine();
    if (runResult.status !== 'completed') {
      this.#flushBufferedText();
      this.#printProgress(`${this.#isInteractive ? '' : 'roundhouse: '}${runResult.result}`, 'red');
    } else if (this.#printsResult) writeToStdout(`${runResult.result.trimEnd()}\n`);
    this.#printProgress(formatChangeSummary(runResult, this.#isInteractive), 'reset');
    this.#printProgress(
      formatVerificationSummary(runResult),
      VERIFICATION_STYLES[runResult.verification?.status ?? 'none'],
    );
    if (runResult.usage.output_tokens > 0) this.#printProgress(formatRunSummary(runResult, this.#isInteractive));
  }

  #printToolResult(output: string, isSuccess: boolean): void {
    if (isSuccess && !this.#isVerbose) return;
    const excerpt = this.#isVerbose ? truncateMiddle(output, 2000) : formatFailureExcerpt(output);
    this.#printProgress(excerpt.replaceAll(/^/gm, '  '), isSuccess ? 'dim' : 'yellow');
  }

  #flushBufferedText(): void {
    this.#printProgress(this.#bufferedText.trim(), 'reset');
    this.#bufferedText = '';
  }

  #writeDelta(stream: NodeJS.WriteStream, text: string): void {
    if (!text) return;
    if (this.#unterminatedStream !== stream) this.#terminateLine();
    if (stream === process.stdout) writeToStdout(text);
    else stream.write(escapeControlCharacters(text));
    if (!this.#keepsLineOpen) this.#unterminatedStream = text.endsWith('\n') ? undefined : stream;
  }

  #terminateLine(): void {
    if (this.#keepsLineOpen) return;
    this.#unterminatedStream?.write('\n');
    this.#unterminatedStream = undefined;
  }

  #printProgress(text: string, style: TextStyle = 'dim'): void {
    if (!text) return;
    this.#terminateLine();
    printStyledLine(text, style);
  }
}

/** A TTY gets control characters escaped. A pipe gets the exact `text`. */
function writeToStdout(text: string): void {
  process.stdout.write(process.stdout.isTTY ? escapeControlCharacters(text) : text);
}

/** Keeps the first line and the end of a long `output`, because compilers and test runners print their summary last. */
function formatFailureExcerpt(output: string): string {
  const text = output.trim();
  const firstLine = text.split('\n', 1)[0] ?? '';
  const tailLength = MAX_EXCERPT_LENGTH - firstLine.length - ' … '.length;
  const isShortened = text.length > MAX_EXCERPT_LENGTH && tailLength > 0;
  return truncateLine(isShortened ? `${firstLine} … ${takeTail(text, tailLength)}` : text, MAX_EXCERPT_LENGTH);
}

function formatChangeSummary({ changedFiles = [] }: RunResult, isInteractive: boolean): string {
  if (changedFiles.length === 0) return '';
  const commands = ['diff', 'undo'].map((name) => formatCommandName(name, isInteractive)).join(' and ');
  const heading = `${formatQuantity(changedFiles.length, 'file')} changed (see ${commands}):`;
  return [heading, ...formatChangedFiles(changedFiles, MAX_LISTED_FILES)].join('\n');
}

function formatRunSummary({ costUsd, usage, conversationId }: RunResult, isInteractive: boolean): string {
  const cost = costUsd === null ? 'Cost unknown' : `$${costUsd.toFixed(4)}`;
  const tokens = `${getPromptTokenCount(usage)} tokens in, ${usage.output_tokens} out`;
  return `${cost}, ${tokens}${isInteractive ? '' : `. Continue with --resume ${conversationId}`}`;
}
