import type { VNode } from 'preact';

const FILE_HEADER = /^--- .*\n\+\+\+ (.*)\n(?=@@)/gm;

/** A single file's name is omitted, because the title above a diff contains it. */
export function DiffView({ unifiedDiff }: { unifiedDiff: string }): VNode {
  const hasSeveralFiles = (unifiedDiff.match(FILE_HEADER)?.length ?? 0) > 1;
  const lines = unifiedDiff
    .replace(FILE_HEADER, hasSeveralFiles ? '@@ $1\n' : '')
    .replace(/\n$/, '')
    .split('\n');
  return (
    <pre class="diff">
      {lines.map((line) => (
        <div class={getLineClass(line)}>{formatLine(line)}</div>
      ))}
    </pre>
  );
}

/** A hunk's header becomes its line number in the new file. */
const formatLine = (line: string): string =>
  line.replace(/^@@ -\S+ \+(\d+)\S* @@$/, 'Line $1').replace(/^@@ /, '') || ' ';

function getLineClass(line: string): string | undefined {
  if (line.startsWith('@@')) return 'diff-heading';
  if (line.startsWith('+')) return 'diff-added';
  return line.startsWith('-') ? 'diff-removed' : undefined;
}
