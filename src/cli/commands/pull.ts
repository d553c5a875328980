// `roundhouse pull`: downloads a local chat model or the semantic search models.

import type { Command } from 'commander';
import { DEFAULT_CHAT_MODEL } from '../../config/providers.ts';
import { loadSettings } from '../../config/settings.ts';
import { planChatModelDownload, planSearchModelDownloads } from '../../inference/download.ts';
import { createUsageError } from '../../util/errors.ts';
import { downloadWithProgress } from '../download-progress.ts';
import { createCommand } from '../options.ts';

const EXAMPLES = `
Examples:
  roundhouse pull              The default chat model, ${DEFAULT_CHAT_MODEL}
  roundhouse pull OWNER/NAME   A chat model on Hugging Face that has ONNX weights
  roundhouse pull search       The models for semantic memory search

HF_ENDPOINT sets a mirror of the hub. HF_TOKEN gives access to private and gated models.`;

const createPullCommand = (): Command =>
  createCommand('roundhouse pull')
    .description('Downloads a local model into the data directory. Ctrl+C stops it, and the next pull resumes.')
    .argument('[model]')
    .allowExcessArguments()
    .option('-y, --yes', 'Has no effect: pull never prompts')
    .addHelpText('after', EXAMPLES);

export async function runPullCommand(argv: string[]): Promise<number> {
  const { args } = createPullCommand().parse(argv, { from: 'user' });
  if (args.length > 1) throw createUsageError('Pull one model at a time. See --help.');
  const model = args[0]?.replace(/^onnx:/, '') ?? DEFAULT_CHAT_MODEL;
  const settings = loadSettings();
  const isSearchModel = model !== '' && ['search', settings.embeddingModel, settings.rerankModel].includes(model);
  const manifests = await (isSearchModel ? planSearchModelDownloads(settings) : planChatModelDownload(model));
  if (manifests.length > 0) await downloadWithProgress(manifests);
  const message = isSearchModel ? 'Semantic memory search is ready.' : `Ready: --provider onnx --model ${model}`;
  process.stdout.write(`${message}\n`);
  return 0;
}
