// Finds the repository's code that the command of a hook or an MCP server can run, outside the sandbox.
import { hash } from 'node:crypto';
import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { isJsonObject, type JsonObject, tryParseJson } from '../../util/json.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { getProjectSources } from '../definitions/sources.ts';
import type { ConsentFile, ConsentQuestion } from '../permissions/repository-consent.ts';

const SCRIPT_EXTENSION = /\.((ba|z)?sh|[cm]?[jt]s|py|rb|pl|php|go|ps1|bat|cmd)$/i;
const SHELL_SCRIPT_EXTENSION = /\.((ba|z)?sh|ps1|bat|cmd)$/i;
const SHELL_SHEBANG = /^#!.*\b(ba|z|da)?sh\b/;
/** Of a larger script, only the size is compared. */
const MAX_SCRIPT_BYTES = 5_000_000;
const RELATIVE_IMPORT = /\b(?:from|import|require)[ (]*["'](\.\.?\/[^"'\n]+)["']/g;
const PYTHON_IMPORT = /^[ \t]*(?:from|import) \.?([\w.]+)/gm;
const JAVASCRIPT_SUFFIXES = ['', '.js', '.ts', '/index.js', '/index.ts'];
const PYTHON_SUFFIXES = ['.py', '/__init__.py', '/__main__.py'];
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun)$/;
const PYTHON = /^(python[\d.]*|py)$/;
const INSTALLED_PACKAGE_PATH = /(^|[\\/])(node_modules|site-packages|\.?venv)[\\/]/;
const INSTALL_SCRIPTS = ['install', 'prepare'];
const PROJECT_DIRECTORY_PREFIX = /^\$\{?(CLAUDE_PROJECT_DIR|workspaceFolder|PWD)(:-[^}]*)?\}?(\/|$)/;
const SHELL_WORD = /(?:"[^"]*"|'[^']*'|[^\s"';&|<>()`])+/g;
const SHELL_STATEMENT = /(?:"[^"]*"|'[^']*'|[^\n"';&|])+/g;
const TEXT_STATEMENT = /^\s*((if|elif|then|else|!) +)*(echo|printf|e?grep|test|case|\[\[?) /;

/** The configuration files that are code or name code, by the programs that load them. */
const EXECUTABLE_CONFIGS: [program: RegExp, patterns: string[]][] = [
  [/^(npx|npm|pnpm|pnpx|yarn|bunx?|deno)$/, ['.npmrc', '.yarnrc*', '.pnpmfile.cjs', 'bunfig.toml', 'deno.json*']],
  [/^eslint$/, ['eslint.config.*', '.eslintrc*']],
  [/^prettier$/, ['prettier.config.*', '.prettierrc*']],
  [/^(jest|vitest|vite)$/, ['{jest,vitest,vite}.config.*']],
  [/^pre-commit$/, ['.pre-commit-config.yaml']],
  [/^(pytest|tox)$/, ['conftest.py', 'tox.ini']],
  [/^make$/, ['{GNUm,M,m}akefile']],
  [/^just$/, ['{J,j,.j}ustfile']],
  [/^cargo$/, ['build.rs', '.cargo/config*']],
  [/^(bundle|rake)$/, ['Gemfile', 'Rakefile']],
  [/^(mvn|gradle)w?$/, ['pom.xml', '*.gradle{,.kts}']],
];

/** Programs that load code from their working directory if it has one of `files`, and they get an `option`. */
const LAUNCHERS: { program: RegExp; option?: RegExp; files: string[] }[] = [
  {
    program: /^(npx|npm|pnpm|pnpx|yarn|bunx?|deno)$/,
    files: ['package.json', 'node_modules', '.npmrc', '.yarnrc*', 'pnpm-workspace.yaml', 'bunfig.toml', 'deno.json*'],
  },
  { program: /^node$/, option: /^(-[epr]|--(eval|print|require|import|loader)(=.*)?)$/, files: ['node_modules'] },
  { program: PYTHON, option: /^-([a-zA-Z]*[cm])?$/, files: ['*.{py,pyc,so}', '*/__init__.py*'] },
  {
    program: /^(uvx?|poetry|pipenv|pdm|hatch|pytest|tox)$/,
    files: ['pyproject.toml', 'uv.toml', '.venv', '.python-version', 'Pipfile', 'conftest.py', 'tox.ini'],
  },
  { program: /^(make|just)$/, files: ['{GNUm,M,m}akefile', '{J,j,.j}ustfile'] },
  {
    program: /^(cargo|go|bundle|mvn|gradle)$/,
    files: ['Cargo.toml', '.cargo', 'go.mod', 'Gemfile', 'pom.xml', '*.gradle*'],
  },
  { program: /^(eslint|prettier|pre-commit)$/, files: ['package.json', '{.,}{eslint,prettier,pre-commit}*'] },
];

interface CommandLine {
  /** A shell command, unless there are `args`. */
  command: string;
  args?: string[];
}

export interface CommandLocation {
  /** The value of `$CLAUDE_PROJECT_DIR`. */
  projectDirectory: string;
  workingDirectory: string;
}

/** `name` is the path as a command names it, which is the same in every worktree. */
export interface ProjectScript extends ConsentFile {
  isExecutable: boolean;
}

export type ScriptPath = Pick<ProjectScript, 'name' | 'path'>;

/** The form in which `scripts` are part of a consent's subject. */
export const toScriptHashes = (scripts: ProjectScript[]): [name: string, digest: string][] =>
  scripts.map(({ name, digest }) => [name, digest]);

const hashBytes = (bytes: Buffer | string): string => hash('sha256', bytes);

const removeQuotes = (text: string): string => text.replaceAll(/["']/g, '');

/** The quoted words of `sh -c '…'` and `"$(…)/script"` contain further words. */
function listWords({ command, args = [] }: CommandLine): string[] {
  const shellWords = [command, ...args]
    .flatMap((text) => [text, removeQuotes(text)])
    .flatMap((text) => text.match(SHELL_WORD) ?? []);
  return [command, ...args, ...shellWords].map(removeQuotes);
}

/** Returns the path of a server's `cwd`, which may start with a variable for the project's directory. */
export const resolveWorkingDirectory = (projectDirectory: string, cwd = ''): string =>
  path.resolve(projectDirectory, cwd.replace(PROJECT_DIRECTORY_PREFIX, ''));

const toProgramName = (word: string): string => path.basename(word).replace(/\.(cmd|exe)$/i, '');

/** Returns undefined unless `file` is a regular file. */
export function readProjectScript(name: string, file: string): (ProjectScript & { text: string }) | undefined {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return undefined;
    const bytes = stats.size > MAX_SCRIPT_BYTES ? Buffer.from(String(stats.size)) : readFileSync(file);
    const isExecutable = (stats.mode & 0o100) !== 0;
    return { name, path: file, digest: hashBytes(bytes), hashContent: hashBytes, text: bytes.toString(), isExecutable };
  } catch {
    // Most words are not valid file names.
    return undefined;
  }
}

/** Returns the entries of `scripts` in `package.json` that a package manager runs for `words`, directly or not. */
function selectPackageScripts(manifestText: string, words: string[]): JsonObject {
  const { scripts } = (tryParseJson(manifestText.trimStart()) ?? {}) as JsonObject;
  const selected: JsonObject = {};
  const names = new Set(
    words.some((word) => /^(i|ci|install|add)$/.test(word)) ? [...words, ...INSTALL_SCRIPTS] : words,
  );
  for (const name of names) {
    for (const key of [`pre${name}`, name, `post${name}`]) {
      const command = isJsonObject(scripts) ? scripts[key] : undefined;
      if (typeof command !== 'string') continue;
      selected[key] = command;
      for (const word of listWords({ command })) names.add(word);
    }
  }
  return selected;
}

/** A guard's script names files and programs that it does not run, and a change of one must not suspend the guard. */
const removeTextStatements = (script: string): string =>
  (script.replaceAll(/^[ \t]*#.*|\w=\([^()]*\)/gm, '').match(SHELL_STATEMENT) ?? [])
    .filter((statement) => !TEXT_STATEMENT.test(statement))
    .join('\n');

const listPythonModuleFiles = (moduleName: string): string[] =>
  PYTHON_SUFFIXES.map((suffix) => moduleName.replaceAll('.', '/') + suffix);

/** Returns the files that the script `text` may import, relative to its directory. */
function listImportCandidates(file: string, text: string): string[] {
  const isPython = file.endsWith('.py');
  return [...text.matchAll(isPython ? PYTHON_IMPORT : RELATIVE_IMPORT)].flatMap(([, specifier = '']) =>
    isPython ? listPythonModuleFiles(specifier) : JAVASCRIPT_SUFFIXES.map((suffix) => specifier + suffix),
  );
}

/**
 * Returns the project's files that decide what `commands` run: the scripts that they name, what those import or start,
 * the entries of `package.json` that they run, and executable configuration. Files that a program discovers, such as
 * tests, and installed packages are not included. `onCandidate` receives each path that it checks, even a missing one.
 */
export function listProjectScripts(
  commands: CommandLine[],
  location: CommandLocation,
  onCandidate?: (candidate: ScriptPath) => void,
): ProjectScript[] {
  const { projectDirectory, workingDirectory } = location;
  const scripts = new Map<string, ProjectScript>();
  const visitedNames = new Set<string>();

  function visitFile(name: string, isConfig = false): void {
    if (visitedNames.has(name) && !isConfig) return;
    visitedNames.add(name);
    const baseDirectory = PROJECT_DIRECTORY_PREFIX.test(name) ? projectDirectory : workingDirectory;
    const file = path.resolve(baseDirectory, name.replace(PROJECT_DIRECTORY_PREFIX, ''));
    const isInProject = isConfig || [baseDirectory, projectDirectory].some((root) => isPathInside(root, file));
    if (isInProject) onCandidate?.({ name, path: file });
    const script = isInProject && !scripts.has(name) ? readProjectScript(name, file) : undefined;
    if (!script || !(isConfig || script.isExecutable || SCRIPT_EXTENSION.test(file))) return;
    const { text, ...projectScript } = script;
    scripts.set(name, projectScript);
    if (INSTALLED_PACKAGE_PATH.test(name)) return;
    const isShell = SHELL_SCRIPT_EXTENSION.test(file) || SHELL_SHEBANG.test(text) || /(make|just)file$/i.test(file);
    const command = isShell ? removeTextStatements(text) : '';
    visitCommand({ command });
    // A shell script usually names its siblings as `$(dirname "$0")/NAME`.
    const siblings = isShell ? (command.match(/(?<=\/)[\w.-]+/g) ?? []) : listImportCandidates(file, text);
    for (const sibling of siblings) visitFile(path.posix.join(path.posix.dirname(name), sibling));
  }

  function visitCommand(commandLine: CommandLine): void {
    const words = [...new Set(listWords(commandLine))];
    const programs = words.map(toProgramName);
    const runsProgram = (pattern: RegExp): boolean => programs.some((program) => pattern.test(program));
    for (const word of words) visitFile(word);
    if (runsProgram(PYTHON) && words.includes('-m')) {
      for (const file of words.flatMap(listPythonModuleFiles)) visitFile(file);
    }
    const patterns = EXECUTABLE_CONFIGS.flatMap(([program, patterns]) => (runsProgram(program) ? patterns : []));
    if (patterns.length === 0) return;
    for (const { directory } of getProjectSources([workingDirectory])) {
      const toName = (file: string): string => path.relative(workingDirectory, path.join(directory, file));
      for (const file of globSync(patterns, { cwd: directory }).sort()) visitFile(toName(file), true);
      if (runsProgram(PACKAGE_MANAGER)) visitManifest(toName('package.json'), words);
    }
  }

  /** Only the selected scripts are hashed, so a change of dependencies or of another script needs no approval. */
  function visitManifest(manifestName: string, words: string[]): void {
    const file = path.join(workingDirectory, manifestName);
    const selected = selectPackageScripts(readProjectScript(manifestName, file)?.text ?? '', words);
    for (const [key, command] of Object.entries(selected)) {
      const name = `${manifestName} (${key})`;
      if (scripts.has(name)) continue;
      const hashContent = (bytes: Buffer): string => hashBytes(`${selectPackageScripts(bytes.toString(), [key])[key]}`);
      scripts.set(name, { name, path: file, digest: hashBytes(`${command}`), hashContent, isExecutable: false });
      visitCommand({ command: `${command}` });
    }
  }

  for (const commandLine of commands) visitCommand(commandLine);
  return [...scripts.values()];
}

/** Launchers also search the parents of their working directory, up to the checkout. */
function findLauncherFile(commandLine: CommandLine, workingDirectory: string): string | undefined {
  const words = listWords(commandLine);
  const programs = words.map(toProgramName);
  const patterns = LAUNCHERS.filter(
    ({ program, option }) =>
      programs.some((name) => program.test(name)) && (!option || words.some((word) => option.test(word))),
  ).flatMap(({ files }) => files);
  if (patterns.length === 0) return undefined;
  return getProjectSources([workingDirectory]).flatMap(({ directory }) => globSync(patterns, { cwd: directory }))[0];
}

/**
 * Returns undefined unless the user's own `commandLine` can run the repository's code. One approval covers every
 * launcher in the project. That of a script is tied to its content.
 */
export function createProjectCodeQuestion(
  label: string,
  commandLine: CommandLine,
  location: CommandLocation,
): ConsentQuestion | undefined {
  const scripts = listProjectScripts([commandLine], location);
  const file = scripts[0]?.name ?? findLauncherFile(commandLine, location.workingDirectory);
  if (!file) return undefined;
  const request = {
    title: `Let your ${label} run this repository's code?`,
    // An argument can be a credential.
    detail: commandLine.command,
    reason: `It runs outside the sandbox, in a directory where it can load code through ${file}.`,
    always: `your own hooks and MCP servers to run ${scripts.length > 0 ? file : "the repository's code"}`,
    denialWarning: `Your ${label} is not approved to run this repository's code (${file}), so it was not started.`,
    files: scripts,
  };
  return { subject: ['project code', toScriptHashes(scripts)], request };
}
