// What both worker processes (chat and search models) share: serving the parent's requests and loading a model.
import { globSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import path from 'node:path';
import {
  AutoTokenizer,
  env,
  LogLevel,
  type PreTrainedModel,
  type PreTrainedTokenizer,
} from '@huggingface/transformers';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { type StreamingHandlerContext, serveStreamingCalls } from '../util/ipc.ts';
import { getFileSize, type InstalledModel } from './model-store.ts';
import { assertFitsInMemory, getAllocatorOptions } from './runtime.ts';

env.allowRemoteModels = false;
env.useFSCache = false;
env.logLevel = LogLevel.NONE;

export interface LoadedModel {
  tokenizer: PreTrainedTokenizer;
  model: PreTrainedModel;
}

/** The value of `intraOpNumThreads` that lets onnxruntime choose. */
const DEFAULT_THREAD_COUNT = 0;

/** Runs `handler` for each request of the parent's `ModelProcess`, and exits when the parent does. */
export function serveModelRequests<Request, Event, Result>(
  handler: (request: Request, context: StreamingHandlerContext<Event>) => Promise<Result>,
): void {
  serveStreamingCalls(process, handler);
  process.on('disconnect', () => process.exit());
  // Ctrl+C signals the whole process group, and only the parent handles it.
  process.on('SIGINT', () => {});
}

/** Loads the tokenizer and the file `installed.weightsPath`. `modelClass` is one of the library's `AutoModel` classes. */
export async function loadModel(
  installed: InstalledModel,
  modelClass: Pick<typeof PreTrainedModel, 'from_pretrained'>,
  maxThreadCount = Infinity,
): Promise<LoadedModel> {
  assertFitsInMemory(installed.name, getWeightsSize(installed));
  const { dir, name } = path.parse(installed.weightsPath);
  try {
    const tokenizer = await AutoTokenizer.from_pretrained(installed.directory);
    const model = await modelClass.from_pretrained(installed.directory, {
      subfolder: dir,
      model_file_name: name,
      // The library uses this only to choose a file name suffix, and fp32 has none.
      dtype: 'fp32',
      device: 'cpu',
      // onnxruntime locates external data files itself.
      use_external_data_format: false,
      session_options: { intraOpNumThreads: getThreadCount(maxThreadCount), ...getAllocatorOptions() },
    });
    return { tokenizer, model };
  } catch (error) {
    throw new RoundhouseError('invalid_model', `${installed.name} could not be loaded: ${getErrorMessage(error)}`);
  }
}

/** Returns the size in bytes of the graph file and its external data files. */
function getWeightsSize({ directory, weightsPath }: InstalledModel): number {
  const files = globSync(`${weightsPath}*`, { cwd: directory });
  return files.reduce((sum, file) => sum + (getFileSize(path.join(directory, file)) ?? 0), 0);
}

/** By default, onnxruntime starts one thread per host core, even in a container with a lower CPU limit. */
function getThreadCount(maxThreadCount: number): number {
  const threadCount = Math.min(maxThreadCount, availableParallelism());
  return threadCount < cpus().length ? threadCount : DEFAULT_THREAD_COUNT;
}
