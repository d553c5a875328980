// The model of the active conversation. The chat feature sets it, and the status bar shows it.
import * as vscode from 'vscode';

const changeEmitter = new vscode.EventEmitter<void>();
let activeModel: string | undefined;

export const onDidChangeActiveModel: vscode.Event<void> = changeEmitter.event;

/** Returns `PROVIDER:MODEL`, or undefined if the conversation uses the workspace's default. */
export const getActiveModel = (): string | undefined => activeModel;

export function setActiveModel(model: string | undefined): void {
  if (model === activeModel) return;
  activeModel = model;
  changeEmitter.fire();
}
