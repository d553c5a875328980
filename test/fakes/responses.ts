// The Responses protocol, with the rules that OpenAI enforces for a request with `store: false`.
import { randomUUID } from 'node:crypto';
import { assertOnlyKeys, assertRequest, formatSseFrame, isObject, splitIntoDeltas } from './protocol-helpers.ts';

const REQUEST_FIELDS =
  `model input instructions tools tool_choice parallel_tool_calls max_output_tokens temperature top_p
  reasoning include text store stream prompt_cache_key metadata truncation service_tier user`.split(/\s+/);
const ITEM_FIELDS = {
  message: ['type', 'id', 'status', 'role', 'content', 'phase'],
  reasoning: ['type', 'id', 'status', 'summary', 'content', 'encrypted_content'],
  function_call: ['type', 'id', 'status', 'call_id', 'name', 'arguments'],
  function_call_output: ['type', 'id', 'status', 'call_id', 'output'],
};
const INPUT_PART_TYPES = ['input_text', 'input_image', 'input_file'];
/** Marks the id of a call that followed a reasoning item, so that the fake needs no state to require that item. */
const REASONED_CALL_PREFIX = 'call_r';

const formatUnknownParameter = (key) => `Unknown parameter: '${key}'.`;
const createId = (prefix) => `${prefix}${randomUUID().slice(-12)}`;
const encryptReasoning = (id, model) => `gAAAA${Buffer.from(`${id} ${model}`).toString('base64')}`;
const toItems = (input) =>
  (typeof input === 'string' ? [{ role: 'user', content: input }] : input).map((item) => ({
    type: 'message',
    ...item,
  }));
const extractText = (content) =>
  typeof content === 'string' ? content : content.flatMap((part) => part.text ?? []).join('\n');
const isModelItem = (item) => item?.role === 'assistant' || ['reasoning', 'function_call'].includes(item?.type);

function validateParts(content, allowedTypes) {
  for (const { type } of typeof content === 'string' ? [] : content) {
    assertRequest(allowedTypes.includes(type), `Invalid value: '${type}'. Supported values are: ${allowedTypes}.`);
  }
}

function validateReasoning({ id, summary, encrypted_content }, nextItem, model) {
  assertRequest(Array.isArray(summary), "Missing required parameter: 'input.summary'.");
  assertRequest(
    encrypted_content,
    `Item with id '${id}' not found. Items are not persisted when \`store\` is false.`,
    404,
  );
  assertRequest(
    encrypted_content === encryptReasoning(id, model),
    `The encrypted content for item ${id} could not be verified.`,
  );
  assertRequest(
    isModelItem(nextItem),
    `Item '${id}' of type 'reasoning' was provided without its required following item.`,
  );
}

function validateInput({ input, model }) {
  const items = toItems(input);
  const lastUserIndex = items.findLastIndex(({ role }) => role === 'user');
  const pendingCallIds = new Set();
  let hasReasoning = false;
  for (const [index, item] of items.entries()) {
    assertRequest(item.type in ITEM_FIELDS, `Invalid value: '${item.type}'.`);
    assertOnlyKeys(item, ITEM_FIELDS[item.type], (key) => formatUnknownParameter(`input[${index}].${key}`));
    hasReasoning = item.type === 'reasoning' || (hasReasoning && isModelItem(item));
    if (item.type === 'reasoning') validateReasoning(item, items[index + 1], model);
    if (item.type === 'message') {
      assertRequest(['system', 'developer', 'user', 'assistant'].includes(item.role), `Invalid value: '${item.role}'.`);
      validateParts(item.content, item.role === 'assistant' ? ['output_text', 'refusal'] : INPUT_PART_TYPES);
    }
    if (item.type === 'function_call') {
      assertRequest(/^.{1,64}$/.test(item.call_id), `Invalid 'input[${index}].call_id': at most 64 characters.`);
      assertRequest(/^[\w-]{1,64}$/.test(item.name), `Invalid 'input[${index}].name': does not match pattern.`);
      assertRequest(typeof item.arguments === 'string', `Invalid type for 'input[${index}].arguments'.`);
      assertRequest(
        hasReasoning || index < lastUserIndex || !item.call_id.startsWith(REASONED_CALL_PREFIX),
        `Item '${item.call_id}' of type 'function_call' was provided without its required 'reasoning' item.`,
      );
      pendingCallIds.add(item.call_id);
    }
    if (item.type === 'function_call_output') {
      assertRequest(
        pendingCallIds.delete(item.call_id),
        `No tool call found for function call output ${item.call_id}.`,
      );
      validateParts(item.output, INPUT_PART_TYPES);
    }
  }
  assertRequest(pendingCallIds.size === 0, `No tool output found for function call ${[...pendingCallIds]}.`);
}

function validateTool(tool) {
  assertOnlyKeys(tool, ['type', 'name', 'description', 'parameters', 'strict'], formatUnknownParameter);
  assertRequest(/^[\w-]{1,64}$/.test(tool.name), "Invalid 'tools.name': does not match pattern.");
  assertRequest(typeof tool.strict === 'boolean', "Missing required parameter: 'tools.strict'.");
  assertRequest(
    tool.parameters?.type === 'object' && !['anyOf', 'oneOf', 'allOf'].some((keyword) => keyword in tool.parameters),
    `Invalid schema for function '${tool.name}': schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at the top level.`,
  );
}

function validateRequest(body) {
  assertOnlyKeys(body, REQUEST_FIELDS, formatUnknownParameter);
  assertRequest(body.store === false, 'This fake stores nothing: set store to false.');
  assertRequest(body.input?.length > 0, "Missing required parameter: 'input'.");
  assertRequest(!(body.max_output_tokens < 16), "Invalid 'max_output_tokens': expected a value >= 16.");
  assertRequest(!(body.prompt_cache_key?.length > 64), "Invalid 'prompt_cache_key': string too long.");
  assertRequest(
    !isObject(body.tool_choice) || body.tool_choice.name,
    "Missing required parameter: 'tool_choice.name'.",
  );
  assertRequest(!body.text?.format?.schema || body.text.format.name, "Missing required parameter: 'text.format.name'.");
  for (const tool of body.tools ?? []) validateTool(tool);
  validateInput(body);
}

function parseRequest(body) {
  const items = toItems(body.input);
  const getTexts = (...roles) =>
    items.filter(({ role }) => roles.includes(role)).map(({ content }) => extractText(content));
  return {
    model: body.model,
    stream: body.stream === true,
    system: [body.instructions ?? [], getTexts('system', 'developer')].flat().join('\n'),
    toolNames: (body.tools ?? []).map(({ name }) => name),
    userTexts: getTexts('user').filter(Boolean),
    toolResults: items
      .filter(({ type }) => type === 'function_call_output')
      .map(({ call_id, output }) => ({
        name: items.findLast((item) => item.type === 'function_call' && item.call_id === call_id).name,
        text: extractText(output),
        isError: /^error\b/i.test(extractText(output)),
      })),
    step: items.filter((item, index) => isModelItem(item) && !isModelItem(items[index - 1])).length,
  };
}

function createResponse({ text, thinking, calls, usage, stop }, { model, body }) {
  const output = calls.map(({ name, input }) => ({
    type: 'function_call',
    id: createId('fc_'),
    status: 'completed',
    call_id: createId(thinking ? REASONED_CALL_PREFIX : 'call_'),
    name,
    arguments: JSON.stringify(input),
  }));
  if (text) {
    const content = [{ type: 'output_text', text, annotations: [] }];
    output.unshift({ type: 'message', id: createId('msg_'), status: 'completed', role: 'assistant', content });
  }
  if (thinking) {
    const id = createId('rs_');
    const encrypted_content = body.include?.includes('reasoning.encrypted_content')
      ? encryptReasoning(id, model)
      : null;
    output.unshift({ type: 'reasoning', id, summary: [{ type: 'summary_text', text: thinking }], encrypted_content });
  }
  const incompleteReason = { max_tokens: 'max_output_tokens', refusal: 'content_filter' }[stop];
  return {
    id: createId('resp_'),
    object: 'response',
    model,
    status: incompleteReason ? 'incomplete' : 'completed',
    error: null,
    incomplete_details: incompleteReason ? { reason: incompleteReason } : null,
    output,
    usage: {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cached },
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output,
    },
  };
}

/** Returns the item as it starts, and the `[type, fields]` of the events that complete it. */
function splitItem(item) {
  if (item.type === 'function_call') {
    const deltas = splitIntoDeltas(item.arguments).map((delta) => ['function_call_arguments.delta', { delta }]);
    return [{ ...item, arguments: '' }, [...deltas, ['function_call_arguments.done', { arguments: item.arguments }]]];
  }
  const [listName, partEvent, textEvent, index] =
    item.type === 'message'
      ? ['content', 'content_part', 'output_text', { content_index: 0 }]
      : ['summary', 'reasoning_summary_part', 'reasoning_summary_text', { summary_index: 0 }];
  const [part] = item[listName];
  const events = [
    [`${partEvent}.added`, { ...index, part: { ...part, text: '' } }],
    ...splitIntoDeltas(part.text).map((delta) => [`${textEvent}.delta`, { ...index, delta }]),
    [`${textEvent}.done`, { ...index, text: part.text }],
    [`${partEvent}.done`, { ...index, part }],
  ];
  return [{ ...item, [listName]: [], encrypted_content: undefined }, events];
}

export const formatResponsesEvent = (name, fields) =>
  `event: response.${name}\n${formatSseFrame({ type: `response.${name}`, ...fields })}`;

function* streamResponse(scripted, request) {
  let sequence_number = 0;
  const formatEvent = (name, fields) => formatResponsesEvent(name, { sequence_number: sequence_number++, ...fields });
  const response = createResponse(scripted, request);
  yield formatEvent('created', { response: { ...response, status: 'in_progress', output: [], usage: null } });
  for (const [output_index, item] of response.output.entries()) {
    const [startedItem, events] = splitItem(item);
    yield formatEvent('output_item.added', { output_index, item: startedItem });
    for (const [name, fields] of events) yield formatEvent(name, { output_index, item_id: item.id, ...fields });
    yield formatEvent('output_item.done', { output_index, item });
  }
  yield formatEvent(response.status, { response });
}

export const responses = { validateRequest, parseRequest, createResponse, streamResponse };
