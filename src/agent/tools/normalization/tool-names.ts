// Maps the name in a tool call to the name of an available tool.
import { splitWords } from '../../../util/text.ts';
import { BUILT_IN_TOOLS, stripServerPrefix } from '../tool-metadata.ts';

/** Removes case and separators, so that `filePath`, `file-path` and `FILE_PATH` are equal. */
export const foldName = (name: string): string => name.toLowerCase().replaceAll(/[^\p{L}\p{N}]/gu, '');

const foldNames = (names: string): string[] => splitWords(names).map(foldName);

/** These map to Read, with the workspace root as the default path. */
export const DIRECTORY_LISTING_NAMES = foldNames('ls list list_dir list_directory list_files');
/** These map to apply_patch. */
export const FILE_DELETION_NAMES = foldNames('delete_file remove_file');

/** The names that Codex, Gemini CLI, opencode, Cline, pi, Cursor, OpenHands, Copilot and Anthropic's tools use. */
const TOOL_ALIASES: Partial<Record<keyof typeof BUILT_IN_TOOLS, string[]>> = {
  read: [
    ...foldNames('read_file read_text_file file_read view view_file view_image open_file cat'),
    ...DIRECTORY_LISTING_NAMES,
  ],
  write: foldNames('write_file write_to_file file_write create create_file save_file'),
  edit: foldNames(`
    edit_file file_edit replace replace_in_file replace_string_in_file search_replace search_and_replace apply_diff
    str_replace str_replace_editor str_replace_based_edit_tool text_editor file_editor`),
  multiEdit: foldNames('multi_edit_file multi_replace_string_in_file'),
  applyPatch: [...foldNames('patch'), ...FILE_DELETION_NAMES],
  bash: foldNames(`
    shell sh terminal run exec execute shell_command local_shell exec_command container.exec run_command run_shell
    run_bash run_shell_command run_terminal_cmd run_terminal_command run_in_terminal execute_command execute_bash`),
  grep: foldNames('grep_search grep_files rg ripgrep search search_files search_code search_text search_file_content'),
  glob: foldNames('find find_file find_files file_search glob_search glob_file_search find_by_name'),
  webFetch: foldNames('fetch fetch_url fetch_webpage read_url'),
  todoWrite: foldNames('todo todos write_todos update_todos update_todo_list manage_todo_list update_plan'),
  subagent: foldNames('agent subagent'),
  skill: foldNames('use_skill load_skill activate_skill'),
};

/** Removes what chat templates put around a name, as in `functions.Read:0` or `Read<|channel|>commentary`. */
export const stripTemplateMarkup = (name: string): string =>
  name
    .trim()
    .replace(/^(functions?|tools?|default_api|repo_browser)[.:/]/, '')
    .replace(/(<\|.*|:\d+|\(\))$/s, '');

/** Returns the one of `knownNames` that `name` means, or undefined. Throws if it can mean several available tools. */
export function resolveToolName(
  name: string,
  knownNames: string[],
  isAvailable: (name: string) => boolean,
): string | undefined {
  const folded = foldName(stripTemplateMarkup(name));
  const sameNames = knownNames.filter((known) => foldName(known) === folded);
  const aliasedNames = Object.entries(BUILT_IN_TOOLS)
    .filter(([key]) => TOOL_ALIASES[key as keyof typeof TOOL_ALIASES]?.includes(folded))
    .map(([, tool]) => tool.name);
  // An MCP tool without its prefix, or as `SERVER.TOOL`.
  const prefixedNames = knownNames.filter((known) =>
    [stripServerPrefix(known), known.replace(/^mcp__/, '')].some((form) => foldName(form) === folded),
  );
  const candidates = sameNames.length > 0 ? sameNames : [...aliasedNames, ...prefixedNames];
  const availableCandidates = candidates.filter(isAvailable);
  if (availableCandidates.length > 1) {
    throw new Error(`${name} is ambiguous, so nothing ran. Call one of: ${availableCandidates.join(', ')}.`);
  }
  return availableCandidates[0] ?? candidates[0];
}
