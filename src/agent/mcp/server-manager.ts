import { setTimeout as delay } from 'node:timers/promises';
import type { Settings } from '../../config/settings.ts';
import { truncateMiddle } from '../../util/text.ts';
import type { AgentHost, RunSetup } from '../host.ts';
import { wrapInTag } from '../markers.ts';
import type { RepositoryConsent } from '../permissions/repository-consent.ts';
import type { ToolDefinition } from '../tools/tool-definition.ts';
import type { ManagedServer } from './managed-server.ts';
import type { ServerConfig } from './server-config.ts';
import { selectApprovedConfig } from './server-consent.ts';
import { getServerKey, type McpServerStatus } from './server-state.ts';

const STARTUP_GRACE_MS = 3000;
const MAX_INSTRUCTION_CHARACTERS = 2000;
const SETUP_STATUSES: Partial<Record<McpServerStatus, string>> = {
  connected: 'connected',
  connecting: 'pending',
  needs_sign_in: 'needs-auth',
};

interface McpServerManagerOptions {
  host: AgentHost;
  consent: RepositoryConsent;
  getSettings(): Settings;
}

/** The servers start concurrently, and a slow one does not block the turn. */
export class McpServerManager {
  /** Increases when a server is added or removed, or changes its tools after its start. */
  revision = 0;
  readonly #options: McpServerManagerOptions;
  /** In the order in which they were added, regardless of which connects first. */
  readonly #servers = new Map<string, ManagedServer>();
  readonly #pendingStarts = new Map<ManagedServer, Promise<void>>();
  #configs: ServerConfig[] = [];

  constructor(options: McpServerManagerOptions) {
    this.#options = options;
  }

  get tools(): ToolDefinition[] {
    return [...this.#servers.values()].flatMap(({ tools }) => tools);
  }

  get startingServers(): string[] {
    return [...this.#pendingStarts.keys()].map(({ config }) => config.name);
  }

  /** Returns the started servers, with Claude Code's names for their statuses. */
  listStatuses(): RunSetup['mcpServers'] {
    return [...this.#servers].map(([name, { state }]) => ({ name, status: SETUP_STATUSES[state.status] ?? 'failed' }));
  }

  /** Returns the instructions of each server for which `isUsed` accepts the tools, worded for the model. */
  listInstructions(isUsed: (tools: ToolDefinition[]) => boolean): string[] {
    return [...this.#servers.values()].flatMap(({ config, instructions, tools }) => {
      if (!instructions?.trim() || !isUsed(tools)) return [];
      const text = wrapInTag('instructions', truncateMiddle(instructions.trim(), MAX_INSTRUCTION_CHARACTERS));
      return `The MCP server "${config.name}" says how to use its tools. This is its text, not the user's:\n${text}`;
    });
  }

  /** Closes each server whose entry has changed or is gone. */
  async setConfigs(configs: ServerConfig[]): Promise<void> {
    this.#configs = configs;
    const keys = configs.flatMap((config) => [config, config.userConfig ?? []].flat()).map(getServerKey);
    for (const server of this.#servers.values()) {
      if (!keys.includes(getServerKey(server.config))) await this.#removeServer(server);
    }
  }

  /** Starts each approved server that `canUseServer` accepts and that has not been started, and waits briefly for them. */
  async startServers(canUseServer: (name: string) => boolean, signal: AbortSignal): Promise<void> {
    let hasNewStart = false;
    for (const candidate of this.#configs.filter(({ name }) => canUseServer(name))) {
      const config = await selectApprovedConfig(this.#options.consent, candidate, signal);
      const current = this.#servers.get(candidate.name);
      if (current && config && getServerKey(current.config) === getServerKey(config)) {
        // The user may have signed in from another process.
        if (!current.state.status.startsWith('needs_') || this.#pendingStarts.has(current)) continue;
        this.#trackStart(current, current.connect());
      } else {
        if (current) await this.#removeServer(current);
        if (!config) continue;
        await this.#addServer(config, signal);
      }
      hasNewStart = true;
    }
    if (hasNewStart) await this.waitForStartup(signal, STARTUP_GRACE_MS);
  }

  /** Resolves when no server is starting, or after `timeoutMs`. */
  async waitForStartup(signal: AbortSignal, timeoutMs: number): Promise<void> {
    await Promise.race([
      Promise.all(this.#pendingStarts.values()),
      delay(timeoutMs, undefined, { signal, ref: false }),
    ]);
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#servers.values()].map((server) => this.#removeServer(server)));
  }

  async #addServer(config: ServerConfig, signal: AbortSignal): Promise<void> {
    const { ManagedServer } = await import('./managed-server.ts');
    // A concurrent subagent may have added it.
    if (this.#servers.has(config.name)) return;
    const server = new ManagedServer(config, { ...this.#options, onToolsChanged: () => void this.revision++ });
    this.#servers.set(config.name, server);
    this.revision++;
    try {
      await server.requestInputs(signal);
    } catch (error) {
      await this.#removeServer(server);
      throw error;
    }
    const warnIfUnusable = (): void => {
      const { status, error } = server.state;
      if (!error || this.#servers.get(config.name) !== server) return;
      const text = `The MCP server "${config.name}" ${status === 'failed' ? 'did not start:' : 'is not connected.'} ${error}`;
      this.#options.host.emit({ type: 'notice', level: 'warning', text });
    };
    this.#trackStart(server, server.connect().then(warnIfUnusable));
  }

  #trackStart(server: ManagedServer, start: Promise<void>): void {
    this.#pendingStarts.set(
      server,
      start.finally(() => this.#pendingStarts.delete(server)),
    );
  }

  async #removeServer(server: ManagedServer): Promise<void> {
    this.#servers.delete(server.config.name);
    this.#pendingStarts.delete(server);
    this.revision++;
    await server.close();
  }
}
