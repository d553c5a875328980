// The setup prompts that precede a run.
import { isApproval } from '../../agent/approval-decision.ts';
import {
  assertProviderConfigured,
  createMissingKeyError,
  findProvider,
  formatModelRef,
  hasRequiredKey,
  splitModelRef,
} from '../../config/providers.ts';
import type { PrepareRunOptions, WindowContext } from '../common/feature.ts';
import type { ConfirmationPrompt } from '../common/notifications.ts';
import { markProviderInUse } from '../common/providers-in-use.ts';
import { promptForApiKey } from './api-keys.ts';
import { pickProviderAndModel } from './model-picker.ts';
import type { ModelSelectionStore } from './selection-store.ts';

/** The `.env` prompts that the user declined, so that this window does not repeat them. */
const declinedDotenvPrompts = new Set<string>();

/** Prompts for a missing provider, API key or local model download. Returns false if the user declines. */
export async function ensureModelReady(
  context: WindowContext,
  store: ModelSelectionStore,
  { model, signal = new AbortController().signal, requestApproval = context.requestApproval }: PrepareRunOptions,
): Promise<boolean> {
  // These questions follow a message, when the user may still be typing, so a modal dialog could take a key as its answer.
  const confirmInPanel: ConfirmationPrompt = async (title, confirmLabel, detail) =>
    isApproval(await requestApproval({ kind: 'repository', title, detail, confirmLabel }, signal));
  if (model) markProviderInUse(splitModelRef(model).provider);
  const { isConfigured, selectionError } = await store.resolve((file, names) =>
    confirmDotenv(confirmInPanel, file, names, signal),
  );
  if (signal.aborted) return false;
  const needsPick = selectionError !== undefined || (!model && !isConfigured);
  if (needsPick && !(await pickProviderAndModel(context, store))) return false;
  const { providers, keys, selection } = await store.resolve();
  const target = model ? splitModelRef(model) : selection;
  assertProviderConfigured(providers, formatModelRef(target));
  const provider = findProvider(providers, target.provider);
  if (!hasRequiredKey(provider, keys) && !(await promptForApiKey(context, store, provider)))
    throw createMissingKeyError(provider);
  if (provider.protocol !== 'onnx') return true;
  return (await import('./local-models.ts')).ensureChatModelInstalled(store, target.model, confirmInPanel);
}

async function confirmDotenv(
  confirm: ConfirmationPrompt,
  file: string,
  variableNames: string[],
  signal: AbortSignal,
): Promise<boolean> {
  const detail = `${file} sets ${variableNames.join(', ')}. Your code is sent to the account that owns a key, so use it only if it is yours.`;
  if (declinedDotenvPrompts.has(detail)) return false;
  const isConfirmed = await confirm("Use the keys and provider in this project's .env file?", 'Use .env', detail);
  if (!isConfirmed && !signal.aborted) declinedDotenvPrompts.add(detail);
  return isConfirmed;
}
