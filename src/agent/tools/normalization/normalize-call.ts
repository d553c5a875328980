// The normalization step of `ToolExecutor`: repairs what is unambiguous in a tool call, and rejects what is not.
import { isJsonObject, type JsonObject } from '../../../util/json.ts';
import { splitWords, truncateLine } from '../../../util/text.ts';
import type { ToolDefinition, ToolSet } from '../tool-definition.ts';
import { type CoercedCall, TRANSLATORS } from './call-translation.ts';
import { type CoercionOptions, coerceObject, unwrapArguments } from './parameters.ts';
import { foldName, resolveToolName, stripTemplateMarkup } from './tool-names.ts';

const MAX_NOTE_LENGTH = 300;
/** Other agents take these for display or for their own approval prompts. */
const DESCRIPTIVE_PARAMETERS = splitWords(`
  description explanation instruction instructions justification reason summary thought taskprogress
  requiresapproval securityrisk`);
/** Ignoring one of these would make a call change more than the model asked for. */
const RESTRICTING_PARAMETERS = splitWords('append mode dryrun preview regex useregex isregex isinput');
/** These restrict a call too, unless it replaces text that must be unique. */
const LOCATION_PARAMETERS = splitWords('startline endline offset line linenumber insertline oldstring oldstr oldtext');
const DEFAULT_MODE_VALUE = /^(false|w|write|overwrite|rewrite|sync)$/i;

export interface RawToolCall {
  name: string;
  input: unknown;
}

export interface NormalizedCall extends RawToolCall {
  normalization: {
    /** For the result: what was repaired, and which parameters are unknown. */
    notes: string[];
    /** Set if the call must not run. */
    error?: unknown;
  };
}

interface NormalizationOptions {
  tools: ToolSet;
  /** Their schemas apply even if `tools` lacks them: `str_replace_editor` maps to Edit, but its `view` to Read. */
  workspaceTools: ToolDefinition[];
  signal: AbortSignal;
  shellDirectory: string;
}

/** Never rejects. A call that cannot be repaired keeps its input, and has an `error`. */
export async function normalizeCall(
  { name, input }: RawToolCall,
  options: NormalizationOptions,
): Promise<NormalizedCall> {
  try {
    return await repairCall(name, input, options);
  } catch (error) {
    return { name, input, normalization: { notes: [], error } };
  }
}

const listKnownTools = ({ tools, workspaceTools }: NormalizationOptions): ToolDefinition[] => [
  ...tools.listKnownTools(),
  ...workspaceTools,
];

async function findToolName(name: string, options: NormalizationOptions): Promise<string> {
  const { tools, signal } = options;
  const isAvailable = (candidate: string): boolean => tools.findTool(candidate) !== undefined;
  const resolveName = (): string | undefined => {
    const knownNames = new Set(listKnownTools(options).map((tool) => tool.name));
    return isAvailable(name) || knownNames.has(name) ? name : resolveToolName(name, [...knownNames], isAvailable);
  };
  if (!resolveName()) await tools.waitForTools?.(signal);
  return resolveName() ?? name;
}

async function repairCall(name: string, input: unknown, options: NormalizationOptions): Promise<NormalizedCall> {
  const { tools, signal, shellDirectory } = options;
  const foldedName = foldName(stripTemplateMarkup(name));
  const repairs = new Set<string>();
  let [toolName, pendingInput] = [await findToolName(name, options), input];
  // A translator can select another tool, whose schema then applies. The agent needs only the final tool.
  for (const visitedNames = new Set<string>(); ; visitedNames.add(toolName)) {
    const tool =
      listKnownTools(options).find((known) => known.name === toolName) ?? (await tools.resolveTool(toolName, signal));
    const schema = tool.acceptedSchema ?? tool.inputSchema;
    const unknownParameters: JsonObject = Object.create(null);
    const coercionOptions: CoercionOptions = { toolName, isExternal: !tool.acceptedSchema, repairs, unknownParameters };
    const call: CoercedCall = {
      foldedName,
      input: coerceObject(unwrapArguments(pendingInput, schema, coercionOptions), schema, coercionOptions),
      takeParameter: (parameter) => takeParameter(unknownParameters, parameter),
      shellDirectory,
      repairs,
    };
    const nextName = await TRANSLATORS.get(toolName)?.(call);
    if (nextName === undefined || visitedNames.has(nextName)) {
      const allRepairs = [...(toolName === name ? [] : [`${name} → ${toolName}`]), ...repairs];
      const notes = [
        ...(allRepairs.length > 0 ? [`Repaired: ${allRepairs.join(', ')}`] : []),
        ...describeUnknownParameters(tool, call.input, unknownParameters),
      ];
      const normalization = { notes: notes.map((note) => truncateLine(note, MAX_NOTE_LENGTH)) };
      return { name: tool.name, input: call.input, normalization };
    }
    [toolName, pendingInput] = [nextName, { ...unknownParameters, ...call.input }];
  }
}

function takeParameter(parameters: JsonObject, name: string): unknown {
  const key = Object.keys(parameters).find((candidate) => foldName(candidate) === foldName(name)) ?? name;
  const value = parameters[key];
  delete parameters[key];
  return value;
}

/** Throws if a built-in tool with side effects would have to ignore a parameter that restricts them. */
function describeUnknownParameters(tool: ToolDefinition, input: JsonObject, parameters: JsonObject): string[] {
  const names = Object.keys(parameters).filter((name) => !DESCRIPTIVE_PARAMETERS.includes(foldName(name)));
  if (names.length === 0) return [];
  const { properties } = tool.inputSchema;
  const knownNames = `${tool.name} takes ${Object.keys(isJsonObject(properties) ? properties : {}).join(', ') || 'none'}`;
  if (!tool.acceptedSchema) return [`Unknown parameter, sent as given: ${names.join(', ')}. ${knownNames}`];
  const restrictingNames = [
    RESTRICTING_PARAMETERS,
    input.old_string && !input.replace_all ? [] : LOCATION_PARAMETERS,
  ].flat();
  const restrictingName = names.find(
    (name) => restrictingNames.includes(foldName(name)) && !DEFAULT_MODE_VALUE.test(String(parameters[name])),
  );
  if (restrictingName && tool.kind !== 'read') {
    throw new Error(`The parameter ${restrictingName} is not supported, so nothing ran. ${knownNames}.`);
  }
  return [`Unknown parameter, ignored: ${names.join(', ')}. ${knownNames}`];
}
