// A fake of the Gemini API, which enforces the request rules that the real service documents.
import { hash } from 'node:crypto';
import { assertOnlyKeys, assertRequest, isObject, splitIntoDeltas } from './protocol-helpers.ts';

const KEY = 'AQ.gemini-test-key';
const INVALID_KEY_MESSAGE = 'API key not valid. Please pass a valid API key.';
const MODELS = ['gemini-4-hydrogen', 'gemini-3.8-flash', 'gemini-3.5-flash-lite', 'gemini-2.5-flash', 'gemma-3-27b-it'];
const STATUSES = { 400: 'INVALID_ARGUMENT', 404: 'NOT_FOUND', 429: 'RESOURCE_EXHAUSTED', 503: 'UNAVAILABLE' };
const REQUEST_KEYS = ['contents', 'systemInstruction', 'tools', 'toolConfig', 'generationConfig', 'safetySettings'];
const PART_KEYS = ['text', 'thought', 'thoughtSignature', 'inlineData', 'fileData', 'functionCall', 'functionResponse'];
const SCHEMA_KEYS = `type format title description nullable enum items minItems maxItems properties required
  minProperties maxProperties minLength maxLength pattern minimum maximum anyOf propertyOrdering default
  example`.split(/\s+/);

const formatUnknownFieldError = (key) => `Invalid JSON payload received. Unknown name "${key}": Cannot find field.`;
const getPartsWithField = (content, field) => content?.parts.filter((part) => field in part) ?? [];
const extractText = (content) =>
  getPartsWithField(content, 'text')
    .map(({ text }) => text)
    .join('\n');
const getDeclarations = (body) => body.tools?.flatMap((tool) => tool.functionDeclarations ?? []) ?? [];
const parseModelName = (url) => decodeURIComponent(url.pathname).match(/models\/([^:]+)/)[1];
const computeSignature = (model) => hash('sha256', `signed by ${model}`, 'base64');

function validateParameters(schema) {
  assertOnlyKeys(schema, SCHEMA_KEYS, formatUnknownFieldError);
  assertRequest(!Array.isArray(schema.type), 'Proto field is not repeating, cannot start list.');
  for (const member of schema.enum ?? [])
    assertRequest(typeof member === 'string' && member, 'enum: invalid or empty value');
  assertRequest((schema.type?.toLowerCase() === 'array') === 'items' in schema, 'items: missing or not allowed');
  for (const name of schema.required ?? [])
    assertRequest(schema.properties?.[name], 'required: property is not defined');
  for (const subschema of [schema.items ?? [], schema.anyOf ?? [], Object.values(schema.properties ?? {})].flat()) {
    validateParameters(subschema);
  }
}

function validateDeclaration(declaration) {
  const { name, parameters, parametersJsonSchema } = declaration;
  assertOnlyKeys(declaration, ['name', 'description', 'parameters', 'parametersJsonSchema'], formatUnknownFieldError);
  assertRequest(/^[A-Za-z_][\w.:-]{0,127}$/.test(name), 'Invalid function name.');
  assertRequest(!(parameters && parametersJsonSchema), 'parameters and parametersJsonSchema are mutually exclusive');
  if (parameters) validateParameters(parameters);
  if (parametersJsonSchema)
    assertRequest(parametersJsonSchema.type === 'object', 'The schema must describe an object.');
}

function validateContent(content, previous, model) {
  assertRequest(['user', 'model'].includes(content.role), 'Please use a valid role: user, model.');
  assertRequest(content.parts?.length > 0, 'contents.parts must not be empty.');
  for (const part of content.parts) {
    assertOnlyKeys(part, PART_KEYS, formatUnknownFieldError);
    const validSignatures = [undefined, computeSignature(model), 'skip_thought_signature_validator'];
    assertRequest(validSignatures.includes(part.thoughtSignature), 'Corrupted thought signature.');
    assertRequest(
      part.text !== '' || part.thoughtSignature,
      'Unable to submit request because it must have a text parameter.',
    );
  }
  if (getPartsWithField(content, 'functionCall').length > 0) {
    assertRequest(
      previous?.role === 'user',
      'Please ensure that function call turn comes immediately after a user turn.',
    );
  }
  const calls = getPartsWithField(previous, 'functionCall').map((part) => part.functionCall);
  const results = getPartsWithField(content, 'functionResponse').map((part) => part.functionResponse);
  assertRequest(
    calls.length === results.length,
    'The number of function response parts must equal that of function calls.',
  );
  for (const [index, { name, id, response }] of results.entries()) {
    assertRequest(name === calls[index].name && id === calls[index].id, 'A function response does not match its call.');
    assertRequest(
      isObject(response) && !JSON.stringify(response).includes('"$ref":'),
      'Invalid function_response.response',
    );
  }
}

function validateSignatures(contents) {
  const isUserText = (content) =>
    content.role === 'user' && getPartsWithField(content, 'functionResponse').length === 0;
  for (const content of contents.slice(contents.findLastIndex(isUserText) + 1)) {
    const [firstCall] = getPartsWithField(content, 'functionCall');
    assertRequest(
      !firstCall || firstCall.thoughtSignature,
      'Function call is missing a thought_signature in functionCall parts.',
    );
  }
}

function validateRequest(body, url) {
  const model = parseModelName(url);
  const isGemini2 = model.startsWith('gemini-2');
  const { contents, generationConfig: config = {} } = body;
  assertRequest(model.startsWith('gemini-'), `models/${model} is not found for API version v1beta`, 404);
  assertOnlyKeys(body, REQUEST_KEYS, formatUnknownFieldError);
  assertRequest(contents?.length > 0, 'contents is not specified');
  assertRequest(contents.at(-1).role !== 'model', 'Requests ending with a model turn are not supported.');
  for (const [index, content] of contents.entries()) validateContent(content, contents[index - 1], model);
  if (!isGemini2) validateSignatures(contents);
  for (const declaration of getDeclarations(body)) validateDeclaration(declaration);
  assertRequest(!(config.maxOutputTokens > 65_536), 'maxOutputTokens is out of the supported range.');
  assertRequest(!(config.stopSequences?.length > 5), 'stop_sequences: at most 5 are supported.');
  assertRequest(
    !(isGemini2 && config.thinkingConfig?.thinkingLevel),
    'Thinking level is not supported for this model.',
  );
  assertRequest(
    !(model.startsWith('gemini-4') && config.thinkingConfig?.thinkingBudget),
    'Thinking budget is not supported.',
  );
}

function parseRequest(body, url) {
  const results = body.contents.flatMap((content) => getPartsWithField(content, 'functionResponse'));
  const users = body.contents.filter(({ role }) => role === 'user');
  return {
    model: parseModelName(url),
    stream: url.pathname.endsWith(':streamGenerateContent'),
    system: extractText(body.systemInstruction),
    toolNames: getDeclarations(body).map(({ name }) => name),
    userTexts: users.map(extractText).filter(Boolean),
    toolResults: results.map(({ functionResponse: { name, response } }) => ({
      name,
      text: response.output ?? response.error,
      isError: 'error' in response,
    })),
    step: body.contents.length - users.length,
  };
}

function createResponseParts({ text, thinking, calls }, model, splitText) {
  const callParts = calls.map(({ name, input }) => ({ functionCall: { name, args: input } }));
  const parts = [
    ...splitText(thinking).map((delta) => ({ text: delta, thought: true })),
    ...splitText(text).map((delta) => ({ text: delta })),
    ...callParts,
  ];
  Object.assign(callParts[0] ?? parts.at(-1) ?? {}, { thoughtSignature: computeSignature(model) });
  return parts;
}

const createFinalChunk = ({ usage, stop }, parts) => ({
  candidates: [{ content: { role: 'model', parts }, finishReason: stop === 'max_tokens' ? 'MAX_TOKENS' : 'STOP' }],
  usageMetadata: {
    promptTokenCount: usage.input,
    cachedContentTokenCount: usage.cached || undefined,
    candidatesTokenCount: usage.output,
  },
});

function* streamResponse(scripted, { model }) {
  const formatCrlfFrame = (value) => `data: ${JSON.stringify(value)}\r\n\r\n`;
  const parts = createResponseParts(scripted, model, splitIntoDeltas);
  for (const part of parts.slice(0, -1))
    yield formatCrlfFrame({ candidates: [{ content: { role: 'model', parts: [part] } }] });
  yield formatCrlfFrame(createFinalChunk(scripted, parts.slice(-1)));
}

function handleMetadataRoute(url, bodyLength) {
  if (/^\/v1beta\/models\/[^:]+:(streamGenerateContent|generateContent)$/.test(url.pathname)) return undefined;
  if (url.pathname.endsWith(':countTokens')) return { totalTokens: Math.ceil(bodyLength / 4) };
  assertRequest(url.pathname === '/v1beta/models', 'Not found', 404);
  const limits = { inputTokenLimit: 1_048_576, outputTokenLimit: 65_536 };
  const methods = { supportedGenerationMethods: ['generateContent', 'countTokens'] };
  return { models: MODELS.map((id) => ({ name: `models/${id}`, ...limits, ...methods })) };
}

function createErrorResponse({ status, message, retryAfter, daily }) {
  const createDetail = (type, fields) => ({ '@type': `type.googleapis.com/google.rpc.${type}`, ...fields });
  const quotaId = `GenerateRequestsPer${daily ? 'Day' : 'Minute'}PerProjectPerModel-FreeTier`;
  const details = [
    message === INVALID_KEY_MESSAGE && createDetail('ErrorInfo', { reason: 'API_KEY_INVALID' }),
    status === 429 && createDetail('QuotaFailure', { violations: [{ quotaId }] }),
    retryAfter !== undefined && createDetail('RetryInfo', { retryDelay: `${retryAfter}s` }),
  ].filter(Boolean);
  return { body: { error: { code: status, message, status: STATUSES[status] ?? 'INTERNAL', details } } };
}

export const gemini = {
  key: KEY,
  createEnvironment: (url) => ({ GEMINI_API_KEY: KEY, ROUNDHOUSE_GEMINI_BASE_URL: url }),
  authorize: (headers) => assertRequest(headers['x-goog-api-key'] === KEY, INVALID_KEY_MESSAGE),
  handleMetadataRoute,
  validateRequest,
  parseRequest,
  createResponse: (scripted, { model }) =>
    createFinalChunk(
      scripted,
      createResponseParts(scripted, model, (text) => (text ? [text] : [])),
    ),
  streamResponse,
  createErrorResponse,
};
