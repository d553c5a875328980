// The output of /cost.
import { getPromptTokenCount } from '../proxy-client/tokens.ts';
import { formatCost, formatCount } from '../usage/format.ts';
import { formatQuantity } from '../util/text.ts';
import type { AgentEvent, RunResult } from './host.ts';

/** Sums the finished turns in `events`, subagents and swarms included. A command such as /context is not a turn. */
export function formatConversationCost(events: AgentEvent[]): string {
  const turns = events
    .flatMap((event) => (event.type === 'done' ? event.outcome : []))
    .filter(({ costUsd, usage }) => costUsd !== 0 || usage.output_tokens > 0);
  const sumTurns = (getValue: (turn: RunResult) => number): number =>
    turns.reduce((sum, turn) => sum + getValue(turn), 0);
  const cost = formatCost({
    knownCostUsd: sumTurns(({ costUsd }) => costUsd ?? 0),
    requests: turns.length,
    unpricedRequests: turns.filter(({ costUsd }) => costUsd === null).length,
  });
  const inputCount = formatCount(sumTurns(({ usage }) => getPromptTokenCount(usage)));
  const cachedCount = formatCount(sumTurns(({ usage }) => usage.cache_read_input_tokens));
  const outputCount = formatCount(sumTurns(({ usage }) => usage.output_tokens));
  const tokens = `${inputCount} tokens in (${cachedCount} cached), ${outputCount} out`;
  return `Cost: ${cost} for ${formatQuantity(turns.length, 'turn')}. ${tokens}.`;
}
