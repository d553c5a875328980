// The proxy's route table, and the handlers of its own `/roundhouse/*` routes.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { unescape as decodePercentEncoding } from 'node:querystring';
import { findProvider } from '../config/providers.ts';
import { PROXY_ROUTES, SELECTED_MODEL_ALIAS } from '../proxy-client/protocol.ts';
import { ApiError, createBadRequestError } from './core/api-error.ts';
import { anthropicMessages } from './inbound/anthropic-messages.ts';
import { createStatelessError } from './inbound/openai/errors.ts';
import { openAiChat } from './inbound/openai-chat/protocol.ts';
import { openAiResponses } from './inbound/openai-responses/protocol.ts';
import type { InboundProtocol, RequestContext } from './inbound/protocol.ts';
import { SSE_COMMENT } from './inbound/response-writer.ts';
import { getModelEntry, listModelEntries } from './model-list.ts';
import type { ModelResolver } from './model-resolver.ts';
import type { RequestPipeline } from './pipeline.ts';

/** Writes a response or throws. The server ends the response. */
type RouteHandler = (context: RequestContext) => Promise<void>;

interface Route {
  /** Absent for a route that serves every kind of client. */
  protocol?: InboundProtocol;
  handler: RouteHandler;
}

const MODELS_PATH = '/v1/models';
const EVENT_KEEP_ALIVE_MS = 30_000;
/** OpenAI's routes that read or continue what an earlier request stored. */
const STATEFUL_PATH = /^\/v1\/(responses\/(?!input_tokens$)|chat\/completions\/.|conversations\b)/;

/** Returns the lookup function of the route table. An unknown path gives a route that responds with HTTP 404. */
export function createRouter(
  resolver: ModelResolver,
  pipeline: RequestPipeline,
): (incoming: IncomingMessage, path: string) => Required<Route> {
  const generateResponse: RouteHandler = (context) => pipeline.generateResponse(context);
  const routes: Record<string, Route> = {
    'POST /v1/messages': { protocol: anthropicMessages, handler: generateResponse },
    'POST /v1/chat/completions': { protocol: openAiChat, handler: generateResponse },
    'POST /v1/responses': { protocol: openAiResponses, handler: generateResponse },
    'POST /v1/messages/count_tokens': createJsonRoute(
      async (context) => ({ input_tokens: await pipeline.countInputTokens(context) }),
      anthropicMessages,
    ),
    'POST /v1/responses/input_tokens': createJsonRoute(
      async (context) => ({ object: 'response.input_tokens', input_tokens: await pipeline.countInputTokens(context) }),
      openAiResponses,
    ),
    [`GET ${MODELS_PATH}`]: createJsonRoute(({ search, protocol }) =>
      listModelEntries(resolver, new URLSearchParams(search), protocol === anthropicMessages),
    ),
    [`GET ${PROXY_ROUTES.model}`]: createJsonRoute(async ({ search }) => {
      const name = getParameter(search, 'model') || SELECTED_MODEL_ALIAS;
      const requiresKey = getParameter(search, 'requireKey') === 'true';
      const { provider, info } = await (requiresKey ? resolver.resolveTarget(name) : resolver.describeModel(name));
      return resolver.toPricedModelJson(provider, info);
    }),
    [`GET ${PROXY_ROUTES.models}`]: createJsonRoute(({ search }) =>
      resolver.listModels(findProvider(resolver.providers, requireParameter(search, 'provider')), 'fresh'),
    ),
    [`GET ${PROXY_ROUTES.spend}`]: createJsonRoute(({ search }) =>
      pipeline.getRunSpend(requireParameter(search, 'run'), getParameter(search, 'part')),
    ),
    [`GET ${PROXY_ROUTES.events}`]: {
      handler: (context) => streamProxyEvents(pipeline, context),
    },
  };
  const modelByIdRoute = createJsonRoute(({ path, protocol }) =>
    getModelEntry(resolver, decodePercentEncoding(path.slice(MODELS_PATH.length + 1)), protocol !== anthropicMessages),
  );
  const notFoundRoute = createJsonRoute(({ incoming, path }) => {
    const request = `${incoming.method} ${path}`;
    if (STATEFUL_PATH.test(path)) throw createStatelessError(request);
    const servedRoutes = 'POST /v1/messages, /v1/chat/completions and /v1/responses';
    throw new ApiError(404, `There is no ${request} here. This proxy serves ${servedRoutes}.`);
  });

  return (incoming, path) => {
    const routeKey = `${incoming.method} ${path}`;
    const route = routes[routeKey] ?? (routeKey.startsWith(`GET ${MODELS_PATH}/`) ? modelByIdRoute : notFoundRoute);
    return { handler: route.handler, protocol: route.protocol ?? inferClientProtocol(incoming, path) };
  };
}

/** Anthropic's clients send one of these two headers, or page the model list. OpenAI's clients do neither. */
function inferClientProtocol({ headers, url }: IncomingMessage, path: string): InboundProtocol {
  const isAnthropicClient = headers['anthropic-version'] || headers['x-api-key'] || /[?&]limit=/.test(url ?? '');
  return isAnthropicClient || !headers.authorization || path.startsWith('/roundhouse/')
    ? anthropicMessages
    : openAiChat;
}

const createJsonRoute = (
  getBody: (context: RequestContext) => Promise<unknown>,
  protocol?: InboundProtocol,
): Route => ({
  protocol,
  handler: async (context) => context.writer.writeJson(JSON.stringify(await getBody(context))),
});

const getParameter = (search: string, name: string): string | undefined =>
  new URLSearchParams(search).get(name) ?? undefined;

function requireParameter(search: string, name: string): string {
  const value = getParameter(search, name);
  if (!value) throw createBadRequestError(`${name}: this query parameter is required.`);
  return value;
}

/** Runs until the client disconnects. SSE comments open the stream and keep it alive, so each `data` is an event. */
async function streamProxyEvents(pipeline: RequestPipeline, { search, writer }: RequestContext): Promise<void> {
  const run = getParameter(search, 'run');
  const unsubscribe = pipeline.subscribe((event) => {
    if (run === undefined || event.run === run) writer.writeFrames(`data: ${JSON.stringify(event)}\n\n`);
  });
  const writeComment = (): void => writer.writeFrames(SSE_COMMENT);
  const keepAliveTimer = setInterval(writeComment, EVENT_KEEP_ALIVE_MS);
  writeComment();
  if (!writer.signal.aborted) await once(writer.signal, 'abort');
  clearInterval(keepAliveTimer);
  unsubscribe();
}
