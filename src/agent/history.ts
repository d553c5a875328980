import type { ToolUseBlockParam } from '@anthropic-ai/sdk/resources/messages';
import type { StoredHistoryChange } from './conversation-format.ts';
import { type ContentBlock, estimateTokens, type Message, removeThinking } from './messages.ts';

/**
 * The messages that are sent to the model. The signature of a thinking block covers everything before it, so the
 * history is append-only, and any other change removes the thinking blocks.
 */
export class History {
  messages: Message[] = [];
  /** The last block of each batch of cleared steps, oldest first. */
  clearedBoundaries: { messageIndex: number; blockIndex: number }[] = [];
  #estimatedTokens = 0;
  /** How far the estimate was below the provider's last count. */
  #tokenCorrection = 0;
  #prefixHash: string | undefined;
  readonly #saveChange: (change: StoredHistoryChange) => void;

  /** `saveChange` is called before each new change is applied. */
  constructor(storedChanges: StoredHistoryChange[] = [], saveChange: (change: StoredHistoryChange) => void = () => {}) {
    for (const change of storedChanges) this.#applyChange(change);
    this.#saveChange = saveChange;
  }

  get tokenCount(): number {
    return this.#estimatedTokens + this.#tokenCorrection;
  }

  calibrateTokenCount(providerTokenCount: number): void {
    this.#tokenCorrection = Math.max(0, providerTokenCount - this.#estimatedTokens);
  }

  /** Extends the last message if it has the same role. */
  appendMessage(role: Message['role'], content: ContentBlock[]): void {
    if (content.length > 0) this.#commitChange({ type: 'append', message: { role, content } });
  }

  replaceMessages(messages: Message[]): void {
    this.#commitChange({ type: 'rewrite', messages });
  }

  /** Replaces the messages from `startIndex` up to `endIndex`. Neighbours that have the same role are merged. */
  clearMessages(startIndex: number, endIndex: number, messages: Message[]): void {
    this.#commitChange({ type: 'clear', startIndex, endIndex, messages });
  }

  /** `hash` identifies the system prompt and tool declarations, which thinking signatures also cover. */
  setPrefixHash(hash: string): void {
    if (hash !== this.#prefixHash) this.#commitChange({ type: 'prefix', hash });
  }

  /** Returns the calls of the last assistant message that have no result, as after a crash. */
  getUnansweredToolCalls(): ToolUseBlockParam[] {
    const lastAssistantIndex = this.messages.findLastIndex(({ role }) => role === 'assistant');
    const blocks = this.messages.slice(lastAssistantIndex).flatMap(({ content }) => content);
    const answeredIds = new Set(blocks.flatMap((block) => (block.type === 'tool_result' ? block.tool_use_id : [])));
    return blocks.filter((block) => block.type === 'tool_use').filter(({ id }) => !answeredIds.has(id));
  }

  #commitChange(change: StoredHistoryChange): void {
    this.#saveChange(change);
    this.#applyChange(change);
  }

  #applyChange(change: StoredHistoryChange): void {
    if (change.type === 'append') {
      this.#pushMessage(change.message);
      this.#estimatedTokens += estimateTokens(change.message.content);
      return;
    }
    if (change.type === 'prefix') this.#prefixHash = change.hash;
    this.messages = removeThinking(change.type === 'rewrite' ? change.messages : this.messages);
    if (change.type === 'rewrite') this.clearedBoundaries = [];
    if (change.type === 'clear') this.#applyClearing(change);
    this.#estimatedTokens = estimateTokens(this.messages);
    this.#tokenCorrection = 0;
  }

  #applyClearing({ startIndex, endIndex, messages }: Extract<StoredHistoryChange, { type: 'clear' }>): void {
    const recentMessages = this.messages.splice(startIndex).slice(endIndex - startIndex);
    for (const message of removeThinking(messages)) this.#pushMessage(message);
    const blockIndex = (this.messages.at(-1)?.content.length ?? 0) - 1;
    this.clearedBoundaries.push({ messageIndex: this.messages.length - 1, blockIndex });
    for (const message of recentMessages) this.#pushMessage(message);
  }

  #pushMessage({ role, content }: Message): void {
    const lastMessage = this.messages.at(-1);
    if (lastMessage?.role === role) lastMessage.content.push(...content);
    else this.messages.push({ role, content: [...content] });
  }
}
