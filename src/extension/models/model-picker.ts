// The status bar's picker: it leads from a provider, through its URL, key or download, to a model.

import * as vscode from 'vscode';
import {
  findProvider,
  formatModelRef,
  hasRequiredKey,
  isBuiltInProvider,
  listProviders,
  type ModelRef,
  type Provider,
  splitModelRef,
} from '../../config/providers.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { getActiveModel } from '../common/active-model.ts';
import type { WindowContext } from '../common/feature.ts';
import { markProviderInUse } from '../common/providers-in-use.ts';
import { hasWorkspaceFolder } from '../common/workspace-folders.ts';
import { promptForApiKey } from './api-keys.ts';
import { createEffortItem } from './effort-picker.ts';
import { createSetupItems, type SetupItem } from './escalation-picker.ts';
import type { ResolvedModelConfig } from './model-config.ts';
import { type ModelItem, pickModel } from './model-list-picker.ts';
import { createProviderItems } from './provider-items.ts';
import type { ModelSelectionStore } from './selection-store.ts';
import { addServer, promptForProviderUrl, saveDefaultModel } from './server-setup.ts';
import { createProblemItem } from './settings-problem.ts';

type PickerItem = SetupItem & { provider?: Provider; pendingDetail?: Promise<string> };

interface ProviderPromptOptions {
  title: string;
  placeholder: string;
  setupItems?: SetupItem[];
}

const TITLE = 'Roundhouse: choose a provider';
const ADD_SERVER_ITEM: PickerItem = {
  label: '$(add) Add a server…',
  description: 'any compatible server or gateway',
  alwaysShow: true,
};

/**
 * Prompts for a provider, whatever it lacks, and a model. The first list also sets the effort, verification and
 * escalation. Returns false unless a model was selected.
 */
export async function pickProviderAndModel(context: WindowContext, store: ModelSelectionStore): Promise<boolean> {
  let config: ResolvedModelConfig;
  try {
    config = await store.resolve();
  } catch (error) {
    await showInvalidSettings(error);
    return false;
  }
  const currentModel = getCurrentModel(config);
  const setupItems = [
    ...(currentModel ? [createEffortItem(context, currentModel, config.settings.effort)] : []),
    ...createSetupItems(config, (purpose) => pickModelForPurpose(context, store, purpose)),
  ];
  const placeholder = hasWorkspaceFolder()
    ? 'Applies to this workspace and its current conversation'
    : 'Applies to every workspace that has not chosen a model';
  const modelRef = await promptForModel(context, store, { title: TITLE, placeholder, setupItems });
  if (modelRef) await store.setModel(modelRef.provider, modelRef.model);
  return modelRef !== undefined;
}

/** Returns `PROVIDER:MODEL`, or undefined if the user cancels. The selection does not change. */
export async function pickModelForPurpose(
  context: WindowContext,
  store: ModelSelectionStore,
  purpose: string,
): Promise<string | undefined> {
  const placeholder = 'Your code may be sent to it, in every project';
  const modelRef = await promptForModel(context, store, { title: `${purpose}: choose a provider`, placeholder });
  if (modelRef) markProviderInUse(modelRef.provider);
  return modelRef && formatModelRef(modelRef);
}

/** No provider can be used, because invalid settings may contain its URL or a cap. Every row leads to the cause. */
async function showInvalidSettings(error: unknown): Promise<void> {
  const problemItem = createProblemItem(error);
  const description = 'unavailable until the settings are valid';
  const providerItems = listProviders({ providers: {} }).map(({ label }) => ({ label, description }));
  const picked = await vscode.window.showQuickPick([problemItem, ...providerItems], { title: TITLE });
  if (picked) await problemItem.applySetup?.();
}

/** Returns the model of the next request: the active conversation's, or else the workspace's. */
function getCurrentModel({ isConfigured, selection }: ResolvedModelConfig): ModelRef | undefined {
  const activeModel = getActiveModel();
  if (activeModel) return splitModelRef(activeModel);
  return isConfigured ? selection : undefined;
}

/** Returns undefined if the user cancels, or picks one of `setupItems`, which is then applied. */
async function promptForModel(
  context: WindowContext,
  store: ModelSelectionStore,
  options: ProviderPromptOptions,
): Promise<ModelRef | undefined> {
  const config = await store.resolve();
  const currentModel = getCurrentModel(config);
  const problemItems = config.selectionError ? [createProblemItem(config.selectionError)] : [];
  const picked = await showProviderList(options, async () => {
    const providerItems = await createProviderItems(context, config, currentModel);
    return [
      ...problemItems,
      ...providerItems.filter(({ isSecondary }) => !isSecondary),
      ADD_SERVER_ITEM,
      ...(options.setupItems ?? []),
      { label: 'More providers', kind: vscode.QuickPickItemKind.Separator },
      ...providerItems.filter(({ isSecondary }) => isSecondary),
    ];
  });
  if (picked === ADD_SERVER_ITEM) return addServer(context, store);
  await picked?.applySetup?.();
  if (!picked?.provider) return undefined;
  const { id, protocol } = picked.provider;
  const model = await setUpProvider(context, store, id, currentModel?.provider === id ? currentModel.model : undefined);
  if (!model) return undefined;
  const outcome = protocol === 'onnx' ? await downloadWithRetry(store, model) : 'installed';
  if (outcome === 'chooseAnother') return promptForModel(context, store, options);
  return outcome === 'installed' ? { provider: id, model } : undefined;
}

/** Opens immediately. The rows keep their order once shown, and only their details change. */
async function showProviderList(
  { title, placeholder }: ProviderPromptOptions,
  loadItems: () => Promise<PickerItem[]>,
): Promise<PickerItem | undefined> {
  const quickPick = Object.assign(vscode.window.createQuickPick<PickerItem>(), {
    title,
    placeholder,
    busy: true,
    matchOnDescription: true,
    keepScrollPosition: true,
  });
  const { promise, resolve, reject } = Promise.withResolvers<PickerItem | undefined>();
  quickPick.onDidAccept(() => quickPick.selectedItems[0] && resolve(quickPick.selectedItems[0]));
  quickPick.onDidHide(() => resolve(undefined));
  quickPick.show();
  loadItems().then((items) => {
    // "Add a server…" matches every filter, so it goes last, where Enter does not prefer it to a real match.
    const itemsWhileFiltering = items.toSorted((a, b) => Number(a === ADD_SERVER_ITEM) - Number(b === ADD_SERVER_ITEM));
    const getItems = (): PickerItem[] => (quickPick.value ? itemsWhileFiltering : items);
    Object.assign(quickPick, { items: getItems(), busy: false });
    quickPick.onDidChangeValue(() => {
      if (quickPick.items.at(-1) !== getItems().at(-1)) quickPick.items = getItems();
    });
    for (const item of items) {
      void item.pendingDetail?.then((detail) => {
        item.detail = detail;
        const { activeItems } = quickPick;
        quickPick.items = getItems();
        // It is empty until the editor reports its first active row, and assigning that would leave Enter without a target.
        if (activeItems.length > 0) quickPick.activeItems = activeItems;
      });
    }
  }, reject);
  return promise.finally(() => quickPick.dispose());
}

/** Prompts for the URL and key that the provider `id` lacks, and then for one of its models. */
async function setUpProvider(
  context: WindowContext,
  store: ModelSelectionStore,
  id: string,
  currentModel: string | undefined,
): Promise<string | undefined> {
  const { providers, keys } = await store.resolve();
  const provider = findProvider(providers, id);
  const retrySetup = (): Promise<string | undefined> => setUpProvider(context, store, id, currentModel);
  const changeUrl = async (): Promise<string | undefined> =>
    (await promptForProviderUrl(provider)) ? retrySetup() : undefined;
  const changeKey = async (): Promise<string | undefined> =>
    (await promptForApiKey(context, store, provider)) ? retrySetup() : undefined;
  const usesHttp = provider.protocol !== 'onnx' && provider.protocol !== 'vscode-lm';
  if (usesHttp && !provider.baseUrl) return changeUrl();
  if (!hasRequiredKey(provider, keys)) return changeKey();

  function createErrorItems(error: unknown): ModelItem[] {
    if (getErrorCode(error) === 'authentication_error' && provider.keyVariables.length > 0) {
      return [{ label: '$(key) Enter another key…', action: changeKey }];
    }
    const hasOwnUrl = usesHttp && (provider.isLocal || id === 'azure' || !isBuiltInProvider(id));
    return [
      { label: '$(refresh) Try again', action: retrySetup },
      ...(hasOwnUrl ? [{ label: '$(link) Change the URL…', description: provider.baseUrl, action: changeUrl }] : []),
    ];
  }
  const model = await pickModel(provider, { currentModel, listModels: () => context.listModels(id), createErrorItems });
  // The stored key may select the provider in other workspaces, which then need a default model.
  if (model && !provider.defaultModel) await saveDefaultModel(id, model);
  return model;
}

/** A failure is shown in a dialog, which does not truncate its cause. */
async function downloadWithRetry(
  store: ModelSelectionStore,
  model: string,
): Promise<'installed' | 'cancelled' | 'chooseAnother'> {
  const { ensureChatModelInstalled } = await import('./local-models.ts');
  try {
    return (await ensureChatModelInstalled(store, model)) ? 'installed' : 'cancelled';
  } catch (error) {
    const options = { modal: true, detail: getErrorMessage(error) };
    const buttons = ['Try Again', 'Choose Another Model'] as const;
    const answer = await vscode.window.showErrorMessage(`${model} could not be downloaded.`, options, ...buttons);
    if (answer === 'Try Again') return downloadWithRetry(store, model);
    return answer ? 'chooseAnother' : 'cancelled';
  }
}
