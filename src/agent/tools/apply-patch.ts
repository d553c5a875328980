// The apply_patch tool: adds, updates, moves and deletes files, all or none.
import { lstatSync } from 'node:fs';
import * as z from 'zod/mini';
import { getErrorMessage } from '../../util/errors.ts';
import { assertNoElision } from './editing/elision.ts';
import { type FileChange, openFileChange, prepareFileChanges, replaceContent } from './editing/file-changes.ts';
import { applyHunks } from './editing/patch-hunks.ts';
import { listPatchHeaders, type PatchOperation, parsePatch } from './editing/patch-parser.ts';
import { createMissingFileError } from './text-file.ts';
import { defineTool, type ToolContext, wellFormedString } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

/** OpenAI trains its models on this format from GPT-4.1 on. Other models make more mistakes in it than in Edit. */
export const isTrainedOnApplyPatch = (model: string): boolean =>
  /(^|[/:.])(gpt-(4\.1|[5-9]|oss)|codex|o[34](-|$))/i.test(model);

export const applyPatchTool = defineTool(BUILT_IN_TOOLS.applyPatch, {
  description:
    'Change files, all or none. input is "*** Begin Patch", sections ("*** Add File: PATH", "*** Delete File: PATH", or "*** Update File: PATH" with optional "*** Move to: PATH" and @@ hunks), then "*** End Patch".',
  schema: z.object({ input: wellFormedString }),
  getRequiredTools: ({ input }) =>
    listPatchHeaders(input).every(({ header }) => header === 'Update File') ? [] : [BUILT_IN_TOOLS.write.name],
  prepare({ input }, context) {
    const operations = parsePatch(input);
    const changesByRealPath = new Map<string, FileChange>();
    const getChange = (filePath: string): FileChange => {
      const { realPath } = context.resolvePath(filePath);
      const change = changesByRealPath.get(realPath) ?? openFileChange(context, filePath);
      changesByRealPath.set(realPath, change);
      return change;
    };
    let summaries: string[];
    try {
      summaries = operations.map((operation) => planOperation(operation, getChange, context));
    } catch (error) {
      throw new Error(`The patch changed nothing. ${getErrorMessage(error)}`);
    }
    return prepareFileChanges(context, [...changesByRealPath.values()], summaries.join(' '));
  },
});

/** Updates the changes of the files that `operation` names, and returns a sentence for the result. */
function planOperation(
  operation: PatchOperation,
  getChange: (filePath: string) => FileChange,
  context: ToolContext,
): string {
  const change = getChange(operation.path);
  const { displayPath } = change.file;
  if (operation.type === 'add') {
    replaceContent(change, operation.content, context);
    return `${change.original ? 'Wrote' : 'Created'} ${displayPath}.`;
  }
  const oldText = change.newText;
  if (oldText === undefined) throw createMissingFileError(change.file);
  if (operation.type === 'delete') {
    markDeleted(change, operation.path, context);
    return `Deleted ${displayPath}.`;
  }
  const newText = applyHunks(oldText, operation.hunks, displayPath);
  assertNoElision(oldText, newText, displayPath);
  const target = operation.newPath === undefined ? change : getChange(operation.newPath);
  if (target !== change) {
    if (target.newText !== undefined) {
      throw new Error(`${displayPath} cannot be moved to ${target.file.displayPath}, which exists.`);
    }
    markDeleted(change, operation.path, context);
    target.source = change.source ?? change;
  }
  target.newText = newText;
  target.showsLines ||= newText !== oldText;
  return target === change ? `Edited ${displayPath}.` : `Moved ${displayPath} to ${target.file.displayPath}.`;
}

function markDeleted(change: FileChange, filePath: string, { resolvePath }: ToolContext): void {
  const { absolutePath, displayPath } = resolvePath(filePath);
  // Changes apply to the real path, which is the link's target.
  if (lstatSync(absolutePath, { throwIfNoEntry: false })?.isSymbolicLink()) {
    throw new Error(`${displayPath} is a symlink. Move or delete it with Bash.`);
  }
  if (change.original?.bufferPath)
    throw new Error(`${displayPath} has unsaved changes, so it cannot be moved or deleted.`);
  change.newText = undefined;
}
