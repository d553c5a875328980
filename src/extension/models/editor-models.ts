// Lists and calls the language models of other extensions (`vscode.lm`), on behalf of this window's proxy.
import * as vscode from 'vscode';
import { EDITOR_PROVIDER_ID } from '../../config/provider-presets.ts';
import type {
  EditorMessage,
  EditorMessagePart,
  EditorModelEvent,
  EditorModelRequest,
} from '../../proxy-client/editor-models.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import type { StreamingHandlerContext } from '../../util/ipc.ts';

/** VS Code sets `capabilities`, but its stable API does not declare it. */
type EditorModel = vscode.LanguageModelChat & {
  capabilities?: { supportsToolCalling?: boolean; supportsImageToText?: boolean };
};

/** A request to our own vendor would return to the proxy. The other two respond only in their own chat sessions. */
const EXCLUDED_VENDORS = ['roundhouse', 'copilotcli', 'claude-code'];

const getModelName = ({ vendor, id }: EditorModel): string => `${vendor}/${id}`;

async function selectModels(selector?: vscode.LanguageModelChatSelector): Promise<EditorModel[]> {
  // Editors derived from VS Code may omit this API.
  const models = (await vscode.lm?.selectChatModels?.(selector)) ?? [];
  return models.filter(({ vendor }) => !EXCLUDED_VENDORS.includes(vendor));
}

export async function listEditorModels(): Promise<ModelInfo[]> {
  return (await selectModels()).map((model) => ({
    provider: EDITOR_PROVIDER_ID,
    model: getModelName(model),
    contextWindow: model.maxInputTokens || undefined,
    tools: model.capabilities?.supportsToolCalling,
    images: model.capabilities?.supportsImageToText,
  }));
}

/** Implements `EditorModelClient.generate`. */
export async function generateWithEditorModel(
  request: EditorModelRequest,
  { emit, signal }: StreamingHandlerContext<EditorModelEvent>,
): Promise<void> {
  const [vendor] = request.model.split('/');
  const model = (await selectModels({ vendor })).find((candidate) => getModelName(candidate) === request.model);
  if (!model) {
    const message = 'The editor has no such model. Enable its extension and sign in, or choose another model.';
    throw new RoundhouseError('NotFound', message);
  }
  signal.throwIfAborted();
  const cancellation = new vscode.CancellationTokenSource();
  signal.addEventListener('abort', () => cancellation.cancel());
  const { Auto, Required } = vscode.LanguageModelChatToolMode;
  const options = {
    justification: 'You chose this model in Roundhouse.',
    ...(request.tools.length > 0 && { tools: request.tools, toolMode: request.requiresToolCall ? Required : Auto }),
  };
  try {
    const { stream } = await model.sendRequest(request.messages.map(toChatMessage), options, cancellation.token);
    for await (const part of stream) {
      if (signal.aborted) break;
      if (part instanceof vscode.LanguageModelTextPart) emit({ type: 'text', text: part.value });
      else if (part instanceof vscode.LanguageModelToolCallPart) {
        emit({ type: 'toolCall', id: part.callId, name: part.name, input: part.input });
      }
    }
  } catch (error) {
    if (error instanceof vscode.LanguageModelError || !(error instanceof Error)) throw error;
    throw new RoundhouseError(error.name, getErrorMessage(error));
  } finally {
    cancellation.dispose();
  }
}

function toChatMessage({ role, parts }: EditorMessage): vscode.LanguageModelChatMessage {
  const { User, Assistant } = vscode.LanguageModelChatMessageRole;
  return new vscode.LanguageModelChatMessage(role === 'user' ? User : Assistant, parts.map(toInputPart));
}

function toInputPart(part: EditorMessagePart): vscode.LanguageModelInputPart {
  switch (part.type) {
    case 'text':
      return new vscode.LanguageModelTextPart(part.text);
    case 'image':
      return vscode.LanguageModelDataPart.image(Buffer.from(part.base64Data, 'base64'), part.mediaType);
    case 'toolCall':
      return new vscode.LanguageModelToolCallPart(part.id, part.name, part.input);
    case 'toolResult':
      return new vscode.LanguageModelToolResultPart(part.id, [new vscode.LanguageModelTextPart(part.text)]);
  }
}
