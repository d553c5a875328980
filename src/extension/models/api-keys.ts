// Prompts for API keys, tests them against their provider, and stores or removes them.

import * as vscode from 'vscode';
import type { ApiKeys, Provider } from '../../config/providers.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import type { WindowContext } from '../common/feature.ts';
import { promptForValidInput } from '../common/input-box.ts';
import { showConfirmation, showInformation, showWarning } from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import type { ModelSelectionStore } from './selection-store.ts';

export async function setApiKey(context: WindowContext, store: ModelSelectionStore): Promise<void> {
  const { providers, selection } = await store.resolve();
  const candidates = providers
    .filter(({ keyVariables }) => keyVariables.length > 0)
    .sort((a, b) => Number(b.id === selection.provider) - Number(a.id === selection.provider));
  const provider = await pickKeyProvider(candidates, await store.getStoredKeys(), 'Set API Key');
  if (provider && (await promptForApiKey(context, store, provider))) {
    showConfirmation(`The ${provider.label} key is saved`);
  }
}

export async function removeApiKey(store: ModelSelectionStore): Promise<void> {
  const { providers } = await store.resolve();
  const storedKeys = await store.getStoredKeys();
  const candidates = providers.filter(({ id }) => storedKeys[id]);
  if (candidates.length === 0) return showInformation('No key is stored in the editor.');
  const provider = await pickKeyProvider(candidates, storedKeys, 'Remove API Key');
  if (!provider) return;
  await store.deleteKey(provider.id);
  showConfirmation(`The ${provider.label} key is removed`);
}

/** Prompts until `provider` accepts a key, and stores that key. Returns false if the user cancels. */
export async function promptForApiKey(
  context: WindowContext,
  store: ModelSelectionStore,
  provider: Provider,
): Promise<boolean> {
  const keyPageLink = provider.keyPageUrl ? `[Get a key](${provider.keyPageUrl}). ` : '';
  const options = {
    title: `${provider.label} API key`,
    prompt: `${keyPageLink}It is kept in the editor's secret storage, and sent only to ${provider.label}.`,
    placeholder: provider.keyVariables[0],
    password: true,
  };
  const apiKey = await promptForValidInput(
    options,
    (input) => validateKeyFormat(input) ?? validateApiKey(context, provider, input),
  );
  if (apiKey) await store.storeKey(provider.id, apiKey);
  return apiKey !== undefined;
}

export function validateKeyFormat(apiKey: string): string | undefined {
  if (apiKey === '') return 'Paste the key, or press Escape to cancel.';
  if (/^(export )?[A-Z\d_]+_(KEY|TOKEN)=.|^(["']).*\3$/.test(apiKey))
    return 'Paste only the key, without a variable name or quotes.';
  if (/^[!-~]+$/.test(apiKey)) return undefined;
  return 'An API key contains only printable ASCII characters, with no spaces. Paste it again.';
}

/** Returns an error message if `apiKey` is rejected. If `provider` is unreachable, the key is accepted. */
async function validateApiKey(context: WindowContext, provider: Provider, apiKey: string): Promise<string | undefined> {
  try {
    await context.listModels(provider.id, apiKey);
  } catch (error) {
    if (getErrorCode(error) === 'authentication_error')
      return `${provider.label} rejected this key. Check it and try again.`;
    showWarning(`The key is saved, but could not be tested. ${getErrorMessage(error)}`, [ACTION_COMMANDS.runDoctor]);
  }
  return undefined;
}

async function pickKeyProvider(
  providers: Provider[],
  storedKeys: ApiKeys,
  title: string,
): Promise<Provider | undefined> {
  const items = providers.map((provider) => ({
    label: provider.label,
    description: storedKeys[provider.id] ? 'key saved' : undefined,
    provider,
  }));
  return (await vscode.window.showQuickPick(items, { title, placeHolder: 'Provider' }))?.provider;
}
