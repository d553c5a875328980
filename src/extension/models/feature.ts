// Model selection: the status bar item, the picker, API keys and local model downloads.
import * as vscode from 'vscode';
import { getErrorMessage } from '../../util/errors.ts';
import { getActiveModel, onDidChangeActiveModel } from '../common/active-model.ts';
import { type CommandHandlers, runAfterActivation, type WindowContext } from '../common/feature.ts';
import type { ModelSelectionStore } from './selection-store.ts';

export function registerModelsFeature(context: WindowContext, store: ModelSelectionStore): CommandHandlers {
  registerModelStatusItem(context, store);
  return {
    chooseModel: async () => (await import('./model-picker.ts')).pickProviderAndModel(context, store),
    setVerifyCommand: async () => (await import('./escalation-picker.ts')).promptForVerifyCommand(),
    setKey: async () => (await import('./api-keys.ts')).setApiKey(context, store),
    removeKey: async () => (await import('./api-keys.ts')).removeApiKey(store),
    pullModel: async () => (await import('./local-models.ts')).promptChatModelDownload(store),
    pullSearchModels: async () => (await import('./local-models.ts')).promptSearchModelDownload(),
    removeModel: async () => (await import('./local-models.ts')).promptModelRemoval(store),
  };
}

function registerModelStatusItem(context: WindowContext, store: ModelSelectionStore): void {
  const item = vscode.window.createStatusBarItem('roundhouse.model', vscode.StatusBarAlignment.Right, 101);
  item.name = 'Roundhouse Model';
  item.command = 'roundhouse.chooseModel';

  async function updateItem(): Promise<void> {
    try {
      const config = await store.resolve();
      const { isReady, ...status } = (await import('./model-config.ts')).formatModelStatus(config, getActiveModel());
      Object.assign(item, status);
      await vscode.commands.executeCommand('setContext', 'roundhouse.isSetUp', isReady);
    } catch (error) {
      item.text = '$(warning) Roundhouse';
      item.tooltip = getErrorMessage(error);
    }
    item.show();
  }

  runAfterActivation(context, updateItem);
  context.extension.subscriptions.push(item, context.onDidChangeConfig(updateItem), onDidChangeActiveModel(updateItem));
}
