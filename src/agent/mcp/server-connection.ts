// The lifecycle of one connection to a user's MCP server: startup, calls, loss detection and process cleanup.
import { existsSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { MAX_TIMER_MS } from '../../util/process.ts';
import { takeTail, truncateLine } from '../../util/text.ts';
import {
  createProcessTag,
  killProcessGroupOnExit,
  PROCESS_TAG_VARIABLE,
  terminateProcesses,
} from '../shell/process-tree.ts';
import type { ToolCall } from '../tools/tool-definition.ts';
import type { ElicitationResult, McpToolDeclaration, McpToolResult, ServerElicitation } from './protocol.ts';
import { ExternalServerClient, getRequiredElicitations, type HttpFetch } from './sdk-client.ts';
import type { ServerEntry } from './server-config.ts';

const START_TIMEOUT_MS = 30_000;
const START_TIMEOUT_MESSAGE = `It did not respond within ${START_TIMEOUT_MS / 1000} seconds.`;
const CALL_INACTIVITY_TIMEOUT_MINUTES = 5;
const SHUTDOWN_GRACE_MS = 500;
const PING_TIMEOUT_MS = 5000;
const STDERR_TAIL_CHARACTERS = 300;
/** The tail is kept with a margin, so that a secret is redacted before it can be truncated. */
const STDERR_BUFFER_CHARACTERS = 10_000;
/** With these responses to `initialize`, the protocol says to try the older SSE transport. */
const SSE_FALLBACK_STATUSES: unknown[] = [400, 404, 405];
const CONNECTION_LOST_MESSAGE =
  'The connection to the server was lost, so this call may or may not have taken effect. The next call connects again.';

export interface ConnectionOptions {
  /** With its variables expanded. */
  entry: ServerEntry;
  /** The variables that a stdio server inherits. */
  environment: Record<string, string>;
  fetch: HttpFetch;
  redactSecrets(text: string): string;
  /** `call` is the call in progress. Its signal aborts when the request is withdrawn. */
  answerElicitation(request: ServerElicitation, call: ToolCall): Promise<ElicitationResult>;
  onToolListChanged(): void;
  /** Called if an established connection is lost. */
  onConnectionLost(reason: string): void;
}

export class ServerConnection {
  isClosed = false;
  usesSse: boolean;
  readonly #options: ConnectionOptions;
  /** Marks the processes of a stdio server. */
  readonly #processTag = createProcessTag();
  readonly #activeCalls = new Set<ToolCall>();
  readonly #openElicitations = new Set<AbortController>();
  #client: ExternalServerClient | undefined;
  #cancelKillOnExit: (() => void) | undefined;
  #stderrTail = '';
  #hasStarted = false;
  #isCloseRequested = false;
  #pendingHealthCheck: Promise<void> | undefined;

  /** Neither spawns a process nor opens a socket: `start` does. */
  constructor(options: ConnectionOptions) {
    const { entry } = options;
    this.#options = options;
    this.usesSse = 'url' in entry && (entry.type ? entry.type === 'sse' : /\/sse(\?|$)/.test(entry.url));
  }

  get instructions(): string | undefined {
    return this.#client?.instructions;
  }

  /** Connects and returns the server's tools. */
  async start(): Promise<McpToolDeclaration[]> {
    try {
      await this.#connectClient().catch(async (error) => {
        if (this.usesSse || !SSE_FALLBACK_STATUSES.includes(error?.code)) throw error;
        this.usesSse = true;
        await this.#connectClient().catch(() => {
          this.usesSse = false;
          throw error;
        });
      });
      const tools = await this.listTools();
      this.#hasStarted = true;
      return tools;
    } catch (error) {
      const { entry } = this.#options;
      // spawn reports a missing working directory with the same code as a missing program.
      const isProgramMissing = 'command' in entry && getErrorCode(error) === 'ENOENT' && existsSync(entry.cwd ?? '.');
      throw new Error(this.#formatError(isProgramMissing ? `Command not found: ${entry.command}` : error));
    }
  }

  listTools(): Promise<McpToolDeclaration[]> {
    return this.#getClient().listTools(START_TIMEOUT_MS);
  }

  async callTool(name: string, input: Record<string, unknown>, call: ToolCall): Promise<McpToolResult> {
    const controller = new AbortController();
    const signal = AbortSignal.any([call.signal, controller.signal]);
    const timeoutMessage = `The server was silent for ${CALL_INACTIVITY_TIMEOUT_MINUTES} minutes.`;
    const timer: NodeJS.Timeout = setTimeout(
      () => (this.#openElicitations.size > 0 ? timer.refresh() : controller.abort(new Error(timeoutMessage))),
      CALL_INACTIVITY_TIMEOUT_MINUTES * 60_000,
    );
    const onProgress = (message: string): void => {
      timer.refresh();
      if (message) call.onOutput(`${this.#options.redactSecrets(message)}\n`);
    };
    this.#activeCalls.add(call);
    try {
      return await this.#getClient().callTool(name, input, { signal, onProgress, timeoutMs: MAX_TIMER_MS });
    } catch (error) {
      throw await this.#explainCallError(error, call);
    } finally {
      clearTimeout(timer);
      this.#activeCalls.delete(call);
      if (this.#activeCalls.size === 0) for (const elicitation of this.#openElicitations) elicitation.abort();
    }
  }

  /** Also terminates the process tree: a server often runs under a wrapper such as npx, and may ignore EOF on stdin. */
  async close(): Promise<void> {
    const pid = this.#client?.pid;
    this.#isCloseRequested = true;
    const closed = this.#client?.close();
    if (this.#hasStarted) await Promise.race([closed, delay(SHUTDOWN_GRACE_MS, undefined, { ref: false })]);
    if ('command' in this.#options.entry)
      await terminateProcesses(pid && !this.isClosed ? [pid] : [], this.#processTag);
    await closed;
  }

  #getClient(): ExternalServerClient {
    if (!this.#client || this.#isCloseRequested) throw new Error('The connection is closed.');
    return this.#client;
  }

  #createClient(): Promise<ExternalServerClient> {
    const { entry, environment, fetch } = this.#options;
    if ('url' in entry) {
      const { url, headers } = entry;
      return ExternalServerClient.createHttpClient({ url: new URL(url), usesSse: this.usesSse, headers, fetch });
    }
    const { command, args, cwd } = entry;
    const env = { ...environment, ...entry.env, [PROCESS_TAG_VARIABLE]: this.#processTag };
    return ExternalServerClient.createStdioClient({ command, args, env, cwd });
  }

  async #connectClient(): Promise<void> {
    const client = await this.#createClient();
    this.#client = client;
    this.isClosed = false;
    client.onClose = () => {
      if (this.#client !== client || this.isClosed) return;
      this.isClosed = true;
      this.#cancelKillOnExit?.();
      if (!this.#hasStarted || this.#isCloseRequested) return;
      this.#options.onConnectionLost(this.#formatError('The connection was lost. The next call connects again.'));
    };
    client.onStderr = (text) => this.#appendStderr(text);
    client.onError = (error) => {
      if (!this.#hasStarted || this.#isCloseRequested) return;
      // A stdio transport closes itself after an error such as an oversized response, so only the cause is kept.
      if ('command' in this.#options.entry) this.#appendStderr(`\n${error.message}`);
      else this.#pendingHealthCheck ??= this.#closeIfUnreachable(client);
    };
    client.onToolListChanged = this.#options.onToolListChanged;
    client.onElicitation = (request, signal) => this.#answerElicitation(request, signal);
    // The process exists once `connect` has been called, and must exit with this one even if it never responds.
    const connected = this.#getClient().connect(START_TIMEOUT_MS);
    if (client.pid) this.#cancelKillOnExit = killProcessGroupOnExit(client.pid);
    // The SDK's timeout does not cover an SSE stream that never names its endpoint.
    const timeout = delay(START_TIMEOUT_MS, undefined, { ref: false });
    await Promise.race([connected, timeout.then(() => Promise.reject(new Error(START_TIMEOUT_MESSAGE)))]);
  }

  /** A request outside a tool call is cancelled, because the user is not waiting for this server. */
  async #answerElicitation(request: ServerElicitation, requestSignal: AbortSignal): Promise<ElicitationResult> {
    const call = [...this.#activeCalls].at(-1);
    if (!call) return { action: 'cancel' };
    const controller = new AbortController();
    const signal = AbortSignal.any([requestSignal, controller.signal]);
    this.#openElicitations.add(controller);
    try {
      return await this.#options.answerElicitation(request, { ...call, signal });
    } catch (error) {
      if (signal.aborted) return { action: 'cancel' };
      throw error;
    } finally {
      this.#openElicitations.delete(controller);
    }
  }

  async #explainCallError(error: unknown, call: ToolCall): Promise<unknown> {
    if (call.signal.aborted) return error;
    const [request] = getRequiredElicitations(error);
    if (request) {
      const { action } = await this.#options.answerElicitation(request, call);
      if (action !== 'accept') return new Error('The server needs the user to visit a page, which was not opened.');
      return new Error('The user was sent to a page of the server. Call again when they say that they have finished.');
    }
    await this.#pendingHealthCheck;
    const message = this.#options.redactSecrets(getErrorMessage(error));
    return new Error(this.isClosed ? `${CONNECTION_LOST_MESSAGE} ${this.#formatError(error)}` : message);
  }

  /** An HTTP transport outlives its server and session, so calls would hang or fail indefinitely unless it is closed. */
  async #closeIfUnreachable(client: ExternalServerClient): Promise<void> {
    if (!(await client.isReachable(PING_TIMEOUT_MS))) await client.close();
    this.#pendingHealthCheck = undefined;
  }

  #appendStderr(text: string): void {
    this.#stderrTail = takeTail(this.#stderrTail + text, STDERR_BUFFER_CHARACTERS);
  }

  #formatError(error: unknown): string {
    const { redactSecrets } = this.#options;
    const cause = error instanceof Error && error.cause ? `: ${getErrorMessage(error.cause)}` : '';
    const stderrTail = takeTail(redactSecrets(this.#stderrTail), STDERR_TAIL_CHARACTERS);
    const message = redactSecrets(getErrorMessage(error) + cause);
    return `${truncateLine(message, 500)} ${truncateLine(stderrTail, STDERR_TAIL_CHARACTERS)}`.trim();
  }
}
