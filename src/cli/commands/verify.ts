// `roundhouse verify`: shows, sets or removes the verify command of the current project.

import { detectTestCommand } from '../../agent/test-command.ts';
import { findProject } from '../../config/project.ts';
import { loadSettings } from '../../config/settings.ts';
import { type ConfiguredVerifyCommand, listVerifyCommands, saveVerifyCommand } from '../../config/verify-command.ts';
import { createUsageError } from '../../util/errors.ts';
import { createCommand, parseCommandOptions, parseShellCommandOption } from '../options.ts';
import { formatVerifyOffer } from '../task/verification-output.ts';
import { printToStdout } from '../terminal.ts';

const SOURCE_LABELS: Record<ConfiguredVerifyCommand['source'], string> = {
  project: 'set for this project',
  workspace: 'from .vscode/settings.json, used with your approval',
  user: 'from your verifyCommand setting',
};

export async function runVerifyCommand(argv: string[]): Promise<number> {
  const parser = createCommand('roundhouse verify')
    .description('Shows the command that must pass before a run in this project is completed.')
    .option('--set <command>', 'Use this command, in the terminal and the editor', (text) =>
      parseShellCommandOption('--set', text),
    )
    .option('--unset', 'Remove the command that was set for this project');
  const options = parseCommandOptions<{ set?: string; unset?: boolean }>(parser, argv);
  if (options.set && options.unset) throw createUsageError('Give --set or --unset, not both.');
  const directory = process.cwd();
  const project = findProject(directory);
  if (options.set || options.unset) saveVerifyCommand(project, options.set);
  const [configured] = listVerifyCommands(project, directory, loadSettings().verifyCommand);
  const text = configured
    ? `Runs are verified with: ${configured.command} (${SOURCE_LABELS[configured.source]})`
    : describeMissingCommand(directory);
  printToStdout(text);
  return 0;
}

function describeMissingCommand(directory: string): string {
  const detectedCommand = detectTestCommand(directory);
  const hint = detectedCommand ? formatVerifyOffer(detectedCommand) : 'Set one with --set.';
  return `This project has no verify command. ${hint}`;
}
