// The extension side of the usage webview (src/webview/usage), and the commands behind its buttons.

import * as vscode from 'vscode';
import { formatUsd, parseUsd } from '../../usage/format.ts';
import { raiseDailyCap } from '../../usage/ledger.ts';
import { readUsageReport } from '../../usage/report.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { USAGE_PERIOD_DAYS, type UsageHostMessage, type UsageViewMessage } from '../../webview/usage/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { runCommand, showInformation } from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getTabIconUri, loadWebviewPage } from '../common/webview-html.ts';
import { watchUsage } from './spend-status.ts';

const RECENT_REQUEST_COUNT = 10;

let openPanel: vscode.WebviewPanel | undefined;

export function showUsageView(context: WindowContext): void {
  if (openPanel) {
    openPanel.reveal();
    return;
  }
  const panel = vscode.window.createWebviewPanel('roundhouse.usage', 'Roundhouse Usage', vscode.ViewColumn.Active);
  openPanel = panel;
  let periodDays: number | undefined;

  function postReport(): void {
    if (periodDays && panel.visible) void panel.webview.postMessage(createReportMessage(periodDays));
  }

  function handleMessage(message: UsageViewMessage): void {
    if (message.type === 'setCaps') return void runCommand(ACTION_COMMANDS.openCapSettings);
    if (message.type === 'raiseCap') return void runCommand(ACTION_COMMANDS.raiseDailyCap);
    periodDays = USAGE_PERIOD_DAYS.find((days) => days === message.days);
    postReport();
  }

  const subscriptions = vscode.Disposable.from(
    panel.webview.onDidReceiveMessage(handleMessage),
    watchUsage(context, postReport),
  );
  panel.onDidDispose(() => {
    subscriptions.dispose();
    openPanel = undefined;
  });
  panel.iconPath = getTabIconUri(context.extension.extensionUri);
  loadWebviewPage(panel.webview, context.extension.extensionUri, 'usage');
}

export async function promptDailyCapIncrease(): Promise<void> {
  const { dailyCap } = readUsageReport(readEditorSettings(), 1);
  if (!dailyCap) {
    if (await vscode.window.showInformationMessage('There is no daily cap.', 'Set One'))
      await runCommand(ACTION_COMMANDS.openCapSettings);
    return;
  }
  const input = await vscode.window.showInputBox({
    title: "Raise Today's Cap",
    prompt: `${formatUsd(dailyCap.usedUsd)} of ${formatUsd(dailyCap.usd)} is used. How many more USD may be spent today?`,
    validateInput: (text) => (parseUsd(text) ? undefined : 'Enter an amount above zero, such as 2.50.'),
  });
  const increaseUsd = parseUsd(input ?? '');
  if (!increaseUsd) return;
  showInformation(`Today's cap is now ${formatUsd(raiseDailyCap(increaseUsd, readEditorSettings()))}.`);
}

function createReportMessage(periodDays: number): UsageHostMessage {
  try {
    return { report: readUsageReport(readEditorSettings(), periodDays, RECENT_REQUEST_COUNT) };
  } catch (error) {
    return { error: getErrorMessage(error) };
  }
}
