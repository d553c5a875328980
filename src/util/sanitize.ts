// Neutralizes control characters in untrusted text (from a model, a tool, a provider or a repository) before display.
// Browser-safe: this module has no imports.

/** Control characters other than tabs and line endings, and the bidirectional embeddings, overrides and isolates. */
const TERMINAL_UNSAFE_CHARACTERS = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
/** The same, plus the implicit direction marks, which are legitimate in right-to-left prose but not in a command. */
const INVISIBLE_CHARACTERS = /(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}]/gu;

const formatCharacterCode = (character: string): string => character.charCodeAt(0).toString(16);

/** For a terminal: writes ESC as `\u001b`, so that `text` cannot move the cursor, set the title or hide itself. */
export const escapeControlCharacters = (text: string): string =>
  text.replaceAll(TERMINAL_UNSAFE_CHARACTERS, (character) => `\\u${formatCharacterCode(character).padStart(4, '0')}`);

/** For an approval dialog: writes ESC as `\u{1b}`, so that one command cannot be made to look like another. */
export const revealControlCharacters = (text: string): string =>
  text.replaceAll(INVISIBLE_CHARACTERS, (character) => `\\u{${formatCharacterCode(character)}}`);

/** For a table cell or list row: replaces each run of whitespace and control characters with one space, and trims. */
export const toSingleLine = (text: string): string => text.replaceAll(/[\s\p{Cc}\p{Bidi_Control}]+/gu, ' ').trim();

/**
 * Returns what a terminal would display for `output`: no ANSI escape sequences or control characters, and only the last
 * state of a line redrawn with `\r`. This function alone requires Node.
 */
export const renderTerminalOutput = (output: string): string =>
  process
    .getBuiltinModule('node:util')
    .stripVTControlCharacters(output)
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n')
    .replaceAll(/[^\P{Cc}\n\t]/gu, '')
    .toWellFormed();
