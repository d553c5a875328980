// The `doctor` check of the team database. It loads the PostgreSQL driver, and creates nothing in the database.

import { getProjectId } from '../config/database.ts';
import type { Project } from '../config/project.ts';
import { PostgresDatabase } from '../db/postgres.ts';
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { type CheckResult, createOkResult, createWarningResult } from './finding.ts';

/** A failure is a warning, because local runs do not need the database. */
export async function checkDatabase(url: string, project?: Project): Promise<CheckResult> {
  let database: PostgresDatabase | undefined;
  try {
    database = new PostgresDatabase(url);
    const { role, usesTls } = await database.checkAccess();
    const connection = `Connected to ${database.label} as ${role}, ${usesTls ? 'with' : 'without'} TLS.`;
    return createOkResult(
      toSingleLine(project ? `${connection} Project id: ${await getProjectId(project)}.` : connection),
    );
  } catch (error) {
    return createWarningResult(toSingleLine(getErrorMessage(error)), getErrorCode(error));
  } finally {
    await database?.close();
  }
}
