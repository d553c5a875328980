// The quick picks and the input box of the chat commands. Each returns undefined if the user cancels.
import * as vscode from 'vscode';
import type { ConversationSummary } from '../../agent/conversation-store.ts';
import type { AgentDefinition } from '../../agent/definitions/agent-definition.ts';
import { PERMISSION_MODES, type PermissionMode } from '../../config/settings.ts';
import { type ConversationStatus, PERMISSION_MODE_DETAILS } from '../../webview/protocol.ts';
import { escapeCodicons, formatAge } from '../common/labels.ts';
import { showInformation } from '../common/notifications.ts';

export async function pickAgent(agents: AgentDefinition[], currentAgent: string): Promise<string | undefined> {
  const items = agents
    .toSorted((a, b) => Number(b.name === currentAgent) - Number(a.name === currentAgent))
    .map(({ name, description, readOnly, model }) => ({
      name,
      label: escapeCodicons(name),
      description: [readOnly && 'read-only', model !== 'inherit' && model].filter(Boolean).join(', '),
      detail: escapeCodicons(description),
    }));
  return (await vscode.window.showQuickPick(items, { placeHolder: 'Choose an agent' }))?.name;
}

export async function pickPermissionMode(currentMode: PermissionMode): Promise<PermissionMode | undefined> {
  const items = PERMISSION_MODES.map((mode) => {
    const { icon, label, description } = PERMISSION_MODE_DETAILS[mode];
    return {
      mode,
      label: `$(${icon}) ${label}`,
      description: mode === currentMode ? 'current' : undefined,
      detail: description,
    };
  });
  return (await vscode.window.showQuickPick(items, { placeHolder: 'What may the agent do in this conversation?' }))
    ?.mode;
}

export async function pickConversation(
  conversations: ConversationSummary[],
  getStatus: (id: string) => ConversationStatus | undefined,
): Promise<string | undefined> {
  if (conversations.length === 0) {
    showInformation('This project has no conversations yet.');
    return undefined;
  }
  const items = conversations.map(({ id, title, agent, updatedAt }) => ({
    id,
    label: escapeCodicons(title),
    description: `${agent}, ${(getStatus(id) ?? 'done') === 'done' ? formatAge(updatedAt) : getStatus(id)}`,
    detail: id,
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder: 'Resume a conversation', matchOnDetail: true }))?.id;
}

export async function promptForTask(agentName: string, prompt: string): Promise<string | undefined> {
  return vscode.window.showInputBox({
    title: `Run ${agentName}`,
    prompt,
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : 'Describe the task.'),
  });
}
