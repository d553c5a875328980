import type { AgentEvent } from '../../agent/host.ts';
import { BUILT_IN_TOOLS } from '../../agent/tools/tool-metadata.ts';
import type { PlanPrompt } from '../../webview/protocol.ts';

export type Proposal = Pick<PlanPrompt, 'plan' | 'isAnswer'>;

/** Follows a conversation's events to find the text that would be the plan, if its last turn ran in plan mode. */
export class ProposalTracker {
  /** The last turn's answer, or else a plan whose approval was interrupted by Stop or a reload. */
  latest: Proposal | undefined;
  #planCallId: string | undefined;
  #isCommandTurn = false;

  applyEvent(event: AgentEvent): void {
    if (event.type === 'user') this.#isCommandTurn = event.isCommand === true;
    if (event.type === 'rewind') this.latest = undefined;
    // A command such as /context leaves the proposal open.
    if (this.#isCommandTurn) return;
    if (event.type === 'user') this.latest = undefined;
    if (event.type === 'tool_start' && event.name === BUILT_IN_TOOLS.exitPlanMode.name) {
      const preview = BUILT_IN_TOOLS.exitPlanMode.getPreview(event.input);
      this.#planCallId = event.callId;
      if (preview?.format === 'markdown') this.latest = { plan: preview.text, isAnswer: false };
    }
    if (event.type === 'tool_end' && event.callId === this.#planCallId && event.status !== 'stopped') {
      this.latest = undefined;
    }
    if (event.type === 'done' && event.outcome.status === 'completed' && event.outcome.result) {
      this.latest = { plan: event.outcome.result, isAnswer: true };
    }
  }
}
