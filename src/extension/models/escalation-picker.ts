// The entries of the status-bar picker that set up verification, escalation and the plan model.
import * as vscode from 'vscode';
import { detectTestCommand } from '../../agent/test-command.ts';
import { formatModelRef, hasRequiredKey } from '../../config/providers.ts';
import { listVerifyCommands, saveVerifyCommand } from '../../config/verify-command.ts';
import { showConfirmation, showInformation } from '../common/notifications.ts';
import { readEditorSettings, updateUserSetting } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { assertTrustedWorkspace, findWorkspaceError } from '../common/workspace-folders.ts';
import type { ResolvedModelConfig } from './model-config.ts';

export interface SetupItem extends vscode.QuickPickItem {
  applySetup?(): Promise<void>;
}

/** Prompts for a provider and a model, and returns them as `PROVIDER:MODEL`, or undefined if the user cancels. */
type ModelPrompt = (purpose: string) => Promise<string | undefined>;

/** Returns no entries until a model is configured and a trusted workspace folder is open. */
export function createSetupItems(config: ResolvedModelConfig, promptForModel: ModelPrompt): SetupItem[] {
  if (!config.isConfigured || findWorkspaceError()) return [];
  const { escalation, planModel } = config.settings;
  const verifyCommand = findVerifyCommand();
  const newCommand = verifyCommand ? undefined : detectTestCommand(getEditorWorkspace().roots[0]);
  const command = verifyCommand ?? newCommand;
  const trigger = command
    ? `Verifies with ${command}. Takes over a failed task, in every project`
    : 'Takes over if the model loops or stalls, in every project';

  async function enableEscalation(model: string | undefined): Promise<void> {
    if (!model) return;
    await updateUserSetting('escalation', [model]);
    if (newCommand) saveVerifyCommand(getEditorWorkspace().project, newCommand);
    const verification = command ? `This project is verified with ${command}. ` : '';
    showInformation(`${verification}In every project, a task that fails goes to ${model}.`);
  }

  async function enablePlanModel(): Promise<void> {
    const model = await promptForModel('Plan with');
    if (model) await updateUserSetting('planModel', model);
  }

  const disableItem: SetupItem = {
    label: '$(circle-slash) Stop escalating and planning',
    async applySetup() {
      await updateUserSetting('escalation', []);
      await updateUserSetting('planModel', '');
    },
  };
  return [
    { label: 'Verify and escalate', kind: vscode.QuickPickItemKind.Separator },
    ...listSuggestedModels(config).map(({ label, model, modelRef }) => ({
      label: `$(arrow-up) Escalate to ${model}`,
      description: label,
      detail: trigger,
      applySetup: () => enableEscalation(modelRef),
    })),
    {
      label: '$(arrow-up) Escalate to another model…',
      description: escalation.length > 0 ? `${escalation.join(', ')} (in use)` : undefined,
      detail: trigger,
      applySetup: async () => enableEscalation(await promptForModel('Escalate to')),
    },
    { label: '$(checklist) Plan with another model…', description: planModel, applySetup: enablePlanModel },
    { label: '$(beaker) Set the verify command…', description: verifyCommand, applySetup: promptForVerifyCommand },
    ...(escalation.length > 0 || planModel ? [disableItem] : []),
  ];
}

/** The input box starts with the current command, or else the detected one. */
export async function promptForVerifyCommand(): Promise<void> {
  assertTrustedWorkspace();
  const { project, roots } = getEditorWorkspace();
  const command = await vscode.window.showInputBox({
    title: 'Roundhouse: verify command',
    prompt: 'A run in this project is completed only if this command passes. Leave it empty to remove it.',
    placeHolder: 'npm test',
    ignoreFocusOut: true,
    value: findVerifyCommand() ?? detectTestCommand(roots[0]),
  });
  if (command === undefined) return;
  saveVerifyCommand(project, command.trim() || undefined);
  showConfirmation(`The verify command is ${command.trim() ? 'saved' : 'removed'}`);
}

/** An invalid file must not prevent the picker from opening. A run reports it. */
function findVerifyCommand(): string | undefined {
  const { project, roots } = getEditorWorkspace();
  try {
    const [configured] = listVerifyCommands(project, roots[0], readEditorSettings().verifyCommand);
    return configured?.command;
  } catch {
    return undefined;
  }
}

/** Returns the strongest tier of each provider that has a key, unless it is already in use. */
function listSuggestedModels(config: ResolvedModelConfig): { label: string; model: string; modelRef: string }[] {
  const modelsInUse = [formatModelRef(config.selection), ...config.settings.escalation];
  return config.providers
    .filter((provider) => hasRequiredKey(provider, config.keys))
    .flatMap(({ id, label, tiers }) =>
      tiers?.opus ? { label, model: tiers.opus, modelRef: formatModelRef({ provider: id, model: tiers.opus }) } : [],
    )
    .filter(({ modelRef }) => !modelsInUse.includes(modelRef));
}
