// Configures external clients such as Claude Code: environment variables for the proxy, and the MCP server entry with
// its launcher script.

import { chmodSync, existsSync } from 'node:fs';
import { DATABASE_VARIABLES } from '../config/database.ts';
import { findProvider, type Provider } from '../config/providers.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { getDataDirectory, getDataPath, resolveEntryPoint } from '../util/paths.ts';
import { getRunAsNodeEnvironment } from '../util/process.ts';
import { quoteForShell } from '../util/text.ts';
import type { ProxyEndpoint } from './protocol.ts';

interface McpServerConfig {
  command: string;
  args: string[];
  env: Record<string, string>;
}

/** Each of these makes Claude Code bypass the proxy. */
const OTHER_BACKEND_VARIABLES = ['CLAUDE_CODE_USE_BEDROCK', 'CLAUDE_CODE_USE_VERTEX', 'CLAUDE_CODE_USE_FOUNDRY'];

/** Returns the environment changes that point an Anthropic client at the proxy. Null removes a variable. */
export function getClientEnvironment(
  { url, token }: ProxyEndpoint,
  providers: Provider[],
): Record<string, string | null> {
  const keyVariables = providers.flatMap((provider) => provider.keyVariables);
  const removedVariables = [...keyVariables, ...OTHER_BACKEND_VARIABLES, ...DATABASE_VARIABLES, 'ELECTRON_RUN_AS_NODE'];
  const userNoProxy = process.env.no_proxy ?? process.env.NO_PROXY;
  const noProxy = userNoProxy === '*' ? userNoProxy : [userNoProxy, new URL(url).hostname].filter(Boolean).join(',');
  return {
    ...Object.fromEntries(removedVariables.map((name) => [name, null])),
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_AUTH_TOKEN: token,
    // Behind a gateway, Claude Code sends background requests to its main model unless this variable is set.
    ANTHROPIC_DEFAULT_HAIKU_MODEL:
      process.env.ANTHROPIC_DEFAULT_HAIKU_MODEL ?? findProvider(providers, 'anthropic').tiers?.haiku ?? null,
    NO_PROXY: noProxy,
    no_proxy: noProxy,
  };
}

/** Returns the command that starts the MCP server. Without `workspace`, the server uses its working directory. */
export function createMcpServerConfig(
  workspace?: string,
  flags: string[] = [],
  platform: NodeJS.Platform = process.platform,
): McpServerConfig {
  const launcher = writeLauncher(platform);
  const args = ['mcp', ...(workspace ? ['--workspace', workspace] : []), ...flags];
  const env = getLauncherEnvironment();
  // Clients spawn without a shell, and Windows needs one to run a .cmd script.
  return platform === 'win32'
    ? { command: 'cmd', args: ['/d', '/c', 'call', launcher, ...args], env }
    : { command: launcher, args, env };
}

/** `createMcpServerConfig` in the file format of Claude Code, Claude Desktop, Cursor and others. */
export const createMcpConfigJson = (workspace?: string, flags?: string[]): string =>
  JSON.stringify({ mcpServers: { roundhouse: createMcpServerConfig(workspace, flags) } }, null, 2);

/**
 * The configuration for a Claude Code process that Roundhouse starts. Claude Code passes the `env` of a repository's
 * settings to its servers, so the entry overrides the database variables.
 */
export function createClaudeCodeMcpConfigJson(workspace?: string): string {
  const server = createMcpServerConfig(workspace);
  for (const name of DATABASE_VARIABLES) server.env[name] = '';
  return JSON.stringify({ mcpServers: { roundhouse: server } }, null, 2);
}

/** Points an existing launcher, and so every client configuration, at this installation. Call it on activation. */
export function refreshLauncher(): void {
  if (existsSync(getLauncherPath(process.platform))) writeLauncher(process.platform);
}

/** Writes the launcher and returns its path. That path is stable, unlike the installation and runtime paths. */
function writeLauncher(platform: NodeJS.Platform): string {
  const file = getLauncherPath(platform);
  const script = createLauncherScript(platform);
  if (readTextIfExists(file) !== script) writePrivateFile(file, script);
  chmodSync(file, 0o700);
  return file;
}

const getLauncherPath = (platform: NodeJS.Platform): string =>
  getDataPath('bin', platform === 'win32' ? 'roundhouse.cmd' : 'roundhouse');

const getLauncherEnvironment = (): Record<string, string> => ({
  ...getRunAsNodeEnvironment(),
  ROUNDHOUSE_HOME: getDataDirectory(),
});

function createLauncherScript(platform: NodeJS.Platform): string {
  const variables = Object.entries(getLauncherEnvironment());
  const command = [process.execPath, resolveEntryPoint('cli')];
  if (platform === 'win32') {
    const quoteForCmd = (text: string): string => `"${text.replaceAll('%', '%%')}"`;
    const assignments = variables.map(([name, value]) => `set ${quoteForCmd(`${name}=${value}`)}`);
    // Without code page 65001 (UTF-8), cmd misreads non-ASCII paths.
    const lines = ['@echo off', 'setlocal', 'chcp 65001 >nul <nul', ...assignments];
    return [...lines, `${command.map(quoteForCmd).join(' ')} %*`, ''].join('\r\n');
  }
  const assignments = variables.map(([name, value]) => `export ${name}=${quoteForShell(value)}`);
  return ['#!/bin/sh', ...assignments, `exec ${command.map(quoteForShell).join(' ')} "$@"`, ''].join('\n');
}
