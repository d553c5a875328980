import * as vscode from 'vscode';
import { getDatabaseUrl, setDatabaseUrl, takeDatabaseUrlFromEnvironment } from '../../config/database.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { DATABASE_URL_SECRET } from '../common/stored-state.ts';

/** Keeps the extension host's database URL equal to the one in SecretStorage, or else to the environment's. */
export class DatabaseUrlStore {
  /** Read once at activation, so a variable that another extension later loads from the workspace has no effect. */
  readonly environmentUrl: string | undefined = takeDatabaseUrlFromEnvironment();
  readonly #secrets: vscode.SecretStorage;
  readonly #changeEmitter = new vscode.EventEmitter<void>();
  readonly onDidChange: vscode.Event<void> = this.#changeEmitter.event;
  readonly #storeEmitter = new vscode.EventEmitter<void>();
  /** Fires when the user has set a URL in this window. */
  readonly onDidStoreUrl: vscode.Event<void> = this.#storeEmitter.event;
  #latestLoad?: Promise<void>;

  constructor({ secrets, subscriptions }: vscode.ExtensionContext) {
    this.#secrets = secrets;
    subscriptions.push(
      this.#changeEmitter,
      this.#storeEmitter,
      secrets.onDidChange(({ key }) => key === DATABASE_URL_SECRET && this.#reload()),
    );
  }

  /** Never pass the result to a webview, a log, or a child process other than the MCP server. */
  async getUrl(): Promise<string | undefined> {
    await (this.#latestLoad ?? this.#reload());
    return getDatabaseUrl();
  }

  async hasStoredUrl(): Promise<boolean> {
    return (await this.#secrets.get(DATABASE_URL_SECRET)) !== undefined;
  }

  /** Undefined deletes the stored URL. */
  async storeUrl(url: string | undefined): Promise<void> {
    await (url ? this.#secrets.store(DATABASE_URL_SECRET, url) : this.#secrets.delete(DATABASE_URL_SECRET));
    await this.#reload();
    if (url) this.#storeEmitter.fire();
  }

  #reload(): Promise<void> {
    this.#latestLoad = Promise.resolve(this.#latestLoad)
      .then(() => this.#secrets.get(DATABASE_URL_SECRET))
      .catch((error) => void log.warn(`The team database URL cannot be read: ${getErrorMessage(error)}`))
      .then((storedUrl) => {
        const url = storedUrl ?? this.environmentUrl;
        if (url === getDatabaseUrl()) return;
        setDatabaseUrl(url);
        void vscode.commands.executeCommand('setContext', 'roundhouse.hasDatabase', url !== undefined);
        this.#changeEmitter.fire();
      });
    return this.#latestLoad;
  }
}
