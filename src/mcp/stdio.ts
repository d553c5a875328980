// Runs the MCP server on stdin and stdout, with a newline-delimited JSON-RPC transport that drains its responses.

import type { Readable, Writable } from 'node:stream';
import { STOP_SIGNALS } from '../util/process.ts';
import { setV8Flag } from '../util/v8-flags.ts';
import { JSON_RPC_ERROR_CODES, type JsonRpcId, type JsonRpcMessage, type McpTransport } from './protocol.ts';
import { parseJsonRpcMessage } from './sdk.ts';
import { createMcpServer } from './server.ts';
import type { McpServerOptions } from './tool.ts';

/** Fits the largest memory value with every character escaped. */
const MAX_LINE_LENGTH = 32 * 1024 * 1024;
const OPTIMIZE_FOR_SIZE_RSS_BYTES = 90 * 1024 * 1024;

/** Resolves when stdin has ended, all pending responses are written, and the server is closed. */
export async function serveMcpOverStdio(options: McpServerOptions): Promise<void> {
  // Output from libraries must not reach stdout, which carries the protocol.
  console.log = console.info = console.debug = console.error;
  const transport = new StdioTransport(process.stdin, process.stdout);
  const server = createMcpServer(options, transport.inputEndedSignal);
  for (const signal of STOP_SIGNALS) process.once(signal, () => transport.abort());
  await server.connect(transport);
  process.stdin.on('data', optimizeForSizeAboveThreshold);
  await transport.drained;
  await server.close();
}

/**
 * Without `--optimize-for-size`, a busy server retains about 50 MB of garbage. The flag is set only after the process
 * has grown, because code loaded after a change to V8's flags cannot use the code cache.
 */
function optimizeForSizeAboveThreshold(): void {
  if (process.memoryUsage.rss() < OPTIMIZE_FOR_SIZE_RSS_BYTES) return;
  process.stdin.off('data', optimizeForSizeAboveThreshold);
  setV8Flag('--optimize-for-size');
}

/**
 * Unlike the SDK's transport, this one responds to a malformed line, accepts a final line without a newline, and
 * reports when every request has received its response.
 */
class StdioTransport implements McpTransport {
  /** The SDK assigns these two. */
  onmessage?: (message: JsonRpcMessage) => void;
  onclose?: () => void;

  readonly #input: Readable;
  readonly #output: Writable;
  readonly #drained = Promise.withResolvers<void>();
  readonly #inputEnded = new AbortController();
  /** Ids of the client's requests that have no response yet. */
  readonly #pendingInboundIds = new Set<unknown>();
  /** Ids of the server's requests, such as elicitations, that have no response yet. */
  readonly #pendingOutboundIds = new Set<JsonRpcId>();
  #lineBuffer = '';
  #isLineTooLong = false;

  /** Aborts when no further message can arrive from the client. */
  readonly inputEndedSignal = this.#inputEnded.signal;
  /** Resolves when the input has ended and every response is written, or when the transport is aborted. */
  readonly drained = this.#drained.promise;

  constructor(input: Readable, output: Writable) {
    this.#input = input;
    this.#output = output;
  }

  async start(): Promise<void> {
    this.#output.on('error', () => this.abort());
    this.#input
      .setEncoding('utf8')
      .on('data', (chunk: string) => this.#handleChunk(chunk))
      .on('end', () => this.#handleInputEnd())
      .on('error', () => this.#handleInputEnd());
  }

  async send(message: JsonRpcMessage): Promise<void> {
    if (message.method !== undefined && message.id !== undefined) this.#pendingOutboundIds.add(message.id);
    this.#writeLine(message);
    if (message.method === undefined) this.#pendingInboundIds.delete(message.id);
    this.#checkDrained();
  }

  /** Stops waiting for pending responses. */
  abort(): void {
    this.#inputEnded.abort();
    this.#drained.resolve();
  }

  async close(): Promise<void> {
    this.#input.destroy();
    this.onclose?.();
    await new Promise((resolve) => this.#output.write('', resolve));
  }

  #writeLine(message: object): void {
    this.#output.write(`${JSON.stringify(message)}\n`);
  }

  #writeError(code: number, message: string, id?: unknown): void {
    const isValidId = typeof id === 'string' || typeof id === 'number';
    this.#writeLine({ jsonrpc: '2.0', id: isValidId ? id : null, error: { code, message } });
  }

  #handleChunk(chunk: string): void {
    for (const [index, segment] of chunk.split('\n').entries()) {
      if (index > 0) this.#flushLine();
      this.#isLineTooLong ||= this.#lineBuffer.length + segment.length > MAX_LINE_LENGTH;
      this.#lineBuffer = this.#isLineTooLong ? '' : this.#lineBuffer + segment;
    }
  }

  #flushLine(): void {
    const { invalidRequest, parseError } = JSON_RPC_ERROR_CODES;
    const line = this.#lineBuffer.trim();
    if (this.#isLineTooLong) this.#writeError(invalidRequest, 'The message is over the limit of 32 MB.');
    this.#lineBuffer = '';
    this.#isLineTooLong = false;
    if (line === '') return;
    let json: { id?: unknown } | null;
    try {
      json = JSON.parse(line);
    } catch {
      this.#writeError(parseError, 'The line is not JSON. Send one JSON-RPC message on each line.');
      return;
    }
    const message = parseJsonRpcMessage(json);
    if (message) this.#handleMessage(message);
    else this.#writeError(invalidRequest, 'The line is not one JSON-RPC 2.0 message.', json?.id);
  }

  #handleMessage(message: JsonRpcMessage): void {
    if (message.method === undefined) this.#pendingOutboundIds.delete(message.id as JsonRpcId);
    else if (message.id !== undefined) this.#pendingInboundIds.add(message.id);
    // A cancelled request receives no response.
    else if (message.method === 'notifications/cancelled') this.#pendingInboundIds.delete(message.params?.requestId);
    this.onmessage?.(message);
  }

  #handleInputEnd(): void {
    this.#flushLine();
    this.#inputEnded.abort();
    this.#checkDrained();
  }

  /** After the input has ended, fails the server's own requests, and resolves `drained` if no response is pending. */
  #checkDrained(): void {
    if (!this.inputEndedSignal.aborted) return;
    const error = { code: JSON_RPC_ERROR_CODES.connectionClosed, message: 'The client has closed its input.' };
    for (const id of this.#pendingOutboundIds) this.#handleMessage({ jsonrpc: '2.0', id, error });
    // Requests that share an id are counted once. Unless they await I/O, all are answered in this event loop iteration.
    if (this.#pendingInboundIds.size === 0) setImmediate(this.#drained.resolve);
  }
}
