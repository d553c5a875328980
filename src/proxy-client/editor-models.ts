// The contract between a window's proxy and its extension host, which alone can call the editor's language models.
import type { StreamingCallOptions } from '../util/ipc.ts';
import type { ModelInfo } from './protocol.ts';

export const EDITOR_MODEL_CHANNEL = 'editor-models';

export type EditorModelEvent =
  { type: 'text'; text: string } | { type: 'toolCall'; id: string; name: string; input: object };

export type EditorMessagePart =
  | EditorModelEvent
  | { type: 'image'; mediaType: string; base64Data: string }
  | { type: 'toolResult'; id: string; text: string };

export interface EditorMessage {
  role: 'user' | 'assistant';
  parts: EditorMessagePart[];
}

export interface EditorModelRequest {
  /** `VENDOR/ID`. */
  model: string;
  messages: EditorMessage[];
  tools: { name: string; description: string; inputSchema: object }[];
  requiresToolCall: boolean;
}

export interface EditorModelClient {
  listModels(): Promise<ModelInfo[]>;
  /** Rejects with the code of a `vscode.LanguageModelError`, or with the name of any other error as its code. */
  generate(request: EditorModelRequest, options: StreamingCallOptions<EditorModelEvent>): Promise<void>;
}
