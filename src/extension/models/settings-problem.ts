// The picker's row for an invalid configuration. It opens the settings file that causes it.
import * as vscode from 'vscode';
import { getSettingsPath, loadSettings, type Settings } from '../../config/settings.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { showError } from '../common/notifications.ts';
import { readEditorSettings, readUserSetting } from '../common/settings.ts';
import type { SetupItem } from './escalation-picker.ts';

export function createProblemItem(error: unknown): SetupItem {
  return {
    label: '$(warning) Correct the settings…',
    detail: getErrorMessage(error),
    alwaysShow: true,
    async applySetup() {
      if (isCausedBySettingsFile()) await vscode.window.showTextDocument(vscode.Uri.file(getSettingsPath()));
      else await vscode.commands.executeCommand('workbench.action.openSettingsJson');
      // The row may have truncated the message.
      showError(error);
    },
  };
}

/** Whether the data directory's `settings.json` is invalid, or supplies `provider` while all settings are valid. */
function isCausedBySettingsFile(): boolean {
  const fileSettings = tryReadSettings(loadSettings);
  if (!fileSettings) return true;
  const editorProvider = readUserSetting('provider');
  return editorProvider === undefined && Boolean(tryReadSettings(readEditorSettings)?.provider);
}

function tryReadSettings(readSettings: () => Settings): Settings | undefined {
  try {
    return readSettings();
  } catch {
    return undefined;
  }
}
