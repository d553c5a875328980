// The Write, Edit and MultiEdit tools.
import * as z from 'zod/mini';
import { getErrorMessage } from '../../util/errors.ts';
import { assertNoElision } from './editing/elision.ts';
import { type FileChange, openFileChange, prepareFileChanges, replaceContent } from './editing/file-changes.ts';

import { insertLines, replaceText } from './editing/text-replacement.ts';
import { createMissingFileError } from './text-file.ts';
import {
  defineTool,
  nonBlankString,
  optionalBoolean,
  optionalNumber,
  type ToolContext,
  wellFormedString,
} from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const editSchema = z.object({
  old_string: wellFormedString,
  new_string: wellFormedString,
  replace_all: optionalBoolean,
  /** The number of matches. More than one implies `replace_all`. */
  expected_replacements: optionalNumber,
  /** With an empty `old_string`, the number of the line after which `new_string` is inserted. */
  insert_line: optionalNumber,
});

export const writeTool = defineTool(BUILT_IN_TOOLS.write, {
  description: 'Create a file, or replace one that you have read.',
  schema: z.object({ file_path: nonBlankString, content: wellFormedString }),
  prepare({ file_path, content }, context) {
    const change = openFileChange(context, file_path);
    replaceContent(change, content, context);
    return prepareFileChanges(
      context,
      [change],
      `${change.original ? 'Wrote' : 'Created'} ${change.file.displayPath}.`,
    );
  },
});

export const editTool = defineTool(BUILT_IN_TOOLS.edit, {
  description: 'Replace exact text in a file. old_string must occur once, unless replace_all. Omit line numbers.',
  schema: z.object({ file_path: nonBlankString, ...editSchema.shape }),
  undeclaredParameters: ['expected_replacements', 'insert_line'],
  prepare({ file_path, ...edit }, context) {
    const change = openFileChange(context, file_path);
    const lineNumbers = applyEdit(change, edit, context);
    const location = lineNumbers.length === 1 ? `at line ${lineNumbers[0]}` : `at ${lineNumbers.length} locations`;
    const { displayPath } = change.file;
    const summary = change.original?.text ? `Edited ${displayPath} ${location}.` : `Created ${displayPath}.`;
    return prepareFileChanges(context, [change], summary);
  },
});

export const multiEditTool = defineTool(BUILT_IN_TOOLS.multiEdit, {
  description: 'Make several Edits to one file in order, all or none.',
  schema: z.object({
    file_path: nonBlankString,
    edits: z
      .array(z.extend(editSchema, { file_path: z.optional(z.string()) }))
      .check(z.refine((edits) => edits.length > 0, 'It must not be empty.')),
  }),
  undeclaredParameters: ['expected_replacements', 'insert_line', 'replace_all', 'file_path'].map(
    (name) => `edits.${name}`,
  ),
  prepare({ file_path, edits }, context) {
    const change = openFileChange(context, file_path);
    for (const [index, edit] of edits.entries()) {
      try {
        applyEdit(change, edit, context);
      } catch (error) {
        throw new Error(`Edit ${index + 1} of ${edits.length} failed, so none was applied. ${getErrorMessage(error)}`);
      }
    }
    return prepareFileChanges(
      context,
      [change],
      `${change.original ? 'Edited' : 'Created'} ${change.file.displayPath}.`,
    );
  },
});

/** Updates `change.newText`, and returns the line on which each replacement began. */
function applyEdit(change: FileChange, edit: z.output<typeof editSchema>, { addNote }: ToolContext): number[] {
  const { old_string, new_string, expected_replacements: expectedCount, insert_line: insertLine } = edit;
  const { file, newText: text } = change;
  if (old_string === '' && insertLine === undefined) {
    if (text) throw new Error('old_string is empty. Give the text to replace, or use Write.');
    change.newText = new_string;
    return [1];
  }
  if (text === undefined) throw createMissingFileError(file);
  change.showsLines = true;
  if (old_string === '' && insertLine !== undefined) {
    change.newText = insertLines(text, insertLine, new_string);
    return [insertLine + 1];
  }
  const replaceAll = edit.replace_all ?? (expectedCount ?? 1) > 1;
  const { text: newText, lineNumbers, ignoredDifference } = replaceText(text, old_string, new_string, replaceAll);
  if (expectedCount && expectedCount !== lineNumbers.length) {
    throw new Error(`expected_replacements is ${expectedCount}, but the number of matches is ${lineNumbers.length}.`);
  }
  assertNoElision(old_string, new_string, file.displayPath);
  if (ignoredDifference) addNote(`Repaired: old_string matched line ${lineNumbers[0]} apart from ${ignoredDifference}`);
  change.newText = newText;
  return lineNumbers;
}
