import { DEFAULT_CHAT_MODEL } from '../../config/providers.ts';
import type { Settings } from '../../config/settings.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { selectAdvice } from '../../util/advice.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { StreamingCallOptions } from '../../util/ipc.ts';
import { ModelProcess } from '../model-process.ts';
import { findInstalledModel, type InstalledModel, listDownloadedModels, readModelJson } from '../model-store.ts';
import { assertOnnxRuntime } from '../runtime.ts';
import type { ChatWorkerRequest, LocalChatEvent, LocalChatRequest, LocalChatResult } from './types.ts';

/** The fields of a model's `config.json` that give its context length. */
interface ModelConfig {
  max_position_embeddings?: number;
  n_positions?: number;
  text_config?: ModelConfig;
}

/** The API of local chat inference. The model runs in a worker process, `chat-model.entry.ts`. */
export class LocalChatClient {
  readonly #getSettings: () => Settings;
  readonly #process: ModelProcess<ChatWorkerRequest, LocalChatEvent, LocalChatResult>;

  constructor(getSettings: () => Settings) {
    this.#getSettings = getSettings;
    this.#process = new ModelProcess('chat-model', () => getSettings().localIdleSeconds);
  }

  /** Generates one response and streams it to `options.onEvent`. `modelName` is a hub id or a path. */
  async generate(
    modelName: string,
    request: LocalChatRequest,
    options: StreamingCallOptions<LocalChatEvent>,
  ): Promise<LocalChatResult> {
    assertOnnxRuntime();
    const model = findInstalledModel(modelName, 'chat');
    if (!model) {
      throw new RoundhouseError(
        'model_not_downloaded',
        `The local model ${modelName} is not downloaded. ${selectAdvice(`Run "roundhouse pull ${modelName}", or "Roundhouse: Download Local Model" in the editor.`, 'Download it, or choose another model.')}`,
      );
    }
    return this.#process.sendRequest({ ...request, model, contextWindow: this.#getContextWindow(model) }, options);
  }

  /** Neither loads the model nor uses the network. */
  getModelInfo(modelName: string): ModelInfo {
    const contextWindow = this.#getContextWindow(findInstalledModel(modelName, 'chat'));
    return {
      provider: 'onnx',
      model: modelName,
      contextWindow,
      maxOutputTokens: Math.floor(contextWindow / 4),
      tools: true,
      images: false,
      // A model without thinking support ignores the option.
      thinking: true,
      price: { input: 0, output: 0 },
    };
  }

  /** Lists the default model, followed by every downloaded chat model. */
  listModels(): ModelInfo[] {
    const downloadedNames = listDownloadedModels().flatMap(({ name, kind }) => (kind === 'chat' ? name : []));
    return [...new Set([DEFAULT_CHAT_MODEL, ...downloadedNames])].map((name) => this.getModelInfo(name));
  }

  close(): Promise<void> {
    return this.#process.close();
  }

  #getContextWindow(model: InstalledModel | undefined): number {
    const config = model && readModelJson<ModelConfig>(model.directory, 'config.json');
    const { max_position_embeddings, n_positions } = config?.text_config ?? config ?? {};
    return Math.min(this.#getSettings().localContextTokens, max_position_embeddings ?? n_positions ?? Infinity);
  }
}
