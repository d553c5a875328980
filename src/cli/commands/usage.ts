// `roundhouse usage`: prints the usage report, and optionally raises today's cap.

import type { Command } from 'commander';
import { loadSettings } from '../../config/settings.ts';
import { formatUsd } from '../../usage/format.ts';
import { toUsageReportJson } from '../../usage/json-output.ts';
import { raiseDailyCap } from '../../usage/ledger.ts';
import { readUsageReport, type UsageReport } from '../../usage/report.ts';
import {
  createDayTable,
  createModelTable,
  createOriginTable,
  createRequestTable,
  createVerifiedTaskTable,
  getSummaryMetrics,
  getUsageFootnotes,
} from '../../usage/report-format.ts';
import { toSingleLine } from '../../util/sanitize.ts';
import { alignColumns } from '../../util/text.ts';
import { createCommand, parseCommandOptions, parseIntegerOption, parseUsdOption } from '../options.ts';
import { printJson } from '../terminal.ts';

interface UsageOptions {
  days: number;
  requests?: number;
  json?: boolean;
  allow?: number;
}

const createUsageCommand = (): Command =>
  createCommand('roundhouse usage')
    .description('Shows the costs of all windows, terminals and external clients, by day, model and origin.')
    .option('--days <count>', 'The period, ending today', (text) => parseIntegerOption('--days', text, 1, 3660), 30)
    .option('--requests <count>', 'Also list this many of the latest requests', (text) =>
      parseIntegerOption('--requests', text, 0, 10_000),
    )
    .option('--json', 'Print one JSON object')
    .option('--allow <usd>', 'Raise the daily cap by this amount, for today only', (text) =>
      parseUsdOption('--allow', text),
    );

export async function runUsageCommand(argv: string[]): Promise<number> {
  const options = parseCommandOptions<UsageOptions>(createUsageCommand(), argv);
  const settings = loadSettings();
  if (options.allow !== undefined) {
    process.stderr.write(`Today's cap is now ${formatUsd(raiseDailyCap(options.allow, settings))}.\n`);
  }
  const report = readUsageReport(settings, options.days, options.requests);
  if (options.json) printJson(toUsageReportJson(report));
  else process.stdout.write(`${formatUsageReport(report)}\n`);
  return 0;
}

function formatUsageReport(report: UsageReport): string {
  const summaryRows = getSummaryMetrics(report).map(({ label, value, note }) => [label, value, `(${note})`]);
  // With no requests, the last two metrics (cache hits and saving) are meaningless.
  if (report.total.requests === 0) return formatTable(summaryRows.slice(0, -2));
  const tables = [createDayTable, createModelTable, createOriginTable, createVerifiedTaskTable, createRequestTable]
    .map((createTable) => createTable(report))
    .filter(({ rows }) => rows.length > 0)
    .map(({ columns, rows, textColumnCount }) => formatTable([columns, ...rows], textColumnCount));
  return [formatTable(summaryRows), ...tables, getUsageFootnotes(report).join('\n')].join('\n\n');
}

function formatTable(rows: string[][], textColumnCount?: number): string {
  // Model names come from clients, and may contain terminal escape sequences.
  const sanitizedRows = rows.map((row) => row.map(toSingleLine));
  return alignColumns(sanitizedRows, textColumnCount);
}
