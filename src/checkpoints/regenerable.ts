// Recognizes the directories that a build or install creates again, by the files that the tool leaves in and beside them,
// and distinguishes the tool's files in them from those that the user added.
import { closeSync, readdirSync, readSync } from 'node:fs';
import path from 'node:path';
import { existsSync, openSync, readFileSync, statSync } from '../util/byte-paths.ts';

/** Each list is satisfied by any one of its paths. An omitted condition always holds. */
interface Evidence {
  /** Directory names. A name alone is never sufficient. */
  names?: string[];
  /** Paths in the directory that only the tool writes. */
  markers?: string[];
  /** Paths, relative to the directory's parent, from which the tool regenerates it. */
  manifests?: string[];
  /** Matches the relative paths that the tool owns. Directories end in a slash. If omitted, it owns every path. */
  generated?: RegExp;
}

const GRADLE_MANIFESTS = ['build.gradle', 'build.gradle.kts', 'settings.gradle', 'settings.gradle.kts'];

const ANY_PATH = /^/;
const CMAKE_MESON_OUTPUT =
  /(^|\/)((CMakeFiles|_deps|Testing|\.cmake|\.cache|vcpkg_installed|meson-[a-z]+|[^/]+(_autogen|\.dir|\.p))\/|(Makefile|CMakeCache\.txt|(cmake_install|CTestTestfile)\.cmake|compile_commands\.json|build\.ninja|\.ninja_\w+|\.(git|hg)ignore|CACHEDIR\.TAG)$)/;
const CARGO_OUTPUT =
  /^(doc|package|tmp|criterion|flycheck\d+)\/|\/(deps|build|incremental|\.fingerprint|doc)\/|(^|\/)(\.(rustc|rustdoc|cargo|future)[^/]+|CACHEDIR\.TAG)$/;
const JVM_OUTPUT =
  /^((test-)?classes|generated[^/]*|maven-[a-z]+|([^/]+-)?reports|test-results|site|apidocs|docs|intermediates|tmp|kotlin|resources|outputs|install|distributions)\//;
/** The directories into which Python and conda packages are installed, and what a new environment contains. */
const ENVIRONMENT_OUTPUT =
  /^((lib(64|exec|rary)?|dlls|include|share|man|ssl|conda-meta|pkgs|compiler_compat|\w+-conda[^/]*)(\/|$)|envs\/[^/]+\/(?!$|etc\/)|(bin|scripts)\/((de)?activate|python|pypy|pydoc)[^/]*$|(pyvenv\.cfg|CACHEDIR\.TAG|\.gitignore|\.lock)$)/i;
const ARTIFACT_NAME = /\.(o|obj|d|a|lib|so(\.\d+)*|dylib|dll|pdb|rlib|rmeta|[gp]ch|gc(no|da)|class|[jwe]ar|pyc)$/;
/** The start of an ELF, Mach-O, PE or WebAssembly binary, or of the launcher of a Python package, as latin1 text. */
const ARTIFACT_HEADER =
  /^(.ELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ[\x90x]\0|\0asm|#!.*sys\.argv\[0\] = .*sys\.exit\()/s;
const HEADER_BYTES = 1024;

const EVIDENCE: Evidence[] = [
  { markers: ['conda-meta/history'], generated: ENVIRONMENT_OUTPUT },
  { names: ['site-packages'], manifests: ['../pyvenv.cfg', '../../pyvenv.cfg'] },
  { markers: ['CMakeFiles/cmake.check_cache', 'meson-private/coredata.dat'], generated: CMAKE_MESON_OUTPUT },
  { names: ['node_modules'], manifests: ['package.json'] },
  { names: ['node_modules'], markers: ['.package-lock.json', '.modules.yaml', '.yarn-integrity', '.yarn-state.yml'] },
  { names: ['.next', '.nuxt', '.svelte-kit', '.turbo', '.parcel-cache', '.angular'], manifests: ['package.json'] },
  {
    names: ['target'],
    markers: ['.rustc_info.json', 'debug/.fingerprint', 'release/.fingerprint'],
    manifests: ['Cargo.toml'],
    generated: CARGO_OUTPUT,
  },
  {
    names: ['target'],
    markers: ['maven-status', 'maven-archiver', 'classes'],
    manifests: ['pom.xml'],
    generated: JVM_OUTPUT,
  },
  {
    names: ['build'],
    markers: ['classes', 'intermediates', 'tmp/compileJava'],
    manifests: GRADLE_MANIFESTS,
    generated: JVM_OUTPUT,
  },
  { names: ['.gradle'], markers: ['buildOutputCleanup'], manifests: GRADLE_MANIFESTS },
  { names: ['.tox', '.nox'], manifests: ['tox.ini', 'noxfile.py', 'pyproject.toml', 'setup.cfg'] },
  { names: ['vendor'], markers: ['composer/installed.json'], manifests: ['composer.json'] },
  { names: ['Pods'], markers: ['Manifest.lock'], manifests: ['Podfile'] },
  { names: ['.build'], markers: ['workspace-state.json'], manifests: ['Package.swift'] },
  { names: ['.dart_tool'], markers: ['package_config.json'], manifests: ['pubspec.yaml'] },
  { names: ['_build'], manifests: ['mix.exs', 'dune-project', 'rebar.config'] },
  { names: ['obj'], markers: ['project.assets.json'] },
];

/** A directory with one of these is a source directory, even if a tool was run in it (`cmake .`). */
const SOURCE_MARKERS = ['.git', 'CMakeLists.txt', 'meson.build', 'pyproject.toml', 'setup.py', 'requirements.txt'];
/** What venv, virtualenv, uv and pip create at the top level of a virtual environment. */
const VIRTUAL_ENVIRONMENT_ENTRY =
  /^(bin|scripts|lib(64)?|include|share|etc|man|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|DS_Store))$/i;
/** The first bytes of `CACHEDIR.TAG` in the Cache Directory Tagging Specification. Cargo, pytest and uv write it. */
const CACHE_TAG_SIGNATURE = 'Signature: 8a477f597d28d172789f06886806bc55';

const containsAny = (directory: string, names: string[] | undefined): boolean =>
  names?.some((name) => existsSync(path.join(directory, name))) ?? true;

function isCacheDirectory(directory: string): boolean {
  try {
    if (path.basename(directory) === '__pycache__') return readdirSync(directory).every((name) => /\.pyc/.test(name));
    const tagFile = path.join(directory, 'CACHEDIR.TAG');
    return existsSync(tagFile) && readFileSync(tagFile, 'latin1').startsWith(CACHE_TAG_SIGNATURE);
  } catch {
    return false;
  }
}

function hasOnlyVirtualEnvironmentEntries(directory: string): boolean {
  try {
    return readdirSync(directory).every((name) => VIRTUAL_ENVIRONMENT_ENTRY.test(name));
  } catch {
    return false;
  }
}

/**
 * If a build or install creates `directory` again, returns the pattern of the relative paths in it that the tool owns,
 * which checkpoints need not include.
 */
export function findGeneratedPattern(directory: string): RegExp | undefined {
  // `python -m venv .` puts an environment beside the user's scripts, and `pip install -e` clones sources into one.
  if (containsAny(directory, ['pyvenv.cfg']))
    return hasOnlyVirtualEnvironmentEntries(directory) ? ENVIRONMENT_OUTPUT : undefined;
  const evidence = EVIDENCE.find(
    ({ names, markers, manifests }) =>
      (names?.includes(path.basename(directory)) ?? true) &&
      containsAny(directory, markers) &&
      containsAny(path.dirname(directory), manifests),
  );
  const isRegenerable = (evidence || isCacheDirectory(directory)) && !containsAny(directory, SOURCE_MARKERS);
  return isRegenerable ? (evidence?.generated ?? ANY_PATH) : undefined;
}

export const isRegenerableDirectory = (directory: string): boolean => findGeneratedPattern(directory) !== undefined;

/** Returns true if `file`, which is in a regenerable directory, is the output of a compiler or an installer. */
export function isBuildArtifact(file: string): boolean {
  if (ARTIFACT_NAME.test(file)) return true;
  try {
    // Opening a FIFO would block.
    if (!statSync(file).isFile()) return false;
    const descriptor = openSync(file, 'r');
    const header = Buffer.alloc(HEADER_BYTES);
    try {
      return ARTIFACT_HEADER.test(header.toString('latin1', 0, readSync(descriptor, header)));
    } finally {
      closeSync(descriptor);
    }
  } catch {
    return false;
  }
}
