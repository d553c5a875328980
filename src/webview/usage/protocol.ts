// The messages between the usage webview and the extension host.
import type { UsageReport } from '../../usage/report.ts';

export const USAGE_PERIOD_DAYS = [7, 30, 90] as const;

/** From the extension host to the webview. */
export type UsageHostMessage = { report: UsageReport } | { error: string };

/** From the webview to the extension host. It sends `period` on load, and again when the user changes an option. */
export type UsageViewMessage = { type: 'period'; days: number } | { type: 'setCaps' } | { type: 'raiseCap' };
