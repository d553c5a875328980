import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { createIsolatedExecutable } from './network-isolation.ts';
import { createTempDirectory } from './temporary-directory.ts';
import { installNpmTool } from './tool-cache.ts';

/** Returns the path of the real Claude Code executable, which is installed on first use. */
export const getClaudeCodePath = () =>
  path.join(installNpmTool('@anthropic-ai/claude-code@2.1.358'), 'node_modules/.bin/claude');

/** Creates an environment with a temporary home directory and no network traffic except model requests. */
export const createClaudeCodeEnvironment = () => ({
  PATH: process.env.PATH,
  HOME: createTempDirectory(),
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
});

/**
 * Runs one headless task that can reach only `proxy` (`{url, token}`). `mcpServers` is as in Claude Code's configuration, and
 * `args` are further flags. Returns `{code, stdout, stderr, outcome}`, where `outcome` is its final JSON result.
 */
export async function runClaudeCode(task, { proxy, cwd = createTempDirectory(), mcpServers, args = [], env }) {
  const servers = mcpServers ? ['--mcp-config', JSON.stringify({ mcpServers })] : [];
  const child = spawn(
    createIsolatedExecutable(getClaudeCodePath()),
    ['-p', task, '--output-format', 'json', ...servers, ...args],
    {
      cwd,
      env: {
        ...createClaudeCodeEnvironment(),
        ANTHROPIC_BASE_URL: proxy.url,
        ANTHROPIC_AUTH_TOKEN: proxy.token,
        ...env,
      },
      stdio: ['ignore', 'pipe', 'pipe'],
      timeout: 240_000,
    },
  );
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout, stderr, outcome: stdout.startsWith('{') ? JSON.parse(stdout) : undefined };
}
