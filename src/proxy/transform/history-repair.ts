import {
  type BlockOfType,
  type ContentBlock,
  createTextBlock,
  isBlank,
  type Message,
  toBlocks,
} from '../core/messages.ts';
import { getShortHash, isValidClientCallId } from './tool-identifiers.ts';

type ToolResult = BlockOfType<'tool_result'>;

/** Consecutive assistant messages, and the user and system messages that follow them. */
interface Round {
  assistantMessages: Message[];
  inputMessages: Message[];
}

interface CallIdMapping {
  originalId: string;
  repairedId: string;
}

/**
 * Returns a history that every provider accepts: no blank text, no foreign thinking, valid and unique call ids, and
 * exactly one result directly after each call. Valid messages are not modified, and repairs are deterministic across
 * turns, because prompt caches and Anthropic's signatures cover the whole preceding history.
 */
export function repairHistory(messages: Message[], isForeignThinking: (block: ContentBlock) => boolean): Message[] {
  const shouldRemove = (block: ContentBlock): boolean =>
    block.type === 'text' ? isBlank(block.text) : isForeignThinking(block);
  const usedIds = new Set<string>();
  const rounds = splitIntoRounds(messages.map((message) => removeBlocks(message, shouldRemove)));
  return rounds.flatMap(({ assistantMessages, inputMessages }) => {
    const calls: CallIdMapping[] = [];
    const repaired = assistantMessages.map((message) => repairCallIds(message, usedIds, calls));
    return [
      ...(calls.length > 0 ? mergeAssistantMessages(repaired) : repaired),
      ...repairInputMessages(calls, inputMessages),
    ];
  });
}

const isToolResult = (block: ContentBlock): block is ToolResult => block.type === 'tool_result';

const isEmptyMessage = (message: Message): boolean =>
  toBlocks(message.content).length === 0 && !('output_config' in message);

const replaceContent = (message: Message, content: ContentBlock[]): Message => ({ ...message, content }) as Message;

/** Removes matching blocks, also from inside tool results. Returns `message` itself if none matches. */
function removeBlocks(message: Message, shouldRemove: (block: ContentBlock) => boolean): Message {
  const { content } = message;
  const hasNestedMatch = (block: ContentBlock): boolean =>
    isToolResult(block) && Array.isArray(block.content) && toBlocks(block.content).some(shouldRemove);
  if (!Array.isArray(content) || !content.some((block) => shouldRemove(block) || hasNestedMatch(block))) return message;
  const filterBlocks = (blocks: ContentBlock[]): ContentBlock[] => blocks.filter((block) => !shouldRemove(block));
  return replaceContent(
    message,
    filterBlocks(content).map((block) =>
      hasNestedMatch(block)
        ? ({ ...block, content: filterBlocks(toBlocks((block as ToolResult).content)) } as ContentBlock)
        : block,
    ),
  );
}

function splitIntoRounds(messages: Message[]): Round[] {
  let round: Round = { assistantMessages: [], inputMessages: [] };
  const rounds = [round];
  for (const message of messages) {
    if (message.role !== 'assistant') round.inputMessages.push(message);
    else if (!isEmptyMessage(message)) {
      if (round.inputMessages.length > 0) {
        round = { assistantMessages: [], inputMessages: [] };
        rounds.push(round);
      }
      round.assistantMessages.push(message);
    }
  }
  return rounds;
}

/** Gives each call a valid id that is not in `usedIds`, and appends its mapping to `calls`. */
function repairCallIds(message: Message, usedIds: Set<string>, calls: CallIdMapping[]): Message {
  let isChanged = false;
  const content = toBlocks(message.content).map((block) => {
    if (block.type !== 'tool_use') return block;
    let repairedId = block.id;
    while (!isValidClientCallId(repairedId) || usedIds.has(repairedId)) {
      repairedId = `toolu_${getShortHash(`${usedIds.size}:${repairedId}`, 24)}`;
    }
    usedIds.add(repairedId);
    calls.push({ originalId: block.id, repairedId });
    if (repairedId === block.id) return block;
    isChanged = true;
    return { ...block, id: repairedId };
  });
  return isChanged ? replaceContent(message, content) : message;
}

/** Providers require results to follow the message that contains their calls directly. */
function mergeAssistantMessages(messages: Message[]): Message[] {
  if (messages.length < 2) return messages;
  return [{ role: 'assistant', content: messages.flatMap(({ content }) => toBlocks(content)) }];
}

function repairInputMessages(calls: CallIdMapping[], messages: Message[]): Message[] {
  const repaired = hasMatchingResults(calls, messages) ? messages : repairToolResults(calls, messages);
  const nonEmpty = repaired.filter((message) => !isEmptyMessage(message));
  const needsUserMessage = nonEmpty.length < repaired.length && !nonEmpty.some(({ role }) => role === 'user');
  return needsUserMessage ? [{ role: 'user', content: '(empty message)' }, ...nonEmpty] : nonEmpty;
}

/** Returns true if `messages` start with one result for each call, and contain no other result. */
function hasMatchingResults(calls: CallIdMapping[], messages: Message[]): boolean {
  const pendingIds = new Set<string>();
  for (const { originalId, repairedId } of calls) {
    if (originalId !== repairedId) return false;
    pendingIds.add(repairedId);
  }
  for (const { role, content } of messages) {
    if (role !== 'user' && pendingIds.size > 0) return false;
    for (const block of toBlocks(content)) {
      if (isToolResult(block) ? !pendingIds.delete(block.tool_use_id) : pendingIds.size > 0) return false;
    }
  }
  return pendingIds.size === 0;
}

/** Moves the results to the front in call order, adds missing results, and converts orphaned results to user content. */
function repairToolResults(calls: CallIdMapping[], messages: Message[]): Message[] {
  const allResults = messages.flatMap(({ content }) => toBlocks(content).filter(isToolResult));
  const resultsById = Map.groupBy(allResults.toReversed(), (result) => result.tool_use_id);
  const matchedResults = new Set<ContentBlock | undefined>();
  const results = calls.map(({ originalId, repairedId }) => {
    const result = resultsById.get(originalId)?.pop();
    matchedResults.add(result);
    return result ? { ...result, tool_use_id: repairedId } : createMissingResult(repairedId);
  });
  const remainingMessages = messages.map((message) => {
    const blocks = toBlocks(message.content);
    if (!blocks.some(isToolResult)) return message;
    const unmatchedBlocks = blocks.filter((block) => !matchedResults.has(block));
    return replaceContent(
      message,
      unmatchedBlocks.flatMap((block) => (isToolResult(block) ? convertOrphanedResult(block) : block)),
    );
  });
  const [first, ...others] = remainingMessages;
  if (first?.role === 'user') return [replaceContent(first, [...results, ...toBlocks(first.content)]), ...others];
  return [{ role: 'user', content: results }, ...remainingMessages];
}

const createMissingResult = (id: string): ToolResult => ({
  type: 'tool_result',
  tool_use_id: id,
  content: 'No result: the call was interrupted.',
  is_error: true,
});

const convertOrphanedResult = ({ tool_use_id, content }: ToolResult): ContentBlock[] => [
  createTextBlock(`Result of an earlier tool call (${tool_use_id}):`),
  ...toBlocks(content).map((block) =>
    (block.type as string) === 'tool_reference' ? createTextBlock(JSON.stringify(block)) : block,
  ),
];
