// The Doctor command: runs the checks of src/doctor and prints their findings in an output channel.
import * as vscode from 'vscode';
import {
  createProblemResult,
  createWarningResult,
  type Finding,
  formatFindings,
  summarizeFindings,
} from '../doctor/finding.ts';
import { checkModels } from '../doctor/model-checks.ts';
import { checkSystem } from '../doctor/system-checks.ts';
import type { ProxyConfig } from '../proxy-client/protocol.ts';
import { getErrorMessage } from '../util/errors.ts';
import type { WindowContext } from './common/feature.ts';
import { showInformation, showWarning } from './common/notifications.ts';
import { ACTION_COMMANDS, listNotificationRemediations } from './common/remediations.ts';
import { getEditorWorkspace } from './common/workspace.ts';
import { findWorkspaceError, hasWorkspaceFolder, WORKSPACE_ERRORS } from './common/workspace-folders.ts';

const MAX_BUTTON_COUNT = 2;

let outputChannel: vscode.OutputChannel | undefined;

export async function runDoctorCommand(context: WindowContext): Promise<void> {
  const options = { location: vscode.ProgressLocation.Notification, title: 'Checking your Roundhouse setup' };
  const findings = await vscode.window.withProgress(options, () => collectFindings(context));
  if (!outputChannel) {
    outputChannel = vscode.window.createOutputChannel('Roundhouse Doctor');
    context.extension.subscriptions.push(outputChannel);
  }
  outputChannel.replace(`${formatFindings(findings)}\n`);
  outputChannel.show(true);
  notifyFindings(findings);
}

/** Names the most severe finding, and offers the remediations of all. */
function notifyFindings(findings: Finding[]): void {
  const summary = `Roundhouse Doctor: ${summarizeFindings(findings)}`;
  const failures = ['problem', 'warning'].flatMap((status) => findings.filter((finding) => finding.status === status));
  const [firstFailure] = failures;
  if (!firstFailure) {
    showInformation(summary);
    return;
  }
  const remediations = new Set(failures.flatMap(({ code }) => (code ? listNotificationRemediations(code) : [])));
  remediations.delete(ACTION_COMMANDS.runDoctor);
  const buttons = [
    ...[...remediations].slice(0, MAX_BUTTON_COUNT),
    { ...ACTION_COMMANDS.runDoctor, title: 'Check Again' },
  ];
  showWarning(`${summary} ${firstFailure.name}: ${firstFailure.detail}`, buttons);
}

async function collectFindings(context: WindowContext): Promise<Finding[]> {
  let config: ProxyConfig;
  try {
    config = await context.getProxyConfig();
  } catch (error) {
    return [{ name: 'Settings', ...createProblemResult(getErrorMessage(error), 'invalid_settings') }];
  }
  await context.databaseUrlStore.getUrl();
  const workspace = hasWorkspaceFolder() ? getEditorWorkspace() : undefined;
  const checks = [
    checkModels(config, () => context.getProxyEndpoint()),
    checkSystem(config.settings, workspace?.project, workspace?.roots),
  ];
  return [...checkWorkspace(), ...(await Promise.all(checks)).flat()];
}

function checkWorkspace(): Finding[] {
  const code = findWorkspaceError();
  if (!code) return [];
  const { message } = WORKSPACE_ERRORS[code];
  const createResult = code === 'untrusted' ? createProblemResult : createWarningResult;
  return [{ name: 'Workspace', ...createResult(message, code) }];
}
