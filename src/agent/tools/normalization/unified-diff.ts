// Converts a unified diff, which models that do not know `apply_patch` send to it, to that tool's format.

const FILE_HEADER = /^--- ([^\t\r\n]+)(?:\t.*)?\r?\n\+\+\+ ([^\t\r\n]+)(?:\t.*)?\r?\n(?=@@)/m;
const GIT_METADATA = /^(diff --git |index [\da-f]+\.\.|(new|deleted) file mode 100644).*\n/gm;
const NO_FILE = '/dev/null';

/** A unified diff has no end marker, so only the line count of its last hunk shows that it is complete. */
function isLastHunkComplete(body: string): boolean {
  const [header = '', ...lines] = body.slice(body.lastIndexOf('\n@@') + 1).split('\n');
  const [match, oldCount = '1', newCount = '1'] = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(header) ?? [];
  const countLines = (marker: string): number => lines.filter((line) => !line.startsWith(marker)).length;
  return match !== undefined && countLines('+') >= Number(oldCount) && countLines('-') >= Number(newCount);
}

/** Returns undefined if `diff` is not a unified diff. Throws if it may be truncated. */
export function convertUnifiedDiff(diff: string): string | undefined {
  const [preamble = '', ...parts] = diff.replaceAll(GIT_METADATA, '').split(FILE_HEADER);
  if (parts.length === 0 || preamble.trim() !== '') return undefined;
  const sections: string[] = [];
  for (let index = 0; index < parts.length; index += 3) {
    const [oldHeader = '', newHeader = '', hunks = ''] = parts.slice(index, index + 3);
    const hasGitPrefixes = /^(a\/|\/dev\/null$)/.test(oldHeader) && /^(b\/|\/dev\/null$)/.test(newHeader);
    const [oldPath, newPath] = [oldHeader, newHeader].map((path) =>
      hasGitPrefixes ? path.replace(/^[ab]\//, '') : path,
    );
    const body = hunks.replace(/\r?\n$/, '');
    if (!isLastHunkComplete(body)) {
      throw new Error(`The last hunk of ${newPath} has fewer lines than its header gives, so nothing was changed.`);
    }
    if (oldPath === NO_FILE) sections.push(`*** Add File: ${newPath}`, body.replaceAll(/^(@@|\\).*\n?/gm, ''));
    else if (newPath === NO_FILE) sections.push(`*** Delete File: ${oldPath}`);
    else if (hasGitPrefixes && oldPath !== newPath)
      sections.push(`*** Update File: ${oldPath}`, `*** Move to: ${newPath}`, body);
    else sections.push(`*** Update File: ${newPath}`, body);
  }
  return ['*** Begin Patch', ...sections, '*** End Patch'].join('\n');
}
