// The options, tables and errors that the actions of `roundhouse memory` share.

import type { EntryAddress } from '../../memory/entry.ts';
import { formatEntryAddress, formatSingleLine } from '../../memory/format.ts';
import { createUsageError, RoundhouseError } from '../../util/errors.ts';
import { alignColumns } from '../../util/text.ts';
import { promptConfirmation } from '../prompt.ts';
import { printJson } from '../terminal.ts';

export interface MemoryOptions {
  namespace?: string;
  workspace?: string;
  ttl?: number;
  limit?: number;
  change?: number;
  pin?: boolean;
  source?: string[];
  overwrite?: boolean;
  claudeCode?: boolean;
  bulk?: boolean;
  history?: boolean;
  all?: boolean;
  yes?: boolean;
  json?: boolean;
}

export const DEFAULT_ROW_LIMIT = 100;

/** Prints `items` as JSON or as a table. An empty table prints `emptyMessage` on stderr. */
export function printList<Item>(
  { json }: MemoryOptions,
  items: Item[],
  getCells: (item: Item) => string[],
  emptyMessage: string,
): void {
  if (json) printJson(items);
  else if (items.length === 0) console.error(emptyMessage);
  else console.log(alignColumns(items.map((item) => getCells(item).map((cell) => formatSingleLine(cell)))));
}

export async function requireConfirmation(
  question: string,
  { yes }: MemoryOptions,
  declinedMessage = 'Nothing was deleted.',
): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw createUsageError(`${question} There is no terminal to prompt on, so add --yes.`);
  if (!(await promptConfirmation(question))) throw new RoundhouseError('declined', declinedMessage);
}

export const printLimitNotice = (limit: number): void =>
  console.error(`These are the first ${limit}. Raise --limit for more.`);

export const createNotFoundError = (message: string): RoundhouseError => new RoundhouseError('not_found', message);

export const createMissingEntryError = (address: EntryAddress): RoundhouseError =>
  createNotFoundError(`There is no entry ${formatEntryAddress(address)}.`);
