import { type Stats, unwatchFile, watchFile } from 'node:fs';
import * as vscode from 'vscode';
import type { ApiKeys } from '../../config/providers.ts';
import { getDataPath } from '../../util/paths.ts';
import { markProviderInUse } from '../common/providers-in-use.ts';
import {
  API_KEY_SECRET_PREFIX,
  readDefaultProvider,
  readWorkspaceState,
  type StoredModelSelection,
  writeDefaultProvider,
  writeWorkspaceState,
} from '../common/stored-state.ts';
import { hasWorkspaceFolder } from '../common/workspace-folders.ts';
import type { DotenvApprovalHandler, ResolvedModelConfig } from './model-config.ts';

const WATCHED_CONFIGURATION_SECTIONS = ['roundhouse', 'http'];
const SETTINGS_POLL_MS = 1000;

/** Stores the model that the user picked in workspace state, and their API keys in SecretStorage. */
export class ModelSelectionStore {
  readonly #extension: vscode.ExtensionContext;
  readonly #changeEmitter = new vscode.EventEmitter<void>();
  readonly onDidChange: vscode.Event<void> = this.#changeEmitter.event;
  readonly #pickEmitter = new vscode.EventEmitter<StoredModelSelection>();
  readonly onDidPickModel: vscode.Event<StoredModelSelection> = this.#pickEmitter.event;
  /** Read once, because other windows on the same workspace folder share the stored value. */
  #pickedModel: StoredModelSelection | undefined;
  #cachedKeys?: Promise<ApiKeys>;

  constructor(extension: vscode.ExtensionContext) {
    this.#extension = extension;
    this.#pickedModel = readWorkspaceState(extension, 'model');
    if (this.#pickedModel) markProviderInUse(this.#pickedModel.provider);
    extension.subscriptions.push(
      watchSettingsFile(() => this.invalidate()),
      this.#changeEmitter,
      this.#pickEmitter,
      extension.secrets.onDidChange(() => this.invalidate()),
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.invalidate()),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (WATCHED_CONFIGURATION_SECTIONS.some((section) => event.affectsConfiguration(section))) this.invalidate();
      }),
    );
  }

  /** Returns the effective provider, model and keys. Without `approveDotenv`, an unapproved `.env` file is ignored. */
  async resolve(approveDotenv: DotenvApprovalHandler = async () => false): Promise<ResolvedModelConfig> {
    const { resolveModelConfig } = await import('./model-config.ts');
    let wasApproved = false;
    const stored = {
      pickedModel: this.#pickedModel,
      keys: await this.getStoredKeys(),
      defaultProvider: readDefaultProvider(this.#extension),
    };
    const config = await resolveModelConfig(stored, async (file, names) => {
      wasApproved = await approveDotenv(file, names);
      return wasApproved;
    });
    if (wasApproved) this.#changeEmitter.fire();
    return config;
  }

  /** With no workspace folder open, the model becomes the default of every workspace that has not chosen one. */
  async setModel(provider: string, model: string): Promise<void> {
    markProviderInUse(provider);
    this.#pickedModel = { provider, model };
    this.#pickEmitter.fire(this.#pickedModel);
    this.#changeEmitter.fire();
    if (hasWorkspaceFolder()) return writeWorkspaceState(this.#extension, 'model', { provider, model });
    const { updateUserSetting } = await import('../common/settings.ts');
    await Promise.all([updateUserSetting('provider', provider), updateUserSetting('model', model)]);
  }

  getStoredKeys(): Promise<ApiKeys> {
    this.#cachedKeys ??= this.#readSecrets();
    return this.#cachedKeys;
  }

  /** A further key does not change the default provider. */
  async storeKey(providerId: string, apiKey: string): Promise<void> {
    await writeDefaultProvider(this.#extension, (await this.resolve()).defaultProvider);
    await this.#extension.secrets.store(API_KEY_SECRET_PREFIX + providerId, apiKey);
    this.invalidate();
  }

  async deleteKey(providerId: string): Promise<void> {
    await this.#extension.secrets.delete(API_KEY_SECRET_PREFIX + providerId);
    this.invalidate();
  }

  /** Notifies listeners that the result of `resolve`, or the availability of its model, may have changed. */
  invalidate(): void {
    this.#cachedKeys = undefined;
    this.#changeEmitter.fire();
  }

  async #readSecrets(): Promise<ApiKeys> {
    const { secrets } = this.#extension;
    const secretNames = (await secrets.keys()).filter((name) => name.startsWith(API_KEY_SECRET_PREFIX));
    const entries = await Promise.all(
      secretNames.map(async (name) => [name.slice(API_KEY_SECRET_PREFIX.length), await secrets.get(name)]),
    );
    return Object.fromEntries(entries.filter(([, apiKey]) => apiKey));
  }
}

/** Polls the data directory's `settings.json`, which may not exist yet, and may be replaced by a rename. */
function watchSettingsFile(onChange: () => void): vscode.Disposable {
  const file = getDataPath('settings.json');
  const handleStatChange = (current: Stats, previous: Stats): void => {
    // Node also reports a file that is missing at the start.
    if (current.ctimeMs !== previous.ctimeMs) onChange();
  };
  watchFile(file, { interval: SETTINGS_POLL_MS, persistent: false }, handleStatChange);
  return new vscode.Disposable(() => unwatchFile(file, handleStatChange));
}
