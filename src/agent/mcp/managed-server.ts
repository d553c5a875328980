// One of the user's MCP servers in one conversation: its connection, credentials, state and current tools.
import { hash } from 'node:crypto';
import PQueue from 'p-queue';
import type { Settings } from '../../config/settings.ts';
import { selectAdvice } from '../../util/advice.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { httpFetch } from '../../util/http-client.ts';
import type { AgentHost } from '../host.ts';
import { mapStrings } from '../markers.ts';
import { MAX_TOOL_NAME_LENGTH } from '../messages.ts';
import { getEnvironmentWithoutSecrets } from '../shell/environment.ts';
import type { ToolCall, ToolDefinition } from '../tools/tool-definition.ts';
import { CredentialStore } from './credential-store.ts';
import { answerServerElicitation } from './elicitation-form.ts';
import { ServerAuthorization } from './oauth.ts';
import type { ElicitationResult, McpToolDeclaration, McpToolResult, ServerElicitation } from './protocol.ts';
import type { ServerConfig } from './server-config.ts';
import { ServerConnection } from './server-connection.ts';
import { type ConnectionState, getServerKey, type McpServerStatus, publishConnectionState } from './server-state.ts';
import { expandServerEntry, requestMissingInputs } from './server-variables.ts';
import { adaptMcpTool, getServerToolPrefix, isReadOnlyMcpTool, sanitizeName, toToolResult } from './tool-adapter.ts';

/** Replacing a shorter value would corrupt unrelated text. */
const MIN_SECRET_LENGTH = 6;

interface ManagedServerOptions {
  host: AgentHost;
  getSettings(): Settings;
  /** Called when the tools change, except at the first attempt to connect. */
  onToolsChanged?(): void;
}

const openServers = new Set<ManagedServer>();

/** Returns the instances of `config` in all conversations of this process. */
export const findOpenServers = (config: ServerConfig): ManagedServer[] =>
  [...openServers].filter((server) => getServerKey(server.config) === getServerKey(config));

export class ManagedServer {
  readonly config: ServerConfig;
  state: ConnectionState = { status: 'not_started', toolNames: [] };
  tools: ToolDefinition[] = [];
  instructions: string | undefined;
  readonly #options: ManagedServerOptions;
  /** Serializes connecting and tool list refreshes. */
  readonly #queue = new PQueue({ concurrency: 1 });
  #connection: ServerConnection | undefined;
  #authorization: ServerAuthorization | undefined;
  #inputSecrets: string[] = [];
  /** Undefined until the first attempt to connect has ended. */
  #declarationsJson: string | undefined;

  constructor(config: ServerConfig, options: ManagedServerOptions) {
    this.config = config;
    this.#options = options;
    openServers.add(this);
  }

  /** Prompts for missing `${input:…}` values if the host can. `connect` reports any that remain missing or invalid. */
  async requestInputs(signal: AbortSignal): Promise<void> {
    const { askQuestions } = this.#options.host;
    if (askQuestions)
      await requestMissingInputs(this.config, askQuestions, signal).catch(() => signal.throwIfAborted());
  }

  /** Replaces any current connection. Never rejects: `state` has the result. */
  connect(): Promise<void> {
    return this.#queue.add(() => this.#replaceConnection());
  }

  /** Set by `connect`. Undefined for a stdio server, and for an entry with its own Authorization header. */
  get authorization(): ServerAuthorization | undefined {
    return this.#authorization;
  }

  async close(): Promise<void> {
    openServers.delete(this);
    if (this.state.status === 'connecting') publishConnectionState(this.config, undefined);
    await this.#connection?.close();
  }

  async #replaceConnection(): Promise<void> {
    this.#setStatus('connecting');
    try {
      await this.#connection?.close();
      if (!openServers.has(this)) return;
      const connection = this.#createConnection();
      this.#connection = connection;
      this.#setTools(await connection.start());
      this.instructions = connection.instructions && this.#redactSecrets(connection.instructions);
      this.#setStatus('connected');
    } catch (error) {
      this.#declarationsJson ??= '[]';
      if (this.#authorization?.challenge) this.#requireSignIn();
      else if (getErrorCode(error) !== 'input_required') this.#setStatus('failed', getErrorMessage(error));
      else this.#setStatus('needs_input', `${getErrorMessage(error)} ${this.#describeRemediation('Enter it')}`);
      await this.#connection?.close();
    }
  }

  #createConnection(): ServerConnection {
    const settings = this.#options.getSettings();
    this.#authorization = undefined;
    const { entry, secrets } = expandServerEntry(this.config, settings);
    const usesOAuth = 'url' in entry && !Object.keys(entry.headers ?? {}).some((name) => /^authorization$/i.test(name));
    const authorization = usesOAuth ? new ServerAuthorization(entry, new CredentialStore(this.config)) : undefined;
    this.#authorization = authorization;
    this.#inputSecrets = secrets;
    const connection: ServerConnection = new ServerConnection({
      entry,
      environment: getEnvironmentWithoutSecrets(settings),
      fetch: authorization ? (url, init) => authorization.fetchWithToken(url, init) : httpFetch,
      redactSecrets: (text) => this.#redactSecrets(text),
      answerElicitation: (request, call) => this.#answerElicitation(request, call),
      onToolListChanged: () => this.#refreshTools(connection),
      onConnectionLost: (reason) =>
        authorization?.challenge ? this.#requireSignIn() : this.#setStatus('failed', reason),
    });
    return connection;
  }

  /** A burst of notifications causes at most two requests. */
  #refreshTools(connection: ServerConnection): void {
    if (this.#queue.size > 0) return;
    void this.#queue.add(async () => {
      if (connection !== this.#connection || connection.isClosed) return;
      try {
        this.#setTools(await connection.listTools());
        this.#setStatus('connected');
      } catch (error) {
        this.#setStatus(this.state.status, this.#redactSecrets(`Its tool list is outdated: ${getErrorMessage(error)}`));
      }
    });
  }

  #setTools(declarations: McpToolDeclaration[]): void {
    const [previousJson, json] = [this.#declarationsJson, JSON.stringify(declarations)];
    if (json === previousJson) return;
    const tools = new Map<string, ToolDefinition>();
    for (const declaration of mapStrings(declarations, (text) => this.#redactSecrets(text))) {
      const name = createUniqueToolName(this.config.name, declaration.name, tools);
      tools.set(name, this.#createTool(name, declaration));
    }
    this.tools = [...tools.values()];
    this.state = { ...this.state, toolNames: declarations.map(({ name }) => name) };
    this.#declarationsJson = json;
    if (previousJson !== undefined) this.#options.onToolsChanged?.();
  }

  #createTool(qualifiedName: string, declaration: McpToolDeclaration): ToolDefinition {
    const [server, tool, isReadOnly] = [this.config.name, declaration.name, isReadOnlyMcpTool(declaration)];
    return adaptMcpTool(qualifiedName, declaration, (input, { outputs }) => ({
      permissionRequests: [{ type: 'call-mcp-tool', server, tool, qualifiedName, isReadOnly, input }],
      run: async (call) => toToolResult(await this.#callTool(tool, input, call), outputs),
    }));
  }

  /** Restarts the server if it has exited. */
  async #callTool(tool: string, input: Record<string, unknown>, call: ToolCall): Promise<McpToolResult> {
    const { id, signal, onOutput } = call;
    await this.#queue.add(async () => (this.state.status === 'connected' ? undefined : this.#replaceConnection()), {
      signal,
    });
    const connection = this.#connection;
    if (!connection || this.state.status !== 'connected') throw new Error(this.state.error);
    try {
      const result = await connection.callTool(tool, input, { id, signal, onOutput });
      // If the call changed the tool list, the next request must declare the new one.
      await this.#queue.add(async () => {}, { signal });
      return mapStrings(result, (text) => this.#redactSecrets(text));
    } catch (error) {
      if (!this.#authorization?.challenge) throw error;
      this.#requireSignIn();
      throw new Error(`The server rejected the call. Tell the user: ${this.state.error}`);
    }
  }

  async #answerElicitation(request: ServerElicitation, call: ToolCall): Promise<ElicitationResult> {
    const { askQuestions, openUrl, emit } = this.#options.host;
    const { name } = this.config;
    if (askQuestions) return answerServerElicitation(request, name, { askQuestions, openUrl }, call);
    const text = `The MCP server "${name}" asked for input, which this run cannot prompt for: ${request.message}`;
    emit({ type: 'notice', level: 'warning', text: this.#redactSecrets(text) });
    return { action: 'cancel' };
  }

  #redactSecrets(text: string): string {
    return [...this.#inputSecrets, ...(this.#authorization?.secrets ?? [])]
      .filter(({ length }) => length >= MIN_SECRET_LENGTH)
      .reduce((redacted, secret) => redacted.replaceAll(secret, '[redacted]'), text);
  }

  #requireSignIn(): void {
    this.#setStatus('needs_sign_in', this.#describeRemediation('Sign in'));
  }

  #describeRemediation(action: string): string {
    return `${action} ${selectAdvice(`with "roundhouse mcp login ${this.config.name}"`, 'from the MCP Servers view')}.`;
  }

  #setStatus(status: McpServerStatus, error?: string): void {
    if (!openServers.has(this)) return;
    const transport = 'command' in this.config.entry ? 'stdio' : this.#connection?.usesSse ? 'sse' : 'http';
    this.state = { status, error, transport, toolNames: this.state.toolNames };
    publishConnectionState(this.config, this.state);
  }
}

/** Returns a name that every provider accepts and that is not a key of `existingTools`. */
function createUniqueToolName(server: string, tool: string, existingTools: Map<string, unknown>): string {
  const name = getServerToolPrefix(server) + sanitizeName(tool);
  if (name.length <= MAX_TOOL_NAME_LENGTH && !existingTools.has(name)) return name;
  const suffix = `_${hash('sha256', `${server} ${tool}`).slice(0, 8)}`;
  return name.slice(0, MAX_TOOL_NAME_LENGTH - suffix.length) + suffix;
}
