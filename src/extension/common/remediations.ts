// The remediation buttons of an error, by its code. Notifications and the transcript share them.
import type * as vscode from 'vscode';
import type { CommandAction, Remediation } from '../../webview/protocol.ts';
import { WORKSPACE_ERRORS } from './workspace-folders.ts';

const CLAUDE_CODE_SETUP_URL = 'https://code.claude.com/docs/en/setup';
const CODEX_SETUP_URL = 'https://developers.openai.com/codex';
const GIT_DOWNLOAD_URL = 'https://git-scm.com/downloads';

/** A notification shows `title`, and a page shows `label`. */
export const ACTION_COMMANDS: Record<CommandAction, vscode.Command & { label: string }> = {
  chooseModel: { label: 'Choose a model', title: 'Choose Model', command: 'roundhouse.chooseModel' },
  setKey: { label: 'Set API key', title: 'Set API Key', command: 'roundhouse.setKey' },
  setDatabaseUrl: { label: 'Set database URL', title: 'Set Database URL', command: 'roundhouse.setDatabaseUrl' },
  pullModel: { label: 'Download a model', title: 'Download Model', command: 'roundhouse.pullModel' },
  setVerifyCommand: {
    label: 'Set verify command',
    title: 'Set Verify Command',
    command: 'roundhouse.setVerifyCommand',
  },
  raiseDailyCap: { label: "Raise today's cap", title: "Raise Today's Cap", command: 'roundhouse.raiseDailyCap' },
  showUsage: { label: 'Show usage', title: 'Show Usage', command: 'roundhouse.showUsage' },
  showLog: { label: 'Show log', title: 'Show Log', command: 'roundhouse.showLog' },
  runDoctor: { label: 'Check setup', title: 'Check Setup', command: 'roundhouse.doctor' },
  runAgent: { label: 'Run agent', title: 'Run Agent', command: 'roundhouse.runAgent' },
  stop: { label: 'Stop', title: 'Stop the Agent', command: 'roundhouse.stop' },
  newConversation: { label: 'New conversation', title: 'New Conversation', command: 'roundhouse.newConversation' },
  importClaudeCodeMemory: { label: 'Import', title: 'Import', command: 'roundhouse.importClaudeCodeMemory' },
  showSwarms: { label: 'Show swarms', title: 'Show Swarms', command: 'roundhouse.swarm.focus' },
  findFile: { label: 'Go to file', title: 'Go to File', command: 'workbench.action.quickOpen' },
  openSettings: {
    label: 'Open settings',
    title: 'Open Settings',
    command: 'workbench.action.openSettings',
    arguments: ['roundhouse.'],
  },
  openCapSettings: {
    label: 'Change the caps',
    title: 'Change Caps',
    command: 'workbench.action.openSettings',
    arguments: ['roundhouse.maxCost'],
  },
  openFolder: { label: 'Open folder', ...WORKSPACE_ERRORS.no_folder.remediation },
  manageTrust: { label: 'Manage trust', ...WORKSPACE_ERRORS.untrusted.remediation },
  updateExtension: {
    label: 'Check for updates',
    title: 'Check for Updates',
    command: 'workbench.extensions.action.checkForUpdates',
  },
  getGit: { label: 'Get git', title: 'Get Git', command: 'vscode.open', arguments: [GIT_DOWNLOAD_URL] },
  getClaudeCode: {
    label: 'Get Claude Code',
    title: 'Get Claude Code',
    command: 'vscode.open',
    arguments: [CLAUDE_CODE_SETUP_URL],
  },
  getCodex: { label: 'Get Codex', title: 'Get Codex', command: 'vscode.open', arguments: [CODEX_SETUP_URL] },
};

/** `retry` repeats the failed operation. `continue` is the same for a turn that reached a limit. */
type RemediationId = CommandAction | 'retry' | 'continue';

const REMEDIATIONS_BY_ERROR_CODE: Record<string, RemediationId[]> = {
  no_folder: ['openFolder'],
  untrusted: ['manageTrust'],
  invalid_settings: ['openSettings', 'retry'],
  no_selection: ['runAgent'],
  file_not_found: ['findFile'],
  agent_running: ['stop'],
  conversation_busy: ['newConversation'],
  conversation_damaged: ['newConversation'],
  context_overflow: ['chooseModel', 'newConversation'],

  missing_key: ['setKey', 'retry'],
  authentication_error: ['setKey', 'retry'],
  permission_error: ['setKey', 'chooseModel'],
  provider_missing: ['chooseModel', 'openSettings'],
  not_found_error: ['chooseModel', 'retry'],
  billing_error: ['chooseModel', 'retry'],
  rate_limit_error: ['retry', 'chooseModel'],
  overloaded_error: ['retry', 'chooseModel'],
  refusal: ['chooseModel', 'newConversation'],
  unreachable: ['retry', 'openSettings'],

  model_not_downloaded: ['pullModel', 'chooseModel', 'retry'],
  model_unavailable: ['retry', 'chooseModel'],
  hub_unreachable: ['retry', 'chooseModel'],
  download_failed: ['retry', 'chooseModel'],
  invalid_model: ['chooseModel'],
  no_runtime: ['chooseModel'],
  out_of_memory: ['chooseModel', 'retry'],

  run_cap_reached: ['continue', 'openCapSettings'],
  daily_cap_reached: ['raiseDailyCap', 'continue', 'showUsage'],
  no_daily_cap: ['openCapSettings'],
  step_limit: ['continue', 'openSettings'],
  verify_failed: ['continue', 'chooseModel', 'setVerifyCommand'],
  verify_not_run: ['continue', 'setVerifyCommand'],

  database_not_configured: ['setDatabaseUrl'],
  database_url_invalid: ['setDatabaseUrl'],
  database_unreachable: ['retry', 'setDatabaseUrl'],
  database_authentication_failed: ['setDatabaseUrl'],
  database_missing: ['setDatabaseUrl'],
  database_privilege_missing: ['retry', 'setDatabaseUrl'],
  database_tls_failed: ['setDatabaseUrl'],

  git_missing: ['getGit'],
  git_too_old: ['getGit'],
  claude_not_installed: ['getClaudeCode', 'retry'],
  codex_not_installed: ['getCodex', 'retry'],
  store_too_new: ['updateExtension'],
  store_damaged: ['runDoctor'],
  store_read_only: ['retry', 'runDoctor'],
  swarm_failed: ['showSwarms', 'retry'],
  task_busy: ['showSwarms'],
  unknown_task: ['showSwarms'],
  already_settled: ['showSwarms'],
  cannot_resume: ['showSwarms'],
  not_draft: ['showSwarms'],
  branch_missing: ['showSwarms'],
};

const findRemediationIds = (code = ''): RemediationId[] | undefined =>
  Object.hasOwn(REMEDIATIONS_BY_ERROR_CODE, code) ? REMEDIATIONS_BY_ERROR_CODE[code] : undefined;

export const createRemediation = (id: RemediationId): Remediation =>
  id === 'retry' || id === 'continue'
    ? { label: id === 'retry' ? 'Try again' : 'Continue', action: 'continue' }
    : { label: ACTION_COMMANDS[id].label, action: id };

/** Returns the buttons of a turn that failed with `code`, or that reached a limit. */
export function listTurnRemediations(code: string | undefined, isLimit: boolean): Remediation[] {
  // The message itself is invalid, so only editing it helps.
  if (code === 'usage') return [];
  return (findRemediationIds(code) ?? (isLimit ? ['continue'] : ['retry', 'showLog'])).map(createRemediation);
}

/** Returns at least one action for a page that has its own button to retry. */
export function listCommandActions(code: string | undefined): CommandAction[] {
  const actions = (findRemediationIds(code) ?? []).filter((id) => id !== 'retry' && id !== 'continue');
  return actions.length > 0 ? actions : ['showLog'];
}

/** Returns at least one button for a notification. `retry` is the command that failed, if it can be repeated. */
export function listNotificationRemediations(
  code: string | undefined,
  retry?: Omit<vscode.Command, 'title'>,
): vscode.Command[] {
  const commands = (findRemediationIds(code) ?? ['retry', 'showLog']).flatMap((id): vscode.Command[] => {
    if (id !== 'retry' && id !== 'continue') return [ACTION_COMMANDS[id]];
    return retry ? [{ ...retry, title: 'Try Again' }] : [];
  });
  return commands.length > 0 ? commands : [ACTION_COMMANDS.showLog];
}
