// Maps OpenAI's function, custom (freeform) and namespaced tools to internal tools, which have one flat name and a JSON
// schema, and maps their calls back.
import { isJsonObject, type JsonObject, parseJsonLossless, tryParseJson } from '../../../util/json.ts';
import type { ContentBlock, MessagesRequest } from '../../core/messages.ts';
import { toParametersSchema } from '../../transform/schemas.ts';
import { getShortHash, ToolNameMap } from '../../transform/tool-identifiers.ts';
import type { CustomTool } from '../../transform/tool-visibility.ts';
import { allowAbsent, checkBoolean, checkName, checkObject, checkString } from '../validators.ts';
import { createParameterError } from './errors.ts';

/** A tool as the client knows it. */
export interface ClientTool {
  type: 'function' | 'custom' | 'tool_search';
  name: string;
  namespace?: string | null;
}

export interface ToolDefinition {
  name: string;
  description?: string | null;
  parameters?: JsonObject | null;
  strict?: boolean | null;
  /** The grammar of a custom tool's input. Chat completions nest it under `grammar`. */
  format?: (Grammar & { grammar?: Grammar }) | null;
}

type Grammar = { syntax?: string; definition?: string };

export interface ToolSelection {
  mode: 'auto' | 'none' | 'required';
  /** The only tools that the model may call. */
  allowedTools?: ClientTool[];
}

export const TOOL_DEFINITION_FIELDS = {
  name: checkName,
  description: allowAbsent(checkString),
  parameters: allowAbsent(checkObject),
  strict: allowAbsent(checkBoolean),
  format: allowAbsent(checkObject),
};

const VALID_INTERNAL_NAME = /^[\w-]{1,128}$/;
/** Codex puts its top-level tools in this namespace, and its prompts name them without it. */
const DEFAULT_NAMESPACE = 'functions';
const CUSTOM_TOOL_SCHEMA = {
  type: 'object',
  properties: { input: { type: 'string', description: 'The raw text input of the tool.' } },
  required: ['input'],
  additionalProperties: false,
};
const LONG_NUMBER = /\d{16}/;

/** The tools of one request. */
export class ToolTable {
  readonly #internalNameByKey = new Map<string, string>();
  readonly #clientToolByInternalName = new Map<string, ClientTool>();
  readonly #declarations = new Map<string, CustomTool>();
  readonly #aliases = new ToolNameMap(VALID_INTERNAL_NAME);

  /** Returns the internal name. A deferred tool is hidden from the model until the history refers to it. */
  declareTool(tool: ClientTool, definition: ToolDefinition, isDeferred = false): string {
    const name = this.#getInternalName(tool);
    const isCustom = tool.type === 'custom';
    const schema = isCustom ? CUSTOM_TOOL_SCHEMA : toParametersSchema(definition.parameters ?? {});
    const declaration: CustomTool = {
      name,
      description: (isCustom ? describeCustomTool(definition) : definition.description) ?? undefined,
      input_schema: schema as CustomTool['input_schema'],
    };
    if (definition.strict) declaration.strict = true;
    const previous = this.#declarations.get(name);
    if (isDeferred && (!previous || previous.defer_loading)) declaration.defer_loading = true;
    this.#declarations.set(name, declaration);
    this.#clientToolByInternalName.set(name, tool);
    return name;
  }

  /** `input` is raw text for a custom tool, and JSON text otherwise. */
  createCallBlock(id: string, tool: ClientTool, input: string): ContentBlock {
    const name = this.#getInternalName(tool);
    return { type: 'tool_use', id, name, input: tool.type === 'custom' ? { input } : parseArguments(input) };
  }

  /** A name that the model invented is reported as a function, so that the client can answer with an error. */
  getClientTool(internalName: string): ClientTool {
    return this.#clientToolByInternalName.get(internalName) ?? { type: 'function', name: internalName };
  }

  toRequestFields(
    { mode, allowedTools }: ToolSelection,
    allowsParallelCalls: boolean,
  ): Pick<MessagesRequest, 'tools' | 'tool_choice'> {
    const allowedDeclarations = allowedTools?.map((tool) => {
      const declaration = this.#declarations.get(this.#getInternalName(tool));
      if (declaration) return declaration;
      throw createParameterError('tool_choice', `"${tool.name}" is not among the tools.`);
    });
    const forcedTool = mode === 'required' && allowedDeclarations?.length === 1 ? allowedDeclarations[0] : undefined;
    const tools = [...new Set((!forcedTool && allowedDeclarations) || this.#declarations.values())];
    if (tools.length === 0) {
      if (mode === 'required') throw createParameterError('tool_choice', '"required" needs at least one tool.');
      return {};
    }
    if (mode === 'none') return { tools, tool_choice: { type: 'none' } };
    if (mode === 'auto' && allowsParallelCalls) return { tools };
    const parallelism = allowsParallelCalls ? {} : { disable_parallel_tool_use: true };
    if (forcedTool) return { tools, tool_choice: { type: 'tool', name: forcedTool.name, ...parallelism } };
    return { tools, tool_choice: { type: mode === 'auto' ? 'auto' : 'any', ...parallelism } };
  }

  #getInternalName(tool: ClientTool): string {
    const namespace = tool.namespace === DEFAULT_NAMESPACE ? undefined : tool.namespace;
    const key = namespace ? `${namespace}\n${tool.name}` : tool.name;
    let name = this.#internalNameByKey.get(key);
    if (name !== undefined) return name;
    name = this.#aliases.toProviderName(namespace ? `${namespace.replace(/__$/, '')}__${tool.name}` : tool.name);
    if (this.#clientToolByInternalName.has(name)) name = `${name.slice(0, 100)}_${getShortHash(key, 8)}`;
    this.#internalNameByKey.set(key, name);
    this.#clientToolByInternalName.set(name, tool);
    return name;
  }
}

function describeCustomTool({ description, format }: ToolDefinition): string {
  const { syntax, definition } = format?.grammar ?? format ?? {};
  const usage = 'Pass the raw text as the JSON string parameter `input`.';
  const grammar = definition && `The text must match this ${syntax} grammar:\n${definition}`;
  return [description, usage, grammar].filter(Boolean).join('\n\n');
}

/** A client may send back a call that was truncated, but providers accept only an object. */
function parseArguments(json: string): JsonObject {
  const input = tryParseJson(json, LONG_NUMBER.test(json) ? parseJsonLossless : JSON.parse);
  if (isJsonObject(input)) return input;
  return json.trim() === '' ? {} : { invalid_json: json };
}

/** Returns the raw text of a custom tool call. Models sometimes give its only parameter another name. */
export function extractCustomInput(argumentsJson: string): string {
  const parameters = JSON.parse(argumentsJson) as JsonObject;
  const values = Object.values(parameters);
  const input = parameters.input ?? (values.length === 1 ? values[0] : undefined);
  return typeof input === 'string' ? input : argumentsJson;
}
