// Fakes of OpenAI-compatible servers that run on the user's machine: a generic one, Ollama and LM Studio.
import { chatCompletions } from './openrouter.ts';
import { assertRequest, isObject } from './protocol-helpers.ts';

const MODEL = 'qwen3:8b';

function validateRequest(body) {
  for (const field of ['reasoning', 'session_id', 'top_k']) {
    assertRequest(!(field in body), `Unrecognized request argument supplied: ${field}`);
  }
  assertRequest(!JSON.stringify(body).includes('"cache_control":'), 'Extra inputs are not permitted: cache_control');
  chatCompletions.validateRequest(body);
}

/** Creates a server that needs no key. `routes` maps further URL paths to their JSON responses. */
const createLocalServer = (routes, validateServerRules) => ({
  ...chatCompletions,
  createEnvironment: () => ({}),
  authorize() {},
  handleMetadataRoute(url) {
    if (url.pathname === '/v1/chat/completions') return undefined;
    assertRequest(url.pathname in routes, 'Not found', 404);
    return routes[url.pathname];
  },
  validateRequest(body) {
    validateRequest(body);
    validateServerRules?.(body);
  },
});

const createModelList = (fields) => ({ object: 'list', data: [{ id: MODEL, object: 'model', ...fields }] });

export const compatible = createLocalServer({ '/v1/models': createModelList({ max_model_len: 131_072 }) });

export const ollama = {
  ...createLocalServer(
    {
      '/v1/models': createModelList(),
      '/api/ps': {
        models: [
          { name: MODEL, context_length: 32_768 },
          { name: 'cold:latest', context_length: 4096 },
        ],
      },
    },
    (body) =>
      assertRequest(!/"url":"http/.test(JSON.stringify(body.messages)), 'image URLs are not currently supported'),
  ),
  createEnvironment: (url) => ({ ROUNDHOUSE_OLLAMA_BASE_URL: `${url}/v1` }),
};

const lmStudioRoutes = {
  '/v1/models': createModelList(),
  '/api/v0/models': createModelList({
    type: 'llm',
    state: 'loaded',
    max_context_length: 131_072,
    loaded_context_length: 16_384,
  }),
};

export const lmstudio = {
  ...createLocalServer(lmStudioRoutes, (body) =>
    assertRequest(!isObject(body.tool_choice), "Invalid tool_choice type: 'object'."),
  ),
  createEnvironment: (url) => ({ ROUNDHOUSE_LMSTUDIO_BASE_URL: `${url}/v1` }),
  createErrorResponse: ({ message }) => ({ body: { error: message } }),
};
