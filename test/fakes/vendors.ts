// Fakes of the vendors that have a preset. Each enforces the rules in the vendor's SDK types, docs and error reports.
import { chatCompletions } from './openrouter.ts';
import { assertOnlyKeys, assertRequest, isObject } from './protocol-helpers.ts';
import { responses } from './responses.ts';

const COMMON_CHAT_FIELDS = 'model messages tools tool_choice temperature top_p stop stream response_format'.split(' ');

const getEffort = (body) => body.reasoning?.effort ?? body.reasoning_effort;
const getAssistantMessages = (body) => body.messages.filter(({ role }) => role === 'assistant');
const getPartTypes = (body) =>
  body.messages.flatMap(({ content }) => (Array.isArray(content) ? content.map(({ type }) => type) : []));
const isForcedChoice = ({ tool_choice }) => tool_choice === 'required' || isObject(tool_choice);

function assertChatFields(body, extraFields) {
  const allowedFields = [...COMMON_CHAT_FIELDS, ...extraFields.split(' ')];
  assertOnlyKeys(body, allowedFields, (key) => `Extra inputs are not permitted: ${key}`);
  assertRequest(!getPartTypes(body).includes('file'), 'unknown variant `file`, expected `text` or `image_url`');
}

function assertEffort(body, acceptedEfforts) {
  const effort = getEffort(body);
  assertRequest(
    effort === undefined || acceptedEfforts.split(' ').includes(effort),
    `Unsupported value: '${effort}' is not a reasoning effort of '${body.model}'. Supported values are: ${acceptedEfforts}.`,
  );
}

/**
 * `models` maps each model to the efforts that it accepts. A vendor without `listedFields` has no model list.
 * `formatReasoning` returns the delta or message fields for a piece of reasoning.
 */
function createVendor({ id, keyVariable, basePath = '/v1', models, listedFields, routes, ...vendor }) {
  const key = `sk-${id}-test-key`;
  const getProtocol = (body) => (body.messages ? chatCompletions : responses);
  return {
    key,
    createEnvironment: (url) => ({ [keyVariable]: key, [`ROUNDHOUSE_${id.toUpperCase()}_BASE_URL`]: url + basePath }),
    authorize(headers) {
      const isValid = vendor.keyHeader ? headers[vendor.keyHeader] === key : headers.authorization === `Bearer ${key}`;
      assertRequest(isValid, 'Incorrect API key provided.', 401);
    },
    handleMetadataRoute({ pathname }) {
      if ((routes ?? ['/chat/completions']).some((route) => pathname === basePath + route)) return undefined;
      assertRequest(listedFields && pathname === `${basePath}/models`, 'Not found', 404);
      const modelIds = [...Object.keys(models), ...(vendor.otherModels ?? [])];
      return { object: 'list', data: modelIds.map((model) => ({ id: model, object: 'model', ...listedFields })) };
    },
    validateRequest(body, { pathname }) {
      assertRequest(body.model in models, `The model \`${body.model}\` does not exist.`, 404);
      assertRequest(pathname.endsWith('/responses') === 'input' in body, "Missing required parameter: 'input'.");
      getProtocol(body).validateRequest(body, vendor);
      assertEffort(body, models[body.model]);
      vendor.validateRequest?.(body);
    },
    parseRequest: (body) => getProtocol(body).parseRequest(body),
    createResponse: (scripted, request) => getProtocol(request.body).createResponse(scripted, request, vendor),
    streamResponse: (scripted, request) => getProtocol(request.body).streamResponse(scripted, request, vendor),
    createErrorResponse: ({ status, message, retryAfter }) => ({
      headers: retryAfter === undefined ? {} : { 'retry-after': retryAfter },
      body: {
        error: { message, type: status < 500 ? 'invalid_request_error' : 'server_error', param: null, code: null },
      },
    }),
  };
}

const OPENAI_RULES = {
  models: {
    'gpt-6.1-sol': 'low medium high xhigh max',
    'gpt-6-sol': 'none low medium high xhigh max',
    'gpt-6-luna': 'none low medium high xhigh max',
    'gpt-6-astra': 'low medium high xhigh max',
    'gpt-5.5': 'none low medium high xhigh',
    o3: 'low medium high',
    'gpt-4.1': '',
  },
  otherModels: ['text-embedding-3-small', 'whisper-1'],
  listedFields: {},
  routes: ['/responses', '/chat/completions'],
  formatReasoning: () => ({}),
  validateRequest(body) {
    if (body.model === 'gpt-4.1') {
      assertRequest(!body.include, 'Encrypted content is not supported with this model.');
      return;
    }
    for (const field of ['temperature', 'top_p', 'stop', 'max_tokens']) {
      assertRequest(!(field in body), `Unsupported parameter: '${field}' is not supported with this model.`);
    }
    assertRequest(
      body.input || !body.tools || !body.model.startsWith('gpt-6') || body.reasoning_effort === 'none',
      `Function tools with reasoning_effort are not supported for ${body.model} in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.`,
    );
  },
};

export const openai = createVendor({ ...OPENAI_RULES, id: 'openai', keyVariable: 'OPENAI_API_KEY' });

const azure = createVendor({
  ...OPENAI_RULES,
  id: 'azure',
  keyVariable: 'AZURE_OPENAI_API_KEY',
  keyHeader: 'api-key',
  basePath: '/openai/v1',
  models: { ...OPENAI_RULES.models, 'team-deployment': 'low medium high' },
});

const formatReasoningContent = (text) => ({ reasoning_content: text });

const deepseek = createVendor({
  id: 'deepseek',
  keyVariable: 'DEEPSEEK_API_KEY',
  models: { 'deepseek-flash': 'low high max', 'deepseek-v4-pro': 'low high max' },
  listedFields: {},
  formatReasoning: formatReasoningContent,
  extraFields: ['thinking'],
  validateRequest(body) {
    assertChatFields(body, 'max_tokens stream_options thinking reasoning_effort parallel_tool_calls');
    assertRequest(body.response_format?.type !== 'json_schema', 'This response_format type is unavailable now');
    assertRequest(
      !body.response_format || /json/i.test(JSON.stringify(body.messages)),
      "Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'.",
    );
    if (body.thinking?.type === 'disabled') return;
    assertRequest(!isForcedChoice(body), 'Thinking mode does not support this tool_choice');
    assertRequest(
      !body.tools || getAssistantMessages(body).every((message) => 'reasoning_content' in message),
      'The `reasoning_content` in the thinking mode must be passed back to the API.',
    );
  },
});

function validateMoonshotSchema(schema) {
  if (typeof schema !== 'object' || schema === null) return;
  const prefix = 'tools.function.parameters is not a valid moonshot flavored json schema';
  for (const keyword of ['anyOf', '$ref']) {
    assertRequest(
      !(schema.type && schema[keyword]),
      `${prefix}: when using ${keyword}, type should not be in the parent`,
    );
  }
  assertRequest(!Array.isArray(schema.items), `${prefix}: items must be an object`);
  Object.values(schema).forEach(validateMoonshotSchema);
}

const moonshot = createVendor({
  id: 'moonshot',
  keyVariable: 'MOONSHOT_API_KEY',
  models: { 'kimi-k2.6': '', 'kimi-k2.7-code': '', 'kimi-k3': 'low high max' },
  listedFields: { context_length: 262_144 },
  formatReasoning: formatReasoningContent,
  extraFields: ['thinking'],
  validateRequest(body) {
    assertChatFields(
      body,
      'max_tokens max_completion_tokens stream_options thinking reasoning_effort prompt_cache_key',
    );
    assertRequest((body.temperature ?? 1) === 1, 'invalid temperature: only 1 is allowed for this model');
    assertRequest((body.top_p ?? 0.95) === 0.95, 'invalid top_p: only 0.95 is allowed for this model');
    assertRequest(!body.thinking || body.model === 'kimi-k2.6', 'invalid thinking: it cannot be disabled');
    for (const tool of body.tools ?? []) validateMoonshotSchema(tool.function.parameters);
    if (body.thinking?.type === 'disabled') return;
    assertRequest(
      !isForcedChoice(body) || (body.model === 'kimi-k3' && body.tool_choice === 'required'),
      "tool_choice 'specified' is incompatible with thinking enabled",
    );
    assertRequest(
      getAssistantMessages(body).every((message) => !message.tool_calls || message.reasoning_content),
      'thinking is enabled but reasoning_content is missing in assistant tool call message',
    );
  },
});

const zai = createVendor({
  id: 'zai',
  keyVariable: 'ZAI_API_KEY',
  basePath: '/api/paas/v4',
  models: { 'glm-5.3': 'low high max', 'glm-5.3-flash': 'low high max' },
  formatReasoning: formatReasoningContent,
  extraFields: ['thinking'],
  validateRequest(body) {
    assertChatFields(body, 'max_tokens stream_options thinking reasoning_effort tool_stream');
    const isValid =
      body.thinking?.type !== 'disabled' &&
      (body.tool_choice ?? 'auto') === 'auto' &&
      !(body.stop?.length > 1) &&
      body.response_format?.type !== 'json_schema';
    assertRequest(isValid, 'Invalid API parameter, please check the documentation.');
  },
});

const minimax = createVendor({
  id: 'minimax',
  keyVariable: 'MINIMAX_API_KEY',
  models: { 'MiniMax-M3': '' },
  formatReasoning: (text, isFirst, isLast) => ({
    content: `${isFirst ? '<think>\n' : ''}${text}${isLast ? '</think>' : ''}`,
  }),
  validateRequest(body) {
    assertChatFields(body, 'max_tokens max_completion_tokens stream_options');
    assertRequest(!isForcedChoice(body), 'invalid params, invalid chat setting (2013)');
  },
});

const mistral = createVendor({
  id: 'mistral',
  keyVariable: 'MISTRAL_API_KEY',
  models: { 'mistral-medium-latest': 'none high', 'mistral-small-latest': 'none high', 'codestral-latest': '' },
  listedFields: { max_context_length: 262_144, capabilities: { completion_chat: true, function_calling: true } },
  extraPartTypes: ['thinking'],
  formatReasoning: (text) => ({ content: [{ type: 'thinking', thinking: [{ type: 'text', text }] }] }),
  validateRequest(body) {
    assertChatFields(body, 'max_tokens reasoning_effort parallel_tool_calls prompt_cache_key');
    const roles = body.messages.map(({ role }) => role).join(' ');
    assertRequest(!roles.includes('tool user'), "Unexpected role 'user' after role 'tool'");
    assertRequest(!roles.endsWith('assistant'), 'Expected last role User or Tool (or Assistant with prefix True)');
    for (const message of getAssistantMessages(body)) {
      assertOnlyKeys(message, ['role', 'content', 'tool_calls'], (key) => `Extra inputs are not permitted: ${key}`);
      for (const { id } of message.tool_calls ?? []) {
        assertRequest(
          /^[a-zA-Z0-9]{9}$/.test(id),
          `Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.`,
        );
      }
    }
  },
});

const groq = createVendor({
  id: 'groq',
  keyVariable: 'GROQ_API_KEY',
  basePath: '/openai/v1',
  models: {
    'openai/gpt-oss-120b': 'low medium high',
    'openai/gpt-oss-20b': 'low medium high',
    'llama-3.3-70b-versatile': '',
  },
  otherModels: ['whisper-large-v3'],
  listedFields: { context_window: 131_072, max_completion_tokens: 65_536 },
  formatReasoning: (text) => ({ reasoning: text }),
  validateRequest(body) {
    assertChatFields(body, 'max_tokens max_completion_tokens stream_options reasoning_effort parallel_tool_calls');
    for (const message of getAssistantMessages(body)) {
      assertOnlyKeys(
        message,
        ['role', 'content', 'tool_calls', 'reasoning'],
        (key) => `property '${key}' is unsupported`,
      );
    }
  },
});

const xai = createVendor({
  id: 'xai',
  keyVariable: 'XAI_API_KEY',
  models: { 'grok-4.7': 'low medium high xhigh', 'grok-build-0.1': '' },
  listedFields: {},
  routes: ['/responses'],
});

export const VENDORS = { openai, azure, deepseek, moonshot, zai, minimax, mistral, groq, xai };
