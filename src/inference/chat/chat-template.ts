import path from 'node:path';
import type { PreTrainedTokenizer } from '@huggingface/transformers';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { readTextIfExists } from '../../util/files.ts';
import {
  formatToolInstructions,
  inlineToolContent,
  stringifyWithSpaces,
  TOOL_CALL_START_TAG,
  TOOL_NAME_PREFIX,
} from './tool-call-format.ts';
import type { LocalChatMessage, LocalChatRequest, LocalChatTool } from './types.ts';

type TemplateInput = Pick<LocalChatRequest, 'messages' | 'tools' | 'outputSchema'>;

/** Used for a base model, which has no chat template. */
const TRANSCRIPT_TEMPLATE = `{% for message in messages %}{{ message.role | title }}: {{ message.content }}\n\n{% endfor %}Assistant:`;

const PROBE_TOOL: LocalChatTool = {
  name: 'probe',
  description: 'PROBE',
  parameters: { type: 'object', properties: {} },
};
const PROBE_USER_MESSAGE: LocalChatMessage = { role: 'user', content: 'Hello' };
const TOOL_PROBE_MESSAGES: LocalChatMessage[] = [
  PROBE_USER_MESSAGE,
  { role: 'assistant', content: '', tool_calls: [{ type: 'function', function: { name: 'probe', arguments: {} } }] },
  { role: 'tool', content: 'Done' },
];
const SYSTEM_PROBE_MESSAGES: LocalChatMessage[] = [{ role: 'system', content: 'PROBE' }, PROBE_USER_MESSAGE];

/**
 * Renders messages with a model's Jinja chat template. Probe messages detect whether the template supports tools and
 * the system role; unsupported content is rendered as ordinary message text.
 */
export class ChatTemplate {
  /** Strings that start the next speaker's turn, for a model that has no end-of-turn token. */
  readonly endOfTurnMarkers: string[];
  readonly #tokenizer: PreTrainedTokenizer;
  /** Undefined selects the template in the tokenizer's configuration. */
  readonly #source?: string;
  readonly #supportsTools: boolean;
  readonly #supportsSystemRole: boolean;

  constructor(tokenizer: PreTrainedTokenizer, modelDirectory: string) {
    this.#tokenizer = tokenizer;
    this.#source =
      readTextIfExists(path.join(modelDirectory, 'chat_template.jinja')) ??
      (tokenizer.chat_template ? undefined : TRANSCRIPT_TEMPLATE);
    this.endOfTurnMarkers = this.#source === TRANSCRIPT_TEMPLATE ? ['\nUser:'] : [];
    const expectedCall = `${TOOL_CALL_START_TAG}${TOOL_NAME_PREFIX}probe`;
    this.#supportsTools = this.#rendersAll(['PROBE', expectedCall], TOOL_PROBE_MESSAGES, [PROBE_TOOL]);
    this.#supportsSystemRole = this.#rendersAll(['PROBE'], SYSTEM_PROBE_MESSAGES, []);
  }

  render({ messages, tools, outputSchema }: TemplateInput, enableThinking: boolean): string {
    const instructions = [
      !this.#supportsTools && tools.length > 0 ? formatToolInstructions(tools) : '',
      outputSchema ? `Answer with JSON that fits this schema: ${stringifyWithSpaces(outputSchema)}` : '',
    ].filter(Boolean);
    const insertionIndex = messages[0]?.role === 'system' ? 1 : 0;
    const supportedMessages = messages
      .toSpliced(insertionIndex, 0, ...instructions.map((content) => ({ role: 'system' as const, content })))
      .map((message) => (this.#supportsTools ? message : inlineToolContent(message)))
      .map((message) =>
        message.role === 'system' && !this.#supportsSystemRole ? { ...message, role: 'user' as const } : message,
      );
    return this.#applyTemplate(
      mergeAdjacentMessages(supportedMessages),
      this.#supportsTools ? tools : [],
      enableThinking,
    );
  }

  #applyTemplate(messages: LocalChatMessage[], tools: LocalChatTool[], enableThinking: boolean): string {
    const options = {
      chat_template: this.#source,
      tools: tools.length > 0 ? tools.map((tool) => ({ type: 'function', function: tool })) : undefined,
      add_generation_prompt: true,
      enable_thinking: enableThinking,
      tokenize: false as const,
    };
    try {
      return this.#tokenizer.apply_chat_template(messages, options);
    } catch (error) {
      throw new RoundhouseError('invalid_model', `The model's chat template failed: ${getErrorMessage(error)}`);
    }
  }

  /** Whether the prompt rendered from `messages` and `tools` contains each of `expectedTexts`. */
  #rendersAll(expectedTexts: string[], messages: LocalChatMessage[], tools: LocalChatTool[]): boolean {
    try {
      const prompt = this.#applyTemplate(messages, tools, false);
      return expectedTexts.every((text) => prompt.includes(text));
    } catch {
      // A template raises an error for a role that it does not support.
      return false;
    }
  }
}

/** Many templates require alternating roles. */
function mergeAdjacentMessages(messages: LocalChatMessage[]): LocalChatMessage[] {
  const merged: LocalChatMessage[] = [];
  for (const message of messages) {
    const previous = merged.at(-1);
    const canMerge = previous?.role === message.role && previous.role !== 'tool' && !previous.tool_calls;
    if (canMerge) merged.splice(-1, 1, { ...message, content: `${previous.content}\n\n${message.content}` });
    else merged.push(message);
  }
  return merged;
}
