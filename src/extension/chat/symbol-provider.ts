// Answers the agent's symbol queries with the language providers that are installed in VS Code.
import { aborted } from 'node:util';
import * as vscode from 'vscode';
import type { SourceLocation, SymbolQuery } from '../../agent/host.ts';
import { toEditorUri } from '../common/documents.ts';
import type { DiagnosticsWatcher } from './diagnostics.ts';

const QUERY_TIMEOUT_MS = 30_000;
/** An occurrence in a comment or a string has no result, so the next ones are tried. */
const MAX_POSITION_ATTEMPTS = 10;
const POSITION_COMMANDS = {
  definition: 'vscode.executeDefinitionProvider',
  references: 'vscode.executeReferenceProvider',
};

/** VS Code's commands take no cancellation token, so an abandoned query runs to its end unobserved. */
export async function findSymbols(
  query: SymbolQuery,
  turnSignal: AbortSignal,
  watcher: DiagnosticsWatcher,
): Promise<SourceLocation[]> {
  const signal = AbortSignal.any([turnSignal, AbortSignal.timeout(QUERY_TIMEOUT_MS)]);
  const pendingLocations = runQuery(query, watcher);
  const locations = await Promise.race([pendingLocations, aborted(signal, pendingLocations)]);
  if (!Array.isArray(locations))
    throw new Error(`The language server did not respond in ${QUERY_TIMEOUT_MS} ms. Use Grep.`);
  return locations;
}

async function runQuery(query: SymbolQuery, watcher: DiagnosticsWatcher): Promise<SourceLocation[]> {
  if (query.type === 'search') {
    await Promise.all(query.paths.map((path) => watcher.openDocument(toEditorUri(path))));
    const symbols = await runProvider<vscode.SymbolInformation>('vscode.executeWorkspaceSymbolProvider', query.name);
    return symbols.flatMap(({ location, kind, name, containerName }) =>
      toSourceLocation(location.uri, location.range, formatSymbol(kind, name, containerName)),
    );
  }
  const uri = toEditorUri(query.path);
  if (!(await watcher.openDocument(uri))) throw new Error(`The editor cannot open ${query.path}.`);
  if (query.type === 'outline') {
    const symbols = await runProvider<vscode.DocumentSymbol>('vscode.executeDocumentSymbolProvider', uri);
    return flattenOutline(uri, symbols).sort((a, b) => a.line - b.line);
  }
  for (const { line, column } of query.positions.slice(0, MAX_POSITION_ATTEMPTS)) {
    const position = new vscode.Position(line - 1, column - 1);
    const targets = await runProvider<vscode.Location | vscode.LocationLink>(
      POSITION_COMMANDS[query.type],
      uri,
      position,
    );
    const locations = targets.flatMap((target) =>
      'uri' in target
        ? toSourceLocation(target.uri, target.range)
        : toSourceLocation(target.targetUri, target.targetSelectionRange ?? target.targetRange),
    );
    if (locations.length > 0) return locations;
  }
  return [];
}

const runProvider = async <Item>(command: string, ...args: unknown[]): Promise<Item[]> =>
  (await vscode.commands.executeCommand<Item[] | undefined>(command, ...args)) ?? [];

/** Omits what is declared inside a function, which would bury the file's structure. */
function flattenOutline(uri: vscode.Uri, symbols: vscode.DocumentSymbol[], containerName = ''): SourceLocation[] {
  const { Function: FunctionKind, Method, Constructor } = vscode.SymbolKind;
  return symbols.flatMap(({ name, kind, selectionRange, children = [] }) => [
    ...toSourceLocation(uri, selectionRange, formatSymbol(kind, name, containerName)),
    ...([FunctionKind, Method, Constructor].includes(kind) ? [] : flattenOutline(uri, children, name)),
  ]);
}

const formatSymbol = (kind: vscode.SymbolKind, name: string, containerName: string): string =>
  `${vscode.SymbolKind[kind]?.toLowerCase() ?? 'symbol'} ${containerName ? `${containerName}.` : ''}${name}`;

/** Returns no location for a virtual document, such as decompiled code, which Read cannot open. */
function toSourceLocation(uri: vscode.Uri, range: vscode.Range | undefined, label?: string): SourceLocation[] {
  return uri.scheme === 'file' ? [{ path: uri.fsPath, line: (range?.start.line ?? 0) + 1, label }] : [];
}
