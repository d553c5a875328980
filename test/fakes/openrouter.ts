// A fake of OpenRouter and the chat completions protocol, which enforces their documented request rules.
import { randomUUID } from 'node:crypto';
import { assertOnlyKeys, assertRequest, formatSseFrame, isObject, splitIntoDeltas } from './protocol-helpers.ts';

const KEY = 'sk-or-test-key';
const MAX_OUTPUT = 32_768;
const MODELS = [
  { id: 'deepseek/deepseek-v4.1-flash', parameters: ['tools', 'tool_choice', 'reasoning'], inputs: ['text'] },
  { id: 'anthropic/claude-sonnet-5.6', parameters: ['tools', 'tool_choice', 'reasoning'], inputs: ['text', 'image'] },
  { id: 'qwen/qwen3-coder', parameters: ['tools', 'tool_choice'], inputs: ['text'] },
  { id: 'example/no-tools', parameters: [], inputs: ['text'] },
];

const toParts = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []));
const extractText = ({ content }) =>
  toParts(content)
    .flatMap((part) => part.text ?? [])
    .join('\n');

function validateToolCall({ id, type, function: calledFunction }) {
  assertRequest(
    type === 'function' && id?.length > 0 && id.length <= 40,
    "Invalid 'tool_calls.id': at most 40 characters.",
  );
  assertRequest(
    /^[\w-]{1,64}$/.test(calledFunction.name),
    "Invalid 'tool_calls.function.name': does not match pattern.",
  );
  assertRequest(
    typeof calledFunction.arguments === 'string',
    "Invalid type for 'tool_calls.function.arguments': expected a string.",
  );
}

function validateMessages(messages, extraPartTypes) {
  const pendingCallIds = new Set();
  for (const [index, message] of messages.entries()) {
    assertRequest(['system', 'user', 'assistant', 'tool'].includes(message.role), `Invalid 'messages[${index}].role'.`);
    assertRequest(message.role !== 'system' || index === 0, 'System message must be at the beginning.');
    const types = message.role === 'user' ? ['text', 'image_url', 'file'] : ['text', ...extraPartTypes];
    for (const part of toParts(message.content))
      assertRequest(types.includes(part.type), `Invalid part type '${part.type}'.`);
    if (message.role === 'tool') {
      assertRequest(
        pendingCallIds.delete(message.tool_call_id),
        "A 'tool' message must respond to a preceding 'tool_calls'.",
      );
      continue;
    }
    assertRequest(
      pendingCallIds.size === 0,
      "An assistant message with 'tool_calls' must be followed by tool messages.",
    );
    assertRequest(
      message.content?.length > 0 || message.tool_calls?.length > 0,
      `'messages[${index}]' has no content.`,
    );
    for (const call of message.tool_calls ?? []) {
      validateToolCall(call);
      pendingCallIds.add(call.id);
    }
  }
  assertRequest(pendingCallIds.size === 0, "An assistant message with 'tool_calls' must be followed by tool messages.");
}

function validateTool(tool) {
  assertOnlyKeys(tool, ['type', 'function', 'cache_control'], (key) => `Unknown parameter: 'tools.${key}'.`);
  assertOnlyKeys(
    tool.function,
    ['name', 'description', 'parameters', 'strict'],
    (key) => `Unknown parameter: '${key}'.`,
  );
  assertRequest(/^[\w-]{1,64}$/.test(tool.function.name), "Invalid 'tools.function.name': does not match pattern.");
  assertRequest(tool.function.parameters?.type === 'object', "Invalid schema: it must be of type 'object'.");
}

/** `extraFields` and `extraPartTypes` are a vendor's extensions to the protocol. */
function validateRequest(body, { extraFields = [], extraPartTypes = [] } = {}) {
  assertRequest(body.messages?.length > 0, 'Input required: specify "messages"');
  for (const field of ['system', 'thinking', 'output_config', 'stop_sequences', 'context_management']) {
    assertRequest(!(field in body) || extraFields.includes(field), `Unrecognized request argument supplied: ${field}`);
  }
  assertRequest(!(body.stop?.length > 4), "Invalid 'stop': at most 4 items.");
  assertRequest(body.tools?.length !== 0, "Invalid 'tools': empty array.");
  assertRequest(body.tools || !body.tool_choice, "'tool_choice' is only allowed when 'tools' are specified.");
  assertRequest(!isObject(body.tool_choice) || body.tool_choice.function?.name, "Invalid 'tool_choice'.");
  for (const tool of body.tools ?? []) validateTool(tool);
  validateMessages(body.messages, extraPartTypes);
}

function parseRequest(body) {
  const getMessagesByRole = (role) => body.messages.filter((message) => message.role === role);
  const calls = getMessagesByRole('assistant').flatMap((message) => message.tool_calls ?? []);
  return {
    model: body.model,
    stream: body.stream === true,
    system: getMessagesByRole('system').map(extractText).join('\n'),
    toolNames: (body.tools ?? []).map((tool) => tool.function.name),
    userTexts: getMessagesByRole('user').map(extractText).filter(Boolean),
    toolResults: getMessagesByRole('tool').map((message) => ({
      name: calls.findLast(({ id }) => id === message.tool_call_id).function.name,
      text: extractText(message),
      // A tool message has no error flag in this protocol.
      isError: /^error\b/i.test(extractText(message)),
    })),
    step: getMessagesByRole('assistant').length,
  };
}

const createReasoningFields = (text) => ({
  reasoning: text,
  reasoning_details: [{ type: 'reasoning.text', text, index: 0 }],
});

/** A `vendor` other than OpenRouter has its own reasoning fields, and reports no cost. */
function createResponse({ text, thinking, calls, usage, stop }, { model }, vendor) {
  const toolCalls = calls.map(({ name, input }) => ({
    id: `call_${randomUUID().slice(-12)}`,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
  }));
  const reasoning = thinking ? (vendor?.formatReasoning ?? createReasoningFields)(thinking, true, true) : {};
  const message = { role: 'assistant', content: text ?? null, ...reasoning };
  if (reasoning.content && text) {
    message.content = reasoning.content.concat(Array.isArray(reasoning.content) ? { type: 'text', text } : text);
  }
  if (calls.length > 0) message.tool_calls = toolCalls;
  const finish_reason = stop === 'max_tokens' ? 'length' : calls.length > 0 ? 'tool_calls' : 'stop';
  return {
    id: `gen-${randomUUID().slice(-12)}`,
    model,
    choices: [{ index: 0, message, finish_reason }],
    usage: {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      prompt_tokens_details: { cached_tokens: usage.cached },
      cost: vendor ? undefined : (usage.cost ?? (usage.input * 0.2 + usage.output * 0.8) / 1e6),
    },
  };
}

function* streamResponse(scripted, request, vendor) {
  const { id, model, choices, usage } = createResponse(scripted, request, vendor);
  const formatChunk = (delta, finish_reason = null) =>
    formatSseFrame({ id, model, choices: [{ index: 0, delta, finish_reason }] });
  yield ': OPENROUTER PROCESSING\n\n';
  yield formatChunk({ role: 'assistant', content: '' });
  const formatReasoning = vendor?.formatReasoning ?? createReasoningFields;
  const reasoningDeltas = splitIntoDeltas(scripted.thinking);
  for (const [index, delta] of reasoningDeltas.entries()) {
    yield formatChunk(formatReasoning(delta, index === 0, index === reasoningDeltas.length - 1));
  }
  for (const content of splitIntoDeltas(scripted.text)) yield formatChunk({ content });
  for (const [index, call] of (choices[0].message.tool_calls ?? []).entries()) {
    yield formatChunk({ tool_calls: [{ ...call, index, function: { name: call.function.name, arguments: '' } }] });
    for (const delta of splitIntoDeltas(call.function.arguments)) {
      yield formatChunk({ tool_calls: [{ index, function: { arguments: delta } }] });
    }
  }
  yield formatChunk({}, choices[0].finish_reason);
  yield formatSseFrame({ id, model, choices: [], usage });
  yield 'data: [DONE]\n\n';
}

const toModelEntry = ({ id, parameters, inputs }) => ({
  id,
  context_length: 163_840,
  architecture: { input_modalities: inputs },
  top_provider: { max_completion_tokens: MAX_OUTPUT },
  supported_parameters: ['max_tokens', 'temperature', 'stop', ...parameters],
  pricing: { prompt: '0.0000002', completion: '0.0000008', input_cache_read: '0.00000002' },
});

function handleMetadataRoute(url) {
  if (url.pathname === '/api/v1/chat/completions') return undefined;
  if (url.pathname === '/api/v1/key') return { data: { label: 'test', usage: 0, limit: null } };
  assertRequest(url.pathname === '/api/v1/models', 'Not found', 404);
  return { data: MODELS.map(toModelEntry) };
}

/** The protocol implementation that all fake OpenAI-compatible servers share. */
export const chatCompletions = {
  validateRequest,
  parseRequest,
  createResponse,
  streamResponse,
  createErrorResponse: ({ status, message, retryAfter }) => ({
    headers: retryAfter === undefined ? {} : { 'retry-after': retryAfter },
    body: { error: { code: status, message } },
  }),
};

export const openrouter = {
  ...chatCompletions,
  key: KEY,
  createEnvironment: (url) => ({ OPENROUTER_API_KEY: KEY, ROUNDHOUSE_OPENROUTER_BASE_URL: `${url}/api/v1` }),
  authorize(headers, url) {
    // The model list is public, so requesting it does not validate a key.
    assertRequest(
      url.pathname === '/api/v1/models' || headers.authorization === `Bearer ${KEY}`,
      'User not found.',
      401,
    );
  },
  handleMetadataRoute,
  validateRequest(body) {
    assertRequest(body.model?.includes('/'), `${body.model} is not a valid model ID`);
    const requestedTokens = body.max_tokens ?? body.max_completion_tokens;
    assertRequest(
      !(requestedTokens > MAX_OUTPUT),
      `You requested up to ${requestedTokens} tokens, but can only afford ${MAX_OUTPUT}.`,
      402,
    );
    validateRequest(body);
  },
};
