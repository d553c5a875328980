// Collects a response's reasoning state, and sends it back to the server with the assistant message on later turns.
import { isJsonObject, type JsonObject } from '../../../util/json.ts';
import type { InlineReasoningState } from '../../transform/inline/reasoning-splitter.ts';
import type { AssistantTurn } from '../../transform/normalize.ts';
import { decodeSignature, PLACEHOLDER_THOUGHT_SIGNATURE } from '../../transform/signature.ts';

type ReasoningField = 'reasoning' | 'reasoning_content';

/** Stored in a thinking block's signature, so its field names are fixed. */
export interface ChatReasoningState {
  /** The delta field in which the server sent the reasoning text. */
  field?: ReasoningField;
  /** OpenRouter's `reasoning_details`. */
  details?: JsonObject[];
  /** The server sent the reasoning as a `thinking` part of the content, as Mistral does, with this signature. */
  part?: { signature?: string };
  /** The `extra_content` of the message's tool calls, by index. It holds Gemini's thought signatures. */
  callExtras?: (JsonObject | null)[];
}

const TEXT_FIELD_BY_DETAIL_TYPE: Record<string, string> = { 'reasoning.text': 'text', 'reasoning.summary': 'summary' };

export function getReasoningDetailText(detail: JsonObject): string {
  const text = detail[TEXT_FIELD_BY_DETAIL_TYPE[String(detail.type)] ?? ''];
  return typeof text === 'string' ? text : '';
}

/** Merges a streamed fragment into the last item of `details` if it continues that item, and appends it otherwise. */
export function appendReasoningDetail(details: JsonObject[], fragment: JsonObject): void {
  const last = details.at(-1);
  const textField = TEXT_FIELD_BY_DETAIL_TYPE[String(fragment.type)];
  const isSameItem = last && last.type === fragment.type && last.index === fragment.index && !last.signature;
  if (!textField || !isSameItem || (last.id && fragment.id && last.id !== fragment.id)) {
    details.push({ ...fragment });
    return;
  }
  const text = getReasoningDetailText(last) + getReasoningDetailText(fragment);
  for (const [key, value] of Object.entries(fragment)) last[key] ||= value;
  last[textField] = text;
}

/** Returns the `<think>` element that a turn started with. Models that reason between tool calls need it back. */
export function restoreInlineReasoning({ content }: AssistantTurn): string {
  const block = content.find(
    (candidate) =>
      candidate.type === 'thinking' &&
      decodeSignature<InlineReasoningState>(candidate.signature).startMarkup === '<think>',
  );
  return block?.type === 'thinking' ? `<think>\n${block.thinking}</think>` : '';
}

/** Returns the reasoning fields of an assistant message, in the form in which the server sent them. */
export function restoreReasoningFields({ content }: AssistantTurn): JsonObject {
  const details: JsonObject[] = [];
  const textByField: Partial<Record<ReasoningField, string>> = {};
  for (const block of content) {
    if (block.type !== 'thinking') continue;
    const { field, details: storedDetails } = decodeSignature<ChatReasoningState>(block.signature);
    if (Array.isArray(storedDetails)) {
      for (const detail of storedDetails.filter(isJsonObject)) appendReasoningDetail(details, detail);
    }
    if (field === 'reasoning' || field === 'reasoning_content') {
      textByField[field] = (textByField[field] ?? '') + block.thinking;
    }
  }
  if (details.length === 0) return textByField;
  return { reasoning_content: textByField.reasoning_content, reasoning_details: details };
}

/** Returns the reasoning of a turn that the server sent as content parts. */
export function restoreThinkingParts({ content }: AssistantTurn): JsonObject[] {
  return content.flatMap((block) => {
    if (block.type !== 'thinking') return [];
    const { part } = decodeSignature<ChatReasoningState>(block.signature);
    if (!part) return [];
    return { type: 'thinking', thinking: [{ type: 'text', text: block.thinking }], signature: part.signature };
  });
}

/** Returns the `extra_content` of a turn's tool calls, by index. */
export function restoreCallExtraContent({ content }: AssistantTurn, requiresSignature = false): unknown[] {
  for (const block of content) {
    const extras = block.type === 'thinking' && decodeSignature<ChatReasoningState>(block.signature).callExtras;
    if (Array.isArray(extras)) return extras.map((extra) => extra ?? undefined);
  }
  return requiresSignature ? [{ google: { thought_signature: PLACEHOLDER_THOUGHT_SIGNATURE } }] : [];
}
