// Notifications and confirmation dialogs that are safe to use with untrusted text.
import * as vscode from 'vscode';
import { getErrorCode, getErrorMessage, getErrorStack } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { ACTION_COMMANDS, listNotificationRemediations } from './remediations.ts';

type RetryCommand = Omit<vscode.Command, 'title'>;

const CONFIRMATION_DURATION_MS = 5000;

/** Notifications and prompts render `[label](command:…)` as a clickable link, so untrusted text must be escaped. */
export function escapeMarkdownLinks(text: string): string {
  return text.replaceAll('](', ']\u200b(');
}

export function showInformation(message: string): void {
  void vscode.window.showInformationMessage(escapeMarkdownLinks(message));
}

/** Confirms in the status bar that a command succeeded, where nothing else shows its effect. */
export function showConfirmation(message: string): void {
  vscode.window.setStatusBarMessage(`$(check) ${message}`, CONFIRMATION_DURATION_MS);
}

export function showWarning(message: string, buttons: vscode.Command[] = [ACTION_COMMANDS.showLog]): void {
  void vscode.window.showWarningMessage(escapeMarkdownLinks(message), ...buttons).then(runButtonCommand);
}

export type ConfirmationPrompt = (question: string, confirmLabel: string, detail: string) => Promise<boolean>;

/**
 * Shows a modal warning, and returns true if the user clicks the button `confirmLabel`. It takes the keyboard focus, so
 * use it only as the immediate response to a command.
 */
export async function confirmInDialog(question: string, confirmLabel: string, detail?: string): Promise<boolean> {
  return (await vscode.window.showWarningMessage(question, { modal: true, detail }, confirmLabel)) === confirmLabel;
}

/**
 * Logs `error` and shows it in a notification, with the buttons for its code. `retry` is the command that failed.
 * Cancellations are ignored.
 */
function showErrorWithRetry(error: unknown, retry?: RetryCommand): void {
  if (error instanceof vscode.CancellationError) return;
  log.error(getErrorMessage(error));
  log.debug('Stack', { stack: getErrorStack(error) });
  const buttons = listNotificationRemediations(getErrorCode(error), retry);
  void vscode.window.showErrorMessage(escapeMarkdownLinks(getErrorMessage(error)), ...buttons).then(runButtonCommand);
}

export const showError = (error: unknown): void => showErrorWithRetry(error);

/** A tree's message cannot have a button, so each new error also gets a notification. */
export function showTreeError(treeView: Pick<vscode.TreeView<unknown>, 'message'>, error: unknown): void {
  if (treeView.message !== getErrorMessage(error)) showError(error);
  treeView.message = getErrorMessage(error);
}

export const runCommand = ({ command, arguments: args = [] }: vscode.Command): Thenable<unknown> =>
  vscode.commands.executeCommand(command, ...args);

function runButtonCommand(button: vscode.Command | undefined): void {
  if (button) void runCommand(button);
}

/** Returns the result of `action`. If it throws, shows the error and returns undefined. */
export async function runWithErrorNotification(action: () => unknown, retry?: RetryCommand): Promise<unknown> {
  try {
    return await action();
  } catch (error) {
    showErrorWithRetry(error, retry);
    return undefined;
  }
}
