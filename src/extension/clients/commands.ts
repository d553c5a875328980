// Connects external programs to this window: terminals for Claude Code and Codex, and Copy MCP Configuration.

import { homedir } from 'node:os';
import path from 'node:path';
import * as vscode from 'vscode';
import which from 'which';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { listProviders } from '../../config/providers.ts';
import {
  createClaudeCodeMcpConfigJson,
  createMcpConfigJson,
  getClientEnvironment,
} from '../../proxy-client/client-setup.ts';
import { createCodexArguments } from '../../proxy-client/codex-setup.ts';
import type { ProxyEndpoint } from '../../proxy-client/protocol.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { writePrivateFile } from '../../util/files.ts';
import type { WindowContext } from '../common/feature.ts';
import { showInformation } from '../common/notifications.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findPrimaryRoot } from '../common/workspace-folders.ts';
import { showProxyEventsInStatusBar } from './proxy-events.ts';

interface TerminalClient {
  label: string;
  program: string;
  createArguments(endpoint: ProxyEndpoint, project: Project): Promise<string[]>;
}

const CLAUDE_CODE: TerminalClient = {
  label: 'Claude Code',
  program: 'claude',
  async createArguments(_endpoint, project) {
    const mcpConfigPath = ensureProjectDataPath(project, 'claude-code-mcp.json');
    writePrivateFile(mcpConfigPath, createClaudeCodeMcpConfigJson());
    return ['--mcp-config', mcpConfigPath];
  },
};

const CODEX: TerminalClient = {
  label: 'Codex',
  program: 'codex',
  createArguments: (endpoint) => createCodexArguments(endpoint),
};

export const openClaudeCode = (context: WindowContext): Promise<void> => openClientTerminal(context, CLAUDE_CODE);

export const openCodex = (context: WindowContext): Promise<void> => openClientTerminal(context, CODEX);

/** Starts `client` with this window's model and memory. The proxy token is passed only in its environment. */
async function openClientTerminal(context: WindowContext, client: TerminalClient): Promise<void> {
  const { project, roots } = getEditorWorkspace();
  const executablePath = await findExecutable(client);
  if (!(await context.prepareRun())) return;
  const endpoint = await context.getProxyEndpoint();
  void showProxyEventsInStatusBar(endpoint);
  const [cwd, ...otherRoots] = roots;
  const terminal = vscode.window.createTerminal({
    name: `${client.label} (Roundhouse)`,
    shellPath: executablePath,
    shellArgs: [
      ...(await client.createArguments(endpoint, project)),
      ...otherRoots.flatMap((root) => ['--add-dir', root]),
    ],
    cwd,
    env: getClientEnvironment(endpoint, listProviders(readEditorSettings())),
    // Persisting the terminal would write the token to disk, and restore it with the URL of a proxy that has exited.
    isTransient: true,
  });
  terminal.show();
}

/** The configuration includes the workspace root, because desktop clients start servers in another directory. */
export async function copyMcpConfiguration(): Promise<void> {
  await vscode.env.clipboard.writeText(createMcpConfigJson(findPrimaryRoot()));
  showInformation(
    "Copied the MCP configuration. Paste it into your client's settings, such as .mcp.json for Claude Code. It contains no API key.",
  );
}

async function findExecutable({ label, program }: TerminalClient): Promise<string> {
  // Their installers use ~/.local/bin, which is often on the shell's PATH but not on VS Code's.
  const searchPath = [process.env.PATH, path.join(homedir(), '.local', 'bin')].join(path.delimiter);
  const executablePath = await which(program, { path: searchPath, nothrow: true });
  if (executablePath) return executablePath;
  throw new RoundhouseError(
    `${program}_not_installed`,
    `${label} is not installed: there is no "${program}" on the PATH.`,
  );
}
