// The collapsible card that shows one tool call: its status, input and output.
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { DiffView } from '../components/diff-view.tsx';
import { Icon, ScreenReaderText, Spinner } from '../components/icon.tsx';
import { MarkdownView } from '../components/markdown-view.tsx';
import type { ToolItem } from '../protocol.ts';
import { copyText, openFile } from './vscode-api.ts';

const ICON_BY_STATUS: Partial<Record<ToolItem['status'], string>> = {
  waiting: 'debug-pause',
  failed: 'error',
  denied: 'circle-slash',
  stopped: 'circle-slash',
  interrupted: 'debug-disconnect',
};

export function ToolCard({ item }: { item: ToolItem }): VNode {
  const { title, icon, file, summary, status } = item;
  const [isExpandedByUser, setExpandedByUser] = useState<boolean>();
  const isExpanded = isExpandedByUser ?? isExpandedByDefault(item);
  const isSummaryInBody = isExpanded && (item.request?.format === 'command' || item.isQuestion);
  return (
    <div class="tool" data-status={status}>
      <div class="tool-heading">
        <Button variant="row" aria-expanded={isExpanded} onClick={() => setExpandedByUser(!isExpanded)}>
          <span class="tool-status">
            {status === 'running' ? <Spinner /> : <Icon name={ICON_BY_STATUS[status] ?? icon} />}
            <ScreenReaderText>{status}:</ScreenReaderText>
          </span>
          <span class="tool-name">{title}</span>
          {!file && !isSummaryInBody && (
            <span class="tool-summary" title={summary}>
              {summary}
            </span>
          )}
          <Icon name="chevron-right" />
        </Button>
        {file && (
          <Button variant="link" class="tool-summary" title={file.path} onClick={() => openFile(file)}>
            {summary || file.path}
          </Button>
        )}
      </div>
      {isExpanded && <ToolBody item={item} />}
    </div>
  );
}

function ToolBody({ item: { request, status, output, isQuestion } }: { item: ToolItem }): VNode {
  // The output of a successful edit only repeats the diff above it.
  const outputText = request?.format === 'diff' && status === 'done' ? '' : output.trimEnd();
  return (
    <div class="tool-body">
      {request?.format === 'diff' && <DiffView unifiedDiff={request.text} />}
      {request?.format === 'markdown' && <MarkdownView text={request.text} onOpenFile={openFile} onCopy={copyText} />}
      {(request?.format === 'command' || request?.format === 'plain') && (
        <pre class={`tool-request ${request.format}`}>{request.text}</pre>
      )}
      {outputText !== '' && <pre class={isQuestion ? 'tool-output answers' : 'tool-output'}>{outputText}</pre>}
    </div>
  );
}

/** Commands, edits, failures and the user's answers are expanded. Reads are collapsed. */
function isExpandedByDefault({ request, status, isQuestion }: ToolItem): boolean {
  if (status === 'waiting' || status === 'denied') return false;
  // An interrupted edit shows a diff that may not have been applied, and its output is addressed to the model.
  if (status === 'interrupted' && request?.format === 'diff') return false;
  return isQuestion || status === 'failed' || request?.format === 'command' || request?.format === 'diff';
}
