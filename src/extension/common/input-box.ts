// Input boxes that accept only valid input.
import * as vscode from 'vscode';
import { getErrorMessage } from '../../util/errors.ts';
import { escapeMarkdownLinks } from './notifications.ts';

/**
 * Prompts until `validate` returns no error message for the trimmed input. It runs only on Enter, so it may send
 * requests. Returns undefined if the user cancels.
 */
export function promptForValidInput(
  options: Partial<Pick<vscode.InputBox, 'title' | 'prompt' | 'placeholder' | 'password' | 'value'>>,
  validate: (input: string) => Promise<string | undefined> | string | undefined,
): Promise<string | undefined> {
  const inputBox = Object.assign(vscode.window.createInputBox(), { ...options, ignoreFocusOut: true });
  const { promise, resolve } = Promise.withResolvers<string | undefined>();
  inputBox.onDidHide(() => resolve(undefined));
  inputBox.onDidChangeValue(() => {
    inputBox.validationMessage = undefined;
  });
  inputBox.onDidAccept(async () => {
    if (inputBox.busy) return;
    const input = inputBox.value.trim();
    inputBox.busy = true;
    const errorMessage = await validate(input);
    Object.assign(inputBox, { busy: false, validationMessage: errorMessage && escapeMarkdownLinks(errorMessage) });
    if (!errorMessage) resolve(input);
  });
  inputBox.show();
  return promise.finally(() => inputBox.dispose());
}

/**
 * Returns the trimmed input. `validate` runs on each keystroke. While it throws, its message is shown and the input
 * is not accepted.
 */
export async function promptWithLiveValidation(
  options: vscode.InputBoxOptions,
  validate: (text: string) => unknown,
): Promise<string | undefined> {
  function validateInput(text: string): string | undefined {
    try {
      validate(text.trim());
      return undefined;
    } catch (error) {
      return escapeMarkdownLinks(getErrorMessage(error));
    }
  }
  return (await vscode.window.showInputBox({ ignoreFocusOut: true, ...options, validateInput }))?.trim();
}
