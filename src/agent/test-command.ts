// Detects a project's test command from its manifests. It only reads files: nothing is run.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { readConfigFile } from '../util/files.ts';
import { isJsonObject, type JsonObject, tryParseJson } from '../util/json.ts';

/** Commands for Windows have forward slashes too, because Git Bash treats a backslash as an escape. */
const IS_WINDOWS = process.platform === 'win32';
/** The script that `npm init` writes. */
const PLACEHOLDER_SCRIPT = /no test specified/;
const PACKAGE_MANAGER_BY_LOCKFILE = {
  'pnpm-lock.yaml': 'pnpm',
  'yarn.lock': 'yarn',
  'bun.lock': 'bun',
  'bun.lockb': 'bun',
};
/** Files that imply a test command by their presence, in order of precedence. */
const COMMAND_BY_FILE = {
  'Cargo.toml': 'cargo test',
  'go.mod': 'go test ./...',
  mvnw: IS_WINDOWS ? './mvnw.cmd test' : './mvnw test',
  'pom.xml': 'mvn test',
  gradlew: IS_WINDOWS ? './gradlew.bat test' : './gradlew test',
  'build.gradle': 'gradle test',
  'build.gradle.kts': 'gradle test',
  'mix.exs': 'mix test',
  'Package.swift': 'swift test',
  '.rspec': 'bundle exec rspec',
  'build/CTestTestfile.cmake': 'cmake --build build && ctest --test-dir build --output-on-failure',
};
const PYTEST_CONFIG_FILES = ['pytest.ini', 'conftest.py', 'tests/conftest.py'];
const PYTHON_MANIFESTS = [
  'pyproject.toml',
  'setup.cfg',
  'setup.py',
  'tox.ini',
  'requirements.txt',
  'requirements-dev.txt',
];

/** Returns the shell command that runs the tests of the project in `root`, or undefined if none is evident. */
export function detectTestCommand(root: string): string | undefined {
  return (
    detectPackageScript(root) ??
    detectPytestCommand(root) ??
    Object.entries(COMMAND_BY_FILE).find(([file]) => hasFile(root, file))?.[1] ??
    detectMakeTarget(root)
  );
}

/** Returns the `scripts` of the package.json in `root`, or an empty object if it is missing or invalid. */
export function readPackageScripts(root: string): Record<string, unknown> {
  const { scripts } = readPackageManifest(root);
  return isJsonObject(scripts) ? scripts : {};
}

const hasFile = (root: string, file: string): boolean => existsSync(path.join(root, file));

const readManifest = (root: string, file: string): string => readConfigFile(path.join(root, file));

function readPackageManifest(root: string): JsonObject {
  const manifest = tryParseJson(readManifest(root, 'package.json').trim());
  return isJsonObject(manifest) ? manifest : {};
}

function detectPackageScript(root: string): string | undefined {
  const { test } = readPackageScripts(root);
  if (typeof test !== 'string' || !test.trim() || PLACEHOLDER_SCRIPT.test(test)) return undefined;
  const packageManager =
    /^(npm|pnpm|yarn|bun)@/.exec(String(readPackageManifest(root).packageManager))?.[1] ??
    Object.entries(PACKAGE_MANAGER_BY_LOCKFILE).find(([lockfile]) => hasFile(root, lockfile))?.[1] ??
    'npm';
  // `bun test` starts Bun's built-in runner instead of the script.
  return packageManager === 'bun' ? 'bun run test' : `${packageManager} test`;
}

function detectPytestCommand(root: string): string | undefined {
  const usesPytest =
    PYTEST_CONFIG_FILES.some((file) => hasFile(root, file)) ||
    PYTHON_MANIFESTS.some((file) => /\bpytest\b/.test(readManifest(root, file)));
  if (!usesPytest) return undefined;
  const interpreters = ['.venv', 'venv'].map((directory) =>
    path.posix.join(directory, IS_WINDOWS ? 'Scripts/python.exe' : 'bin/python'),
  );
  const interpreter = interpreters.find((file) => hasFile(root, file)) ?? (IS_WINDOWS ? 'python' : 'python3');
  return `${interpreter} -m pytest`;
}

function detectMakeTarget(root: string): string | undefined {
  const makefile = readManifest(root, 'Makefile');
  const target = ['test', 'check'].find((name) => new RegExp(`^${name}[ \\t]*:(?!:?=)`, 'm').test(makefile));
  return target && `make ${target}`;
}
