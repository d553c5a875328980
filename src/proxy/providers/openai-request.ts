// What requests to chat completions and to Responses have in common.
import type { IncomingHttpHeaders } from 'node:http';
import type { ModelQuirks } from '../../config/model-quirks.ts';
import type { JsonObject } from '../../util/json.ts';
import { joinTextBlocks } from '../core/messages.ts';
import { type MediaBlock, type NormalizedRequest, normalizeRequest } from '../transform/normalize.ts';
import { type JsonSchema, mapSubschemas } from '../transform/schemas.ts';
import { getShortHash, ToolNameMap, toProviderCallId } from '../transform/tool-identifiers.ts';
import { toMoonshotSchema, toToolSchema } from '../transform/tool-schemas.ts';
import type { CustomTool } from '../transform/tool-visibility.ts';
import { omitRejectedFields, type ProviderRequest } from './adapter.ts';
import { selectClientFields } from './client-fields.ts';
import { getModelCapabilities, getModelQuirks } from './quirks.ts';

export const VALID_TOOL_NAME: RegExp = /^[\w-]{1,64}$/;
const DEFAULT_VALID_CALL_ID = /^[\w.:-]{1,40}$/;
/** Claude Code's header, and Codex's in its two spellings. */
const SESSION_HEADERS = ['x-claude-code-session-id', 'session-id', 'session_id'];
const MAX_CACHE_KEY_LENGTH = 64;

interface PreparedRequest<Body> {
  quirks: ModelQuirks;
  normalized: NormalizedRequest;
  toolNames: ToolNameMap;
  body: Body;
}

/** `convertRequest` builds the body of `protocol`, to which this adds the client's own fields. */
export function prepareOpenAiRequest<Body extends JsonObject>(
  request: ProviderRequest,
  protocol: 'openai-chat' | 'openai-responses',
  convertRequest: (
    normalized: NormalizedRequest,
    request: ProviderRequest,
    quirks: ModelQuirks,
    toolNames: ToolNameMap,
  ) => Body,
): PreparedRequest<Body> {
  const { provider, info } = request;
  const quirks = getModelQuirks(provider, info.model);
  const normalized = normalizeRequest(request.body, getModelCapabilities(info, quirks));
  const toolNames = new ToolNameMap(VALID_TOOL_NAME);
  const parameters = {
    ...convertRequest(normalized, request, quirks, toolNames),
    ...selectClientFields(request, protocol),
  };
  const body = omitRejectedFields(parameters, request, quirks.unsupportedFields) as Body;
  return { quirks, normalized, toolNames, body };
}

/** `namedChoice` is the API's form of a choice that names one tool, if the server is to receive that. */
export const toToolChoiceFields = (
  choice: NonNullable<NormalizedRequest['tool_choice']>,
  namedChoice: JsonObject | false,
): JsonObject => ({
  tool_choice: namedChoice || (choice.type === 'auto' || choice.type === 'none' ? choice.type : 'required'),
  parallel_tool_calls: choice.type !== 'none' && choice.disable_parallel_tool_use ? false : undefined,
});

export const toFunctionDeclaration = (
  { name, description, input_schema, strict }: CustomTool,
  quirks: ModelQuirks,
  toolNames: ToolNameMap,
): JsonObject => ({
  name: toolNames.toProviderName(name),
  description: description ?? undefined,
  parameters: toToolSchema(input_schema, quirks.schemaDialect),
  strict: (strict && isStrictSchema(input_schema)) || undefined,
});

export const toResponseSchema = (schema: JsonSchema, { schemaDialect }: ModelQuirks): JsonObject => ({
  name: 'reply',
  schema: schemaDialect === 'moonshot' ? toMoonshotSchema(schema) : schema,
  strict: isStrictSchema(schema),
});

/** OpenAI enforces a schema only in strict mode, and rejects strict mode for optional or additional properties. */
function isStrictSchema(schema: JsonSchema): boolean {
  const required: unknown[] = Array.isArray(schema.required) ? schema.required : [];
  let isStrict =
    schema.type !== 'object' ||
    (schema.additionalProperties === false &&
      Object.keys(schema.properties ?? {}).every((key) => required.includes(key)));
  mapSubschemas(schema, (subschema) => {
    isStrict &&= isStrictSchema(subschema);
    return subschema;
  });
  return isStrict;
}

export const toMediaUrl = ({ source }: MediaBlock): string =>
  source.type === 'url' ? source.url : `data:${source.media_type};base64,${source.data}`;

/** Returns the provider's original id if the server accepts it, and otherwise a hash in a form that it accepts. */
export function toCallId(clientId: string, { validCallId = DEFAULT_VALID_CALL_ID }: ModelQuirks): string {
  const originalId = toProviderCallId(clientId);
  if (validCallId.test(originalId)) return originalId;
  const hashedId = `call_${getShortHash(clientId, 24)}`;
  if (validCallId.test(hashedId)) return hashedId;
  const base36Hash = BigInt(`0x${getShortHash(clientId, 16)}`).toString(36);
  return base36Hash.padStart(9, '0').slice(-9);
}

/**
 * Returns the field that routes a conversation to the server that holds its prompt cache. Without a session header,
 * the first message identifies the conversation: it is the same on every turn, also after a restart.
 */
export function toCacheKeyField(
  { messages }: NormalizedRequest,
  headers: IncomingHttpHeaders,
  { cacheKeyField }: ModelQuirks,
): JsonObject | undefined {
  if (!cacheKeyField) return undefined;
  const sessionId = SESSION_HEADERS.map((name) => headers[name]).find(Boolean);
  const cacheKey = sessionId?.toString() ?? getShortHash(joinTextBlocks(messages[0]?.content ?? []), 32);
  return { [cacheKeyField]: cacheKey.slice(0, MAX_CACHE_KEY_LENGTH) };
}
