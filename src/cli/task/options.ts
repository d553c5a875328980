// The options and help of the default command.

import { parseArgs } from 'node:util';
import type { Command } from 'commander';
import { createUsageError } from '../../util/errors.ts';
import { alignColumns } from '../../util/text.ts';
import {
  addEscalateOption,
  addModelOptions,
  createCommand,
  type ModelOptions,
  parseChoiceOption,
  parseCommandOptions,
  parseIntegerOption,
  parseShellCommandOption,
} from '../options.ts';
import { SUBCOMMANDS } from '../subcommands.ts';

const OUTPUT_FORMATS = ['text', 'json', 'stream-json'] as const;
const MAX_TURN_COUNT = 1_000_000;
/** The help omits an option's second long flag, with which its column is too wide for commander to wrap any text. */
const LONG_ALIAS_PATTERN = /^(--\w+), --[\w-]+/;

export interface TaskOptions extends ModelOptions {
  task?: string;
  agent?: string;
  verify?: string;
  /** Validated when a task runs, so that `--help` and `--version` do not load the settings schema. */
  permissionMode?: string;
  effort?: string;
  /** Each is a list of rules. */
  allowedTools?: string[];
  disallowedTools?: string[];
  maxTurns?: number;
  outputFormat?: (typeof OUTPUT_FORMATS)[number];
  continue?: boolean;
  resume?: string;
  stream?: boolean;
  json?: boolean;
  list?: boolean;
  conversations?: boolean;
  version?: boolean;
}

export function parseTaskOptions(argv: string[]): TaskOptions {
  const command = createTaskCommand().allowExcessArguments();
  const options = parseCommandOptions<TaskOptions>(command, joinDashPrefixedTask(argv));
  // In Claude Code, `-p` takes the prompt.
  if (/\S\s+\S/.test(options.provider ?? '')) {
    throw createUsageError('-p is short for --provider. Give the task with -t or --task.');
  }
  const [excessArgument] = command.args;
  if (excessArgument === undefined) return options;
  throw createUsageError(
    `Unexpected argument "${excessArgument}". Put the task in quotes: --task "…". A command comes first.`,
  );
}

/** Returns the options that select the output's format. It never throws, because an option error has that format too. */
export const parseOutputOptions = (args: string[]): { json?: unknown; outputFormat?: unknown } => {
  const { values } = parseArgs({ args, strict: false, options: { 'output-format': { type: 'string' } } });
  return { json: values.json, outputFormat: values['output-format'] };
};

function createTaskCommand(): Command {
  const command = createCommand('roundhouse')
    .usage('[--task <text>] [options]\n       roundhouse <command> [--help]')
    .description(
      'Runs a coding agent in the current directory. With a task, the result goes to stdout and progress to stderr. Without one, it opens a conversation.',
    )
    .option('-t, --task <text>', 'What to do. Piped stdin is appended; "-" reads the whole task from stdin')
    .option('-a, --agent <name>', 'The agent (default: coder)')
    .option('--verify <command>', 'The run is completed only if this command passes', (text) =>
      parseShellCommandOption('--verify', text),
    )
    .option('--plan-model <provider:model>', 'The model that studies the task read-only and writes the plan');
  return addModelOptions(addEscalateOption(command), {
    yes: "Approve the agent's requests, except for an ask rule or to exceed a cost cap",
    maxCost: 'The cost cap for this run, including its swarm',
    verbose: 'Also show thinking, tool results and the debug log',
  })
    .option('--permission-mode <mode>', 'default, ask (before every read, edit and command) or plan (read only)')
    .option('--allowedTools, --allowed-tools <rules...>', 'Calls that need no approval, such as "Bash(git push *)"')
    .option('--disallowedTools, --disallowed-tools <rules...>', 'Calls that are denied, such as "Read(./private/**)"')
    .option('--effort <level>', 'How much the model reasons: low, medium, high, xhigh or max')
    .option('--max-turns <count>', 'Stop after this many responses of the agent', (text) =>
      parseIntegerOption('--max-turns', text, 1, MAX_TURN_COUNT),
    )
    .option('-c, --continue', "Continue this project's latest conversation, on its provider and model")
    .option('-r, --resume <id>', 'Continue the conversation with this id')
    .option('-s, --stream', "Print the model's text as it arrives")
    .option('--json', 'Print one object: {status, result, costUsd, usage, conversationId, …}')
    .option('--output-format <format>', "text, or Claude Code's json or stream-json", (text) =>
      parseChoiceOption('output format', text, OUTPUT_FORMATS),
    )
    .option('-l, --list', 'List the agents')
    .option('--conversations', "List this project's conversations")
    .option('-v, --version', 'Print the version')
    .configureHelp({ optionTerm: ({ flags }) => flags.replace(LONG_ALIAS_PATTERN, '$1') })
    .addHelpText('after', formatHelpFooter);
}

const formatHelpFooter = (): string => `
Commands:
${alignColumns(SUBCOMMANDS.map(({ name, summary }) => [`  ${name}`, summary]))}

Exit codes: 0 success, 1 failure or limit, 2 usage error, 130 interrupted.`;

/** A task may start with a dash, as a pasted list does. If it contains whitespace it is no flag, so join it with `=`. */
function joinDashPrefixedTask(argv: string[]): string[] {
  const flagIndex = argv.findIndex(
    (arg, index) => /^(-t|--task)$/.test(arg) && /^-[^=]*\s/.test(argv[index + 1] ?? ''),
  );
  return flagIndex < 0 ? argv : argv.toSpliced(flagIndex, 2, `--task=${argv[flagIndex + 1]}`);
}
