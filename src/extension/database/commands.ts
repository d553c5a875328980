// Prompts for the team database's URL, tests it, and stores or removes it.

import { DATABASE_URL_VARIABLE } from '../../config/database.ts';
import { checkDatabase } from '../../doctor/database-check.ts';
import type { CheckResult } from '../../doctor/finding.ts';
import { promptForValidInput } from '../common/input-box.ts';
import { showInformation, showWarning } from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import type { DatabaseUrlStore } from './url-store.ts';

const INPUT_OPTIONS = {
  title: 'Team Database URL',
  prompt: "It is kept in the editor's secret storage, and applies to every window.",
  placeholder: 'postgres://USER:PASSWORD@HOST/DATABASE',
  password: true,
};

/** A URL whose server is unreachable is stored with a warning, since the user may be offline. */
export async function promptForDatabaseUrl(store: DatabaseUrlStore): Promise<void> {
  let result: CheckResult | undefined;
  const url = await promptForValidInput(INPUT_OPTIONS, async (input) => {
    result = await checkDatabase(input);
    return result.status === 'ok' || result.code === 'database_unreachable' ? undefined : result.detail;
  });
  if (!url || !result) return;
  await store.storeUrl(url);
  if (result.status === 'ok') showInformation(result.detail);
  else showWarning(`The URL is saved, but could not be tested. ${result.detail}`, [ACTION_COMMANDS.setDatabaseUrl]);
}

export async function removeDatabaseUrl(store: DatabaseUrlStore): Promise<void> {
  const outcome = (await store.hasStoredUrl())
    ? 'The team database URL is removed.'
    : 'No team database URL is stored in the editor.';
  await store.storeUrl(undefined);
  const consequence = store.environmentUrl
    ? `${DATABASE_URL_VARIABLE} in the editor's environment still applies.`
    : 'Team entries stay on this machine. Changes to them are sent if you set the same database again.';
  showInformation(`${outcome} ${consequence}`);
}
