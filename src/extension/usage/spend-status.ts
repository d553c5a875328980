// Shows today's spend in the status bar. It reads the ledger directly, so it starts no child process.

import { stat } from 'node:fs/promises';
import * as vscode from 'vscode';
import { formatCost, formatLocalDate, formatUsd } from '../../usage/format.ts';
import { getLedgerPath, publishEditorDailyCap } from '../../usage/ledger.ts';
import { readUsageReport, type UsageReport } from '../../usage/report.ts';
import { formatRequestCount, isDailyCapNearlyReached } from '../../usage/report-format.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import type { WindowContext } from '../common/feature.ts';
import { readEditorSettings, readUserSetting } from '../common/settings.ts';
import { PUBLISHED_CAP_KEY } from '../common/stored-state.ts';

const POLL_INTERVAL_MS = 1500;
const WARNING_BACKGROUND = new vscode.ThemeColor('statusBarItem.warningBackground');

export function registerSpendStatusItem(context: WindowContext): void {
  const item = vscode.window.createStatusBarItem('roundhouse.spend', vscode.StatusBarAlignment.Right, 100.9);
  item.name = 'Roundhouse Spend';
  item.command = 'roundhouse.showUsage';

  function updateItem(): void {
    try {
      renderSpend(item, readUsageReport(readEditorSettings(), 1));
    } catch (error) {
      item.text = '$(warning) Spend unknown';
      item.tooltip = getErrorMessage(error);
      item.backgroundColor = undefined;
    }
    item.show();
  }

  publishDailyCap(context);
  context.extension.subscriptions.push(
    item,
    context.onDidChangeConfig(() => publishDailyCap(context)),
    watchUsage(context, updateItem),
  );
}

/** Calls `listener` initially, and whenever any process writes to the ledger, a setting changes or the date changes. */
export function watchUsage(context: WindowContext, listener: () => void): vscode.Disposable {
  let lastFingerprint: string | undefined;
  let isDisposed = false;
  async function pollLedger(): Promise<void> {
    const fingerprint = await readLedgerFingerprint();
    if (fingerprint !== lastFingerprint && !isDisposed) listener();
    lastFingerprint = fingerprint;
  }
  void pollLedger();
  const timer = setInterval(pollLedger, POLL_INTERVAL_MS);
  const configSubscription = context.onDidChangeConfig(listener);
  return new vscode.Disposable(() => {
    isDisposed = true;
    clearInterval(timer);
    configSubscription.dispose();
  });
}

async function readLedgerFingerprint(): Promise<string> {
  const files = [getLedgerPath(), `${getLedgerPath()}-wal`];
  const fileStats = await Promise.all(files.map((file) => stat(file).catch(() => undefined)));
  // A reader briefly creates an empty write-ahead log, so an empty file counts as absent.
  return [formatLocalDate(), ...fileStats.map((stats) => (stats?.size ? `${stats.size}@${stats.mtimeMs}` : ''))].join();
}

function renderSpend(item: vscode.StatusBarItem, { today, dailyCap }: UsageReport): void {
  const cost = today.costUsd === null && today.knownCostUsd === 0 ? 'Cost unknown' : formatCost(today);
  item.text = `$(graph) ${cost}${dailyCap ? ` of ${formatUsd(dailyCap.usd)}` : ''} today`;
  item.tooltip = `Roundhouse: ${formatRequestCount(today.requests)} today, from all windows and terminals. Click for details.`;
  item.backgroundColor = dailyCap && isDailyCapNearlyReached(dailyCap) ? WARNING_BACKGROUND : undefined;
}

/** Makes the `maxCostPerDay` setting apply to command-line processes too. */
function publishDailyCap({ extension: { globalState } }: WindowContext): void {
  const capUsd = readUserSetting('maxCostPerDay') ?? 0;
  try {
    if (typeof capUsd !== 'number' || capUsd < 0) return;
    const previousUsd = globalState.get<number>(PUBLISHED_CAP_KEY);
    publishEditorDailyCap(capUsd, previousUsd !== undefined && previousUsd !== capUsd);
    if (previousUsd !== capUsd) void globalState.update(PUBLISHED_CAP_KEY, capUsd);
  } catch (error) {
    log.error(`The daily cap cannot be shared with other processes: ${getErrorMessage(error)}`);
  }
}
