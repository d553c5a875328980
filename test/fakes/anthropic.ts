// A fake of Anthropic's Messages API, which enforces the request rules that the real service documents.
import { hash, randomUUID } from 'node:crypto';
import { assertRequest, formatSseFrame, isObject, splitIntoDeltas } from './protocol-helpers.ts';

const KEY = 'sk-ant-test-key';
const MODELS = ['claude-opus-5-6', 'claude-sonnet-5-6', 'claude-haiku-5-5'];
/** Models with a thinking budget, but no adaptive thinking or effort. Only the list reveals this for the second. */
const BUDGET_MODELS = ['claude-haiku-4-5-20251001', 'claude-listed-budget'];
const BUDGET_CAPABILITIES = {
  thinking: { supported: true, types: { adaptive: { supported: false }, enabled: { supported: true } } },
  effort: { supported: false, low: { supported: false }, medium: { supported: false }, high: { supported: false } },
};
const ERROR_TYPES = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

const toBlocks = (content = []) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const getBlocksByType = (message, type) => toBlocks(message?.content).filter((block) => block.type === type);
const extractText = (content) =>
  toBlocks(content)
    .flatMap((block) => block.text ?? [])
    .join('\n');

/** A thinking signature covers the system prompt, the tools and the first `messageCount` messages. */
function computeSignature(body, messageCount) {
  const system = toBlocks(body.system).filter(({ text }) => !text.startsWith('x-anthropic-billing-header'));
  const tools = body.tools?.filter((tool) => !tool.defer_loading);
  const earlierMessages = body.messages.slice(0, messageCount).map(({ role, content }) => [role, toBlocks(content)]);
  const signedContent = JSON.stringify([system, tools, earlierMessages], (key, value) =>
    key === 'cache_control' ? undefined : value,
  );
  return `EqQB${hash('sha256', signedContent, 'base64')}`;
}

function validateBlock(block, fieldPath, getExpectedSignature) {
  if (block.type === 'text')
    assertRequest(block.text?.trim(), `${fieldPath}: text content blocks must contain non-whitespace text`);
  if (block.type === 'tool_use') {
    assertRequest(
      /^[\w-]+$/.test(block.id),
      `${fieldPath}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`,
    );
    assertRequest(isObject(block.input), `${fieldPath}.tool_use.input: Input should be a valid dictionary`);
  }
  if (block.type === 'thinking') {
    assertRequest(block.signature?.startsWith('EqQB'), `${fieldPath}: Invalid \`signature\` in \`thinking\` block`);
    assertRequest(
      block.signature === getExpectedSignature(),
      `${fieldPath}: this \`thinking\` block is bound to a different conversation`,
    );
  }
}

function validateMessage(message, index, body) {
  const fieldPath = `messages.${index}`;
  const previous = body.messages[index - 1];
  const blocks = toBlocks(message.content);
  assertRequest(['user', 'assistant', 'system'].includes(message.role), `${fieldPath}.role: Unexpected role`);
  if (message.role === 'system')
    assertRequest(previous && previous.role !== 'assistant', `${fieldPath}: must follow a user turn`);
  else assertRequest(blocks.length > 0, `${fieldPath}: all messages must have non-empty content`);
  for (const [blockIndex, block] of blocks.entries()) {
    validateBlock(block, `${fieldPath}.content.${blockIndex}`, () => computeSignature(body, index));
  }
  const calls = getBlocksByType(previous, 'tool_use').map(({ id }) => id);
  const leadingResultIds = blocks.slice(0, calls.length).map((block) => block.tool_use_id);
  assertRequest(
    calls.every((id) => leadingResultIds.includes(id)),
    `${fieldPath}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after`,
  );
  assertRequest(
    getBlocksByType(message, 'tool_result').length === calls.length,
    `${fieldPath}: unexpected \`tool_use_id\` in \`tool_result\``,
  );
}

function validateTools({ tools = [], tool_choice }) {
  const names = tools.map(({ name }) => name);
  assertRequest(new Set(names).size === names.length, 'tools: Tool names must be unique.');
  for (const [index, tool] of tools.entries()) {
    assertRequest(/^[\w-]{1,128}$/.test(tool.name), `tools.${index}.name: String should match pattern`);
    if (!/_\d{8}$/.test(tool.type ?? '')) {
      assertRequest(tool.input_schema?.type === 'object', `tools.${index}.input_schema.type: Input should be 'object'`);
    }
  }
  if (tool_choice?.type === 'tool')
    assertRequest(names.includes(tool_choice.name), 'tool_choice: Tool not found in tools');
}

function validateStopSequences({ stop_sequences = [] }) {
  assertRequest(
    stop_sequences.every((sequence) => sequence.trim()),
    'stop_sequences: each stop sequence must contain non-whitespace',
  );
}

function validateThinking({ model, thinking, output_config, max_tokens }) {
  if (!BUDGET_MODELS.includes(model)) {
    assertRequest(thinking?.type !== 'enabled', '"thinking.type.enabled" is not supported for this model.');
    return;
  }
  assertRequest(thinking?.type !== 'adaptive', 'adaptive thinking is not supported on this model');
  assertRequest(!output_config?.effort, 'This model does not support the effort parameter.');
  const budget = thinking?.budget_tokens;
  assertRequest(!(budget < 1024 || budget >= max_tokens), 'thinking.budget_tokens: must be from 1024 to max_tokens');
}

function validateRequest(body) {
  for (const field of ['model', 'max_tokens', 'messages']) assertRequest(body[field], `${field}: Field required`);
  assertRequest(body.model.startsWith('claude-'), `model: ${body.model}`, 404);
  assertRequest(body.max_tokens <= 128_000, `max_tokens: ${body.max_tokens} > 128000, which is the maximum allowed`);
  for (const field of ['temperature', 'top_p', 'top_k']) assertRequest(!(field in body), `\`${field}\` is deprecated.`);
  validateThinking(body);
  assertRequest(body.messages.length > 0, 'messages: at least one message is required');
  assertRequest(body.messages.at(-1).role !== 'assistant', 'The conversation must end with a user message.');
  for (const [index, message] of body.messages.entries()) validateMessage(message, index, body);
  const ids = body.messages.flatMap((message) => getBlocksByType(message, 'tool_use')).map(({ id }) => id);
  assertRequest(new Set(ids).size === ids.length, 'messages: `tool_use` ids must be unique');
  validateTools(body);
  validateStopSequences(body);
  const cacheable = [body, ...(body.tools ?? []), ...toBlocks(body.system)];
  const cacheableBlocks = [...cacheable, ...body.messages.flatMap(({ content }) => toBlocks(content))];
  assertRequest(
    cacheableBlocks.filter((item) => item.cache_control).length <= 4,
    'A maximum of 4 blocks with cache_control is allowed.',
  );
}

function parseRequest(body) {
  const getAllBlocks = (type) => body.messages.flatMap((message) => getBlocksByType(message, type));
  const users = body.messages.filter(({ role }) => role === 'user');
  const toolNamesById = new Map(getAllBlocks('tool_use').map(({ id, name }) => [id, name]));
  return {
    model: body.model,
    stream: body.stream === true,
    system: extractText(body.system),
    toolNames: (body.tools ?? []).map(({ name }) => name),
    userTexts: users.map(({ content }) => extractText(content)).filter(Boolean),
    toolResults: getAllBlocks('tool_result').map((result) => ({
      name: toolNamesById.get(result.tool_use_id),
      text: extractText(result.content),
      isError: result.is_error === true,
    })),
    step: body.messages.filter(({ role }) => role === 'assistant').length,
  };
}

function createResponse({ text, thinking, calls, usage, stop }, { body }) {
  const content = calls.map((call) => ({ type: 'tool_use', id: `toolu_${randomUUID().slice(-12)}`, ...call }));
  if (text) content.unshift({ type: 'text', text });
  if (thinking)
    content.unshift({ type: 'thinking', thinking, signature: computeSignature(body, body.messages.length) });
  return {
    id: `msg_${randomUUID().slice(-12)}`,
    type: 'message',
    role: 'assistant',
    model: body.model,
    content,
    stop_reason: stop ?? (calls.length > 0 ? 'tool_use' : 'end_turn'),
    stop_sequence: null,
    usage: {
      input_tokens: usage.input - usage.cached,
      cache_read_input_tokens: usage.cached,
      cache_creation_input_tokens: 0,
      output_tokens: usage.output,
    },
  };
}

function splitBlock(block) {
  const createDeltas = (type, field, text) => splitIntoDeltas(text).map((piece) => ({ type, [field]: piece }));
  if (block.type === 'text') return [{ ...block, text: '' }, createDeltas('text_delta', 'text', block.text)];
  if (block.type === 'tool_use') {
    return [{ ...block, input: {} }, createDeltas('input_json_delta', 'partial_json', JSON.stringify(block.input))];
  }
  const signature = { type: 'signature_delta', signature: block.signature };
  const start = { type: 'thinking', thinking: '', signature: '' };
  return [start, [...createDeltas('thinking_delta', 'thinking', block.thinking), signature]];
}

function* streamResponse(scripted, request) {
  const formatEvent = (type, fields) => `event: ${type}\n${formatSseFrame({ type, ...fields })}`;
  const { content, stop_reason, usage, ...message } = createResponse(scripted, request);
  const start = { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } };
  yield formatEvent('message_start', { message: start });
  yield formatEvent('ping');
  for (const [index, block] of content.entries()) {
    const [content_block, deltas] = splitBlock(block);
    yield formatEvent('content_block_start', { index, content_block });
    for (const delta of deltas) yield formatEvent('content_block_delta', { index, delta });
    yield formatEvent('content_block_stop', { index });
  }
  const delta = { stop_reason, stop_sequence: null };
  yield formatEvent('message_delta', { delta, usage: { output_tokens: usage.output_tokens } });
  yield formatEvent('message_stop');
}

function handleMetadataRoute(url, bodyLength) {
  if (url.pathname === '/v1/messages/count_tokens') return { input_tokens: Math.ceil(bodyLength / 4) };
  if (url.pathname === '/v1/messages') return undefined;
  assertRequest(url.pathname === '/v1/models', 'Not found', 404);
  const data = MODELS.map((id) => ({ type: 'model', id, display_name: id, created_at: '2026-10-01T00:00:00Z' }));
  data.push(...BUDGET_MODELS.map((id) => ({ ...data[0], id, display_name: id, capabilities: BUDGET_CAPABILITIES })));
  return { data, has_more: false, first_id: data[0].id, last_id: data.at(-1).id };
}

export const anthropic = {
  key: KEY,
  createEnvironment: (url) => ({ ANTHROPIC_API_KEY: KEY, ROUNDHOUSE_ANTHROPIC_BASE_URL: url }),
  authorize(headers) {
    assertRequest(headers['x-api-key'] === KEY || headers.authorization === `Bearer ${KEY}`, 'invalid x-api-key', 401);
    assertRequest(headers['anthropic-version'], 'anthropic-version: header is required');
  },
  handleMetadataRoute,
  validateRequest,
  parseRequest,
  createResponse,
  streamResponse,
  createErrorResponse: ({ status, message, retryAfter }) => ({
    headers: retryAfter === undefined ? {} : { 'retry-after': retryAfter },
    body: { type: 'error', error: { type: ERROR_TYPES[status] ?? 'api_error', message }, request_id: 'req_test' },
  }),
};
