// Coerces the arguments of a call to the tool's JSON schema: their wrapper, their names and their types.
import { isDeepStrictEqual } from 'node:util';
import { isJsonObject, type JsonObject, tryParseJson } from '../../../util/json.ts';
import { splitWords } from '../../../util/text.ts';
import { foldName } from './tool-names.ts';

const WRAPPER_KEYS = splitWords(
  'arguments args parameters params input inputs toolinput properties kwargs rawarguments',
);
const CALL_ENVELOPE_KEYS = splitWords('name tool toolname type id');
const TRUE_WORD = /^(true|yes|y|on|1|enabled)$/i;
const BOOLEAN_WORD = new RegExp(`${TRUE_WORD.source}|^(false|no|n|off|0|disabled)$`, 'i');
const FILE_PATH_NAMES = 'file_path path file file_name target_file absolute_path relative_path';
const DIRECTORY_NAMES = 'directory dir dir_path directory_path folder target_directory relative_workspace_path';

/** Other agents' names for a parameter. `TOOL.parameter` applies to one tool, and `parameter` to any that has it. */
const PARAMETER_ALIASES: Record<string, string> = {
  file_path: FILE_PATH_NAMES,
  path: `${FILE_PATH_NAMES} ${DIRECTORY_NAMES} paths target_directories search_path`,
  content: 'contents text file_text file_content',
  old_string: 'old_str old_text old old_content search find',
  new_string: 'new_str new_text new new_content replace replacement insert_text',
  replace_all: 'allow_multiple all',
  edits: 'replacements changes',
  command: 'cmd command_line script shell_command',
  workdir: `cwd working_dir working_directory ${DIRECTORY_NAMES}`,
  run_in_background: 'background is_background',
  pattern: 'query q search_query regex regexp search search_term search_pattern',
  query: 'q search search_query pattern',
  limit: 'max_results top_k',
  url: 'uri link',
  value: 'content text',
  'Write.content': 'code data body new_content',
  'Read.file_path': DIRECTORY_NAMES,
  'Read.offset': 'start_line line_start start from_line line start_line_one_indexed',
  'Read.end_line': 'line_end end to_line end_line_one_indexed_inclusive',
  'Read.view_range': 'range line_range',
  'Read.limit': 'num_lines n_lines line_count max_lines head',
  'apply_patch.input': 'patch patch_text diff content',
  'BashOutput.id': 'bash_id shell_id task_id',
  'Grep.glob': 'include includes include_pattern file_pattern glob_pattern file_glob',
  'Grep.exclude': 'exclude_pattern',
  'Grep.-i': 'ignore_case case_insensitive',
  'Grep.-A': 'after after_context',
  'Grep.-B': 'before before_context',
  'Grep.context': 'context_lines',
  'Grep.literal': 'fixed_strings',
  'Grep.head_limit': 'limit max_results total_max_matches',
  'Glob.pattern': 'glob glob_pattern file_pattern',
  'TodoWrite.todos': 'plan items tasks todo_list',
  'TodoWrite.content': 'step description title task',
  'Skill.skill': 'name skill_name',
  'Task.prompt': 'task query',
  'Task.subagent_type': 'agent agent_type agent_name subagent',
};

/** Other agents' names for a value of an `enum`. */
const ENUM_ALIASES: Record<string, string> = {
  pending: 'todo not_started',
  in_progress: 'doing active',
  completed: 'done complete',
  files_with_matches: 'files',
};

const includesName = (names: string | undefined, name: string): boolean =>
  splitWords(names ?? '').some((candidate) => candidate !== '' && foldName(candidate) === foldName(name));

export interface CoercionOptions {
  /** Receives a phrase for each repair. */
  repairs: Set<string>;
  /** Receives the parameters that the schema does not have. */
  unknownParameters: JsonObject;
  toolName: string;
  /** An MCP server receives unknown parameters, because its schema may be incomplete, and null where it allows it. */
  isExternal: boolean;
}

const toSchema = (value: unknown): JsonObject => (isJsonObject(value) ? value : {});
const getProperties = (schema: JsonObject): JsonObject => toSchema(schema.properties);
const getAlternatives = (schema: JsonObject): JsonObject[] =>
  [schema.anyOf, schema.oneOf].filter(Array.isArray).flat().map(toSchema);

/** Returns an empty list if the schema does not restrict the type, or refers to another schema. */
function getTypes(schema: JsonObject): unknown[] {
  if (schema.type !== undefined) return [schema.type, schema.nullable ? 'null' : []].flat(2);
  const alternativeTypes = getAlternatives(schema).map(getTypes);
  return alternativeTypes.some((types) => types.length === 0) ? [] : alternativeTypes.flat();
}

/** Returns the arguments object from inside JSON strings and wrappers such as `{"arguments": …}`. */
export function unwrapArguments(input: unknown, schema: JsonObject, options: CoercionOptions): JsonObject {
  const { toolName, repairs } = options;
  const properties = getProperties(schema);
  if (input === undefined || input === null) return {};
  if (typeof input === 'string') {
    const [requiredName, ...otherNames] = Array.isArray(schema.required) ? schema.required : [];
    const isJson = /^\s*[{["]/.test(input);
    const parsed = isJson ? tryParseJson(input) : requiredName && otherNames.length === 0 && { [requiredName]: input };
    if (!parsed) throw new Error('The arguments are not one complete JSON object, so nothing ran.');
    repairs.add('parsed the arguments from a string');
    return unwrapArguments(parsed, schema, options);
  }
  if (Array.isArray(input) && input.length === 1) return unwrapArguments(input[0], schema, options);
  if (!isJsonObject(input)) throw new Error('Give the arguments as one JSON object.');
  const isOwnKey = (key: string): boolean => Object.hasOwn(properties, key);
  const [key, ...otherKeys] = Object.keys(input).filter(
    (name) => isOwnKey(name) || !CALL_ENVELOPE_KEYS.includes(foldName(name)),
  );
  if (key === undefined || otherKeys.length > 0 || isOwnKey(key) || acceptsAnyKey(schema)) return input;
  if (![...WRAPPER_KEYS, foldName(toolName)].includes(foldName(key))) return input;
  repairs.add(`unwrapped ${key}`);
  return unwrapArguments(input[key], schema, options);
}

const acceptsAnyKey = (schema: JsonObject): boolean =>
  Boolean(schema.patternProperties) ||
  Object.keys(toSchema(schema.additionalProperties)).length > 0 ||
  (!schema.properties && schema.additionalProperties !== false);

/** Returns the one property that `key` means: by spelling, else by the tool's aliases, else by the general ones. */
function findProperty(key: string, names: string[], toolName: string): string | undefined {
  const tests = [
    (name: string) => name === key,
    (name: string) => foldName(name) === foldName(key),
    (name: string) => includesName(PARAMETER_ALIASES[`${toolName}.${name}`], key),
    (name: string) => Object.hasOwn(PARAMETER_ALIASES, name) && includesName(PARAMETER_ALIASES[name], key),
  ];
  const matches = tests.map((test) => names.filter(test)).find((candidates) => candidates.length > 0);
  return matches?.length === 1 ? matches[0] : undefined;
}

/** Renames and converts the properties of `input`. Throws if two of them give different values for one parameter. */
export function coerceObject(input: JsonObject, schema: JsonObject, options: CoercionOptions): JsonObject {
  const { toolName, isExternal, repairs, unknownParameters } = options;
  const properties = getProperties(schema);
  const coerced = new Map<string, { key: string; value: unknown }>();
  for (const [key, rawValue] of Object.entries(input)) {
    if (rawValue === undefined) continue;
    const foundName = findProperty(key, acceptsAnyKey(schema) ? [] : Object.keys(properties), toolName);
    // For a server, a synonym beside the real name may be a parameter of its own.
    const name = isExternal && foundName !== key && Object.hasOwn(input, foundName ?? key) ? undefined : foundName;
    const propertySchema = toSchema(properties[name ?? key]);
    const types = getTypes(propertySchema);
    // Many models send null for a parameter that they mean to omit.
    if (rawValue === null && (!isExternal || (types.length > 0 && !types.includes('null')))) continue;
    if (name === undefined && !acceptsAnyKey(schema)) {
      unknownParameters[key] = rawValue;
      if (!isExternal) continue;
    }
    const target = name ?? key;
    if (target !== key) repairs.add(`${key} → ${target}`);
    const value = coerceValue(rawValue, propertySchema, target, options);
    const previous = coerced.get(target);
    // A to-do's `description` is its content only if it has no other.
    if (previous && key === 'description') continue;
    if (previous && previous.key !== 'description' && !isDeepStrictEqual(previous.value, value)) {
      throw new Error(
        `${previous.key} and ${key} give different values for ${target}, so nothing ran. Give only ${target}.`,
      );
    }
    coerced.set(target, { key, value });
  }
  return Object.fromEntries([...coerced].map(([name, { value }]) => [name, value]));
}

function coerceValue(rawValue: unknown, schema: JsonObject, name: string, options: CoercionOptions): unknown {
  const value = convertType(rawValue, schema, name, options.repairs);
  const containers = [schema, ...getAlternatives(schema)].filter(({ items, properties }) => items ?? properties);
  const container = containers.length === 1 ? containers[0] : undefined;
  if (container?.items && Array.isArray(value)) {
    return value.map((item) => coerceValue(item, toSchema(container.items), name, options));
  }
  if (container?.properties && isJsonObject(value)) return coerceObject(value, container, options);
  if (typeof value !== 'string' || !Array.isArray(schema.enum) || schema.enum.includes(value)) return value;
  const members = schema.enum.filter(
    (member) =>
      typeof member === 'string' &&
      (foldName(member) === foldName(value) ||
        (Object.hasOwn(ENUM_ALIASES, member) && includesName(ENUM_ALIASES[member], value))),
  );
  if (members.length !== 1) return value;
  options.repairs.add(`${value} → ${members[0]}`);
  return members[0];
}

/** Converts only a value whose type the schema rejects. A quoted number or boolean is too common to report. */
function convertType(value: unknown, schema: JsonObject, name: string, repairs: Set<string>): unknown {
  const types = getTypes(schema);
  const isAllowed = (candidate: unknown): boolean =>
    types.includes(Array.isArray(candidate) ? 'array' : candidate === null ? 'null' : typeof candidate) ||
    (types.includes('integer') && Number.isSafeInteger(candidate));
  if (types.length === 0 || isAllowed(value)) return value;
  if (typeof value === 'string') {
    if (types.includes('boolean') && BOOLEAN_WORD.test(value)) return TRUE_WORD.test(value);
    const parsed = tryParseJson(value);
    const isContainer = typeof parsed === 'object' && parsed !== null;
    if (isContainer && (isAllowed(parsed) || types.includes('array'))) {
      repairs.add(`parsed ${name} from a string`);
      return convertType(parsed, schema, name, repairs);
    }
    if (isAllowed(parsed)) return parsed;
    if (/^\s*[{[]/.test(value)) return value;
  }
  if (Array.isArray(value) && value.length === 1 && isAllowed(value[0])) return value[0];
  // A string with separators can be several items.
  const isSingleItem =
    typeof value === 'string'
      ? !/[,\n]/.test(value) && getTypes(toSchema(schema.items)).includes('string')
      : value !== null;
  if (!types.includes('array') || !isSingleItem) return value;
  repairs.add(`put ${name} in an array`);
  return [value];
}
