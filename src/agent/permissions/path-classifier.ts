// Resolves the paths that tools receive and classifies them: inside the workspace, outside it, secret or auto-executed.

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { containsJsonCredential, redactConfig } from '../../util/credentials.ts';
import { readConfigFile } from '../../util/files.ts';
import {
  isPathInside,
  isUncPath,
  normalizeFileName,
  resolveSymlinks,
  toAbsolutePath,
  toPosixPath,
} from '../../util/path-resolution.ts';
import { getDataDirectory } from '../../util/paths.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';
import { isSecretFile, SECRET_DIRECTORY_NAMES } from '../../util/secret-files.ts';
import { splitWords } from '../../util/text.ts';
import type { PermissionRules } from './permission-rules.ts';
import { findCredentialFiles, listSiblingDirectories, listToolPaths, PROGRAM_DIRECTORIES } from './tool-paths.ts';

export interface ResolvedPath {
  /** The absolute path before symlinks are resolved. */
  absolutePath: string;
  /** The path with symlinks resolved. All reads and writes use it. */
  realPath: string;
  /** For messages: relative to the first root if it is inside that root, otherwise absolute. */
  displayPath: string;
}

/** The reason that access to a path requires approval. */
export type PathRisk = 'secret' | 'outside' | 'autoExecuted';

/** Files and directories whose content git, an editor, a shell or an agent executes later, outside any sandbox. */
export const AUTO_EXECUTED_NAMES = splitWords(`
  .git .gitconfig .gitmodules .githooks .husky .pre-commit-config.yaml lefthook.yml
  .vscode .idea .zed .cursor .devcontainer .devcontainer.json
  .mcp.json .claude .codex .gemini .envrc .ripgreprc
  .bashrc .bash_profile .profile .zshrc .zshenv .zprofile`);

/** Where Windows and macOS keep the credentials that Linux has in `.config`. */
const PLATFORM_CREDENTIAL_PATHS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ['Code', 'Firefox', 'Google/Chrome'].map((name) => `Library/Application Support/${name}`),
  win32: [
    ...['Code', 'GitHub CLI', 'gcloud', 'rclone', 'Mozilla', 'Microsoft'].map((name) => `AppData/Roaming/${name}`),
    ...['Google/Chrome', 'Microsoft/Credentials', 'Microsoft/Edge'].map((name) => `AppData/Local/${name}`),
  ],
};

/** Relative to the home directory. */
const CREDENTIAL_PATHS = [
  ...(PLATFORM_CREDENTIAL_PATHS[process.platform] ?? []),
  ...SECRET_DIRECTORY_NAMES,
  ...splitWords(`
    .azure .kube .docker .oci .password-store .terraform.d .gem/credentials .m2/settings-security.xml
    .config/gh .config/gcloud .config/op .config/rclone .config/git/credentials
    .cargo/credentials .cargo/credentials.toml .cache/huggingface/token .local/share/keyrings
    .claude.json .claude/.credentials.json .claude/settings.json .codex .gemini
    .mozilla .config/google-chrome .config/chromium .config/Code Library/Keychains`),
  // Shell startup files and histories often contain API keys.
  ...splitWords(`
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .bash_history .zsh_history`),
];

/** Returns true if any segment of `relativePath`, which is relative to a workspace root, is auto-executed. */
export const isAutoExecutedPath = (relativePath: string): boolean =>
  relativePath
    .split(/[\\/]/)
    .map(normalizeFileName)
    .some((name) => AUTO_EXECUTED_NAMES.includes(name) || name.endsWith('.code-workspace'));

/** Commands see these files without their credentials. The file tools would read them as they are. */
function isConfigWithCredentials(file: string): boolean {
  // A search of the git directory includes its configuration.
  const configFile = toPosixPath(file).replace(/\/\.git$/, '/.git/config');
  const isConfig = /\/(\.git\/(.*\/)?config|\.gitconfig|\.m2\/settings\.xml)$/.test(configFile);
  return isConfig && !isUncPath(file) && redactConfig(readConfigFile(configFile)).credentials.length > 0;
}

/** The settings of agents and editors are ordinary files, unless their `env` or `headers` have a credential. */
export const isSettingsFileWithCredentials = (file: string): boolean =>
  /\/(\.mcp|\.(claude|cursor|gemini|vscode|zed)\/(mcp|launch|settings(\.local)?))\.json$/.test(toPosixPath(file)) &&
  !isUncPath(file) &&
  containsJsonCredential(readConfigFile(file));

export class PathClassifier {
  readonly roots: [string, ...string[]];
  /** The `$TMPDIR` of commands, set before the first command runs. It has the same permissions as a root. */
  temporaryDirectory: string | undefined;
  /** The conversation's saved outputs. File tools can read it, although it is hidden from commands. */
  savedOutputDirectory: string | undefined;
  readonly #readableDirectories: string[];
  readonly #getRules: () => PermissionRules | undefined;
  #hiddenPaths: string[] | undefined;

  constructor(
    [firstRoot, ...otherRoots]: [string, ...string[]],
    readableDirectories: string[] = [],
    getRules = (): PermissionRules | undefined => undefined,
  ) {
    this.#getRules = getRules;
    this.roots = [resolveSymlinks(firstRoot), ...otherRoots.map((root) => resolveSymlinks(root))];
    this.#readableDirectories = [...this.roots, ...readableDirectories.map((directory) => resolveSymlinks(directory))];
  }

  /** The permission rules that currently apply, if there are any. */
  get rules(): PermissionRules | undefined {
    return this.#getRules();
  }

  /** The roots and the additional directories that can be read without approval. */
  get readableDirectories(): string[] {
    return [...this.#readableDirectories, ...(this.rules?.additionalDirectories ?? [])];
  }

  /** The data directory and the user's credential files and directories. */
  get hiddenPaths(): string[] {
    this.#hiddenPaths ??= [getDataDirectory(), ...CREDENTIAL_PATHS.map((name) => path.join(homedir(), name))].map(
      (file) => resolveSymlinks(file),
    );
    return this.#hiddenPaths;
  }

  resolvePath(inputPath: string, baseDirectory: string = this.roots[0]): ResolvedPath {
    if (inputPath.includes('\0')) throw new Error('A path cannot contain a NUL character.');
    const absolutePath = toAbsolutePath(baseDirectory, inputPath);
    const isUntrustedUncPath = isUncPath(absolutePath) && !this.#findReadableDirectory(absolutePath);
    const realPath = isUntrustedUncPath ? absolutePath : resolveSymlinks(absolutePath);
    return { absolutePath, realPath, displayPath: this.getDisplayPath(absolutePath) };
  }

  getDisplayPath(file: string): string {
    return (getRelativePathInside(this.roots[0], file) ?? file) || '.';
  }

  findRoot(file: string): string | undefined {
    return this.roots.find((root) => isPathInside(root, file));
  }

  isTemporary(file: string): boolean {
    return this.temporaryDirectory !== undefined && isPathInside(this.temporaryDirectory, file);
  }

  isOutsideWorkspace(file: string): boolean {
    return !this.findRoot(file) && !this.isTemporary(file);
  }

  /** A readable directory inside a hidden path, such as a swarm worker's root, is not hidden. */
  isHidden(file: string): boolean {
    const readableAncestors = this.readableDirectories.filter((directory) => isPathInside(directory, file));
    return this.hiddenPaths.some(
      (hiddenPath) =>
        isPathInside(hiddenPath, file) && !readableAncestors.some((directory) => isPathInside(hiddenPath, directory)),
    );
  }

  getReadRisk({ absolutePath, realPath }: ResolvedPath): PathRisk | undefined {
    if (this.savedOutputDirectory && isPathInside(this.savedOutputDirectory, realPath)) return undefined;
    if (this.rules?.findPathRule('deny', 'read', { absolutePath, realPath })) return 'secret';
    if (this.#isSecret(realPath) || isSecretFile(path.basename(absolutePath))) return 'secret';
    if (this.isTemporary(realPath) || this.#findReadableDirectory(realPath)) return undefined;
    return this.#isToolFile(realPath) ? undefined : 'outside';
  }

  getWriteRisk(target: ResolvedPath): PathRisk | undefined {
    if (this.getReadRisk(target) === 'secret' || this.isHidden(target.realPath)) return 'secret';
    if (this.isOutsideWorkspace(target.realPath)) return 'outside';
    const isAutoExecuted = [target.realPath, target.absolutePath].some((file) => {
      const root = this.findRoot(file);
      return root !== undefined && isAutoExecutedPath(path.relative(root, file));
    });
    return isAutoExecuted ? 'autoExecuted' : undefined;
  }

  #findReadableDirectory(file: string): string | undefined {
    return this.readableDirectories.find((directory) => isPathInside(directory, file));
  }

  #isSecret(file: string): boolean {
    const directory = this.#findReadableDirectory(file);
    return (
      isSecretFile(directory ? path.relative(directory, file) : file) ||
      this.isHidden(file) ||
      isConfigWithCredentials(file) ||
      isSettingsFileWithCredentials(file)
    );
  }

  /** Returns true for a header, library or package source that the sandbox shows, and that holds no credentials. */
  #isToolFile(file: string): boolean {
    if (isUncPath(file)) return false;
    const isUnder = (directories: string[]): boolean => directories.some((directory) => isPathInside(directory, file));
    const toolPaths = listToolPaths(this.roots).map((toolPath) => resolveSymlinks(toolPath));
    const userDirectories = [resolveSymlinks(homedir()), ...listSiblingDirectories(this.roots)];
    if (!isUnder(toolPaths) && (!isUnder(PROGRAM_DIRECTORIES) || isUnder(userDirectories))) return false;
    const { hiddenPaths, redactedFiles } = findCredentialFiles(toolPaths);
    const privatePaths = [...hiddenPaths, ...redactedFiles.keys(), ...this.hiddenPaths, ...userDirectories];
    return (
      !isUnder(hiddenPaths) &&
      !privatePaths.some((privatePath) => isPathInside(file, privatePath) && existsSync(privatePath))
    );
  }
}
