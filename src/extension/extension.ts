// The extension's entry point. Activation only registers commands, views and listeners: it starts no child process,
// and each feature loads its implementation with a dynamic import on first use.

import * as vscode from 'vscode';
import { useEditorAdvice } from '../util/advice.ts';
import { registerChatFeature } from './chat/feature.ts';
import { registerClientsFeature } from './clients/feature.ts';
import { type CommandHandlers, runAfterActivation, type WindowContext } from './common/feature.ts';
import { createLogChannel } from './common/log-channel.ts';
import { runWithErrorNotification } from './common/notifications.ts';
import { registerDatabaseFeature } from './database/feature.ts';
import { registerMemoryFeature } from './memory/feature.ts';
import { registerModelsFeature } from './models/feature.ts';
import { ModelSelectionStore } from './models/selection-store.ts';
import { registerServersFeature } from './servers/feature.ts';
import { registerSwarmFeature } from './swarm/feature.ts';
import { registerUsageFeature } from './usage/feature.ts';
import { WindowServices } from './window-context.ts';

export function activate(extension: vscode.ExtensionContext): void {
  useEditorAdvice();
  const logChannel = createLogChannel();
  const selectionStore = new ModelSelectionStore(extension);
  const context = new WindowServices(extension, selectionStore);
  extension.subscriptions.push(context, logChannel);

  const handlers: CommandHandlers = {
    showLog: () => logChannel.show(),
    doctor: async () => (await import('./doctor.ts')).runDoctorCommand(context),
    manageApprovals: async () => (await import('./approvals.ts')).runManageApprovalsCommand(),
    ...registerWalkthrough(context),
    ...registerModelsFeature(context, selectionStore),
    ...registerDatabaseFeature(context),
    ...registerChatFeature(context),
    ...registerMemoryFeature(context),
    ...registerServersFeature(context),
    ...registerSwarmFeature(context),
    ...registerUsageFeature(context),
    ...registerClientsFeature(context),
  };
  for (const [commandId, handler] of Object.entries(handlers)) {
    const command = `roundhouse.${commandId}`;
    extension.subscriptions.push(
      vscode.commands.registerCommand(command, (...args: never[]) =>
        runWithErrorNotification(() => handler(...args), { command, arguments: args }),
      ),
    );
  }
}

function registerWalkthrough(context: WindowContext): CommandHandlers {
  // VS Code loads the walkthroughs of extensions only after a command has needed them, and opens its own until then.
  // This command needs them. It fails without side effects, because the step "roundhouse.none" does not exist.
  runAfterActivation(context, () =>
    vscode.commands.executeCommand('welcome.markStepIncomplete', 'roundhouse.none').then(undefined, () => {}),
  );
  const walkthroughId = `${context.extension.extension.id}#start`;
  return { getStarted: () => vscode.commands.executeCommand('workbench.action.openWalkthrough', walkthroughId) };
}
