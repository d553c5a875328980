// The permission modes of this window's conversations. Each binds the swarm workers that were started from it.
import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import type { PermissionMode } from '../../config/settings.ts';
import { readEditorSettings } from './settings.ts';
import { readWorkspaceState, type StoredModeChoice } from './stored-state.ts';

export interface PanelModes {
  /** The conversation in front. Undefined until the chat feature has loaded. */
  activeId?: string;
  activeMode: PermissionMode;
  /** By conversation id. */
  modes: Record<string, PermissionMode>;
}

const changeEmitter = new vscode.EventEmitter<void>();
let panelModes: PanelModes | undefined;

export const onDidChangePanelModes: vscode.Event<void> = changeEmitter.event;

export function getPanelModes(extension: vscode.ExtensionContext): PanelModes {
  if (panelModes) return panelModes;
  const { conversationId = '', sessions, mode } = readWorkspaceState(extension, 'chat.v1') ?? {};
  const choice = sessions?.[conversationId] ? sessions[conversationId].mode : mode;
  return { activeMode: resolveModeChoice(choice, readEditorSettings().permissionMode), modes: {} };
}

/** Keeps the modes of conversations that are no longer loaded, because their workers may still run. */
export function updatePanelModes(update: PanelModes): void {
  const updated = { ...update, modes: { ...panelModes?.modes, ...update.modes } };
  if (isDeepStrictEqual(updated, panelModes)) return;
  panelModes = updated;
  changeEmitter.fire();
}

export const createModeChoice = (chosen: PermissionMode): StoredModeChoice => ({
  chosen,
  insteadOf: readEditorSettings().permissionMode,
});

/** A chosen mode overrides the `permissionMode` setting until that setting changes. */
export const resolveModeChoice = (choice: StoredModeChoice | undefined, setting: PermissionMode): PermissionMode =>
  choice?.insteadOf === setting ? choice.chosen : setting;
