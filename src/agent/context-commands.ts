// The built-in slash commands /compact and /context.
import { formatCount, formatPercent } from '../usage/format.ts';
import type { AgentContext } from './agent-context.ts';
import type { AgentRun, ModelLimits } from './agent-run.ts';
import { compactHistory } from './compaction.ts';
import { buildRequestPrefix, getHistoryTokenBudget } from './context.ts';
import type { BuiltInCommandCall } from './definitions/built-in-commands.ts';
import { type ContentBlock, estimateTokens, isDataBlock, type Message } from './messages.ts';
import { getToolMetadata } from './tools/tool-metadata.ts';

/** Returns the command's output. */
export async function runContextCommand(
  { name, argumentText }: BuiltInCommandCall,
  context: AgentContext,
  run: AgentRun,
): Promise<string> {
  const limits = await run.getModelLimits();
  return name === 'compact'
    ? await compactOnRequest(context, run, limits, argumentText)
    : formatBreakdown(context, limits);
}

async function compactOnRequest(
  context: AgentContext,
  run: AgentRun,
  limits: ModelLimits,
  focus: string,
): Promise<string> {
  const { history } = context;
  if (history.messages.length < 2) return 'There is nothing to compact yet.';
  const prefix = buildRequestPrefix(context, limits);
  const countTokens = (): number => estimateTokens(prefix) + history.tokenCount;
  const tokensBefore = countTokens();
  const wasCompacted = await compactHistory(context, run, getHistoryTokenBudget(prefix, limits), focus);
  if (!wasCompacted) return 'A PreCompact hook blocked the compaction.';
  run.reportUsage(limits, countTokens());
  return `Compacted the context from about ${formatCount(tokensBefore)} to ${formatCount(countTokens())} tokens.`;
}

/** Returns a Markdown table whose columns are aligned, so that it is also readable in a terminal. */
function formatBreakdown(context: AgentContext, limits: ModelLimits): string {
  const { system, tools = [] } = buildRequestPrefix(context, limits);
  const parts: [label: string, tokenCount: number][] = [
    ['System prompt and instructions', estimateTokens(system)],
    [`Tool declarations (${tools.length})`, estimateTokens(tools)],
    ...countTokensByCategory(context.history.messages),
  ];
  const total = parts.reduce((sum, [, tokenCount]) => sum + tokenCount, 0);
  const labelWidth = Math.max(...parts.map(([label]) => label.length));
  const formatRow = (label: string, count: string, share: string): string =>
    `| ${label.padEnd(labelWidth)} | ${count.padStart(6)} | ${share.padStart(5)} |`;
  return [
    `The context holds about ${formatCount(total)} of ${formatCount(limits.contextWindow)} tokens (${formatPercent(total / limits.contextWindow)}).`,
    '',
    formatRow('Part', 'Tokens', 'Share'),
    formatRow('-'.repeat(labelWidth), '-----:', '----:'),
    ...parts
      .sort(([, a], [, b]) => b - a)
      .map(([label, tokenCount]) => formatRow(label, formatCount(tokenCount), formatPercent(tokenCount / total))),
  ].join('\n');
}

function countTokensByCategory(messages: Message[]): Map<string, number> {
  const toolLabels = new Map<string, string>();
  function getCategory(block: ContentBlock, role: Message['role']): string {
    // A model can send any tool name, and the label is Markdown.
    if (block.type === 'tool_use') toolLabels.set(block.id, getToolLabel(block.name));
    if (block.type === 'tool_use') return `${toolLabels.get(block.id)} inputs`;
    if (block.type === 'tool_result') return `${toolLabels.get(block.tool_use_id)} results`;
    if (role === 'assistant') return block.type === 'text' ? 'Responses' : 'Thinking';
    if (isDataBlock(block, 'cleared-steps')) return 'Cleared steps';
    return isDataBlock(block, 'environment') ? 'Workspace description' : 'Messages, attachments and notes';
  }
  const tokenCounts = new Map<string, number>();
  for (const { role, content } of messages) {
    for (const block of content) {
      const category = getCategory(block, role);
      tokenCounts.set(category, (tokenCounts.get(category) ?? 0) + estimateTokens(block));
    }
  }
  return tokenCounts;
}

const getToolLabel = (name: string): string =>
  (name.startsWith('mcp__') ? getToolMetadata(name).title : name).replaceAll(/[^\w: -]/g, '').slice(0, 40);
