// Usage: today's spend in the status bar, the usage webview, and the daily cap.
import { type CommandHandlers, runAfterActivation, type WindowContext } from '../common/feature.ts';
import { showError } from '../common/notifications.ts';

export function registerUsageFeature(context: WindowContext): CommandHandlers {
  // Reading the ledger loads SQLite, which is too slow for activation.
  runAfterActivation(context, () =>
    import('./spend-status.ts')
      .then(({ registerSpendStatusItem }) => registerSpendStatusItem(context))
      .catch(showError),
  );
  return {
    showUsage: async () => (await import('./usage-view.ts')).showUsageView(context),
    raiseDailyCap: async () => (await import('./usage-view.ts')).promptDailyCapIncrease(),
  };
}
