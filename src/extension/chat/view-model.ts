// Reduces a conversation's agent events, live or stored, to what the panel shows: transcript, changes, usage and to-dos.
import type { AgentEvent, Todo } from '../../agent/host.ts';
import { formatUsd, sumCosts } from '../../usage/format.ts';
import type { ConversationUsage, NoticeItem, PanelState } from '../../webview/protocol.ts';
import { ChangeCards } from '../review/change-cards.ts';
import { ProposalTracker } from './proposal-tracker.ts';
import { ChatTranscript, INTERRUPTED_NOTICE } from './transcript.ts';
import { TurnActivity } from './turn-activity.ts';

/** Comparing two of these detects that another process has used the conversation. */
export interface ConversationFileStatus {
  modifiedAt: number;
  isLocked: boolean;
}

const RUNNING_ELSEWHERE_NOTICE: NoticeItem = {
  kind: 'notice',
  level: 'info',
  text: 'This turn is running in another window or terminal.',
};

const REWIND_NOTICE: NoticeItem = {
  kind: 'notice',
  level: 'info',
  text: 'You edited a message and ran again from here.',
};

export class ConversationViewModel {
  readonly transcript: ChatTranscript;
  readonly changeCards: ChangeCards;
  readonly #usageAccumulator = new UsageAccumulator();
  readonly activity = new TurnActivity();
  readonly proposals = new ProposalTracker();
  #todos: Todo[] = [];

  constructor(getConversationId: () => string, onTranscriptChange: () => void) {
    this.transcript = new ChatTranscript(onTranscriptChange);
    this.changeCards = new ChangeCards(this.transcript, getConversationId);
  }

  get panelState(): Pick<PanelState, 'usage' | 'todos'> {
    return { usage: this.#usageAccumulator.usage, todos: this.#todos };
  }

  applyEvent(event: AgentEvent): void {
    this.transcript.applyEvent(event);
    this.changeCards.applyEvent(event);
    this.#usageAccumulator.applyEvent(event);
    this.activity.applyEvent(event);
    this.proposals.applyEvent(event);
    if (event.type === 'todos') this.#todos = event.todos;
    if (event.type === 'rewind') this.#removeMessages(event.messageIndex);
  }

  /** A stored turn without a `done` event was interrupted, unless another process holds the lock and is running it. */
  replayEvents(events: AgentEvent[], fileStatus: ConversationFileStatus | undefined, isWorker = false): void {
    let isInTurn = false;
    this.changeCards.modifiedAt = fileStatus?.modifiedAt ?? 0;
    for (const event of events) {
      const endsTurn = event.type === 'rewind' || (event.type === 'user' && !event.isFollowUp);
      if (isInTurn && endsTurn) this.#endInterruptedTurn();
      if (endsTurn || event.type === 'user' || event.type === 'done') isInTurn = event.type === 'user';
      this.applyEvent(event);
    }
    if (fileStatus?.isLocked && !isWorker) this.transcript.addItem(RUNNING_ELSEWHERE_NOTICE);
    if (!fileStatus?.isLocked && isInTurn) this.#endInterruptedTurn(true);
  }

  /** The removed turns still count towards the cost, and keep their cards of changed files. */
  #removeMessages(messageIndex: number): void {
    const startIndex = this.transcript.findMessage(messageIndex);
    if (startIndex < 0) return;
    const removedItems = this.transcript.removeItems(startIndex);
    const isRepeatedEdit = this.transcript.items.findLast(({ kind }) => kind !== 'changes') === REWIND_NOTICE;
    if (!isRepeatedEdit) this.transcript.addItem(REWIND_NOTICE);
    this.changeCards.restoreCards(startIndex, removedItems);
  }

  #endInterruptedTurn(isLastTurn = false): void {
    this.transcript.endTurn(INTERRUPTED_NOTICE, 'interrupted');
    this.changeCards.endTurn(isLastTurn);
    this.#usageAccumulator.endTurn();
    this.activity.endTurn();
  }
}

/** Sums a conversation's cost, which the agent reports per turn, and keeps its latest context size. */
class UsageAccumulator {
  #latestContext: Omit<ConversationUsage, 'cost'> | undefined;
  #previousTurnsCostUsd: number | null = 0;
  #currentTurnCostUsd: number | null = 0;

  get usage(): ConversationUsage | null {
    if (!this.#latestContext) return null;
    const costUsd = sumCosts([this.#previousTurnsCostUsd, this.#currentTurnCostUsd]);
    return { ...this.#latestContext, cost: costUsd === null ? 'Cost unknown' : formatUsd(costUsd) };
  }

  applyEvent(event: AgentEvent): void {
    if (event.type === 'usage') {
      const { model, contextTokens, contextWindow } = event;
      this.#latestContext = { model, contextTokens, contextWindow };
      this.#currentTurnCostUsd = event.costUsd;
    }
    if (event.type === 'done') this.endTurn(event.outcome.costUsd);
  }

  endTurn(turnCostUsd = this.#currentTurnCostUsd): void {
    this.#previousTurnsCostUsd = sumCosts([this.#previousTurnsCostUsd, turnCostUsd]);
    this.#currentTurnCostUsd = 0;
  }
}
