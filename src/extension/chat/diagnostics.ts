// Finds the diagnostics that an edit introduced, by waiting for the file's language server before and after the edit.
import { existsSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { toEditorUri } from '../common/documents.ts';
import { formatDiagnostic, isErrorOrWarning } from './excerpts.ts';

const DOCUMENT_RELOAD_TIMEOUT_MS = 4000;
const LANGUAGE_SERVER_TIMEOUT_MS = 15_000;
/** A server whose diagnostics have not changed may publish nothing, so this timeout means "no change". */
const FIRST_PUBLISH_TIMEOUT_MS = 1200;
const SECOND_PUBLISH_TIMEOUT_MS = 300;
const TYPESCRIPT_RETRY_DELAY_MS = 200;
const MAX_TYPESCRIPT_POLL_ATTEMPTS = 25;
const UNCHECKED_LANGUAGE_IDS = ['plaintext', 'markdown'];

interface DiagnosticEntry {
  /** The file and message. It omits the range, which an edit shifts. */
  key: string;
  uri: vscode.Uri;
  diagnostic: vscode.Diagnostic;
}

type TypeScriptDiagnosticsResponse = { body?: { text: string }[] } | undefined;

/** Language servers check only files that have a tab, so this opens a temporary background tab where needed. */
export class DiagnosticsWatcher {
  readonly #temporaryTabUris: vscode.Uri[] = [];

  /** Call before editing `filePath`. The returned function lists the errors and warnings that have appeared since. */
  async watchFile(filePath: string): Promise<() => Promise<string[]>> {
    const uri = toEditorUri(filePath);
    const document = await this.openDocument(uri);
    const baseline = listDiagnostics();
    const initialVersion = document?.version;
    return async () => {
      if (!document) await this.openDocument(uri);
      else if (!UNCHECKED_LANGUAGE_IDS.includes(document.languageId)) {
        const isReloaded = (): boolean => document.version !== initialVersion;
        if (!isReloaded()) {
          await waitForEvent(vscode.workspace.onDidChangeTextDocument, isReloaded, DOCUMENT_RELOAD_TIMEOUT_MS);
        }
        await waitForDiagnostics(document);
      }
      return formatNewDiagnostics(baseline);
    };
  }

  /** Leaves a tab open if it is active or has unsaved changes. */
  async closeTemporaryTabs(): Promise<void> {
    const tabs = this.#temporaryTabUris.splice(0).flatMap(findTabs);
    await vscode.window.tabGroups.close(
      tabs.filter(({ isActive, isDirty }) => !isActive && !isDirty),
      true,
    );
  }

  /** Waits until the language server has loaded the file. Returns undefined if VS Code cannot open it. */
  async openDocument(uri: vscode.Uri): Promise<vscode.TextDocument | undefined> {
    if (!existsSync(uri.fsPath)) return undefined;
    // VS Code rejects binary and very large files, which have no diagnostics either.
    const document = await vscode.workspace.openTextDocument(uri).then(undefined, () => undefined);
    if (!document || UNCHECKED_LANGUAGE_IDS.includes(document.languageId) || findTabs(uri).length > 0) return document;
    this.#temporaryTabUris.push(uri);
    await vscode.commands.executeCommand('vscode.open', uri, { background: true, preserveFocus: true, preview: false });
    await waitForDiagnostics(document);
    return document;
  }
}

function listDiagnostics(): DiagnosticEntry[] {
  return vscode.languages
    .getDiagnostics()
    .flatMap(([uri, diagnostics]) =>
      diagnostics
        .filter(isErrorOrWarning)
        .map((diagnostic) => ({ key: `${uri} ${diagnostic.message}`, uri, diagnostic })),
    );
}

/** Formats the current diagnostics minus those in `baseline`, as multisets. Errors come first. */
function formatNewDiagnostics(baseline: DiagnosticEntry[]): string[] {
  const baselineByKey = Map.groupBy(baseline, ({ key }) => key);
  return listDiagnostics()
    .filter(({ key, uri }) => uri.scheme === 'file' && !baselineByKey.get(key)?.pop())
    .sort((a, b) => a.diagnostic.severity - b.diagnostic.severity)
    .map(({ uri, diagnostic }) => formatDiagnostic(uri, diagnostic));
}

async function waitForDiagnostics(document: vscode.TextDocument): Promise<void> {
  const waitForPublish = (timeoutMs: number): Promise<boolean> =>
    waitForEvent(
      vscode.languages.onDidChangeDiagnostics,
      ({ uris }) => uris.some((uri) => isSameUri(uri, document.uri)),
      timeoutMs,
    );
  await waitForLanguageServer(document);
  // Servers often publish syntax errors first and type errors second.
  if (await waitForPublish(FIRST_PUBLISH_TIMEOUT_MS)) await waitForPublish(SECOND_PUBLISH_TIMEOUT_MS);
}

/** Waits for a response from the document's language server, which shows that it has started and processed the edit. */
async function waitForLanguageServer(document: vscode.TextDocument): Promise<void> {
  const typeScriptExtension =
    /^(java|type)script/.test(document.languageId) &&
    vscode.extensions.getExtension('vscode.typescript-language-features');
  const response = typeScriptExtension
    ? requestTypeScriptDiagnostics(document, typeScriptExtension)
    : requestDocumentSymbols(document);
  await Promise.race([Promise.allSettled([response]), delay(LANGUAGE_SERVER_TIMEOUT_MS, undefined, { ref: false })]);
}

/** TypeScript serves symbol requests from a separate syntax-only server, so this queries the semantic server. */
async function requestTypeScriptDiagnostics(
  { uri, languageId }: vscode.TextDocument,
  extension: vscode.Extension<unknown>,
): Promise<void> {
  await extension.activate();
  const sendRequest = (): Thenable<TypeScriptDiagnosticsResponse> =>
    vscode.commands.executeCommand('typescript.tsserverRequest', 'semanticDiagnosticsSync', { file: uri });
  // The server rejects a request for a file that it has not opened yet.
  const response = await sendRequest().then(undefined, () => delay(TYPESCRIPT_RETRY_DELAY_MS).then(sendRequest));
  if (!vscode.workspace.getConfiguration(languageId.replace('react', ''), uri).get('validate.enable', true)) return;
  const isPublished = ({ text }: { text: string }): boolean =>
    vscode.languages.getDiagnostics(uri).some(({ message }) => message === text);
  for (let attempt = 0; attempt < MAX_TYPESCRIPT_POLL_ATTEMPTS; attempt++) {
    if ((response?.body ?? []).every(isPublished)) return;
    await delay(TYPESCRIPT_RETRY_DELAY_MS);
  }
}

async function requestDocumentSymbols({ uri, languageId }: vscode.TextDocument): Promise<void> {
  const languageExtensions = vscode.extensions.all.filter(({ packageJSON }) =>
    packageJSON.activationEvents?.includes(`onLanguage:${languageId}`),
  );
  await Promise.allSettled(languageExtensions.map((extension) => extension.activate()));
  await vscode.commands.executeCommand('vscode.executeDocumentSymbolProvider', uri);
}

/** Resolves with true at the first event that satisfies `predicate`, or with false after `timeoutMs`. */
function waitForEvent<Value>(
  event: vscode.Event<Value>,
  predicate: (value: Value) => boolean,
  timeoutMs: number,
): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, timeoutMs, false);
  const subscription = event((value) => predicate(value) && resolve(true));
  return promise.finally(() => {
    clearTimeout(timer);
    subscription.dispose();
  });
}

function findTabs(uri: vscode.Uri): vscode.Tab[] {
  return vscode.window.tabGroups.all
    .flatMap(({ tabs }) => tabs)
    .filter(({ input }) => input instanceof vscode.TabInputText && isSameUri(input.uri, uri));
}

function isSameUri(a: vscode.Uri, b: vscode.Uri): boolean {
  return a.toString() === b.toString();
}
