// Presents memory entries as files, so that they open, reload and save in a text editor.

import { hash } from 'node:crypto';
import * as vscode from 'vscode';
import { createMemoryEntry, type EntryAddress, type MemoryEntry, USER_AUTHOR } from '../../memory/entry.ts';
import { getWritePosition } from '../../memory/entry-id.ts';
import { API_KEY_WARNING, formatEntryAddress, formatSingleLine } from '../../memory/format.ts';
import { containsApiKey } from '../../util/credentials.ts';
import { decodeUtf8Strict } from '../../util/encoding.ts';
import { confirmInDialog, escapeMarkdownLinks, showWarning } from '../common/notifications.ts';
import { URI_SCHEMES } from '../common/stored-state.ts';
import type { MemoryView } from './memory-view.ts';

/** Declared in contributes.json, with word wrap. */
const ENTRY_LANGUAGE_ID = 'roundhouse-memory';
const MIN_RENEWED_LIFETIME_MS = 3_600_000;

/** Opens the entry in the text editor, even if its key ends like the name of an image or a notebook. */
export async function openEntryDocument(address: EntryAddress): Promise<void> {
  const uri = toEntryUri(address);
  await vscode.commands.executeCommand('vscode.openWith', uri, 'default', { preview: true });
  const document = vscode.workspace.textDocuments.find((candidate) => candidate.uri.toString() === uri.toString());
  if (document) await vscode.languages.setTextDocumentLanguage(document, ENTRY_LANGUAGE_ID);
}

/** The operations of the entry file system provider that need the memory store. */
export class MemoryEntryFiles {
  readonly #view: MemoryView;

  constructor(view: MemoryView) {
    this.#view = view;
  }

  /**
   * VS Code reports a save conflict only if `mtime` has grown and `size` differs. An import can lower `storedAt`, and two
   * values can have one length, so these fields hold the entry's write position and a hash of its value instead.
   */
  stat(uri: vscode.Uri): vscode.FileStat {
    const address = parseEntryUri(uri);
    if (!address) return { type: vscode.FileType.Directory, ctime: 0, mtime: 0, size: 0 };
    const version = this.#view.memory.getCurrentVersion(address);
    if (!version || !this.#findEntry(uri)) throw vscode.FileSystemError.FileNotFound(uri);
    const size = Number.parseInt(hash('sha256', version.entry.value).slice(0, 5), 16) + 1;
    return { type: vscode.FileType.File, ctime: 0, mtime: getWritePosition(version.id), size };
  }

  readFile(uri: vscode.Uri): Uint8Array {
    return Buffer.from(this.#getEntry(uri).value);
  }

  /** Preserves the entry's expiry time, pin and sources. Asks first if the entry has expired or was deleted. */
  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    const address = parseEntryUri(uri);
    if (!address) throw vscode.FileSystemError.NoPermissions('Use the Memory view to add an entry.');
    const { memory } = this.#view;
    const value = decodeUtf8Strict(content, 'The entry', 'invalid_arguments');
    const previousValue = memory.getEntry(address)?.value ?? '';
    if (!memory.updateEntry(address, { value, author: USER_AUTHOR }, USER_AUTHOR))
      await this.#recreateEntry(address, value);
    this.#view.refresh();
    if (containsApiKey(value) && !containsApiKey(previousValue)) showWarning(API_KEY_WARNING);
  }

  /** An entry that has expired gets its previous lifetime again, so that it does not become permanent. */
  async #recreateEntry(address: EntryAddress, value: string): Promise<void> {
    const { memory } = this.#view;
    const expired = memory.getCurrentVersion(address)?.entry;
    const previous = expired ?? memory.getLastReplacedEntry(address);
    const entry = createMemoryEntry(address, value, USER_AUTHOR);
    if (previous) Object.assign(entry, { isPinned: previous.isPinned, sources: previous.sources });
    if (previous?.expiresAt) {
      const lifetimeMs = Math.max(previous.expiresAt - previous.storedAt, MIN_RENEWED_LIFETIME_MS);
      entry.expiresAt = previous.expiresAt > entry.storedAt ? previous.expiresAt : entry.storedAt + lifetimeMs;
    }
    const question = `${formatEntryAddress(address)} ${expired ? 'has expired' : 'was deleted'}. Store it again?`;
    const detail = entry.expiresAt
      ? `It will expire on ${new Date(entry.expiresAt).toLocaleString(vscode.env.language)}.`
      : undefined;
    const isConfirmed = await confirmInDialog(escapeMarkdownLinks(question), 'Store Again', detail);
    if (!isConfirmed) throw new vscode.FileSystemError('The entry was not stored again.');
    if (memory.getEntry(address)) throw new vscode.FileSystemError('Another program stored the entry meanwhile.');
    memory.putEntries([entry], USER_AUTHOR);
  }

  watch(uri: vscode.Uri, onChange: (type: vscode.FileChangeType) => void): vscode.Disposable {
    let previous: MemoryEntry | undefined;
    return this.#view.addChangeListener(() => {
      const entry = this.#findEntry(uri);
      if (!entry) onChange(vscode.FileChangeType.Deleted);
      else if (!previous) onChange(vscode.FileChangeType.Created);
      else if (entry.storedAt !== previous.storedAt || entry.value !== previous.value) {
        onChange(vscode.FileChangeType.Changed);
      }
      previous = entry;
    });
  }

  #findEntry(uri: vscode.Uri): MemoryEntry | undefined {
    const address = parseEntryUri(uri);
    return address && this.#view.memory.getEntry(address);
  }

  #getEntry(uri: vscode.Uri): MemoryEntry {
    const entry = this.#findEntry(uri);
    if (!entry) throw vscode.FileSystemError.FileNotFound(uri);
    return entry;
  }
}

/** A namespace or key may contain any character, so the path is only for display and the query encodes both. */
function toEntryUri({ namespace, key }: EntryAddress): vscode.Uri {
  return vscode.Uri.from({
    scheme: URI_SCHEMES.memoryEntry,
    path: `/${toPathSegment(namespace)}/${toPathSegment(key)}`,
    query: Buffer.from(JSON.stringify([namespace, key])).toString('base64url'),
  });
}

/** Returns undefined for an entry's parent directories, whose URIs VS Code derives by shortening the path. */
function parseEntryUri(uri: vscode.Uri): EntryAddress | undefined {
  if (!uri.query) return undefined;
  const [namespace, key] = JSON.parse(Buffer.from(uri.query, 'base64url').toString());
  return toEntryUri({ namespace, key }).path === uri.path ? { namespace, key } : undefined;
}

function toPathSegment(name: string): string {
  return formatSingleLine(name)
    .replaceAll(/[/\\]/g, '∕')
    .replace(/^\.{0,2}$/, '_');
}
