// The one client of the Roundhouse MCP server, shared by the agent, the swarm, the command line and the editor.
import type { Caller } from '../../config/caller.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { McpRequestOptions, McpToolDeclaration, McpToolResult } from './protocol.ts';

interface RoundhouseCallOptions extends McpRequestOptions {
  /** Identifies the calling agent to the server. Omitted for calls that the user makes. */
  caller?: Caller;
}

/** A transport to the server: an SDK connection (sdk-client.ts), or direct calls within one process. */
interface RoundhouseConnection {
  listTools(signal?: AbortSignal): Promise<McpToolDeclaration[]>;
  callTool(name: string, input: Record<string, unknown>, options: RoundhouseCallOptions): Promise<McpToolResult>;
  close(): Promise<void>;
}

export class RoundhouseClient {
  readonly #connection: RoundhouseConnection;
  readonly #defaultOptions: RoundhouseCallOptions;

  constructor(connection: RoundhouseConnection, defaultOptions: RoundhouseCallOptions = {}) {
    this.#connection = connection;
    this.#defaultOptions = defaultOptions;
  }

  /** Returns a client on the same connection that applies `defaultOptions` to every call. */
  withDefaultOptions(defaultOptions: RoundhouseCallOptions): RoundhouseClient {
    return new RoundhouseClient(this.#connection, { ...this.#defaultOptions, ...defaultOptions });
  }

  listTools(signal?: AbortSignal): Promise<McpToolDeclaration[]> {
    return this.#connection.listTools(signal);
  }

  /** Returns the parsed result. A failed call throws a `RoundhouseError` with the server's code and message. */
  async callTool<Result>(name: string, input: object, options?: RoundhouseCallOptions): Promise<Result> {
    const { json, isError } = await this.callToolRaw(name, input, options);
    const result = JSON.parse(json);
    if (isError) throw new RoundhouseError(result.code, result.message);
    return result as Result;
  }

  /** Returns the result's JSON text unparsed, as a model receives it. */
  async callToolRaw(
    name: string,
    input: object,
    options?: RoundhouseCallOptions,
  ): Promise<{ json: string; isError: boolean }> {
    const result = await this.#connection.callTool(name, { ...input }, { ...this.#defaultOptions, ...options });
    const [content] = result.content;
    return { json: content?.type === 'text' ? content.text : '{}', isError: result.isError === true };
  }

  close(): Promise<void> {
    return this.#connection.close();
  }
}
