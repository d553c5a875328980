// The contract between activation and the features. A feature is a directory with a `contributes.json` and a
// `feature.ts`, whose register function adds views and listeners and returns the feature's command handlers.

import type * as vscode from 'vscode';
import type { ApprovalDecision } from '../../agent/approval-decision.ts';
import type { RoundhouseClient } from '../../agent/mcp/roundhouse-client.ts';
import type { ModelSelection } from '../../config/model-selection.ts';
import type { ModelRef } from '../../config/providers.ts';
import type { ProviderEntry } from '../../config/settings.ts';
import type { ModelInfo, ProxyConfig, ProxyEndpoint } from '../../proxy-client/protocol.ts';
import type { HttpProxySettings } from '../../util/network-settings.ts';
import type { PanelApprovalRequest } from '../../webview/protocol.ts';
import type { DatabaseUrlStore } from '../database/url-store.ts';

export type PanelApprovalHandler = (request: PanelApprovalRequest, signal: AbortSignal) => Promise<ApprovalDecision>;

export interface PrepareRunOptions {
  /** The `PROVIDER:MODEL` of a conversation that has one. Default: the window's selection. */
  model?: string;
  /** Withdraws an open question. */
  signal?: AbortSignal;
  /** Asks the questions in a conversation. Default: `WindowContext.requestApproval`. */
  requestApproval?: PanelApprovalHandler;
}

export interface TranscriptRequest {
  conversationId: string;
  /** The title of the editor tab. */
  title: string;
}

/** The part of `WindowContext` that the chat feature implements. */
export interface ChatServices {
  /** Shows `request` in the chat panel, without moving the keyboard focus. Denies it if `signal` aborts first. */
  requestApproval: PanelApprovalHandler;
  /** Opens a swarm worker's conversation read-only in an editor tab, which follows it while it runs. */
  showTranscript(request: TranscriptRequest): Promise<void>;
}

/** The services that the features of one window share. The errors that its methods throw are user-facing. */
export interface WindowContext extends ChatServices {
  readonly extension: vscode.ExtensionContext;
  readonly databaseUrlStore: DatabaseUrlStore;
  /** Fires when the selected model, an API key or a setting changes. */
  readonly onDidChangeConfig: vscode.Event<void>;
  /** Fires when the user picks a model. */
  readonly onDidPickModel: vscode.Event<ModelRef>;
  /** Shows a swarm's request on its task's page, or else in the chat panel. The swarm feature sets it at activation. */
  requestSwarmApproval: PanelApprovalHandler;
  /** Undefined if the next run would first ask the user to choose a model. */
  getModelSelection(): Promise<ModelSelection | undefined>;
  /** The result contains API keys: never pass it to a webview, a log or a child process other than the proxy. */
  getProxyConfig(): Promise<ProxyConfig>;
  /** The user-level values of VS Code's `http.proxy` and `http.noProxy` settings. */
  getHttpProxySettings(): HttpProxySettings;
  /**
   * Throws unless a trusted workspace folder is open, then prompts for a missing provider, API key or model download.
   * Returns false if the user declines.
   */
  prepareRun(options?: PrepareRunOptions): Promise<boolean>;
  /** Prompts for a `PROVIDER:MODEL` to use for `purpose`, without changing the selection. */
  promptForModel(purpose: string): Promise<string | undefined>;
  /** Starts the proxy process on first use. */
  getProxyEndpoint(): Promise<ProxyEndpoint>;
  /** Lists a provider's models, bypassing the cache. Passing `apiKey` or `entry` tests them without storing them. */
  listModels(providerId: string, apiKey?: string, entry?: ProviderEntry): Promise<ModelInfo[]>;
  /** Starts the MCP server process on first use. Do not cache the result: a restarted process has a new client. */
  getMcpClient(): Promise<RoundhouseClient>;
  /** The chat feature calls this at activation. */
  setChatServices(services: ChatServices): void;
}

/** Handlers by command id, without the `roundhouse.` prefix. An error that a handler throws is shown to the user. */
export type CommandHandlers = Record<string, (...args: never[]) => unknown>;

/** Defers `callback` to a later turn of the event loop, so that activation does not wait for it. */
export function runAfterActivation(context: WindowContext, callback: () => unknown): void {
  const timer = setTimeout(callback);
  context.extension.subscriptions.push({ dispose: () => clearTimeout(timer) });
}
