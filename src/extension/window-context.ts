import * as vscode from 'vscode';
import { DENIAL } from '../agent/approval-decision.ts';
import type { RoundhouseClient } from '../agent/mcp/roundhouse-client.ts';
import type { ModelSelection } from '../config/model-selection.ts';
import type { ProviderEntry } from '../config/settings.ts';
import type { ModelInfo, ProxyConfig, ProxyEndpoint } from '../proxy-client/protocol.ts';
import { type HttpProxySettings, setHttpProxySettings } from '../util/network-settings.ts';
import type { ChatServices, PanelApprovalHandler, PrepareRunOptions, WindowContext } from './common/feature.ts';
import { assertTrustedWorkspace } from './common/workspace-folders.ts';
import { DatabaseUrlStore } from './database/url-store.ts';
import type { ModelSelectionStore } from './models/selection-store.ts';
import type { ChildProcesses } from './processes/child-processes.ts';

/** Implements `WindowContext` on top of the model selection and the two child processes. */
export class WindowServices implements WindowContext, vscode.Disposable {
  readonly extension: vscode.ExtensionContext;
  readonly databaseUrlStore: DatabaseUrlStore;
  readonly onDidChangeConfig: vscode.Event<void>;
  readonly onDidPickModel: WindowContext['onDidPickModel'];
  readonly #selectionStore: ModelSelectionStore;
  requestApproval: PanelApprovalHandler = async () => DENIAL;
  requestSwarmApproval: PanelApprovalHandler = async () => DENIAL;
  showTranscript: ChatServices['showTranscript'] = async () => {};
  #childProcesses?: Promise<ChildProcesses>;

  constructor(extension: vscode.ExtensionContext, selectionStore: ModelSelectionStore) {
    this.extension = extension;
    this.databaseUrlStore = new DatabaseUrlStore(extension);
    this.#selectionStore = selectionStore;
    this.onDidChangeConfig = selectionStore.onDidChange;
    this.onDidPickModel = selectionStore.onDidPickModel;
    const applyHttpProxySettings = (): void => setHttpProxySettings(this.getHttpProxySettings());
    applyHttpProxySettings();
    this.onDidChangeConfig(applyHttpProxySettings);
  }

  async getModelSelection(): Promise<ModelSelection | undefined> {
    const { isConfigured, selection } = await this.#selectionStore.resolve();
    return isConfigured ? selection : undefined;
  }

  async getProxyConfig(): Promise<ProxyConfig> {
    const { settings, keys, selection, selectionError } = await this.#selectionStore.resolve();
    if (selectionError) throw selectionError;
    return { settings, keys, selection };
  }

  getHttpProxySettings(): HttpProxySettings {
    const section = vscode.workspace.getConfiguration('http');
    return {
      proxy: section.inspect<string>('proxy')?.globalValue,
      noProxy: section.inspect<string[]>('noProxy')?.globalValue?.join(','),
    };
  }

  async prepareRun(options: PrepareRunOptions = {}): Promise<boolean> {
    assertTrustedWorkspace();
    return (await import('./models/run-preparation.ts')).ensureModelReady(this, this.#selectionStore, options);
  }

  async promptForModel(purpose: string): Promise<string | undefined> {
    return (await import('./models/model-picker.ts')).pickModelForPurpose(this, this.#selectionStore, purpose);
  }

  async getProxyEndpoint(): Promise<ProxyEndpoint> {
    return (await this.#loadChildProcesses()).getProxyEndpoint();
  }

  async listModels(providerId: string, apiKey?: string, entry?: ProviderEntry): Promise<ModelInfo[]> {
    const { settings, keys, selection } = await this.#selectionStore.resolve();
    const config = {
      settings: entry ? { ...settings, providers: { ...settings.providers, [providerId]: entry } } : settings,
      keys: apiKey === undefined ? keys : { ...keys, [providerId]: apiKey },
      selection,
    };
    return (await this.#loadChildProcesses()).listModels(config, providerId);
  }

  async getMcpClient(): Promise<RoundhouseClient> {
    assertTrustedWorkspace();
    return (await this.#loadChildProcesses()).getMcpClient();
  }

  setChatServices({ requestApproval, showTranscript }: ChatServices): void {
    this.requestApproval = requestApproval;
    this.showTranscript = showTranscript;
  }

  dispose(): void {
    void this.#childProcesses?.then((childProcesses) => childProcesses.dispose());
  }

  #loadChildProcesses(): Promise<ChildProcesses> {
    this.#childProcesses ??= import('./processes/child-processes.ts').then(
      ({ ChildProcesses }) => new ChildProcesses(this),
    );
    return this.#childProcesses;
  }
}
