// Names the fields of a user's files that Roundhouse does not apply, once per project.
import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { writePrivateFile } from '../../util/files.ts';

export const formatUnsupportedFields = (file: string, fields: string[]): string =>
  `${file}: not supported, and ignored: ${[...new Set(fields)].join(', ')}.`;

/** Records that `warning` has been shown in `project`. Returns false if it had been already. */
export function markWarningShown(project: Project, warning: string): boolean {
  const markerPath = path.join('shown-warnings', hash('sha256', warning));
  if (existsSync(path.join(project.dataDirectory, markerPath))) return false;
  writePrivateFile(ensureProjectDataPath(project, markerPath), '');
  return true;
}
