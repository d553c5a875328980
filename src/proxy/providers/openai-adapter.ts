// Chooses between chat completions and Responses for each model of an OpenAI-compatible server.
import { log } from '../../util/logger.ts';
import { ApiError } from '../core/api-error.ts';
import type { StreamEvent } from '../core/stream-events.ts';
import type { ProviderAdapter, ProviderRequest } from './adapter.ts';
import { openAiChatAdapter } from './openai-chat/adapter.ts';
import { openAiResponsesAdapter } from './openai-responses/adapter.ts';
import { getModelQuirks } from './quirks.ts';

const MISSING_ROUTE_STATUSES = new Set([404, 405, 501]);
const RESPONSES_REJECTION = /responses API|(model|operation) is (not supported|unsupported)\.?$/i;
const RESPONSES_RECOMMENDATION = /v1\/responses|responses API/i;
/** Azure's older URL form, which serves only chat completions. */
const AZURE_DEPLOYMENT_PATH = '/openai/deployments/';

/** Starts with the route that the presets give a model, and changes it if the server says that it needs the other. */
export function createOpenAiAdapter(): ProviderAdapter {
  /** By base URL and model, whether Responses is the route that worked after the other was rejected. */
  const learnedRoutes = new Map<string, boolean>();

  async function* streamResponse(request: ProviderRequest): AsyncGenerator<StreamEvent[]> {
    const { provider, info, meter } = request;
    const routeKey = `${provider.baseUrl} ${info.model}`;
    const usesResponses = learnedRoutes.get(routeKey) ?? prefersResponses(request);
    try {
      yield* getAdapter(usesResponses).streamResponse(request);
    } catch (error) {
      if (meter.hasReachedModel || !isWrongRouteError(error, usesResponses)) throw error;
      log.warn(`Resending the request to ${usesResponses ? '/chat/completions' : '/responses'}. ${error.message}`);
      try {
        yield* getAdapter(!usesResponses).streamResponse(request);
      } catch (otherError) {
        throw isWrongRouteError(otherError, !usesResponses) ? error : otherError;
      }
      learnedRoutes.set(routeKey, !usesResponses);
    }
  }

  return { ...openAiChatAdapter, streamResponse };
}

const getAdapter = (usesResponses: boolean): ProviderAdapter =>
  usesResponses ? openAiResponsesAdapter : openAiChatAdapter;

const prefersResponses = ({ provider, info }: ProviderRequest): boolean =>
  getModelQuirks(provider, info.model).prefersResponses === true && !provider.baseUrl.includes(AZURE_DEPLOYMENT_PATH);

function isWrongRouteError(error: unknown, usedResponses: boolean): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  const { status, details } = error;
  if (usedResponses && MISSING_ROUTE_STATUSES.has(status)) return true;
  const pattern = usedResponses ? RESPONSES_REJECTION : RESPONSES_RECOMMENDATION;
  return (status === 400 || status === 404) && pattern.test(details.providerMessage ?? '');
}
