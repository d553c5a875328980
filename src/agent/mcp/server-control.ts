// What the user can see of the MCP servers and do with them, for the editor's view and the terminal's commands.
import { createUsageError, RoundhouseError } from '../../util/errors.ts';
import type { ConversationOptions } from '../conversation-options.ts';
import { RepositoryConsent } from '../permissions/repository-consent.ts';
import { loadClaudeSettings } from '../settings/claude-settings.ts';
import { CredentialStore } from './credential-store.ts';
import { findOpenServers, ManagedServer } from './managed-server.ts';
import { readServerCatalog, type ServerCatalog, type ServerConfig } from './server-config.ts';
import { isServerApproved, isServerCodeApproved, selectApprovedConfig } from './server-consent.ts';
import { getConnectionState, type McpServerState, publishConnectionState } from './server-state.ts';

type ServerControlOptions = Pick<ConversationOptions, 'project' | 'roots' | 'getSettings' | 'host'>;

/** Acts on the servers of all conversations in this process. For a server that none has started, it connects briefly. */
export class McpServerControl {
  readonly #options: ServerControlOptions;

  constructor(options: ServerControlOptions) {
    this.#options = options;
  }

  /** Connects to nothing. A status is that of the latest connection in this process. */
  listStates(): McpServerState[] {
    const { configs, inactiveServers } = this.#readCatalog();
    return [
      ...configs.map((config) => this.#getState(config)),
      ...inactiveServers.map(
        (server): McpServerState => ({
          ...server,
          status: server.error ? 'failed' : 'disabled',
          toolNames: [],
          hasCredentials: false,
        }),
      ),
    ];
  }

  /** Connects to each approved server that no conversation has started. It never prompts. */
  async checkServers(signal: AbortSignal): Promise<void> {
    const { project, host } = this.#options;
    const consent = new RepositoryConsent(project, host);
    const configs = this.#readCatalog().configs.filter(
      (config) => isServerApproved(project, config) && findOpenServers(config).length === 0,
    );
    await Promise.all(
      configs.map(async (config) => {
        if (await isServerCodeApproved(consent, config))
          await this.#withServer(config, signal, (server) => server.connect());
      }),
    );
  }

  /** Prompts for a missing approval or input first. */
  async reconnect(name: string, signal: AbortSignal): Promise<McpServerState> {
    const config = await this.#findApprovedConfig(name, signal);
    const openServers = findOpenServers(config);
    await this.#withServer(config, signal, async (server) => {
      await server.requestInputs(signal);
      await Promise.all((openServers.length > 0 ? openServers : [server]).map((instance) => instance.connect()));
    });
    return this.#getState(config);
  }

  /** Prompts for a missing approval or input, and runs the OAuth flow if the server can use it. */
  async signIn(name: string, signal: AbortSignal): Promise<McpServerState> {
    const config = await this.#findApprovedConfig(name, signal);
    const openServers = findOpenServers(config);
    const { host } = this.#options;
    await this.#withServer(config, signal, async (server) => {
      await server.requestInputs(signal);
      await server.connect();
      const { authorization, state } = server;
      // An input such as an API key can be all that the server needs.
      const isAuthorizedByInput = state.status === 'connected' && new CredentialStore(config).readCredentials().inputs;
      if (authorization && state.status !== 'failed' && !isAuthorizedByInput) {
        if (!host.openUrl) throw new RoundhouseError('sign_in_failed', 'This host cannot open a browser.');
        await authorization.signIn((url) => host.openUrl?.(url), signal);
        await server.connect();
      }
      await Promise.all(openServers.map((instance) => instance.connect()));
    });
    return this.#getState(config);
  }

  /** Deletes the server's tokens and input values, and reconnects the conversations that used them. */
  async signOut(name: string): Promise<void> {
    const config = this.#findConfig(name);
    new CredentialStore(config).deleteCredentials();
    publishConnectionState(config, undefined);
    await Promise.all(findOpenServers(config).map((server) => server.connect()));
  }

  #readCatalog(): ServerCatalog {
    const { roots, getSettings } = this.#options;
    return readServerCatalog(roots, getSettings(), loadClaudeSettings(roots));
  }

  #getState(config: ServerConfig): McpServerState {
    const { name, file, scope, entry } = config;
    return {
      name,
      file,
      scope,
      transport: 'command' in entry ? 'stdio' : entry.type === 'sse' ? 'sse' : 'http',
      status: isServerApproved(this.#options.project, config) ? 'not_started' : 'needs_approval',
      toolNames: [],
      hasCredentials: new CredentialStore(config).hasCredentials,
      ...getConnectionState(config),
    };
  }

  #findConfig(name: string): ServerConfig {
    const { configs, inactiveServers } = this.#readCatalog();
    const config = configs.find((candidate) => candidate.name === name);
    if (config) return config;
    const inactiveServer = inactiveServers.find((candidate) => candidate.name === name);
    if (inactiveServer) throw createUsageError(inactiveServer.error ?? `The MCP server "${name}" is disabled.`);
    const names = configs.map((known) => known.name).join(', ') || 'none';
    throw createUsageError(`No MCP server is named "${name}". The servers are: ${names}.`);
  }

  async #findApprovedConfig(name: string, signal: AbortSignal): Promise<ServerConfig> {
    const { project, host } = this.#options;
    const config = this.#findConfig(name);
    if (findOpenServers(config).length > 0) return config;
    const approvedConfig = await selectApprovedConfig(new RepositoryConsent(project, host), config, signal);
    if (approvedConfig) return approvedConfig;
    throw new RoundhouseError('not_approved', `The MCP server "${name}" is not approved.`);
  }

  /** Passes a temporary instance to `operation`, and closes it afterwards or when `signal` aborts. */
  async #withServer(
    config: ServerConfig,
    signal: AbortSignal,
    operation: (server: ManagedServer) => Promise<void>,
  ): Promise<void> {
    signal.throwIfAborted();
    const server = new ManagedServer(config, this.#options);
    const closeServer = (): Promise<void> => server.close();
    signal.addEventListener('abort', closeServer);
    try {
      await operation(server);
      signal.throwIfAborted();
    } finally {
      signal.removeEventListener('abort', closeServer);
      await closeServer();
    }
  }
}
