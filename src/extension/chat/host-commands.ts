// The built-in slash commands that the panel handles itself. They never reach the model.
import * as vscode from 'vscode';
import { formatConversationCost } from '../../agent/conversation-cost.ts';
import { readConversationEvents } from '../../agent/conversation-store.ts';
import { type HostCommandHandlers, parseInput } from '../../agent/definitions/built-in-commands.ts';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import type { UserInput } from '../../agent/host.ts';
import { formatModelRef, listProviders, parseModelRef, splitModelRef } from '../../config/providers.ts';
import { PERMISSION_MODES, type PermissionMode } from '../../config/settings.ts';
import { PERMISSION_MODE_DETAILS } from '../../webview/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError, getWorkspaceRoots } from '../common/workspace-folders.ts';
import { readDefinitionState } from './project-state.ts';
import type { ChatSession } from './session.ts';

export interface HostCommandTarget {
  context: WindowContext;
  session: ChatSession;
  startConversation(): unknown;
  /** Prompts for a conversation, unless `query` is the id of one. */
  resumeConversation(query: string): unknown;
  /** Prompts if `mode` is undefined. */
  changeMode(mode: PermissionMode | undefined): unknown;
}

/** Returns the function that runs `input` locally, or undefined if `input` is for the agent. */
export function findHostCommand(input: UserInput, target: HostCommandTarget): (() => unknown) | undefined {
  if (findWorkspaceError()) return undefined;
  const parsed = parseInput(input.text, () => loadDefinitionCatalog(getWorkspaceRoots()).commands);
  if (parsed.type === 'host') return () => createHandlers(target)[parsed.name](parsed.argumentText);
  if (parsed.type !== 'unknown') return undefined;
  return () => {
    target.session.showNotice('warning', parsed.message);
    target.session.restoreDraft(input);
  };
}

function createHandlers(target: HostCommandTarget): HostCommandHandlers {
  const { session } = target;
  return {
    clear: target.startConversation,
    resume: target.resumeConversation,
    cost: () =>
      session.showNotice(
        'info',
        formatConversationCost(readConversationEvents(getEditorWorkspace().project, session.id)),
      ),
    help: () => session.transcript.addItem({ kind: 'help', commands: readDefinitionState().commands }),
    diff: () => session.reviewController.runOnLatestTurn('diff'),
    undo: () => session.reviewController.runOnLatestTurn('undo'),
    redo: () => session.reviewController.runOnLatestTurn('redo'),
    mcp: () => vscode.commands.executeCommand('roundhouse.checkMcpServers'),
    mode: (name) => target.changeMode(findPermissionMode(name)),
    model: (name) => (name ? changeModel(target, name) : vscode.commands.executeCommand('roundhouse.chooseModel')),
  };
}

/** Accepts a mode's id or label. */
function findPermissionMode(name: string): PermissionMode | undefined {
  return PERMISSION_MODES.find((mode) =>
    [mode, PERMISSION_MODE_DETAILS[mode].label.toLowerCase()].includes(name.toLowerCase()),
  );
}

/** A `name` without a provider prefix is a model of the conversation's provider. */
async function changeModel({ context, session }: HostCommandTarget, name: string): Promise<void> {
  const { provider } = session.model ? splitModelRef(session.model) : (await context.getProxyConfig()).selection;
  const modelRef = parseModelRef(listProviders(readEditorSettings()), name) ?? { provider, model: name };
  session.changeModel(formatModelRef(modelRef));
}
