// Validates the body of an Anthropic Messages request. Unknown fields and block types are accepted.
import { isJsonObject } from '../../util/json.ts';
import { ApiError, createBadRequestError } from '../core/api-error.ts';
import type { Message, MessagesRequest } from '../core/messages.ts';
import {
  allowAbsent,
  checkBoolean,
  checkName,
  checkNumber,
  checkObject,
  checkPositiveInteger,
  checkString,
  checkTypeField,
  requireFields,
  requireItems,
  requireNonEmpty,
  requireOneOf,
  requireStringOrItems,
  requireVariant,
  type Validator,
} from './validators.ts';

const checkContent: Validator = requireStringOrItems((value) => checkBlock(value));
const checkSource = requireVariant({
  base64: { media_type: checkName, data: checkString },
  url: { url: checkName },
  text: { data: checkString },
  content: { content: checkContent },
});
const checkCustomTool = requireFields({
  name: checkName,
  description: allowAbsent(checkString),
  input_schema: checkObject,
});
const checkTool: Validator = (value) =>
  (isJsonObject(value) && (value.type ?? 'custom') !== 'custom' ? checkTypeField : checkCustomTool)(value);
const TOOL_CHANGE_FIELDS = {
  tool: requireVariant({ tool_reference: { name: checkName }, tool_definition: { definition: checkTool } }),
};
const checkBlock: Validator = requireVariant({
  text: { text: checkString },
  image: { source: checkSource },
  document: { source: checkSource },
  tool_use: { id: checkString, name: checkName, input: checkObject },
  tool_result: { tool_use_id: checkString, content: allowAbsent(checkContent) },
  thinking: { thinking: checkString, signature: allowAbsent(checkString) },
  search_result: { content: checkContent },
  tool_reference: { tool_name: checkName },
  tool_addition: TOOL_CHANGE_FIELDS,
  tool_removal: TOOL_CHANGE_FIELDS,
});

const ROLE_BY_BLOCK_TYPE = new Map([
  ['tool_use', 'assistant'],
  ['tool_result', 'user'],
]);

function checkBlockRoles({ role, content }: Message): string | undefined {
  if (!Array.isArray(content)) return undefined;
  const index = content.findIndex(({ type }) => (ROLE_BY_BLOCK_TYPE.get(type) ?? role) !== role);
  const type = content[index]?.type;
  return type && `.content.${index}: a ${type} block belongs to the ${ROLE_BY_BLOCK_TYPE.get(type)}`;
}

function checkUniqueNames(tools: { name?: string }[]): string | undefined {
  const names = new Set<string>();
  for (const [index, { name }] of tools.entries()) {
    if (name === undefined) continue;
    if (names.has(name)) return `.${index}.name: "${name}" is declared twice`;
    names.add(name);
  }
  return undefined;
}

const checkTurn = requireFields({ role: requireOneOf('user', 'assistant', 'system'), content: checkContent });
const checkSystemMessage = requireFields({ content: allowAbsent(checkContent) });
const checkMessages = requireItems(
  (value) =>
    (isJsonObject(value) && value.role === 'system' ? checkSystemMessage : checkTurn)(value) ??
    checkBlockRoles(value as Message),
);
const checkTools = requireItems(checkTool);
const checkToolChoiceType = requireFields({ type: requireOneOf('auto', 'any', 'tool', 'none') });
const checkToolChoiceFields = requireVariant({ tool: { name: checkName } });
const checkOutputFormat = allowAbsent(requireVariant({ json_schema: { schema: checkObject } }));

const checkPromptFields = requireFields({
  model: checkName,
  messages: requireNonEmpty(checkMessages),
  system: allowAbsent(requireStringOrItems(requireFields({ type: requireOneOf('text'), text: checkString }))),
  tools: allowAbsent((value) => checkTools(value) ?? checkUniqueNames(value as { name?: string }[])),
  tool_choice: allowAbsent((value) => checkToolChoiceType(value) ?? checkToolChoiceFields(value)),
  thinking: allowAbsent(requireVariant({ enabled: { budget_tokens: checkPositiveInteger } })),
  output_config: allowAbsent(requireFields({ effort: allowAbsent(checkName), format: checkOutputFormat })),
  output_format: checkOutputFormat,
});

const checkGenerationFields = requireFields({
  max_tokens: checkPositiveInteger,
  stream: allowAbsent(checkBoolean),
  stop_sequences: allowAbsent(requireItems(checkString)),
  temperature: allowAbsent(checkNumber),
  top_p: allowAbsent(checkNumber),
  top_k: allowAbsent(checkNumber),
});

export type RequestPurpose = 'generate' | 'countTokens';

/** Throws HTTP 400 with the path of the first invalid field. `countTokens` validates only the prompt fields. */
export function validateMessagesRequest(body: unknown, purpose: RequestPurpose): MessagesRequest {
  if (!isJsonObject(body)) throw createBadRequestError('The request body must be a JSON object.');
  // Claude Code responds to this error by sending the whole history.
  if (isJsonObject(body.thread) && body.thread.type === 'continue') {
    const message = 'thread: this proxy keeps no conversations. Send the whole history.';
    throw new ApiError(400, message, { code: 'thread_unsupported_request' });
  }
  const problem = checkPromptFields(body) ?? (purpose === 'generate' ? checkGenerationFields(body) : undefined);
  if (problem) throw createBadRequestError(problem.slice(1));
  return body as unknown as MessagesRequest;
}
