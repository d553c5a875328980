// Follows a conversation's events to find the change logs of each turn.
import type { CheckpointRange, LegacyTurn } from './legacy-import.ts';

/** The agent events that the tracker uses. `checkpoint` and `changes` occur only in what version 0.1.0 stored. */
type TurnEvent =
  | { type: 'user'; input: { text: string }; isFollowUp?: boolean }
  | { type: 'change_log'; logId: string }
  | { type: 'checkpoint'; root: string; before: string }
  | { type: 'changes'; root: string; before: string; after: string };

export interface EndedTurn extends Pick<LegacyTurn, 'turn' | 'title' | 'ranges'> {
  logIds: string[];
}

export class TurnTracker {
  /** The number of messages that the user has sent. */
  messageCount = 0;
  #turn = 0;
  #title = '';
  #logIds: string[] = [];
  readonly #rangeByRoot = new Map<string, CheckpointRange>();

  applyEvent<Type extends string>(agentEvent: TurnEvent | { type: Exclude<Type, TurnEvent['type']> }): void {
    const event = agentEvent as TurnEvent;
    switch (event.type) {
      case 'user':
        this.messageCount++;
        if (!event.isFollowUp) [this.#turn, this.#title] = [this.messageCount, event.input.text];
        break;
      case 'change_log':
        this.#logIds.push(event.logId);
        break;
      case 'checkpoint':
      case 'changes':
        this.#rangeByRoot.set(event.root, {
          root: event.root,
          before: event.before,
          after: 'after' in event ? event.after : undefined,
        });
    }
  }

  /** A range without a final checkpoint means no change, unless a crash interrupted the conversation's last turn. */
  endTurn({ keepsOpenRanges = false } = {}): EndedTurn {
    const ranges = [...this.#rangeByRoot.values()].filter(({ after }) => after || keepsOpenRanges);
    this.#rangeByRoot.clear();
    return { turn: this.#turn, title: this.#title, ranges, logIds: [...new Set(this.#logIds.splice(0))] };
  }
}
