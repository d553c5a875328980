// Calls the editor's own language models, through the extension host that started this proxy.
import { PassThrough } from 'node:stream';
import type { EditorModelClient, EditorModelEvent } from '../../../proxy-client/editor-models.ts';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import { estimateTokensFromBytes } from '../../../proxy-client/tokens.ts';
import { getErrorCode, getErrorMessage } from '../../../util/errors.ts';
import { MAX_TIMER_MS } from '../../../util/process.ts';
import { ApiError } from '../../core/api-error.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import { normalizeRequest } from '../../transform/normalize.ts';
import { StreamEventBuilder } from '../../transform/stream-event-builder.ts';
import { ToolNameMap } from '../../transform/tool-identifiers.ts';
import type { ProviderAdapter, ProviderRequest } from '../adapter.ts';
import { VALID_TOOL_NAME } from '../openai-request.ts';
import { createTimeoutError, translateUpstreamError } from '../upstream-errors.ts';
import { toEditorModelRequest } from './request.ts';

/** The codes of `vscode.LanguageModelError`, and the names of Copilot's errors. */
const STATUS_BY_ERROR_CODE = new Map<string | undefined, number>([
  ['NoPermissions', 403],
  ['Blocked', 402],
  ['NotFound', 404],
  ['ChatQuotaExceeded', 402],
  ['ChatRateLimited', 429],
]);

export class EditorModelAdapter implements ProviderAdapter {
  readonly #client: EditorModelClient | undefined;

  /** `client` is undefined in a proxy that no editor window has started. */
  constructor(client: EditorModelClient | undefined) {
    this.#client = client;
  }

  /** `vscode.lm` reports no usage and takes no output limit, so both are estimated from the text. */
  async *streamResponse(request: ProviderRequest): AsyncGenerator<StreamEvent[]> {
    const { body, info, meter } = request;
    const client = this.#requireClient();
    const normalized = normalizeRequest(body, { images: info.images !== false, documents: false, mediaUrls: false });
    const toolNames = new ToolNameMap(VALID_TOOL_NAME);
    const builder = new StreamEventBuilder(body, info, meter);
    const editorRequest = toEditorModelRequest(normalized, info.model, toolNames);
    const controller = new AbortController();
    const signal = AbortSignal.any([request.signal, controller.signal]);
    const timeoutMs = Math.min(request.timeoutSeconds * 1000, MAX_TIMER_MS);
    const timer = setTimeout(() => controller.abort(createTimeoutError(request)), timeoutMs);
    const events = new PassThrough({ objectMode: true });
    const onEvent = (event: EditorModelEvent): void => {
      timer.refresh();
      events.write(event);
    };
    const generation = client.generate(editorRequest, { signal, onEvent });
    const endEvents = (): unknown => events.end();
    generation.then(endEvents, endEvents);
    let isTruncated = false;
    try {
      for await (const event of events as AsyncIterable<EditorModelEvent>) {
        if (event.type === 'text') builder.appendText(event.text);
        else {
          builder.startToolCall(toolNames.toClientName(event.name), event.id);
          builder.appendToolArguments(JSON.stringify(event.input ?? {}));
        }
        yield builder.takeEvents();
        isTruncated = estimateTokensFromBytes(meter.outputCharacterCount) > body.max_tokens;
        if (isTruncated || builder.hasMatchedStopSequence) break;
      }
      if (!isTruncated && !builder.hasMatchedStopSequence) await generation;
    } catch (error) {
      throw signal.aborted ? signal.reason : translateEditorError(request, error);
    } finally {
      clearTimeout(timer);
      controller.abort();
    }
    builder.finish(isTruncated ? 'max_tokens' : 'end_turn');
    yield builder.takeEvents();
  }

  async listModels(): Promise<ModelInfo[]> {
    return this.#requireClient().listModels();
  }

  #requireClient(): EditorModelClient {
    if (this.#client) return this.#client;
    const message =
      "The editor's models need the proxy of an editor window. Open this project in the editor, and run a task there first.";
    throw new ApiError(404, message, { shouldRetry: false });
  }
}

/** Other errors are not retried, because each request may count against the user's plan. */
function translateEditorError(request: ProviderRequest, error: unknown): ApiError {
  const status = STATUS_BY_ERROR_CODE.get(getErrorCode(error));
  const message = getErrorMessage(error);
  if (status) return new ApiError(status, `${request.info.model}: ${message}`, { shouldRetry: status === 429 });
  return translateUpstreamError(request, { status: 400, text: JSON.stringify({ error: { message } }) });
}
