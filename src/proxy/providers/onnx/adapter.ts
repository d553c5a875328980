import type { Settings } from '../../../config/settings.ts';
import { LocalChatClient } from '../../../inference/chat/chat-client.ts';
import type { LocalChatEvent } from '../../../inference/chat/types.ts';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import { RoundhouseError } from '../../../util/errors.ts';
import { ApiError } from '../../core/api-error.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import { warnOnce } from '../../core/warnings.ts';
import { normalizeRequest, TEXT_ONLY } from '../../transform/normalize.ts';
import { StreamEventBuilder } from '../../transform/stream-event-builder.ts';
import type { ProviderAdapter, ProviderRequest } from '../adapter.ts';
import { toLocalChatRequest } from './request.ts';

const STATUS_BY_ERROR_CODE: Record<string, number> = {
  invalid_request: 400,
  context_overflow: 400,
  invalid_model: 400,
  invalid_file: 400,
  no_runtime: 400,
  usage: 404,
  model_not_downloaded: 404,
};

/** Runs ONNX models in a child process on this machine. */
export class OnnxAdapter implements ProviderAdapter {
  readonly #client: LocalChatClient;

  constructor(getSettings: () => Settings) {
    this.#client = new LocalChatClient(getSettings);
  }

  async *streamResponse({ body, info, meter, signal }: ProviderRequest): AsyncGenerator<StreamEvent[]> {
    const chatRequest = toLocalChatRequest(normalizeRequest(body, TEXT_ONLY));
    const builder = new StreamEventBuilder(body, info, meter);
    let progress = Promise.withResolvers<void>();
    let isSettled = false;
    const onEvent = (event: LocalChatEvent): void => {
      applyChatEvent(builder, event);
      progress.resolve();
    };
    const onSettled = (): void => {
      isSettled = true;
      progress.resolve();
    };
    const generation = this.#client.generate(info.model, chatRequest, { signal, onEvent });
    generation.then(onSettled, onSettled);

    for (let isLastBatch = false; !isLastBatch; ) {
      await progress.promise;
      progress = Promise.withResolvers();
      isLastBatch = isSettled;
      yield builder.takeEvents();
    }
    const { stopReason, stopSequence, usage } = await generation.catch(throwAsApiError);
    meter.reportedUsage = usage;
    meter.costUsd = 0;
    meter.isFinal = true;
    builder.finish(stopReason, stopSequence);
    yield builder.takeEvents();
  }

  getModelInfo(model: string): ModelInfo {
    try {
      return this.#client.getModelInfo(model);
    } catch (error) {
      throwAsApiError(error);
    }
  }

  async listModels(): Promise<ModelInfo[]> {
    try {
      return this.#client.listModels();
    } catch (error) {
      throwAsApiError(error);
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

function applyChatEvent(builder: StreamEventBuilder, event: LocalChatEvent): void {
  if (event.type === 'toolCall') {
    builder.startToolCall(event.name);
    builder.appendToolArguments(event.argumentsJson);
  } else if (event.type === 'text') builder.appendText(event.text);
  else if (event.type === 'thinking') builder.appendThinking(event.text);
  else warnOnce(event.text);
}

/** Inference errors are not retried, because a local model would fail again in the same way, slowly. */
function throwAsApiError(error: unknown): never {
  if (!(error instanceof RoundhouseError)) throw error;
  throw new ApiError(STATUS_BY_ERROR_CODE[error.code] ?? 500, error.message, { code: error.code, shouldRetry: false });
}
