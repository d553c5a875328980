// `roundhouse mcp list`, `login` and `logout`: the MCP servers that the agent uses.
import type { AgentHost } from '../../agent/host.ts';
import { McpServerControl } from '../../agent/mcp/server-control.ts';
import { findProject } from '../../config/project.ts';
import { loadSettings } from '../../config/settings.ts';
import { runServerAction, toServerStateJson } from '../mcp-servers.ts';
import { openUrl } from '../open-url.ts';
import { createCommand, parseCommandOptions } from '../options.ts';
import { createTerminalApprover } from '../prompt.ts';
import { promptQuestions } from '../question-prompts.ts';
import { createShutdownSignal, printJson, printToStdout } from '../terminal.ts';

const DESCRIPTIONS = {
  list: 'Connects to each approved MCP server, and shows its state and error.',
  login: 'Signs in to an MCP server with OAuth, and prompts for its missing inputs.',
  logout: 'Deletes the tokens and inputs that are stored for an MCP server.',
};

export async function runMcpServersCommand(action: keyof typeof DESCRIPTIONS, argv: string[]): Promise<number> {
  const command = createCommand(`roundhouse mcp ${action}`).description(DESCRIPTIONS[action]);
  if (action === 'list') command.option('--json', 'Print one JSON object');
  else command.argument('<name>', "The server's name");
  if (action === 'login') command.option('-y, --yes', "Approve the project's server for this sign-in");
  const { json, yes = false } = parseCommandOptions<{ json?: boolean; yes?: boolean }>(command, argv);
  const host: AgentHost = {
    approve: createTerminalApprover(yes),
    askQuestions: process.stdin.isTTY ? promptQuestions : undefined,
    emit: () => {},
    openUrl,
  };
  const [root, settings] = [process.cwd(), loadSettings()];
  const control = new McpServerControl({
    project: findProject(root),
    roots: [root],
    getSettings: () => settings,
    host,
  });
  const text = await runServerAction(control, [action, ...command.args], createShutdownSignal());
  if (json) printJson({ servers: control.listStates().map(toServerStateJson) });
  else printToStdout(text);
  return 0;
}
