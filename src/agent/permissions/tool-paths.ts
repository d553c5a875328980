// The allow-list of paths outside the workspace: system directories, programs on the PATH, toolchains and caches.
import { existsSync, readlinkSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import path from 'node:path';
import { redactConfig } from '../../util/credentials.ts';
import { readConfigFile, readDirectoryEntries } from '../../util/files.ts';
import { isPathInside, resolveSymlinks, toAbsolutePath } from '../../util/path-resolution.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import { splitWords } from '../../util/text.ts';

/** Programs, libraries and headers. The file tools also read these without approval. */
export const PROGRAM_DIRECTORIES = splitWords('/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /nix /gnu /snap');
export const SYSTEM_PATHS = [
  ...PROGRAM_DIRECTORIES,
  ...splitWords(`
    /etc /etc/resolv.conf /sys /run/current-system /run/opengl-driver
    /var/lib/dpkg /var/lib/rpm /var/lib/snapd /var/cache/fontconfig`),
];

interface PackageCache {
  /** The programs that write it. */
  programs: RegExp;
  /** Relative to the home directory, as are the entries of the next two lists. */
  directories: string[];
  /** Set if its files are hard-linked into the projects that install from it. */
  isLinked?: true;
}

const CACHE_DIRECTORY = process.platform === 'darwin' ? 'Library/Caches' : '.cache';
const PNPM_DIRECTORY = process.platform === 'darwin' ? 'Library/pnpm' : '.local/share/pnpm';
const PACKAGE_CACHES: PackageCache[] = [
  { programs: /^(npm|npx)$/, directories: ['.npm/_cacache', '.npm/_npx'] },
  { programs: /^(npm|npx|pnpm|yarn)$/, directories: ['.cache/node', `${CACHE_DIRECTORY}/node-gyp`] },
  { programs: /^yarn$/, directories: [`${CACHE_DIRECTORY}/yarn`, '.yarn/berry'] },
  { programs: /^pnpm$/, directories: [`${PNPM_DIRECTORY}/store`, `${CACHE_DIRECTORY}/pnpm`], isLinked: true },
  { programs: /^bun$/, directories: ['.bun/install/cache'], isLinked: true },
  { programs: /^uv$/, directories: ['.cache/uv'], isLinked: true },
  { programs: /^(pip|python)/, directories: [`${CACHE_DIRECTORY}/pip`] },
  { programs: /^poetry$/, directories: [`${CACHE_DIRECTORY}/pypoetry`] },
  { programs: /^cargo$/, directories: ['.cargo/registry', '.cargo/git'] },
  { programs: /^go$/, directories: ['go/pkg'] },
  { programs: /^mvnw?$/, directories: ['.m2/repository', '.m2/wrapper'] },
  { programs: /^gradlew?$/, directories: ['.gradle/caches', '.gradle/wrapper'] },
  { programs: /^dotnet$/, directories: ['.nuget/packages'] },
  { programs: /^composer$/, directories: [`${CACHE_DIRECTORY}/composer`] },
];
const READ_ONLY_CACHES = [
  ...splitWords('.pnpm-store .cache/pre-commit .ivy2/cache .pub-cache/hosted .hex/packages .conan2/p'),
  ...splitWords('deno coursier ms-playwright Cypress').map((name) => `${CACHE_DIRECTORY}/${name}`),
];
const TOOLCHAINS = splitWords(`
  .nvm .volta .fnm .local/share/fnm .nodenv .local/share/pnpm Library/pnpm .bun .deno
  .pyenv .local/lib .local/include .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx
  .virtualenvs .local/share/virtualenvs .conda/envs miniconda3 miniforge3 anaconda3 Library/Python
  .rustup .cargo sdk .sdkman/candidates .jdks .gradle/jdks .jenv Android/Sdk Library/Android/sdk
  .rbenv .rvm .gem .local/share/gem .asdf .local/share/mise .dotnet .ghcup .stack .opam .elan .cmake/packages`);
const TOOL_CONFIG_FILES = splitWords(`
  .npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .config/pnpm/config.yaml .config/pip/pip.conf .pip/pip.conf
  .config/uv/uv.toml .condarc .python-version .tool-versions .config/mise/config.toml .config/go/env
  .m2/settings.xml .m2/toolchains.xml .gradle/gradle.properties .editorconfig`);
const SYSTEM_CONFIG_FILES = splitWords('/etc/gitconfig /etc/environment /etc/pip.conf /etc/npmrc');

/** Variables whose value is a toolchain directory, a list of them, or a certificate bundle. */
export const TOOLCHAIN_PATH_VARIABLES = splitWords(`
  JAVA_HOME MAVEN_HOME M2_HOME GRADLE_HOME ANDROID_HOME ANDROID_SDK_ROOT CARGO_HOME RUSTUP_HOME GOROOT GOMODCACHE
  PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX PYTHONHOME NVM_DIR VOLTA_HOME FNM_DIR PNPM_HOME COREPACK_HOME BUN_INSTALL
  RBENV_ROOT GEM_HOME GEM_PATH ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR DOTNET_ROOT VCPKG_ROOT PLAYWRIGHT_BROWSERS_PATH
  LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH CMAKE_TOOLCHAIN_FILE
  SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT`);

/** Directories that many programs keep the user's data in, relative to the home directory. */
const SHARED_DIRECTORIES = splitWords(`
  .local .local/share .local/state .config .cache Library Library/Caches Documents Desktop Downloads`);
const CONFIG_DIRECTORY_NAME = /^(etc|conf|config|\.git)$/;
const CONFIG_FILE_NAME =
  /^\.?(config|env|\w*rc)$|\.(toml|ya?ml|ini|cfg|conf|properties)$|^(settings|config)\.(xml|json)$/i;
const PRIVATE_ENTRY_NAME =
  /^\.?(credentials?|secrets?|auth|(\w+[_-])?tokens?|\w*history)(\.(json|toml|ya?ml|txt|db))?$/i;

/** The files in the visible directories that are not shown as they are. All paths are real. */
interface CredentialFiles {
  hiddenPaths: string[];
  /** Maps each configuration file that contains credentials to its text without them. */
  redactedFiles: Map<string, string>;
}

const resolveInHome = (names: string[]): string[] => names.map((name) => path.join(homedir(), name));
const splitPathVariable = (name: string): string[] =>
  (process.env[name] ?? '').split(path.delimiter).filter((entry) => path.isAbsolute(entry));

/** Lists the caches that `programs` write. Writing a linked cache can change the packages of every project. */
export const listPackageCaches = (programs: string[], includeLinked: boolean): string[] =>
  PACKAGE_CACHES.filter(
    (cache) => (includeLinked || !cache.isLinked) && programs.some((name) => cache.programs.test(name)),
  ).flatMap(({ directories }) => resolveInHome(directories));

export const listSharedDirectories = (): string[] => [...resolveInHome(SHARED_DIRECTORIES), tmpdir()];

/** Returns a predicate for real paths that contain the home directory, a workspace root, or many programs' data. */
export function createBroadPathPredicate(roots: string[]): (directory: string) => boolean {
  const shared = listSharedDirectories().map((file) => resolveSymlinks(file));
  const ancestors = new Set<string>();
  for (let directory of [...shared, ...roots]) {
    for (; !ancestors.has(directory); directory = path.dirname(directory)) ancestors.add(directory);
  }
  return (directory) => ancestors.has(directory);
}

/** Git's per-user configuration files, and the files that they include or refer to. */
export function listGlobalGitFiles(): string[] {
  const directory = path.join(process.env.XDG_CONFIG_HOME || path.join(homedir(), '.config'), 'git');
  const files = new Set([
    process.env.GIT_CONFIG_GLOBAL || path.join(homedir(), '.gitconfig'),
    ...splitPathVariable('GIT_CONFIG_SYSTEM'),
    ...['config', 'ignore', 'attributes'].map((name) => path.join(directory, name)),
  ]);
  for (const file of files) {
    const references = readConfigFile(file).matchAll(
      /^[ \t]*(?:\[[^\]\n]*\][ \t]*)?(?:path|excludesfile|attributesfile|hookspath|template)[ \t]*=[ \t]*"?([^"\r\n;#]+)/gim,
    );
    for (const [, value = ''] of references) files.add(toAbsolutePath(path.dirname(file), value.trim()));
  }
  return [...files];
}

/** Returns the installation that `directory` holds the programs of, such as `/opt/jdk` for `/opt/jdk/bin`. */
export function getInstallRoot(directory: string): string | undefined {
  const packageTree = /^.*?\/node_modules(?=\/|$)/.exec(directory)?.[0];
  return (
    packageTree ?? (/^(s?bin|shims|condabin)$/.test(path.basename(directory)) ? path.dirname(directory) : undefined)
  );
}

/** Lists a PATH entry, the targets of its symlinks, and the installations that they belong to. */
function listProgramPaths(entry: string, roots: string[]): string[] {
  const directory = resolveSymlinks(entry);
  const linkTargets = readDirectoryEntries(directory)
    .filter((child) => child.isSymbolicLink())
    .map(({ name }) => path.join(directory, name))
    .filter((link) => existsSync(link) && path.dirname(readlinkSync(link)) !== '.');
  const directories = [directory, ...linkTargets.map((link) => path.dirname(resolveSymlinks(link)))];
  const installRoots = [...new Set(directories)].flatMap((candidate) => getInstallRoot(candidate) ?? []);
  const isSiblingProject = (root: string): boolean =>
    !path.basename(root).startsWith('.') &&
    roots.some((workspace) => path.dirname(workspace) === path.dirname(root)) &&
    existsSync(path.join(root, '.git'));
  return [entry, ...installRoots.filter((root) => !isSiblingProject(root)), ...linkTargets];
}

/**
 * Lists the existing toolchains, caches and tool settings, as they are spelled in the environment. Nothing here is
 * derived from the workspace's files, which a command can change.
 */
export function listToolPaths(roots: string[]): string[] {
  const isBroad = createBroadPathPredicate(roots);
  const isInRoot = (file: string): boolean => roots.some((root) => isPathInside(root, file));
  // The thousands of symlinks in the distribution's own directories point to other system directories.
  const pathEntries = splitPathVariable('PATH').filter(
    (entry) => !/^(\/usr)?\/s?bin\/?$/.test(entry) && existsSync(entry) && !isInRoot(entry),
  );
  const candidates = new Set([
    ...[...new Set(pathEntries)]
      .filter((entry) => !isBroad(resolveSymlinks(entry)))
      .flatMap((entry) => listProgramPaths(entry, roots)),
    ...TOOLCHAIN_PATH_VARIABLES.flatMap(splitPathVariable),
    ...resolveInHome([
      ...TOOLCHAINS,
      ...PACKAGE_CACHES.flatMap((cache) => cache.directories),
      ...READ_ONLY_CACHES,
      ...TOOL_CONFIG_FILES,
    ]),
    ...listGlobalGitFiles(),
    ...SYSTEM_CONFIG_FILES,
  ]);
  return [...candidates].filter((file) => existsSync(file) && !isInRoot(file) && !isBroad(resolveSymlinks(file)));
}

/** Adds each of `files` that contains credentials to `redactedFiles`. */
export function addRedactedFiles(redactedFiles: Map<string, string>, files: string[]): void {
  for (const file of files) {
    const { text, credentials } = redactConfig(readConfigFile(file));
    if (credentials.length > 0) redactedFiles.set(resolveSymlinks(file), text);
  }
}

/** Searches where tools keep credentials: the top level of each directory, and its configuration directories. */
export function findCredentialFiles(toolPaths: string[]): CredentialFiles {
  const hiddenPaths: string[] = [];
  const configFiles = [...listGlobalGitFiles(), ...resolveInHome(TOOL_CONFIG_FILES), ...SYSTEM_CONFIG_FILES];
  const searchDirectory = (directory: string, isTopLevel: boolean): void => {
    for (const entry of readDirectoryEntries(directory)) {
      const { name } = entry;
      const file = path.join(directory, name);
      if (name.endsWith('.pem') && !readConfigFile(file).includes('PRIVATE KEY')) continue;
      if (PRIVATE_ENTRY_NAME.test(name) || (isSecretFile(name) && name !== '.npmrc')) hiddenPaths.push(file);
      else if (entry.isDirectory() && isTopLevel && CONFIG_DIRECTORY_NAME.test(name)) searchDirectory(file, false);
      else if (CONFIG_FILE_NAME.test(name)) configFiles.push(file);
    }
  };
  for (const directory of new Set(toolPaths.map((file) => resolveSymlinks(file)))) {
    // A program or a package can have a name such as `token` or `history`.
    if (getInstallRoot(directory) === undefined) searchDirectory(directory, true);
    else hiddenPaths.push(...listSecretNames(directory));
  }
  const redactedFiles = new Map<string, string>();
  addRedactedFiles(redactedFiles, configFiles);
  return {
    hiddenPaths: hiddenPaths.filter((file) => existsSync(file)).map((file) => resolveSymlinks(file)),
    redactedFiles,
  };
}

const listSecretNames = (directory: string): string[] =>
  readDirectoryEntries(directory)
    .filter(({ name }) => isSecretFile(name))
    .map(({ name }) => path.join(directory, name));

/** The directories that hold sibling projects inside a system directory, as `/opt` does for the workspace `/opt/app`. */
export const listSiblingDirectories = (projectDirectories: string[]): string[] =>
  projectDirectories
    .map((directory) => path.dirname(directory))
    .filter(
      (parent) => !/^\/((usr(\/local)?|etc|nix|snap)?|(usr\/(local\/)?)?(lib\w*|share|s?bin|include))$/.test(parent),
    );
