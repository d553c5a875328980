import * as vscode from 'vscode';
import { addProviderEntries } from '../../config/model-selection.ts';
import { loadSettings, type Settings, settingsSchema } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { findSimilarName } from '../../util/spelling.ts';
import { listProvidersInUse } from './providers-in-use.ts';

/** Returns the user-level value of `roundhouse.NAME`, unvalidated. Workspace-level values are untrusted input. */
export const readUserSetting = (name: string): unknown =>
  vscode.workspace.getConfiguration('roundhouse').inspect(name)?.globalValue;

/** Validates the user-level settings, and merges them with those of the data directory. */
export function readEditorSettings(): Settings {
  rejectMisspelledSettings();
  const entries = Object.keys(settingsSchema.shape).map((name) => [name, readUserSetting(name)]);
  const settings = loadSettings(Object.fromEntries(entries.filter(([, value]) => value !== undefined)));
  return addProviderEntries(settings, listProvidersInUse());
}

export function updateUserSetting(name: keyof Settings, value: unknown): Thenable<void> {
  return vscode.workspace.getConfiguration('roundhouse').update(name, value, vscode.ConfigurationTarget.Global);
}

/** VS Code ignores an unknown setting, so a misspelled cap or mode would not apply. */
function rejectMisspelledSettings(): void {
  const knownNames = Object.keys(settingsSchema.shape);
  for (const name of Object.keys(
    vscode.workspace.getConfiguration().inspect<object>('roundhouse')?.globalValue ?? {},
  )) {
    const similarName = knownNames.includes(name) ? undefined : findSimilarName(name, knownNames);
    if (!similarName) continue;
    throw new RoundhouseError(
      'invalid_settings',
      `roundhouse.${name} is not a setting. Use roundhouse.${similarName}.`,
    );
  }
}
