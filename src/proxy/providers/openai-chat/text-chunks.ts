// Most of a stream is chunks that are identical except for a few characters of text. When several arrive in one read,
// joining their text before parsing avoids a `JSON.parse` call for each.

/** Longer input is one huge chunk, on which the pattern would need a lot of backtracking stack. */
const MAX_INPUT_LENGTH = 1024 * 1024;
const BLANK_LINE = '\n\n';
/** A member of a delta that adds nothing when it is repeated. */
const EMPTY_MEMBER = String.raw`"role":"assistant"|"\w+":(?:null|\[\])|"content":""`;
const STRING_CONTENT = String.raw`[^"\\\n]*(?:\\(?:[^u\n]|u[\da-fA-F]{4})[^"\\\n]*)*`;
/** A chunk up to the text of its first choice's delta, which must have no other effect. */
const BEFORE_TEXT = String.raw`data: \{[^[\n]{0,512}?"choices":\[\{[^{}\n]{0,128}?"delta":\{(?:(?:${EMPTY_MEMBER}),){0,8}"(?:content|reasoning_content|reasoning)":"`;
const AFTER_TEXT = String.raw`"(?:,(?:${EMPTY_MEMBER})){0,8}\}[^\n]{0,512}\n\n`;
/** Starts after a blank line, so that no `event:` line or earlier `data:` line belongs to the first chunk. */
const CHUNK_RUN = new RegExp(
  String.raw`\n\n(${BEFORE_TEXT})${STRING_CONTENT}(${AFTER_TEXT})(?:\1${STRING_CONTENT}\2)+`,
  'g',
);

/** Replaces each run of server-sent events that differ only in their text with one event. */
export function mergeTextChunks(lines: string): string {
  if (lines.length > MAX_INPUT_LENGTH) return lines;
  return lines.replace(CHUNK_RUN, joinRun);
}

/** `run` is a blank line and then its chunks, each of which is one line and a blank line. */
function joinRun(run: string, beforeText: string, afterText: string): string {
  let text = '';
  const suffixLength = afterText.length - BLANK_LINE.length;
  for (let textStart = BLANK_LINE.length + beforeText.length; textStart < run.length; ) {
    const textEnd = run.indexOf('\n', textStart + suffixLength) - suffixLength;
    text += run.slice(textStart, textEnd);
    textStart = textEnd + afterText.length + beforeText.length;
  }
  return BLANK_LINE + beforeText + text + afterText;
}
