// Dispatches the command line to a subcommand or to the default task command, and maps errors to exit codes.

import { setDatabaseUrl, takeDatabaseUrlFromEnvironment } from '../config/database.ts';
import { getErrorCode, getErrorStack } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { SUBCOMMANDS } from './subcommands.ts';
import { formatCliError, handleOutputErrors } from './terminal.ts';

/** Resolves to the exit code. */
export async function main(argv: string[]): Promise<number> {
  handleOutputErrors();
  setDatabaseUrl(takeDatabaseUrlFromEnvironment());
  try {
    return await dispatchCommand(argv);
  } catch (error) {
    log.debug('Command failed', { stack: getErrorStack(error) });
    process.stderr.write(`roundhouse: ${formatCliError(error)}\n`);
    return getErrorCode(error) === 'usage' ? 2 : 1;
  }
}

async function dispatchCommand(argv: string[]): Promise<number> {
  const [name, ...args] = argv;
  if (name === 'help') return dispatchCommand([...args.slice(0, 1), '--help']);
  if (name === undefined || name.startsWith('-')) return (await import('./commands/task.ts')).runTaskCommand(argv);
  const subcommand = SUBCOMMANDS.find((candidate) => candidate.name === name);
  if (subcommand) return (await subcommand.load())(args);
  const knownNames = SUBCOMMANDS.map((candidate) => candidate.name);
  throw (await import('./options.ts')).createUnknownCommandError('command', name, knownNames);
}
