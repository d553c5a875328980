// Translates the calls of other agents whose structure, and not only whose names, differ from a built-in tool's.
import { isJsonObject, type JsonObject, tryParseJson } from '../../../util/json.ts';
import { BUILT_IN_TOOLS } from '../tool-metadata.ts';
import { extractPatch, isTimeoutInSeconds, joinArgumentVector, toArgumentVector } from './shell-calls.ts';
import { DIRECTORY_LISTING_NAMES, FILE_DELETION_NAMES, foldName } from './tool-names.ts';
import { convertUnifiedDiff } from './unified-diff.ts';

const { read, write, edit, multiEdit, applyPatch, bash, bashOutput, grep, glob, todoWrite } = BUILT_IN_TOOLS;
const SEARCH_MARKER = /^(?:<{3,}|-{3,}) SEARCH>?\r?\n/m;
const SEARCH_REPLACE_BODY = /(?<!.)(.*?)^={7}\r?\n(.*?)^(?:>{3,}|\+{3,}) REPLACE>?\s*(?:```\s*)?(?!.)/ms;
const PATCH_HEADERS = new Map([
  ['create_file', 'Add File'],
  ['update_file', 'Update File'],
  ['delete_file', 'Delete File'],
]);

/** A call whose known parameters have the tool's names. */
export interface CoercedCall {
  /** The tool's name as the model wrote it, folded. */
  foldedName: string;
  input: JsonObject;
  /** Removes the unknown parameter with this name, in any casing, and returns its value. */
  takeParameter(name: string): unknown;
  /** The directory in which a command without `workdir` starts, relative to the workspace root. */
  shellDirectory: string;
  repairs: Set<string>;
}

/** Updates `call.input`. Returns the name of another tool if that one should run. */
type Translator = (call: CoercedCall) => string | undefined | Promise<string | undefined>;

const wrapPatch = (header: string, path: unknown, body = ''): string =>
  `*** Begin Patch\n*** ${header}: ${path}\n${body}\n*** End Patch`;

function translateRead(call: CoercedCall): string | undefined {
  const { input, takeParameter } = call;
  if (DIRECTORY_LISTING_NAMES.includes(call.foldedName)) input.file_path ||= '.';
  if (takeParameter('recursive') === true) {
    call.input = { pattern: '**/*', path: input.file_path };
    return glob.name;
  }
  if (takeParameter('should_read_entire_file') === true) call.input = { file_path: input.file_path };
  const { view_range: range, ...rest } = call.input;
  if (Array.isArray(range) && range.length === 2) call.input = { offset: range[0], end_line: range[1], ...rest };
  else if (range !== undefined) throw new Error('view_range must be [first line, last line].');
  return undefined;
}

function translateWrite({ input, repairs }: CoercedCall): undefined {
  if (typeof input.content !== 'object' || !String(input.file_path).endsWith('.json')) return;
  input.content = `${JSON.stringify(input.content, null, 2)}\n`;
  repairs.add('serialized content as JSON');
}

/** Parses Cline's blocks: `------- SEARCH`, the old text, `=======`, the new text, `+++++++ REPLACE`. */
function parseSearchReplaceBlocks(diff: string): JsonObject[] {
  const [, ...blocks] = diff.split(SEARCH_MARKER);
  const edits = blocks.map((block) => {
    const [, oldText, newText = ''] = SEARCH_REPLACE_BODY.exec(block) ?? [];
    if (oldText === undefined || /^={7}\r?$/m.test(newText)) return undefined;
    // The last line of a file may have no line ending.
    const trimEnding = (text: string): string => (newText === '' ? text : text.replace(/\r?\n$/, ''));
    return { old_string: trimEnding(oldText), new_string: trimEnding(newText) };
  });
  if (edits.length > 0 && edits.every((block) => block !== undefined)) return edits;
  throw new Error(
    'diff is not a list of complete SEARCH/REPLACE blocks, so nothing ran. Give old_string and new_string.',
  );
}

/** Anthropic's text editor tool selects its operation with `command`. */
function translateEdit(call: CoercedCall): string | undefined {
  const { input, takeParameter } = call;
  const command = takeParameter('command');
  if (command === 'view') return read.name;
  if (command === 'create') return write.name;
  if (command === 'insert' && input.insert_line !== undefined) input.old_string = '';
  else if (command !== undefined && command !== 'str_replace') {
    throw new Error(`The command ${JSON.stringify(command)} is not supported. Give old_string and new_string.`);
  }
  const diff = takeParameter('diff');
  const edits =
    typeof diff === 'string'
      ? parseSearchReplaceBlocks(diff)
      : (takeParameter('edits') ?? takeParameter('replacements'));
  if (edits === undefined) return undefined;
  if (input.old_string !== undefined)
    throw new Error('The call has both old_string and a list of edits, so nothing ran.');
  input.edits = edits;
  return multiEdit.name;
}

/** Some agents give the path in each edit. */
function translateMultiEdit({ input, takeParameter }: CoercedCall): string | undefined {
  if (input.edits === undefined) return edit.name;
  const replaceAll = takeParameter('replace_all');
  if (!Array.isArray(input.edits) || !input.edits.every(isJsonObject)) return undefined;
  const paths = new Set([input, ...input.edits].flatMap(({ file_path }) => file_path ?? []));
  if (paths.size > 1) throw new Error('The edits name several files, so nothing ran. Make one call for each file.');
  [input.file_path] = paths;
  input.edits = input.edits.map(({ file_path: _path, ...rest }) => ({ replace_all: replaceAll, ...rest }));
  return undefined;
}

/** OpenAI's hosted tool sends one `operation`, and Codex's shell form sends `command`. */
function translatePatch({ foldedName, input, takeParameter, repairs }: CoercedCall): undefined {
  if (FILE_DELETION_NAMES.includes(foldedName)) {
    const path = ['file_path', 'path', 'target_file'].map(takeParameter).find((value) => typeof value === 'string');
    if (path === undefined || path.includes('\n')) throw new Error('Give the file to delete as file_path.');
    input.input = wrapPatch('Delete File', path);
  }
  const operation = takeParameter('operation');
  if (isJsonObject(operation) && PATCH_HEADERS.has(String(operation.type))) {
    input.input ??= wrapPatch(
      PATCH_HEADERS.get(String(operation.type)) ?? '',
      operation.path,
      String(operation.diff ?? ''),
    );
  }
  input.input ??= [takeParameter('command')].flat().at(-1);
  // The arguments were serialized into the only parameter.
  const nested = typeof input.input === 'string' ? tryParseJson(input.input) : input.input;
  if (isJsonObject(nested)) input.input = nested.input ?? nested.patch;
  const convertedDiff = typeof input.input === 'string' ? convertUnifiedDiff(input.input) : undefined;
  if (convertedDiff === undefined) return;
  input.input = convertedDiff;
  repairs.add('converted a unified diff');
}

function translateTimeout({ input, takeParameter, repairs }: CoercedCall): undefined {
  if (typeof input.timeout === 'number' && isTimeoutInSeconds(input.timeout)) {
    repairs.add(`timeout ${input.timeout} read as seconds (it is in ms)`);
    input.timeout *= 1000;
  }
  const unitsMs = { timeout_ms: 1, timeout_seconds: 1000, timeout_secs: 1000, timeout_sec: 1000, timeout_s: 1000 };
  for (const [name, unitMs] of Object.entries(unitsMs)) {
    const value = input.timeout === undefined ? takeParameter(name) : undefined;
    if (value === undefined) continue;
    input.timeout = Number(value) * unitMs;
    repairs.add(`${name} → timeout`);
  }
}

/** The elements of `commands` are whole commands, and the call does not say whether a failure stops the later ones. */
function translateCommandList({ input, takeParameter, repairs }: CoercedCall): undefined {
  const value = takeParameter('commands');
  if (value === undefined) return;
  const commands = toArgumentVector(value) ?? [value];
  if (commands.length > 1)
    throw new Error('commands has several elements, so nothing ran. Give command as one string.');
  [input.command] = commands;
  repairs.add('commands → command');
}

function appendArguments({ input, takeParameter, repairs }: CoercedCall): undefined {
  const value = takeParameter('args') ?? [];
  const args = toArgumentVector(value);
  if (typeof input.command !== 'string' || value === '' || args?.length === 0) return;
  if (args) input.command = joinArgumentVector([input.command, ...args]);
  else if (typeof value === 'string') input.command = `${input.command.trimEnd()} ${value}`;
  else throw new Error('args is neither a string nor an array of strings, so nothing ran. Give command as one string.');
  repairs.add('appended args to command');
}

async function translateBash(call: CoercedCall): Promise<string | undefined> {
  const { input, repairs } = call;
  if (input.command === undefined) translateCommandList(call);
  const words = toArgumentVector(input.command);
  if (words) {
    input.command = joinArgumentVector(words);
    repairs.add('joined the command array');
  }
  appendArguments(call);
  translateTimeout(call);
  const directory = typeof input.workdir === 'string' && input.workdir ? input.workdir : call.shellDirectory;
  const patch = typeof input.command === 'string' ? await extractPatch(input.command, directory) : undefined;
  if (patch === undefined) return undefined;
  call.input = { input: patch };
  return applyPatch.name;
}

function translateGrep({ input, takeParameter }: CoercedCall): undefined {
  if (takeParameter('case_sensitive') === false) input['-i'] ??= true;
  if (takeParameter('is_regexp') === false) input.literal ??= true;
  if (takeParameter('names_only') === true) input.output_mode ??= 'files_with_matches';
  // Line numbers are always shown.
  takeParameter('-n');
  if (Array.isArray(input.glob)) input.glob = input.glob.join(',');
}

/** The list has no cancelled status, ids or priorities. */
function translateTodos({ input, takeParameter }: CoercedCall): undefined {
  for (const name of ['id', 'priority', 'activeForm']) takeParameter(name);
  if (!Array.isArray(input.todos)) return;
  input.todos = input.todos
    .map((todo) => ({ status: 'pending', ...(typeof todo === 'string' ? { content: todo } : todo) }))
    .filter(({ status }) => !/^cancell?ed$/.test(foldName(String(status))));
}

export const TRANSLATORS = new Map<string, Translator>([
  [read.name, translateRead],
  [write.name, translateWrite],
  [edit.name, translateEdit],
  [multiEdit.name, translateMultiEdit],
  [applyPatch.name, translatePatch],
  [bash.name, translateBash],
  [bashOutput.name, translateTimeout],
  [grep.name, translateGrep],
  [todoWrite.name, translateTodos],
]);
