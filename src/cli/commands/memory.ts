// `roundhouse memory`: lists, edits, searches, exports and imports the project's memory entries.

import path from 'node:path';
import type { Command } from 'commander';
import { getDatabaseUrl } from '../../config/database.ts';
import { findProject } from '../../config/project.ts';
import { isTeamNamespace } from '../../config/team-namespace.ts';
import { computeExpiryTime, DEFAULT_NAMESPACE } from '../../memory/entry.ts';
import { MemoryService } from '../../memory/service.ts';
import { createUsageError } from '../../util/errors.ts';
import {
  deleteEntries,
  exportEntries,
  importEntries,
  listChanges,
  purgeEntries,
  recoverEntries,
  undoChange,
} from '../memory/bulk-actions.ts';
import {
  addEntry,
  embedEntries,
  listEntries,
  listNamespaces,
  printEntry,
  searchEntries,
  updateEntry,
} from '../memory/entry-actions.ts';
import type { MemoryOptions } from '../memory/output.ts';
import { runWithTeamSync, shareEntries, synchronizeEntries } from '../memory/team-actions.ts';
import { collectOptionValues, createCommand } from '../options.ts';

/** A subcommand of `roundhouse memory`. */
interface MemoryAction {
  name: string;
  /** The name of the same operation in claude-flow and in the MCP tools. */
  alias?: string;
  /** In commander's syntax. */
  arguments?: string;
  /** Appended to the usage line. */
  usageNote?: string;
  description: string;
  /** The options that apply, besides `--workspace`. */
  options: (keyof MemoryOptions)[];
  /** Whether the handler connects to the team's database itself. */
  isTeamAction?: true;
  handler(memory: MemoryService, args: string[], options: MemoryOptions): void | Promise<void>;
}

const LIST_ACTION: MemoryAction = {
  name: 'list',
  description: 'List the namespaces, or with -n the entries of one',
  options: ['namespace', 'limit', 'json'],
  handler: (memory, _args, options) =>
    options.namespace === undefined ? listNamespaces(memory, options) : listEntries(memory, options.namespace, options),
};

const ACTIONS: MemoryAction[] = [
  LIST_ACTION,
  {
    name: 'get',
    alias: 'retrieve',
    arguments: '<key>',
    description: 'Print a value',
    options: ['namespace', 'json'],
    handler: printEntry,
  },
  {
    name: 'add',
    alias: 'store',
    arguments: '<key> [value]',
    usageNote: ', with quotes around a value of several words',
    description: 'Store a value, read from stdin if it is omitted',
    options: ['namespace', 'ttl', 'pin', 'source'],
    handler: addEntry,
  },
  {
    name: 'pin',
    arguments: '<key>',
    description: 'Give an entry to every new conversation',
    options: ['namespace'],
    handler: (memory, [key = ''], options) => updateEntry(memory, key, options, { isPinned: true }, 'Pinned'),
  },
  {
    name: 'unpin',
    arguments: '<key>',
    description: 'Remove the pin of an entry',
    options: ['namespace'],
    handler: (memory, [key = ''], options) => updateEntry(memory, key, options, { isPinned: false }, 'Unpinned'),
  },
  {
    name: 'expire',
    arguments: '<key>',
    description: 'Set the expiry of an entry to --ttl, or without that option remove it',
    options: ['namespace', 'ttl'],
    handler(memory, [key = ''], options) {
      const verb = options.ttl ? 'Set the expiry of' : 'Removed the expiry of';
      updateEntry(memory, key, options, { expiresAt: computeExpiryTime(Date.now(), options.ttl) }, verb);
    },
  },
  {
    name: 'search',
    alias: 'query',
    arguments: '<words...>',
    description: 'Ranked search. A single word containing * matches keys',
    options: ['namespace', 'limit', 'json'],
    handler: searchEntries,
  },
  {
    name: 'delete',
    arguments: '[keys...]',
    description: 'Delete entries, after confirmation',
    options: ['namespace', 'all', 'yes'],
    handler: deleteEntries,
  },
  {
    name: 'purge',
    arguments: '[keys...]',
    description: 'Erase entries and their history from the disk, after confirmation',
    options: ['namespace', 'all', 'history', 'yes'],
    handler: purgeEntries,
  },
  {
    name: 'history',
    arguments: '[key]',
    description: 'List what was overwritten or deleted in the last week',
    options: ['namespace', 'limit', 'bulk', 'json'],
    handler: listChanges,
  },
  {
    name: 'undo',
    arguments: '[key]',
    description: "Revert an entry's last change, or without a key the last import or deletion",
    options: ['namespace', 'change'],
    handler: undoChange,
  },
  {
    name: 'export',
    arguments: '[file]',
    description: 'Write JSON, to stdout if no file is given',
    options: ['namespace'],
    handler: exportEntries,
  },
  {
    name: 'import',
    arguments: '[file]',
    description: "Atomically import an export, claude-flow's memory-store.json, or Claude Code's memory",
    options: ['overwrite', 'claudeCode'],
    handler: importEntries,
  },
  {
    name: 'recover',
    arguments: '[old-directory]',
    description: 'Recover the memory from before the project was moved or renamed',
    options: [],
    handler: recoverEntries,
  },
  {
    name: 'embed',
    description: 'Index every entry for semantic search now',
    options: [],
    handler: embedEntries,
  },
  {
    name: 'sync',
    description: "Synchronize the team/ namespaces with the team's database, and print the state",
    options: ['json'],
    isTeamAction: true,
    handler: synchronizeEntries,
  },
  {
    name: 'share',
    description: 'Upload the team/ entries from before the database was set, after confirmation',
    options: ['namespace', 'yes'],
    isTeamAction: true,
    handler: shareEntries,
  },
];

export async function runMemoryCommand(argv: string[]): Promise<number> {
  await createMemoryCommand().parseAsync(argv, { from: 'user' });
  return 0;
}

/** The options belong to the parent command, so that they may come before or after the action's name. */
function createMemoryCommand(): Command {
  const command = createCommand('roundhouse memory')
    .usage('[command] [options]')
    .description("List, search, edit, export and import the project's memory.")
    .option('-n, --namespace <name>', 'Default: "default" for one key, every namespace otherwise')
    .option('--limit <count>', 'The maximum rows, for list, search and history', createPositiveIntegerParser('--limit'))
    .option('--json', 'Print JSON, for list, get, search, history and sync')
    .option(
      '--ttl <seconds>',
      'For add and expire: the time until the entry expires',
      createPositiveIntegerParser('--ttl'),
    )
    .option('--pin', 'For add: give the entry to every new conversation')
    .option(
      '--source <path[:line[-line]]>',
      'For add, repeatable: the entry is stale once these lines change',
      collectOptionValues,
    )
    .option('--claude-code', "For import: Claude Code's memory files of this project, instead of a file")
    .option('--overwrite', 'For import: also replace entries that are newer than those in the file')
    .option('--bulk', 'For history: list imports and deletions, each of which is undone as a whole')
    .option('--history', 'For purge: only deleted, overwritten and expired values')
    .option('--change <id>', 'For undo: the change with this id in history', createPositiveIntegerParser('--change'))
    .option('--all', 'For delete and purge: the whole namespace')
    .option('-y, --yes', 'For delete, purge and share: skip the confirmation')
    .option('--workspace <directory>', 'The project (default: the current directory)')
    .configureHelp({ showGlobalOptions: true })
    .addHelpText('after', '\nPut -- before a key or value that starts with a dash.');
  for (const action of ACTIONS) {
    const subcommand = command
      .command(`${action.name} ${action.arguments ?? ''}`.trim())
      .description(action.description);
    if (action.alias) subcommand.alias(action.alias);
    if (action.usageNote) subcommand.usage(subcommand.usage() + action.usageNote);
    subcommand.action(() => runAction(action, subcommand.args, command));
  }
  return command.allowExcessArguments().action(() => {
    const [unknownName] = command.args;
    if (unknownName === undefined) return runAction(LIST_ACTION, [], command);
    throw createUsageError(
      `Unknown action "${unknownName}". Choose from: ${ACTIONS.map(({ name }) => name).join(', ')}.`,
    );
  });
}

function createPositiveIntegerParser(flag: string): (text: string) => number {
  return (text) => {
    if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
    throw createUsageError(`${flag} takes a whole number above 0, not "${text}".`);
  };
}

/** An action on one local namespace never waits for the database. */
function needsTeamSync(action: MemoryAction, args: string[], options: MemoryOptions): boolean {
  if (action.isTeamAction || !getDatabaseUrl()) return false;
  // `history KEY` covers every namespace.
  const hasKeys = args.length > 0 && action.arguments?.includes('key') && action.handler !== listChanges;
  const namespace = options.namespace ?? (hasKeys || options.all ? DEFAULT_NAMESPACE : undefined);
  return namespace === undefined || isTeamNamespace(namespace);
}

async function runAction(action: MemoryAction, args: string[], command: Command): Promise<void> {
  const options = command.opts<MemoryOptions>();
  const unsupportedOption = command.options.find(
    (option) => option.attributeName() in options && !['workspace', ...action.options].includes(option.attributeName()),
  );
  if (unsupportedOption) throw createUsageError(`${unsupportedOption.long} does not apply to "memory ${action.name}".`);
  const memory = new MemoryService(findProject(path.resolve(options.workspace ?? '.')));
  try {
    const runHandler = (): void | Promise<void> => action.handler(memory, args, options);
    await (needsTeamSync(action, args, options) ? runWithTeamSync(memory, runHandler) : runHandler());
  } finally {
    memory.close();
  }
}
