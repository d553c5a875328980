// Declares the options and subcommands of `roundhouse swarm`. Their implementations in ../swarm load on demand.
import type { Command } from 'commander';
import { DEFAULT_MAX_AGENTS, MAX_AGENTS_LIMIT } from '../../swarm/state/options.ts';
import { createUsageError, getErrorCode, getErrorMessage } from '../../util/errors.ts';
import {
  addEscalateOption,
  addModelOptions,
  collectOptionValues,
  createCommand,
  createUnknownCommandError,
} from '../options.ts';
import type { SwarmCliOptions } from '../swarm/options.ts';
import type { SwarmSubcommandName } from '../swarm/subcommands.ts';
import { printJson } from '../terminal.ts';

interface SubcommandDeclaration {
  name: SwarmSubcommandName;
  /** The operands, in commander's notation. */
  usage: '[id]' | '<id>' | '<id> [subtask]';
  description: string;
}

const SUBCOMMANDS: SubcommandDeclaration[] = [
  { name: 'status', usage: '[id]', description: "List this project's tasks, or show one" },
  { name: 'log', usage: '<id> [subtask]', description: "Print a task's plan and results, or a worker's transcript" },
  { name: 'diff', usage: '<id>', description: "Print the task's changes" },
  { name: 'accept', usage: '<id>', description: 'Apply the changes to your files. See --with-conflicts' },
  {
    name: 'discard',
    usage: '<id>',
    description: 'Delete the changes, or revert them if they were applied to your files',
  },
  { name: 'redo', usage: '<id>', description: 'Reverse a discard' },
  { name: 'clean', usage: '<id>', description: 'Delete the branches with the work that an accept did not apply' },
  {
    name: 'cancel',
    usage: '<id> [subtask]',
    description: 'Stop the task or one subtask, in whichever process runs it',
  },
  { name: 'resume', usage: '<id> [subtask]', description: 'Run the incomplete subtasks, or retry one' },
];

export async function runSwarmCommand(argv: string[]): Promise<number> {
  const command = createSwarmCommand();
  let exitCode = 0;
  // The options belong to the parent command, so that they may come before or after a subcommand's name.
  for (const declaration of SUBCOMMANDS) {
    const { name, usage, description } = declaration;
    const subcommand = command.command(name).usage(usage).description(description);
    subcommand.action(async () => {
      exitCode = await runSubcommand(declaration, subcommand.args, command.opts());
    });
  }
  command.action(async () => {
    exitCode = await runWithoutSubcommand(command.args, command.opts());
  });
  try {
    await command.parseAsync(argv, { from: 'user' });
    return exitCode;
  } catch (error) {
    // `argv` is searched because the error may be a failure to parse it.
    if (argv.includes('--json')) {
      printJson({ status: 'failed', code: getErrorCode(error), error: getErrorMessage(error) });
    }
    throw error;
  }
}

function createSwarmCommand(): Command {
  const command = createCommand('roundhouse swarm')
    .usage('--task <text> [options]\n       roundhouse swarm <command>')
    .description(
      'Runs a task on several agents in parallel. It ends as one branch, and your files do not change until you accept it.',
    )
    .option('-t, --task <text>', 'What to do. "-" reads it from stdin')
    .option('--plan <file>', 'Your own subtasks, as JSON: [{"id", "task", "agent"?, "dependsOn"?}]')
    .option('--plan-only', 'Stop after planning. "resume" starts the plan')
    .option('--verify <command>', 'Must pass on the merged result. An agent repairs a failure')
    .option('--remote', 'Run the subtasks on the machines where "roundhouse worker" runs')
    .option('--accept', 'Apply the result to your files if the task completes')
    .option('--with-conflicts', 'Write conflict markers instead of failing')
    .option('--topology <name>', 'star (default), mesh, ring or hierarchical')
    .option('--assign <name>', 'How subtasks are assigned: balanced (default), specialized or adaptive')
    .option('--strategy <name>', 'The concurrency: adaptive (default), parallel or sequential')
    .option(
      '--max-agents <count>',
      `The maximum number of concurrent agents (default: ${DEFAULT_MAX_AGENTS}, or ${MAX_AGENTS_LIMIT} with --remote)`,
    )
    .option(
      '-a, --agent <type[=model]>',
      'Add an agent, such as reviewer=anthropic:claude-opus-5-6 (repeatable)',
      collectOptionValues,
    );
  return addModelOptions(addEscalateOption(command), {
    provider: 'The provider for agents that name none',
    model: 'Their model, or PROVIDER:MODEL',
    yes: "Start the plan, accept or discard without confirmation, and approve the workers' requests",
    maxCost: 'The cost cap for the whole task',
  })
    .option('--json', 'Print the task as swarm_status reports it')
    .configureHelp({
      showGlobalOptions: true,
      subcommandTerm: (subcommand) => `${subcommand.name()} ${subcommand.usage()}`,
    })
    .addHelpText('after', '\nExit codes: 0 success, 1 failure, 2 usage error, 130 interrupted.')
    .allowExcessArguments();
}

async function runWithoutSubcommand([unknownName]: string[], options: SwarmCliOptions): Promise<number> {
  if (unknownName !== undefined) {
    const knownNames = SUBCOMMANDS.map(({ name }) => name);
    throw createUnknownCommandError('swarm command', unknownName, knownNames);
  }
  const { runNewTask } = await import('../swarm/run-task.ts');
  return runNewTask(options);
}

/** Validates the operands here instead of in commander, so that the error can say where to find a task's id. */
async function runSubcommand(
  { name, usage }: SubcommandDeclaration,
  operands: string[],
  options: SwarmCliOptions,
): Promise<number> {
  const [taskId, subtaskId] = operands;
  const excessOperand = operands[usage === '<id> [subtask]' ? 2 : 1];
  if (excessOperand !== undefined) {
    throw createUsageError(`"${name}" does not take "${excessOperand}". See "roundhouse swarm --help".`);
  }
  if (!taskId && usage !== '[id]') {
    throw createUsageError(`"${name}" needs a task's id. "roundhouse swarm status" lists them.`);
  }
  const { runSwarmSubcommand } = await import('../swarm/subcommands.ts');
  return runSwarmSubcommand(name, { options, taskId, subtaskId });
}
