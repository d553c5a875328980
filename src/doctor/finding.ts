// The result of one `doctor` check, and the text and JSON forms of a list of them.

import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { alignColumns, formatQuantity } from '../util/text.ts';

export interface CheckResult {
  /** A problem prevents runs. A warning disables or degrades a feature. */
  status: 'ok' | 'warning' | 'problem';
  /** What was found and, unless `status` is "ok", the remediation. */
  detail: string;
  /** The error code of the cause, which selects the editor's buttons. */
  code?: string;
}

export interface Finding extends CheckResult {
  name: string;
}

/** The output of `roundhouse doctor --json`. Field names and their order are a public interface. */
interface DoctorReportJson {
  ok: boolean;
  findings: { name: string; status: 'ok' | 'warning' | 'problem'; detail: string }[];
}

export const createOkResult = (detail: string): CheckResult => ({ status: 'ok', detail });
export const createWarningResult = (detail: string, code?: string): CheckResult => ({
  status: 'warning',
  detail,
  code,
});
export const createProblemResult = (detail: string, code?: string): CheckResult => ({
  status: 'problem',
  detail,
  code,
});

/** Reports an error from `check` as a problem. A `RoundhouseError` message includes its remediation. */
export async function runCheck(name: string, check: () => CheckResult | Promise<CheckResult>): Promise<Finding> {
  try {
    return { name, ...(await check()) };
  } catch (error) {
    // A provider's message must not contain escape sequences, or a newline that would forge another finding.
    return { name, ...createProblemResult(toSingleLine(getErrorMessage(error)), getErrorCode(error)) };
  }
}

export const hasProblem = (findings: Finding[]): boolean => findings.some(({ status }) => status === 'problem');

export function summarizeFindings(findings: Finding[]): string {
  const counts = (['problem', 'warning'] as const).flatMap((status) => {
    const count = findings.filter((finding) => finding.status === status).length;
    return count > 0 ? [formatQuantity(count, status)] : [];
  });
  return counts.length > 0 ? `Found ${counts.join(' and ')}.` : 'No problems found.';
}

export function formatFindings(findings: Finding[]): string {
  const rows = findings.map(({ name, status, detail }) => [status.padEnd('problem'.length), name, detail]);
  return `${alignColumns(rows)}\n\n${summarizeFindings(findings)}`;
}

export const toDoctorReportJson = (findings: Finding[]): DoctorReportJson => ({
  ok: !hasProblem(findings),
  findings: findings.map(({ name, status, detail }) => ({ name, status, detail })),
});
