// `roundhouse approvals`: lists and revokes the stored approvals of the current project.

import { listApprovals, revokeApproval, type StoredApproval } from '../../config/consent.ts';
import { findProject } from '../../config/project.ts';
import { formatLocalDate } from '../../usage/format.ts';
import { createUsageError } from '../../util/errors.ts';
import { toSingleLine } from '../../util/sanitize.ts';
import { alignColumns } from '../../util/text.ts';
import { createCommand, parseCommandOptions } from '../options.ts';
import { printJson } from '../terminal.ts';

/** An entry of `roundhouse approvals --json`. Field names are a public interface. */
interface ApprovalJson {
  id: string;
  description: string;
  approvedAt: string;
}

const toApprovalJson = ({ id, description, approvedAt }: StoredApproval): ApprovalJson => ({
  id,
  description,
  approvedAt: approvedAt.toISOString(),
});

export async function runApprovalsCommand(argv: string[]): Promise<number> {
  const parser = createCommand('roundhouse approvals')
    .description('Lists what you have answered "always" to in this project, in the terminal or the editor.')
    .option('--revoke <ids...>', 'Revoke these approvals, so that you are asked again')
    .option('--revoke-all', 'Revoke every approval of this project')
    .option('--json', 'Print one JSON object');
  const { revoke, revokeAll, json } = parseCommandOptions<{ revoke?: string[]; revokeAll?: boolean; json?: boolean }>(
    parser,
    argv,
  );
  const approvals = listApprovals(findProject(process.cwd()));
  const unknownId = revoke?.find((id) => !approvals.some((approval) => approval.id === id));
  if (unknownId !== undefined) {
    throw createUsageError(`This project has no approval "${unknownId}". "roundhouse approvals" lists their ids.`);
  }
  const revoked = approvals.filter(({ id }) => revokeAll || revoke?.includes(id));
  for (const approval of revoked) revokeApproval(approval);
  if (json) {
    const remaining = approvals.filter((approval) => !revoked.includes(approval));
    printJson({ approvals: remaining.map(toApprovalJson), revoked: revoked.map(toApprovalJson) });
  } else if (approvals.length === 0) {
    process.stderr.write('This project has no stored approvals.\n');
  } else if (revoked.length > 0) {
    for (const { description } of revoked) process.stdout.write(`Revoked: ${toSingleLine(description)}\n`);
  } else {
    const rows = approvals.map(({ id, approvedAt, description }) => [
      id,
      formatLocalDate(approvedAt),
      toSingleLine(description),
    ]);
    process.stdout.write(`${alignColumns(rows)}\n`);
  }
  return 0;
}
