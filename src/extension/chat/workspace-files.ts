import path from 'node:path';
import fuzzysort from 'fuzzysort';
import * as vscode from 'vscode';
import { findExistingFile, resolveMentions } from '../../agent/mentions.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { FileLink } from '../../util/file-links.ts';
import { toPosixPath } from '../../util/path-resolution.ts';
import { runRipgrep } from '../../util/ripgrep.ts';
import { toEditorUri } from '../common/documents.ts';
import { getWorkspaceRoots } from '../common/workspace-folders.ts';

const MAX_SUGGESTIONS = 30;
const FILE_LIST_TTL_MS = 10_000;

/** Suggests, resolves and opens the files that messages mention. Paths are relative to the first root, like the agent's. */
export class WorkspaceFiles {
  #cachedFileList: Promise<string[]> | undefined;

  /** Returns fuzzy matches for `query`. For an empty query, open documents come first. */
  async suggestPaths(query: string): Promise<string[]> {
    const allPaths = await this.#listFiles();
    if (query) return fuzzysort.go(query, allPaths, { limit: MAX_SUGGESTIONS }).map(({ target }) => target);
    const [baseDirectory] = getWorkspaceRoots();
    const pathSet = new Set(allPaths);
    const openPaths = vscode.workspace.textDocuments
      .map(({ fileName }) => toPosixPath(path.relative(baseDirectory, fileName)))
      .filter((file) => pathSet.has(file));
    return [...new Set([...openPaths, ...allPaths.slice(0, MAX_SUGGESTIONS).sort()])].slice(0, MAX_SUGGESTIONS);
  }

  resolveMentions(message: string): FileLink[] {
    return resolveMentions(message, getWorkspaceRoots());
  }

  /** `worktreeRoot` takes precedence over the workspace roots. */
  async openFileLink(
    { path: linkPath, startLine, endLine = startLine }: FileLink,
    worktreeRoot?: string,
  ): Promise<void> {
    const roots = worktreeRoot ? [worktreeRoot, ...getWorkspaceRoots()] : getWorkspaceRoots();
    const absolutePath = findExistingFile(linkPath, roots) ?? (await this.#findFileBySuffix(linkPath));
    if (!absolutePath) {
      throw new RoundhouseError('file_not_found', `There is no file ${JSON.stringify(linkPath)} in this workspace.`);
    }
    const startIndex = Math.max(0, (startLine ?? 1) - 1);
    const endIndex = endLine === startLine ? startIndex : (endLine ?? 0);
    const selection = startLine ? new vscode.Range(startIndex, 0, endIndex, 0) : undefined;
    await vscode.commands.executeCommand('vscode.open', toEditorUri(absolutePath), { selection });
  }

  /** Models often write only the last segments of a path. */
  async #findFileBySuffix(suffix: string): Promise<string | undefined> {
    const match = (await this.#listFiles()).find((file) => file.endsWith(`/${suffix}`));
    return match && findExistingFile(match, getWorkspaceRoots());
  }

  #listFiles(): Promise<string[]> {
    if (!this.#cachedFileList) {
      const roots = getWorkspaceRoots();
      this.#cachedFileList = Promise.all(roots.map((root) => listRootFiles(root, roots[0]))).then((lists) =>
        lists.flat(),
      );
      setTimeout(() => {
        this.#cachedFileList = undefined;
      }, FILE_LIST_TTL_MS);
    }
    return this.#cachedFileList;
  }
}

/** Lists the files in `root`, relative to `baseDirectory`. VS Code's `findFiles` would include git-ignored files. */
async function listRootFiles(root: string, baseDirectory: string): Promise<string[]> {
  const prefix = root === baseDirectory ? '' : `${path.relative(baseDirectory, root)}/`;
  const paths: string[] = [];
  await runRipgrep({
    args: ['--files', '--null', '--no-require-git', '--glob=!.git'],
    cwd: root,
    signal: new AbortController().signal,
    separator: '\0',
    onRecord(file) {
      paths.push(toPosixPath(prefix + file));
      return true;
    },
  });
  return paths;
}
