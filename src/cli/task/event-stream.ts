// `--output-format json` and `stream-json`: a run as JSON events in Claude Code's shapes, which are public interface.

import { randomUUID } from 'node:crypto';
import type { ToolUseBlockParam } from '@anthropic-ai/sdk/resources/messages';
import type { AgentEvent, ResponseSummary, RunObserver, RunSetup } from '../../agent/host.ts';
import type { RunResultJson } from '../../agent/json-output.ts';
import { printJson } from '../terminal.ts';

const ERROR_SUBTYPES: Record<string, string> = {
  step_limit: 'error_max_turns',
  run_cap_reached: 'error_max_budget_usd',
  daily_cap_reached: 'error_max_budget_usd',
};

export class EventStream implements RunObserver {
  readonly #printsResultOnly: boolean;
  readonly #toolCalls = new Map<string, ToolUseBlockParam>();
  readonly #deniedCalls: ToolUseBlockParam[] = [];
  #sessionId: string | null | undefined;
  #responseCount = 0;
  #stopReason: string | null = null;

  constructor({ printsResultOnly }: { printsResultOnly: boolean }) {
    this.#printsResultOnly = printsResultOnly;
  }

  onStart({ conversationId, model, permissionMode, tools, mcpServers, commands, agents }: RunSetup): void {
    this.#printInit(conversationId, {
      tools,
      mcp_servers: mcpServers,
      cwd: process.cwd(),
      model,
      permissionMode,
      slash_commands: commands,
      agents,
    });
  }

  /** Claude Code prints each content block as a message of its own, all with the same id. */
  onResponse({ model, content, usage, stopReason }: ResponseSummary): void {
    this.#responseCount++;
    this.#stopReason = stopReason;
    const message = { id: `msg_${randomUUID()}`, type: 'message', role: 'assistant', model };
    for (const block of content) {
      if (block.type === 'tool_use') this.#toolCalls.set(block.id, block);
      this.#printEvent({
        type: 'assistant',
        message: { ...message, content: [block], stop_reason: stopReason, stop_sequence: null, usage },
        parent_tool_use_id: null,
      });
    }
  }

  /** Ignores calls that the model did not make, such as the verify command. */
  onEvent(event: AgentEvent): void {
    const call = event.type === 'tool_end' && this.#toolCalls.get(event.callId);
    if (!call) return;
    if (event.status === 'denied') this.#deniedCalls.push(call);
    const isError = event.status !== 'success';
    const block = { type: 'tool_result', tool_use_id: call.id, content: event.text, is_error: isError };
    this.#printEvent({ type: 'user', message: { role: 'user', content: [block] }, parent_tool_use_id: null });
  }

  /** The event also has the fields of `--json` that Claude Code has no equivalent for. */
  printResult({ costUsd, conversationId, deniedCalls: _deniedCalls, ...result }: RunResultJson): void {
    if (this.#sessionId === undefined) this.#printInit(conversationId, { tools: [], mcp_servers: [] });
    const isError = result.status !== 'completed';
    printJson({
      type: 'result',
      subtype: isError ? (ERROR_SUBTYPES[result.code ?? ''] ?? 'error_during_execution') : 'success',
      is_error: isError,
      ...result,
      errors: isError ? [result.result] : undefined,
      stop_reason: this.#stopReason,
      num_turns: this.#responseCount,
      duration_ms: Math.round(performance.now()),
      total_cost_usd: costUsd,
      permission_denials: this.#deniedCalls.map(({ id, name, input }) => ({
        tool_name: name,
        tool_use_id: id,
        tool_input: input,
      })),
      session_id: this.#sessionId,
      uuid: randomUUID(),
    });
  }

  #printInit(sessionId: string | null, fields: object): void {
    this.#sessionId = sessionId;
    this.#printEvent({ type: 'system', subtype: 'init', ...fields });
  }

  #printEvent(event: object): void {
    if (!this.#printsResultOnly) printJson({ ...event, session_id: this.#sessionId, uuid: randomUUID() });
  }
}
