// Downloads and removes local ONNX models. A download starts only after the user has confirmed its size.
import * as vscode from 'vscode';
import { DEFAULT_CHAT_MODEL } from '../../config/providers.ts';
import {
  downloadModels,
  formatModelNames,
  getTotalDownloadSize,
  planChatModelDownload,
  planSearchModelDownloads,
} from '../../inference/download.ts';
import {
  findInstalledModel,
  getModelsDirectory,
  listDownloadedModels,
  type ModelManifest,
  removeDownloadedModel,
} from '../../inference/model-store.ts';
import { formatByteSize } from '../../util/text.ts';
import { type ConfirmationPrompt, confirmInDialog, showInformation } from '../common/notifications.ts';
import { readEditorSettings } from '../common/settings.ts';
import type { ModelSelectionStore } from './selection-store.ts';

type DownloadProgress = vscode.Progress<{ message: string; increment: number }>;

/** Offers to download `model` if it is missing. Returns false if the user declines or cancels. */
export async function ensureChatModelInstalled(
  store: ModelSelectionStore,
  model: string,
  confirm?: ConfirmationPrompt,
): Promise<boolean> {
  return findInstalledModel(model, 'chat') !== undefined || downloadChatModel(store, model, confirm);
}

export async function promptChatModelDownload(store: ModelSelectionStore): Promise<void> {
  const input = await vscode.window.showInputBox({
    title: 'Download Local Model',
    prompt: 'The Hugging Face id of a chat model that has ONNX weights',
    value: DEFAULT_CHAT_MODEL,
  });
  const model = input?.trim();
  if (model && (await downloadChatModel(store, model))) {
    showInformation(`${model} is ready. Choose it under Local (ONNX) in the status bar.`);
  }
}

/** Returns true if the semantic search models are installed afterwards. */
export async function promptSearchModelDownload(): Promise<boolean> {
  const settings = readEditorSettings();
  const isInstalled = await confirmAndDownload(
    (signal) => planSearchModelDownloads(settings, signal),
    'It enables semantic search of memory, on this machine.',
  );
  if (isInstalled) showInformation('Semantic memory search is ready.');
  return isInstalled;
}

export async function promptModelRemoval(store: ModelSelectionStore): Promise<void> {
  const items = listDownloadedModels().map((model) => ({
    label: model.name,
    description: `${formatByteSize(getTotalDownloadSize([model]))}, for ${model.kind}`,
  }));
  if (items.length === 0) return showInformation('No local model is downloaded.');
  const picked = await vscode.window.showQuickPick(items, { title: 'Remove Local Model' });
  if (picked && (await confirmInDialog(`Remove ${picked.label} from this machine?`, 'Remove'))) {
    await removeDownloadedModel(picked.label);
    store.invalidate();
  }
}

async function downloadChatModel(
  store: ModelSelectionStore,
  model: string,
  confirm?: ConfirmationPrompt,
): Promise<boolean> {
  const isInstalled = await confirmAndDownload(
    (signal) => planChatModelDownload(model, signal),
    'It runs on this machine, free and offline, and is far less capable than a hosted model.',
    confirm,
  );
  if (isInstalled) store.invalidate();
  return isInstalled;
}

/** Returns true if the planned models are installed afterwards, and false if the user declines or cancels. */
async function confirmAndDownload(
  planDownload: (signal: AbortSignal) => Promise<ModelManifest[]>,
  purpose: string,
  confirm: ConfirmationPrompt = confirmInDialog,
): Promise<boolean> {
  const models = await runWithCancellableProgress('Looking up the size of the download', planDownload);
  if (!models) return false;
  if (models.length === 0) return true;

  const totalSize = formatByteSize(getTotalDownloadSize(models));
  const modelNames = formatModelNames(models);
  const detail = `${purpose} It is saved in ${getModelsDirectory()}.`;
  if (!(await confirm(`Download ${totalSize} for ${modelNames}?`, 'Download', detail))) return false;

  const isComplete = await runWithCancellableProgress(`Downloading ${modelNames}`, async (signal, progress) => {
    let reportedPercent = 0;
    await downloadModels(models, {
      signal,
      onProgress(downloadedBytes, percent) {
        const message = `${formatByteSize(downloadedBytes)} of ${totalSize}`;
        progress.report({ message, increment: percent - reportedPercent });
        reportedPercent = percent;
      },
    });
    return true;
  });
  return isComplete ?? false;
}

/** Returns the result of `action`, or undefined if the user cancels. */
async function runWithCancellableProgress<Result>(
  title: string,
  action: (signal: AbortSignal, progress: DownloadProgress) => Promise<Result>,
): Promise<Result | undefined> {
  const controller = new AbortController();
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  try {
    return await vscode.window.withProgress(options, (progress, token) => {
      token.onCancellationRequested(() => controller.abort());
      return action(controller.signal, progress);
    });
  } catch (error) {
    if (controller.signal.aborted) return undefined;
    throw error;
  }
}
