// `doctor` checks of the local machine: the sandbox, git, the memory store and the usage ledger.

import { homedir } from 'node:os';
import { probeSandbox } from '../agent/shell/sandbox-probe.ts';
import { getDatabaseUrl } from '../config/database.ts';
import type { Project } from '../config/project.ts';
import type { Settings } from '../config/settings.ts';
import { readGitText } from '../git/runner.ts';
import { checkMemoryStores } from '../memory/service.ts';
import { formatUsd } from '../usage/format.ts';
import { getLedgerPath, withLedger } from '../usage/ledger.ts';
import { readUsageReport } from '../usage/report.ts';
import { isDailyCapNearlyReached } from '../usage/report-format.ts';
import { selectAdvice } from '../util/advice.ts';
import { formatQuantity } from '../util/text.ts';
import {
  type CheckResult,
  createOkResult,
  createProblemResult,
  createWarningResult,
  type Finding,
  runCheck,
} from './finding.ts';
import { checkAgentSettings } from './settings-checks.ts';

export const checkSystem = (settings: Settings, project?: Project, roots: string[] = []): Promise<Finding[]> =>
  Promise.all([
    runCheck('Sandbox', checkSandbox),
    runCheck('Git', checkGit),
    ...(project ? [runCheck('Memory store', () => checkMemory(project))] : []),
    ...checkConfiguredDatabase(project),
    runCheck('Spending', () => checkLedger(settings)),
    ...checkAgentSettings(settings, roots),
  ]);

function checkConfiguredDatabase(project?: Project): Promise<Finding>[] {
  const url = getDatabaseUrl();
  if (!url) return [];
  return [runCheck('Team database', async () => (await import('./database-check.ts')).checkDatabase(url, project))];
}

async function checkGit(): Promise<CheckResult> {
  try {
    return createOkResult(`${await readGitText(['--version'], { cwd: homedir() })}.`);
  } catch {
    return createWarningResult('Undo and swarms need git. Install it, and put it on the PATH.', 'git_missing');
  }
}

async function checkSandbox(): Promise<CheckResult> {
  const sandbox = await probeSandbox({ refresh: true });
  return sandbox.available ? createOkResult('Commands run in a sandbox.') : createWarningResult(sandbox.remediation);
}

function checkMemory(project: Project): CheckResult {
  const { file, entryCount } = checkMemoryStores(project);
  return createOkResult(`${formatQuantity(entryCount, 'entry', 'entries')} in ${file}.`);
}

function checkLedger(settings: Settings): CheckResult {
  // An increase of 0 is still a write, so it detects a locked or read-only ledger.
  withLedger((ledger) => ledger.raiseCapForToday(0, settings.maxCostPerDay));
  const { dailyCap } = readUsageReport(settings, 1);
  if (dailyCap && isDailyCapNearlyReached(dailyCap)) {
    const usageText = `${formatUsd(dailyCap.usedUsd)} of today's cap of ${formatUsd(dailyCap.usd)} is used`;
    return (dailyCap.usedUsd < dailyCap.usd ? createWarningResult : createProblemResult)(
      `${usageText}.${selectAdvice(' "roundhouse usage --allow USD" raises it.', '')}`,
      'daily_cap_reached',
    );
  }
  const dailyCapText = dailyCap ? `${formatUsd(dailyCap.usd)} today` : 'none daily';
  return createOkResult(
    `Caps: ${formatUsd(settings.maxCostPerRun)} a run, ${dailyCapText}. Recorded in ${getLedgerPath()}.`,
  );
}
