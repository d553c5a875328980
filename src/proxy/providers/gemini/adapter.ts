// Calls the Gemini API (`generateContent`).
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import { type NormalizedRequest, normalizeRequest } from '../../transform/normalize.ts';
import { encodeModelName } from '../../transform/signature.ts';
import { ToolNameMap } from '../../transform/tool-identifiers.ts';
import type { ProviderAdapter, ProviderConnection, ProviderRequest } from '../adapter.ts';
import { decodeResponse } from '../response-stream.ts';
import { fetchUpstreamJson, sendUpstream, type UpstreamCall } from '../upstream.ts';
import { toGeminiPrompt, toGeminiRequest } from './request.ts';
import { GeminiDecoder } from './response.ts';

interface ModelListPage {
  models?: {
    name: string;
    inputTokenLimit?: number;
    outputTokenLimit?: number;
    supportedGenerationMethods?: string[];
    thinking?: boolean;
  }[];
  nextPageToken?: string;
}

// The service now accepts 128 characters, but its older models accept only 64.
const VALID_TOOL_NAME = /^[A-Za-z_][\w.:-]{0,63}$/;
const MODELS_WITHOUT_TOOLS = /gemma-[1-3]|-tts|-image|banana|lyria/;
const MAX_PAGE_COUNT = 20;

export const geminiAdapter: ProviderAdapter = {
  async *streamResponse(request): AsyncGenerator<StreamEvent[]> {
    const normalized = normalizeForGemini(request);
    const toolNames = new ToolNameMap(VALID_TOOL_NAME);
    const method = normalized.stream ? 'streamGenerateContent?alt=sse' : 'generateContent';
    const call = createMethodCall(request, method, toGeminiRequest(normalized, request, toolNames));
    using response = await sendUpstream(request, call);
    yield* decodeResponse(response, new GeminiDecoder(request, toolNames, normalized));
  },

  async countTokens(request): Promise<number | undefined> {
    const prompt = toGeminiPrompt(normalizeForGemini(request), request.info, new ToolNameMap(VALID_TOOL_NAME));
    const generateContentRequest = { model: `models/${stripModelsPrefix(request.info.model)}`, ...prompt };
    const call = createMethodCall(request, 'countTokens', { generateContentRequest });
    return (await fetchUpstreamJson<{ totalTokens?: number }>(request, call)).totalTokens;
  },

  async listModels(connection): Promise<ModelInfo[]> {
    const pages: ModelListPage[] = [];
    let pageToken: string | undefined;
    do {
      const query = `?pageSize=1000${pageToken ? `&pageToken=${encodeURIComponent(pageToken)}` : ''}`;
      pages.push(await fetchUpstreamJson<ModelListPage>(connection, createModelsCall(connection, query)));
      pageToken = pages.at(-1)?.nextPageToken;
    } while (pageToken && pages.length < MAX_PAGE_COUNT);
    return pages
      .flatMap(({ models = [] }) => models)
      .filter(({ supportedGenerationMethods: methods }) => methods?.includes('generateContent') ?? true)
      .map(({ name, inputTokenLimit, outputTokenLimit, thinking }) => ({
        provider: connection.provider.id,
        model: stripModelsPrefix(name),
        contextWindow: inputTokenLimit,
        maxOutputTokens: outputTokenLimit,
        tools: !MODELS_WITHOUT_TOOLS.test(name),
        thinking,
      }));
  },
};

const normalizeForGemini = ({ body, info }: ProviderRequest): NormalizedRequest =>
  normalizeRequest(body, { images: info.images !== false, documents: info.documents !== false, mediaUrls: true });

const stripModelsPrefix = (model: string): string => model.replace(/^models\//, '');

const createModelsCall = ({ key }: ProviderConnection, pathSuffix: string, body?: object): UpstreamCall => ({
  path: `/v1beta/models${pathSuffix}`,
  headers: { 'x-goog-api-key': key },
  body,
});

const createMethodCall = (request: ProviderRequest, method: string, body: object): UpstreamCall =>
  createModelsCall(request, `/${encodeModelName(stripModelsPrefix(request.info.model))}:${method}`, body);
