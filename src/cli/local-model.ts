import { findInstalledModel } from '../inference/model-store.ts';
import { assertOnnxRuntime } from '../inference/runtime.ts';
import { RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { promptConfirmation } from './prompt.ts';

const API_KEY_ADVICE = 'For a hosted model, set ANTHROPIC_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY.';

export const isModelInstalled = (model: string): boolean => findInstalledModel(model, 'chat') !== undefined;

/** Downloads the chat `model` if it is missing, after the user confirms its size. Throws without that confirmation. */
export async function ensureLocalModel(
  model: string,
  { isPreapproved, canPrompt }: { isPreapproved: boolean; canPrompt: boolean },
): Promise<void> {
  assertOnnxRuntime();
  if (isModelInstalled(model)) return;
  const isInteractive = canPrompt && process.stdin.isTTY && process.stderr.isTTY;
  if (!isPreapproved && !isInteractive) throw createNotDownloadedError(model);
  log.warn(`The local model ${model} is not downloaded yet. ${API_KEY_ADVICE}`);
  const [{ planChatModelDownload, formatDownloadSummary }, { downloadWithProgress }] = await Promise.all([
    import('../inference/download.ts'),
    import('./download-progress.ts'),
  ]);
  const manifests = await planChatModelDownload(model);
  const isApproved = isPreapproved || (await promptConfirmation(`Download ${formatDownloadSummary(manifests)}?`));
  if (!isApproved) throw createNotDownloadedError(model);
  await downloadWithProgress(manifests);
}

const createNotDownloadedError = (model: string): RoundhouseError =>
  new RoundhouseError(
    'model_not_downloaded',
    `The local model ${model} is not downloaded. Run "roundhouse pull ${model}" or add --yes. ${API_KEY_ADVICE}`,
  );
