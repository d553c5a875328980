// Environment variables for the commands and MCP servers that an agent starts.

import { existsSync } from 'node:fs';
import path from 'node:path';
import { omitDatabaseVariables } from '../../config/database.ts';
import { listPrivateKeyVariables } from '../../config/model-selection.ts';
import type { Settings } from '../../config/settings.ts';
import { listEnvironmentGitConfig } from '../../git/environment-config.ts';
import { containsCredential, isSecretName } from '../../util/credentials.ts';
import { quoteForShell, splitWords } from '../../util/text.ts';
import { type Capability, getTargets, hasCapability } from '../permissions/capabilities.ts';
import { matchesWildcard } from '../permissions/patterns.ts';
import { TOOLCHAIN_PATH_VARIABLES } from '../permissions/tool-paths.ts';

const INTERNAL_VARIABLE =
  /^(ELECTRON_|VSCODE_|ROUNDHOUSE_TOKEN$|ANTHROPIC_(AUTH_TOKEN|CUSTOM_HEADERS)$|NODE_CHANNEL_)/i;
const SECRET_VARIABLE = /(^|_)(API_?KEY|ACCESS_KEY|PRIVATE_KEY|SECRET|TOKEN|PASSWORD|PASSWD)(_|$)/i;
/** A shorter value is a placeholder, such as "none", and would match variables that contain no key. */
const MIN_KEY_LENGTH = 12;

/** The variables of the operating system, the locale and the toolchains. Their values are still checked. */
const ALLOWED_VARIABLES = [
  ...TOOLCHAIN_PATH_VARIABLES,
  ...splitWords(`
    PATH HOME USER LOGNAME SHELL HOSTNAME LANG LANGUAGE LC_* TZ TZDIR XDG_* MANPATH CI DEBUG *_ENV *_LOG *LOG_LEVEL
    PATHEXT COMSPEC SYSTEM* WINDIR OS USERNAME USERPROFILE USERDOMAIN HOMEDRIVE HOMEPATH *APPDATA TEMP TMP PUBLIC
    PROGRAM* COMMONPROGRAM* ALLUSERSPROFILE COMPUTERNAME PROCESSOR_* PSMODULEPATH MSYS* INCLUDE LIB LIBPATH VC* WINDOWSSDK*
    NODE_* NPM_CONFIG_* PNPM_* YARN_* COREPACK_* NVM_* FNM_* BUN_* DENO_* ASDF_* MISE_* NIX_* HOMEBREW_*
    PYTHON* PYENV_* PYTEST_* PIP_* UV_* POETRY_* CONDA_* MAMBA_* DJANGO_SETTINGS_MODULE
    CARGO_* RUST* GOPATH GOBIN GOFLAGS GOPROXY GOPRIVATE GOSUMDB GONO* GOOS GOARCH GOTOOLCHAIN GO111MODULE CGO_*
    JAVA_* JDK_* CLASSPATH MAVEN_* GRADLE_* SDKMAN_* DOTNET_* RBENV_* RUBY* BUNDLE_GEMFILE BUNDLE_PATH PERL5LIB
    CC CXX AR LD *FLAGS CMAKE_* PKG_CONFIG* DYLD_* SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET CUDA_*
    GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_EXEC_PATH`),
];
/** What a command outside the sandbox needs to reach the user's agents, desktop and accounts. */
const SESSION_VARIABLES = splitWords(`
  SSH_* GIT_SSH* GPG_* DISPLAY WAYLAND_DISPLAY DBUS_* DOCKER_* KUBECONFIG AWS_PROFILE AWS_*REGION GH_HOST WSL*`);
/** `getGitConfigEnvironment` replaces these. Git fails if it gets the count without each key and value. */
const GIT_CONFIG_VARIABLE = /^GIT_CONFIG_(COUNT|PARAMETERS|(KEY|VALUE)_\d+)$/;
const SECRET_GIT_SETTING = /^credential\.|^[^=]*(header|cookie|pass|token|secret)[^=]*=|:\/\/[^/]*@/i;
const PROXY_VARIABLE = /^(https?|all|no)_proxy$/i;
/** A switch, a small number, a mode or a local URL is not a secret, whatever program it is for. */
const HARMLESS_VALUE =
  /^(|\d{1,5}|true|false|yes|no|on|off|dev(elopment)?|test(ing)?|prod(uction)?|staging|local|debug|info|(\w+:\/\/)?(localhost|127\.0\.0\.1)(:\d+)?(\/\w{0,24})?)$/i;

/** Returns `variables` without provider keys, the proxy token and Electron's variables. No grant passes these on. */
function listGrantableVariables(
  settings: Settings,
  variables = process.env as Record<string, string>,
): [string, string][] {
  const keyVariables = [...listPrivateKeyVariables(settings), 'ROUNDHOUSE_TOKEN'];
  const keys = keyVariables
    .flatMap((name) => [process.env[name]?.trim() ?? '', variables[name]?.trim() ?? ''])
    .filter((key) => key.length >= MIN_KEY_LENGTH);
  return Object.entries(variables).filter(
    ([name, value]) =>
      !INTERNAL_VARIABLE.test(name) && !keyVariables.includes(name) && !keys.some((key) => value.includes(key)),
  );
}

/** Returns the variables of an `env` setting without provider keys, which Claude Code's users keep there too. */
export const omitProviderKeys = (settings: Settings, variables: Record<string, string>): Record<string, string> =>
  Object.fromEntries(listGrantableVariables(settings, omitDatabaseVariables(variables)));

/** The environment of a hook: the user's own and `variables`, without provider keys. */
export const getHookEnvironment = (settings: Settings, variables: Record<string, string>): Record<string, string> =>
  Object.fromEntries(
    listGrantableVariables(settings, {
      ...(process.env as Record<string, string>),
      ...omitDatabaseVariables(variables),
    }),
  );

/** The environment of an MCP server that the user has approved. It omits the variables that are named like a secret. */
export const getEnvironmentWithoutSecrets = (settings: Settings): Record<string, string> =>
  Object.fromEntries(listGrantableVariables(settings).filter(([name]) => !SECRET_VARIABLE.test(name)));

/** Returns the variables that a command inherits, and the names of those that a `variable` capability would add. */
export function getCommandEnvironment(
  settings: Settings,
  capabilities: Capability[],
): { env: Record<string, string>; withheldNames: string[] } {
  const grantedPatterns = getTargets(capabilities, 'variable');
  const isUnsandboxed = hasCapability(capabilities, 'unsandboxed');
  const allowedPatterns = [...ALLOWED_VARIABLES, ...(isUnsandboxed ? SESSION_VARIABLES : [])];
  const isPassed = ([name, value]: [string, string]): boolean => {
    if (GIT_CONFIG_VARIABLE.test(name)) return false;
    if (grantedPatterns.some((pattern) => matchesWildcard(pattern, name))) return true;
    if (PROXY_VARIABLE.test(name)) return hasCapability(capabilities, 'unsandboxed', 'network', 'packages');
    if (isSecretName(name) && name !== 'SSH_AUTH_SOCK') return false;
    // A directory name can resemble a token.
    if (!/PATH$|^HOME$/i.test(name) && containsCredential(value)) return false;
    const isListed = allowedPatterns.some((pattern) => matchesWildcard(pattern, name.toUpperCase()));
    return isListed || HARMLESS_VALUE.test(value) || (path.isAbsolute(value) && existsSync(value));
  };
  const { passed = [], withheld = [] } = Object.groupBy(listGrantableVariables(settings), (variable) =>
    isPassed(variable) ? 'passed' : 'withheld',
  );
  // The shell sets these itself, or the runner replaces them.
  const isReplaced = (name: string): boolean =>
    /^(_|(OLD)?PWD|TMPDIR)$/.test(name) ||
    PROXY_VARIABLE.test(name) ||
    GIT_CONFIG_VARIABLE.test(name) ||
    name in NON_INTERACTIVE_ENVIRONMENT;
  return {
    env: Object.fromEntries(passed),
    withheldNames: withheld.map(([name]) => name).filter((name) => !isReplaced(name)),
  };
}

/** Disables pagers, editors and prompts, since commands have no terminal. */
export const NON_INTERACTIVE_ENVIRONMENT: Record<string, string> = {
  PAGER: 'cat',
  GIT_PAGER: 'cat',
  MANPAGER: 'cat',
  EDITOR: 'false',
  VISUAL: 'false',
  // With `true` as its editor, git keeps a prepared message, as in a merge, and aborts a commit that has none.
  GIT_EDITOR: 'true',
  GIT_SEQUENCE_EDITOR: 'true',
  GIT_TERMINAL_PROMPT: '0',
  GIT_ASKPASS: '',
  GIT_OPTIONAL_LOCKS: '0',
  GCM_INTERACTIVE: 'never',
  SSH_ASKPASS_REQUIRE: 'never',
  DEBIAN_FRONTEND: 'noninteractive',
  PIP_NO_INPUT: '1',
  PYTHONUNBUFFERED: '1',
  TERM: 'dumb',
  NO_COLOR: '1',
};

/**
 * Keeps a read-only git command from running other programs. Git configuration can specify programs to run, and git
 * can treat a directory of ordinary files as a bare repository with its own configuration.
 */
export const READ_ONLY_GIT_CONFIG = ['safe.bareRepository=explicit', 'core.fsmonitor=false'];

/** Applies `KEY=VALUE` settings to every git process of a command, after those of the environment without a credential. */
export function getGitConfigEnvironment(settings: string[]): Record<string, string> {
  const isSecret = (setting: string): boolean =>
    !/^safe\./i.test(setting) && (SECRET_GIT_SETTING.test(setting) || containsCredential(setting));
  const allSettings = [...listEnvironmentGitConfig().filter((setting) => !isSecret(setting)), ...settings];
  return allSettings.length > 0 ? { GIT_CONFIG_PARAMETERS: allSettings.map(quoteForShell).join(' ') } : {};
}
