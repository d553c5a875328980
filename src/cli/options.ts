// The commander base class for all commands, the options that they share, and option value parsers.

import { Command, type ErrorOptions, type Option, type ParseOptionsResult } from 'commander';
import { PROVIDER_PRESETS } from '../config/provider-presets.ts';
import { parseUsd } from '../usage/format.ts';
import { createUsageError } from '../util/errors.ts';
import { findSimilarName } from '../util/spelling.ts';

/** The options of every command that may call a model. */
export interface ModelOptions {
  provider?: string;
  model?: string;
  yes?: boolean;
  maxCost?: string;
  fallback?: string[];
  verbose?: boolean;
  /** Declared by `addEscalateOption`. */
  escalate?: string[];
  /** Declared by the default command only. */
  planModel?: string;
}

type ModelOptionDescriptions = Record<Exclude<keyof ModelOptions, 'escalate' | 'planModel'>, string>;

const MODEL_OPTION_DESCRIPTIONS: ModelOptionDescriptions = {
  provider: `${PROVIDER_PRESETS.map(({ defaults }) => defaults.id).join(', ')} or a custom provider`,
  model: 'The model on that provider, or PROVIDER:MODEL',
  yes: "Approve the project's .env",
  maxCost: 'The cost cap for this run',
  fallback: 'The model to use when the provider is exhausted (repeatable)',
  verbose: 'Log each request on stderr',
};

/** commander keeps the last value of a repeated flag, which for these could drop a restriction. */
const RESTRICTING_FLAGS = ['--permission-mode', '--max-cost', '--verify', '--max-turns'];

/** A `Command` that throws usage errors instead of exiting, and is stricter about missing option values. */
class CliCommand extends Command {
  #rawArguments: string[] = [];

  override createCommand(name?: string): Command {
    return new CliCommand(name);
  }

  override parseOptions(args: string[]): ParseOptionsResult {
    this.#rawArguments = args;
    return super.parseOptions(args);
  }

  override addOption(option: Option): this {
    if (option.required) this.on(`option:${option.name()}`, (value: string) => this.#rejectFlagAsValue(option, value));
    if (RESTRICTING_FLAGS.includes(option.long ?? ''))
      this.on(`option:${option.name()}`, (value: string) => this.#rejectConflictingValue(option, value));
    return super.addOption(option);
  }

  override error(message: string, { code }: ErrorOptions = {}): never {
    // commander's second line, if any, is a suggestion in parentheses.
    const [, text = '', suggestion] = /^error: (.*?)(?:\n\((Did you mean .*)\))?$/s.exec(message) ?? ['', message];
    const cause = text.replace(/^./, (letter) => letter.toUpperCase()).replace(/\.$/, '');
    const isArgumentCountError = code === 'commander.missingArgument' || code === 'commander.excessArguments';
    const hint = isArgumentCountError
      ? `Usage: ${this.createHelp().commandUsage(this)}`
      : 'See --help for the options.';
    throw createUsageError(`${cause}. ${suggestion ?? hint}`);
  }

  #rejectConflictingValue(option: Option, value: string): void {
    const previousValue: unknown = this.getOptionValue(option.attributeName());
    if (previousValue === undefined || String(previousValue) === value) return;
    this.error(`Option '${option.long}' is given twice, as "${previousValue}" and "${value}"`);
  }

  /** commander would parse `--task --json` as the task "--json", and so start a paid run. */
  #rejectFlagAsValue({ long }: Option, value: string): void {
    if (!/^-./.test(value) || !this.#rawArguments.includes(value)) return;
    this.error(`Option '${long}' needs a value. For one that starts with a dash, write ${long}=VALUE`);
  }
}

/** `name` is the whole command path, such as "roundhouse proxy". `--help` prints the help and exits with code 0. */
export const createCommand = (name: string): Command =>
  new CliCommand(name).helpOption('-h, --help', 'Print this help');

/** Parses `argv`, which excludes the command path, for a command that has no subcommands or action handler. */
export const parseCommandOptions = <Options extends object>(command: Command, argv: string[]): Options =>
  command.parse(argv, { from: 'user' }).opts() as Options;

/** Declares `ModelOptions` on `command`. `descriptionOverrides` replaces the default help text. */
export function addModelOptions(
  command: Command,
  descriptionOverrides: Partial<ModelOptionDescriptions> = {},
): Command {
  const descriptions = { ...MODEL_OPTION_DESCRIPTIONS, ...descriptionOverrides };
  return command
    .option('-p, --provider <name>', descriptions.provider)
    .option('-m, --model <name>', descriptions.model)
    .option('-y, --yes', descriptions.yes)
    .option('--max-cost <usd>', descriptions.maxCost)
    .option('--fallback <provider:model>', descriptions.fallback, collectOptionValues)
    .option('--verbose', descriptions.verbose);
}

export const addEscalateOption = (command: Command): Command =>
  command.option(
    '--escalate <provider:model>',
    'The next model to try when this one fails verification, loops or stalls (repeatable)',
    collectOptionValues,
  );

/** Returns the arguments that parse to `options`. */
export function serializeModelOptions(options: ModelOptions): string[] {
  const { provider, model, yes, maxCost, fallback, escalate, verbose } = options;
  const valuesByFlag = { provider, model, yes, 'max-cost': maxCost, fallback, escalate, verbose };
  return Object.entries(valuesByFlag).flatMap(([flag, values]) =>
    [values ?? []].flat().flatMap((value) => (typeof value === 'string' ? [`--${flag}`, value] : `--${flag}`)),
  );
}

/** `kind` names the command's level, such as "swarm command". */
export function createUnknownCommandError(kind: string, name: string, knownNames: string[]): Error {
  const similarName = findSimilarName(name, knownNames);
  const hint = similarName
    ? `Did you mean "${similarName}"?`
    : `Give --task "…" to run a task, or one of: ${knownNames.join(', ')}.`;
  return createUsageError(`Unknown ${kind} "${name}". ${hint}`);
}

/** The commander parser for a repeatable option. */
export const collectOptionValues = (value: string, previousValues: string[] = []): string[] => [
  ...previousValues,
  value,
];

/** An empty command, as from an unset shell variable, would always pass. */
export function parseShellCommandOption(flag: string, text: string): string {
  if (text.trim()) return text.trim();
  throw createUsageError(`${flag} takes a shell command, such as "npm test", not an empty value.`);
}

/** `description` names the value in the error message. Returns undefined if `text` is. */
export function parseChoiceOption<Choice extends string>(
  description: string,
  text: string | undefined,
  choices: readonly Choice[],
): Choice | undefined {
  const choice = choices.find((candidate) => candidate === text);
  if (choice || text === undefined) return choice;
  throw createUsageError(`Unknown ${description} "${text}". Choose one of: ${choices.join(', ')}.`);
}

export function parseUsdOption(flag: string, text: string): number {
  const usd = parseUsd(text);
  if (usd) return usd;
  throw createUsageError(`${flag} takes an amount in USD above zero, such as 0.50, not "${text}".`);
}

export function parseIntegerOption(flag: string, text: string, min: number, max: number): number {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw createUsageError(`${flag} takes a number from ${min} to ${max}, not "${text}".`);
}
