// The webview's channel to the extension, and the state that VS Code keeps across reloads.
import type { FileLink } from '../../util/file-links.ts';
import type { PanelAction, WebviewMessage, WebviewPayload } from '../protocol.ts';

const vscode = acquireVsCodeApi<WebviewMessage, { conversationId?: string; draft?: string }>();
/** Version 0.1.0 kept the text of the input box in the page's state. */
let legacyDraft = vscode.getState()?.draft ?? '';

/** Addresses later messages to `conversationId`. An editor tab shows that conversation again after a reload. */
export const setConversationId = (conversationId: string): void => vscode.setState({ conversationId });

export const getConversationId = (): string | undefined => vscode.getState()?.conversationId;

export const postToExtension = (payload: WebviewPayload): void =>
  vscode.postMessage({ ...payload, conversationId: getConversationId() });

export const postAction = (action: PanelAction): void => postToExtension({ type: 'action', action });

export const openFile = (file: FileLink): void => postToExtension({ type: 'open', file });

export const copyText = (text: string): void => postToExtension({ type: 'copy', text });

export function takeLegacyDraft(): string {
  const draft = legacyDraft;
  legacyDraft = '';
  return draft;
}
