// The request, event and result types of local chat inference. They are independent of any HTTP protocol.
import type { TokenUsage } from '../../proxy-client/protocol.ts';
import type { AnySchema } from '../grammar/json-schema.ts';
import type { InstalledModel } from '../model-store.ts';

export interface LocalChatRequest {
  maxTokens: number;
  messages: LocalChatMessage[];
  /** The start of the response as supplied by the client, or an empty string. */
  prefill: string;
  /** The tools that the model may call. */
  tools: LocalChatTool[];
  requiresToolCall: boolean;
  maxToolCalls: number;
  /** The JSON Schema of the response, for structured output. */
  outputSchema?: AnySchema;
  /** 0 tells the chat template to disable thinking. */
  maxThinkingTokens: number;
  stopSequences: string[];
  sampling: SamplingParameters;
}

/** A request as the worker process receives it. */
export interface ChatWorkerRequest extends LocalChatRequest {
  model: InstalledModel;
  contextWindow: number;
}

/** A message in the format that Hugging Face chat templates expect. */
export interface LocalChatMessage {
  role: 'system' | 'user' | 'assistant' | 'tool';
  content: string;
  tool_calls?: { type: 'function'; function: { name: string; arguments: unknown } }[];
}

export interface LocalChatTool {
  name: string;
  description: string;
  parameters: AnySchema;
}

/** The keys are those of a model's `generation_config.json`. */
export interface SamplingParameters {
  temperature?: number;
  top_k?: number;
  top_p?: number;
}

/** `text` and `thinking` events are deltas. A `toolCall` event carries one complete call. */
export type LocalChatEvent =
  | { type: 'text' | 'thinking'; text: string }
  | { type: 'toolCall'; name: string; argumentsJson: string }
  | { type: 'warning'; text: string };

export interface LocalChatResult {
  stopReason: 'end_turn' | 'max_tokens' | 'stop_sequence' | 'tool_use';
  stopSequence?: string;
  usage: TokenUsage;
}
