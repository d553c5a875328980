// `roundhouse mcp`: runs the MCP server on stdio, or prints a client configuration for it.

import path from 'node:path';
import type { Command } from 'commander';
import { findProject } from '../../config/project.ts';
import { serveMcpOverStdio } from '../../mcp/stdio.ts';
import { createUsageError } from '../../util/errors.ts';
import { createCommandContext } from '../command-context.ts';
import {
  addModelOptions,
  createCommand,
  type ModelOptions,
  parseCommandOptions,
  serializeModelOptions,
} from '../options.ts';

interface McpOptions extends ModelOptions {
  workspace?: string;
  printConfig?: boolean;
}

function createMcpCommand(): Command {
  const command = createCommand('roundhouse mcp')
    .description(
      'Serves memory and swarms to an MCP client, on stdin and stdout. Memory needs no key. For the servers that the agent uses, see "roundhouse mcp list", "mcp login NAME" and "mcp logout NAME".',
    )
    .option('--workspace <directory>', 'The project to serve (default: the current directory)');
  return addModelOptions(command, {
    provider: 'The provider for swarm workers',
    model: 'The model for swarm workers',
    yes: "Approve the workers' requests, except for an ask rule",
    maxCost: 'The cost cap for one swarm task',
    verbose: 'Log to stderr',
  }).option('--print-config', 'Print the configuration that a client needs, and exit');
}

export async function runMcpCommand(argv: string[]): Promise<number> {
  const [action, ...actionArgv] = argv;
  if (action === 'list' || action === 'login' || action === 'logout') {
    return (await import('./mcp-servers.ts')).runMcpServersCommand(action, actionArgv);
  }
  if (action !== undefined && !action.startsWith('-')) {
    throw createUsageError(
      `Unknown mcp command "${action}". Choose one of: list, login, logout. To add or remove a server, edit .mcp.json.`,
    );
  }
  const options = parseCommandOptions<McpOptions>(createMcpCommand(), argv);
  const workingDirectory = path.resolve(options.workspace ?? '.');
  if (options.printConfig) {
    const { createMcpConfigJson } = await import('../../proxy-client/client-setup.ts');
    // Desktop clients start servers in an arbitrary working directory, so the configuration passes --workspace.
    console.log(createMcpConfigJson(findProject(workingDirectory).checkout, serializeModelOptions(options)));
    return 0;
  }
  const { project, settings, model, getProxy, close } = await createCommandContext(workingDirectory, options, false);
  try {
    await serveMcpOverStdio({
      project,
      workingDirectory,
      getSettings: () => settings,
      getProxy,
      model,
      approveAll: options.yes ?? false,
    });
  } finally {
    await close();
  }
  return 0;
}
