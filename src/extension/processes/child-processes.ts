// The extension host's side of the window's two child processes: the proxy, which is the only process that receives
// API keys, and the MCP server for memory and swarms. Each starts on first use.

import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import * as vscode from 'vscode';
import type { RoundhouseClient } from '../../agent/mcp/roundhouse-client.ts';
import { listPrivateKeyVariables } from '../../config/model-selection.ts';
import { EDITOR_MODEL_CHANNEL } from '../../proxy-client/editor-models.ts';
import type { ModelInfo, ProxyConfig, ProxyEndpoint } from '../../proxy-client/protocol.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { connectIpc, createSubchannel, type IpcCall, serveStreamingCalls } from '../../util/ipc.ts';
import { log } from '../../util/logger.ts';
import { resolveEntryPoint } from '../../util/paths.ts';
import { getRunAsNodeEnvironment } from '../../util/process.ts';
import type { WindowContext } from '../common/feature.ts';
import { getWindowLogLevel } from '../common/log-channel.ts';
import { showError } from '../common/notifications.ts';
import { getPanelModes, onDidChangePanelModes } from '../common/panel-mode.ts';
import { readEditorSettings } from '../common/settings.ts';
import { findPrimaryRoot, getWorkspaceRoots } from '../common/workspace-folders.ts';
import { generateWithEditorModel, listEditorModels } from '../models/editor-models.ts';
import type { ExtensionHostMethods, McpProcessMethods } from './mcp-child.entry.ts';
import type { ProxyProcessMethods } from './proxy-child.entry.ts';
import { ProcessSupervisor } from './supervisor.ts';

const MCP_STOP_RETRY_MS = 2000;

interface ProxyConnection {
  call: IpcCall<ProxyProcessMethods>;
  endpoint: ProxyEndpoint;
}

interface McpConnection {
  call: IpcCall<McpProcessMethods>;
  client: RoundhouseClient;
  /** The URL that the process received at start. */
  databaseUrl?: string;
}

export class ChildProcesses implements vscode.Disposable {
  readonly #context: WindowContext;
  readonly #configSubscription: vscode.Disposable;
  /** A restarted proxy reuses this endpoint's port and token. */
  #lastProxyEndpoint?: ProxyEndpoint;
  #pendingMcpStop?: Promise<void>;
  #mcpStopTimer?: NodeJS.Timeout;

  readonly #proxySupervisor = new ProcessSupervisor({
    name: 'proxy',
    entryFile: resolveEntryPoint('proxy-child'),
    getEnvironment: createChildEnvironment,
    connect: (child) => this.#connectProxy(child),
    onRestartFailure: showError,
  });

  readonly #mcpSupervisor = new ProcessSupervisor({
    name: 'MCP server',
    entryFile: resolveEntryPoint('mcp-child'),
    getEnvironment: createChildEnvironment,
    connect: (child) => this.#connectMcpServer(child),
    onRestartFailure: showError,
  });

  constructor(context: WindowContext) {
    this.#context = context;
    const updateProcesses = (): Promise<void> =>
      this.#updateStartedProcesses().catch((error) => log.warn(getErrorMessage(error)));
    this.#configSubscription = vscode.Disposable.from(
      context.onDidChangeConfig(updateProcesses),
      context.databaseUrlStore.onDidChange(updateProcesses),
      onDidChangePanelModes(updateProcesses),
    );
  }

  /** Resolves after the proxy has received the current model selection, keys and settings. */
  async getProxyEndpoint(): Promise<ProxyEndpoint> {
    const config = await this.#context.getProxyConfig();
    const { call, endpoint } = await this.#proxySupervisor.getConnection();
    // Failures are ignored: a proxy that exits here restarts at the same URL with the same configuration.
    await Promise.allSettled([
      call('updateConfig', config),
      call('setHttpProxySettings', this.#context.getHttpProxySettings()),
    ]);
    return endpoint;
  }

  async listModels(config: ProxyConfig, providerId: string): Promise<ModelInfo[]> {
    const { call } = await this.#proxySupervisor.getConnection();
    return call('listModels', config, providerId);
  }

  /** Resolves after the MCP server has received the current settings. */
  async getMcpClient(): Promise<RoundhouseClient> {
    await this.#stopMcpServerIfOutdated();
    const settings = readEditorSettings();
    const { call, client } = await this.#mcpSupervisor.getConnection();
    await Promise.all([
      call('updateSettings', settings, getPanelModes(this.#context.extension)),
      call('setHttpProxySettings', this.#context.getHttpProxySettings()),
    ]);
    return client;
  }

  dispose(): void {
    clearTimeout(this.#mcpStopTimer);
    this.#configSubscription.dispose();
    this.#mcpSupervisor.dispose();
    this.#proxySupervisor.dispose();
  }

  async #updateStartedProcesses(): Promise<void> {
    if (this.#proxySupervisor.isStarted) await this.getProxyEndpoint();
    if (this.#mcpSupervisor.isStarted) await this.getMcpClient();
  }

  /** A process keeps its database URL, so a change replaces the process as soon as no swarm is running. */
  async #stopMcpServerIfOutdated(): Promise<void> {
    const currentUrl = await this.#context.databaseUrlStore.getUrl();
    if ((await this.#mcpSupervisor.getConnection()).databaseUrl === currentUrl) return;
    // Concurrent callers share one check, so that none stops the process that another has just started.
    this.#pendingMcpStop ??= import('../swarm/active-tasks.ts').then(({ hasActiveTask }) => {
      this.#pendingMcpStop = undefined;
      clearTimeout(this.#mcpStopTimer);
      if (!hasActiveTask()) return this.#mcpSupervisor.stop();
      this.#mcpStopTimer = setTimeout(() => this.getMcpClient().catch(showError), MCP_STOP_RETRY_MS);
    });
    await this.#pendingMcpStop;
  }

  /** The picker needs the process even if the selection is invalid. A request without a provider is then rejected. */
  async #getStartConfig(): Promise<ProxyConfig> {
    return this.#context.getProxyConfig().catch(() => ({
      settings: readEditorSettings(),
      keys: {},
      selection: { provider: '', model: '', isModelNamed: false },
    }));
  }

  async #connectProxy(child: ChildProcessWithoutNullStreams): Promise<ProxyConnection> {
    const call = connectIpc<ProxyProcessMethods>(child, { listEditorModels });
    serveStreamingCalls(createSubchannel(child, EDITOR_MODEL_CHANNEL), generateWithEditorModel);
    const options = { workspaceRoot: findPrimaryRoot(), previousEndpoint: this.#lastProxyEndpoint };
    await call('setHttpProxySettings', this.#context.getHttpProxySettings());
    this.#lastProxyEndpoint = await call('start', await this.#getStartConfig(), options);
    return { call, endpoint: this.#lastProxyEndpoint };
  }

  async #connectMcpServer(child: ChildProcessWithoutNullStreams): Promise<McpConnection> {
    const hostMethods: ExtensionHostMethods = { getProxyEndpoint: () => this.getProxyEndpoint() };
    const call = connectIpc<McpProcessMethods>(child, hostMethods);
    child.once('disconnect', () => child.stdin.end());
    const databaseUrl = await this.#context.databaseUrlStore.getUrl();
    const [{ connectOverStdio }] = await Promise.all([
      import('../../agent/mcp/sdk-client.ts'),
      call('start', getWorkspaceRoots()[0], readEditorSettings(), getPanelModes(this.#context.extension), databaseUrl),
    ]);
    const client = await connectOverStdio(child.stdout, child.stdin, (request, signal) =>
      this.#context.requestSwarmApproval(request, signal),
    );
    child.once('exit', () => client.close());
    return { call, client, databaseUrl };
  }
}

/** Omits the providers' key variables: the proxy receives keys over IPC, and the MCP server receives none. */
function createChildEnvironment(): NodeJS.ProcessEnv {
  const keyVariables = listPrivateKeyVariables(readEditorSettings());
  const inherited = Object.entries(process.env).filter(([name]) => !keyVariables.includes(name));
  return { ...Object.fromEntries(inherited), ...getRunAsNodeEnvironment(), LOG_LEVEL: getWindowLogLevel() };
}
