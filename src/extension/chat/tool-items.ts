// Builds the transcript item of a tool call from its events and the tool's metadata.

import { diffLines } from 'diff';
import type { AgentEvent } from '../../agent/host.ts';
import { removeHints } from '../../agent/tools/result-hints.ts';
import { BUILT_IN_TOOLS, getToolCallLocation, getToolMetadata } from '../../agent/tools/tool-metadata.ts';
import { renderTerminalOutput } from '../../util/sanitize.ts';
import { takeHead, takeTail } from '../../util/text.ts';
import type { ToolItem } from '../../webview/protocol.ts';

type ToolStartEvent = Extract<AgentEvent, { type: 'tool_start' }>;
type ToolEndEvent = Extract<AgentEvent, { type: 'tool_end' }>;

const MAX_DISPLAY_LENGTH = 12_000;

/** A denied call is not shown as a failure: it is the result of the user's decision or permission mode. */
const ITEM_STATUSES: Record<ToolEndEvent['status'], ToolItem['status']> = {
  success: 'done',
  error: 'failed',
  denied: 'denied',
  stopped: 'stopped',
};

export function createToolItem({ name, input, summary }: ToolStartEvent): ToolItem {
  const metadata = getToolMetadata(name);
  const preview = metadata.getPreview(input);
  const request = preview && {
    format: preview.format,
    text: preview.format === 'diff' ? formatLineDiff(preview.before, preview.after) : keepDisplayHead(preview.text),
  };
  return {
    kind: 'tool',
    title: metadata.title,
    icon: metadata.icon,
    summary,
    status: 'running',
    file: getToolCallLocation(input),
    request,
    output: '',
    ...(metadata === BUILT_IN_TOOLS.askUserQuestion && { isQuestion: true }),
  };
}

export function appendToolOutput(item: ToolItem, text: string): ToolItem {
  return { ...item, output: renderTerminalOutput(keepDisplayTail(item.output + text)) };
}

/** Keeps the end of a long command output, and the start of any other long result. An edit shows what it applied. */
export function completeToolItem(item: ToolItem, { text: modelText, status, diff, hints }: ToolEndEvent): ToolItem {
  const text = removeHints(modelText, hints);
  const output = item.request?.format === 'command' ? keepDisplayTail(text) : keepDisplayHead(text);
  const request = diff ? ({ format: 'diff', text: diff } as const) : item.request;
  return { ...item, request, status: ITEM_STATUSES[status], output: renderTerminalOutput(output) };
}

/** Prefixes each line with "+ ", "- " or two spaces. */
function formatLineDiff(before: string, after: string): string {
  return diffLines(keepDisplayHead(before), keepDisplayHead(after), { ignoreNewlineAtEof: true })
    .flatMap(({ value, added, removed }) => {
      const sign = added ? '+' : removed ? '-' : ' ';
      const lines = value.replace(/\r?\n$/, '').split(/\r?\n/);
      return lines.map((line) => `${sign} ${line}`);
    })
    .join('\n');
}

function keepDisplayHead(text: string): string {
  return text.length > MAX_DISPLAY_LENGTH ? `${takeHead(text, MAX_DISPLAY_LENGTH)}\n…` : text;
}

function keepDisplayTail(text: string): string {
  return text.length > MAX_DISPLAY_LENGTH ? `…\n${takeTail(text, MAX_DISPLAY_LENGTH)}` : text;
}
