// The built-in slash commands, which the panel and the terminal share.
import { existsSync } from 'node:fs';
import { findSimilarName } from '../../util/spelling.ts';
import type { PromptDefinition } from './catalog.ts';
import { findCommand, splitCommand } from './slash-commands.ts';

/** The agent runs these as turns of the conversation, so they also work in `--task`. */
const AGENT_COMMANDS = [
  { name: 'compact', description: 'Replace the conversation with a summary. Add what it should keep' },
  { name: 'context', description: 'Show what fills the context window' },
  { name: 'remember', description: 'Store a note that every new conversation gets' },
] as const;

/** The panel and the terminal each implement these, as `HostCommandHandlers`. */
const HOST_COMMANDS = [
  { name: 'clear', description: 'Start a new conversation' },
  { name: 'cost', description: "Show this conversation's cost and tokens" },
  { name: 'diff', description: 'Show the changes of the latest turn that changed files' },
  { name: 'help', description: 'List the commands' },
  { name: 'mcp', description: 'Show the MCP servers. In the terminal, add login, logout or reconnect and a name' },
  { name: 'mode', description: 'Show or set the permission mode: default, ask or plan' },
  { name: 'model', description: 'Show or set the model of this conversation' },
  { name: 'redo', description: 'Reverse the latest undo' },
  { name: 'resume', description: 'Continue an earlier conversation' },
  { name: 'undo', description: 'Undo the latest turn that changed files' },
] as const;

type HostCommandName = (typeof HOST_COMMANDS)[number]['name'];
export type HostCommandHandlers = Record<HostCommandName, (argumentText: string) => unknown>;
export type CommandSummary = Pick<PromptDefinition, 'name' | 'description'>;

export interface BuiltInCommandCall {
  name: (typeof AGENT_COMMANDS)[number]['name'];
  argumentText: string;
}

type ParsedInput =
  /** Text for the model, or one of the user's own commands. */
  | { type: 'message' }
  | ({ type: 'agent' } & BuiltInCommandCall)
  | { type: 'host'; name: HostCommandName; argumentText: string }
  | { type: 'unknown'; message: string };

/** The user's commands, and the built-in ones that they do not replace, sorted by name. */
export function listCommands(userCommands: CommandSummary[]): CommandSummary[] {
  const commands = [...AGENT_COMMANDS, ...HOST_COMMANDS, ...userCommands];
  const commandsByName = new Map(commands.map(({ name, description }) => [name, { name, description }]));
  return [...commandsByName.values()].sort((left, right) => left.name.localeCompare(right.name));
}

/** `loadCommands` is called only if `text` starts with a slash. */
export function parseInput(text: string, loadCommands: () => PromptDefinition[]): ParsedInput {
  const { name, argumentText } = splitCommand(text);
  if (!name || !/^[\w:-]+$/.test(name)) return { type: 'message' };
  const userCommands = loadCommands();
  if (userCommands.some((command) => command.name === name)) return { type: 'message' };
  const agentCommand = AGENT_COMMANDS.find((command) => command.name === name);
  if (agentCommand) return { type: 'agent', name: agentCommand.name, argumentText };
  const hostCommand = HOST_COMMANDS.find((command) => command.name === name);
  if (hostCommand) return { type: 'host', name: hostCommand.name, argumentText };
  if (findCommand(userCommands, name) || existsSync(`/${name}`)) return { type: 'message' };

  const knownNames = listCommands(userCommands).map((command) => command.name);
  const similarName = findSimilarName(name, knownNames);
  // A sentence may start with a route, as in "/api returns 500".
  if (argumentText && !similarName) return { type: 'message' };
  const hint = similarName ? `Did you mean /${similarName}?` : '/help lists the commands.';
  return { type: 'unknown', message: `There is no command /${name}. ${hint}` };
}

/** Returns undefined unless `text` is a command that the agent runs. */
export function parseBuiltInCommand(
  text: string,
  loadCommands: () => PromptDefinition[],
): BuiltInCommandCall | undefined {
  const input = parseInput(text, loadCommands);
  return input.type === 'agent' ? input : undefined;
}

/** Returns false if the turn that `text` starts uses no model, and so needs no API key. */
export const requiresModel = (text: string, loadCommands: () => PromptDefinition[]): boolean =>
  parseBuiltInCommand(text, loadCommands)?.name !== 'remember';
