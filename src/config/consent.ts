// Stores the user's approvals of permissions and of repository-supplied configuration, per project and outside the repository.

import { hash } from 'node:crypto';
import { existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { ensureProjectDataPath, type Project } from './project.ts';

const LEGACY_DESCRIPTION = 'everything approved with version 0.1.0, which stored no descriptions';

/** Only a hash is stored, because `subject` may contain an API key. One file per subject avoids write races. */
const getConsentPath = (subject: unknown): string => path.join('consent', hash('sha256', JSON.stringify(subject)));

/** Whether the user has approved exactly this `subject` (any JSON value) for `project`. */
export const hasConsent = (project: Project, subject: unknown): boolean =>
  existsSync(path.join(project.dataDirectory, getConsentPath(subject)));

/** `description` names the approval in `listApprovals`. It must not contain a secret. */
export const recordConsent = (project: Project, subject: unknown, description: string): void =>
  writePrivateFile(ensureProjectDataPath(project, getConsentPath(subject)), description);

export interface StoredApproval {
  id: string;
  description: string;
  approvedAt: Date;
  files: string[];
}

/** Lists the approvals of `project`, oldest first. Subjects with one description are one approval. */
export function listApprovals(project: Project): StoredApproval[] {
  const directory = path.join(project.dataDirectory, 'consent');
  const files = (existsSync(directory) ? readdirSync(directory) : [])
    .filter((name) => /^[\da-f]{64}$/.test(name))
    .map((name) => path.join(directory, name));
  return [...Map.groupBy(files, (file) => readTextIfExists(file) || LEGACY_DESCRIPTION)]
    .map(([description, group]) => ({
      id: hash('sha256', description).slice(0, 8),
      description,
      approvedAt: new Date(Math.max(...group.map((file) => statSync(file).mtimeMs))),
      files: group,
    }))
    .sort((first, second) => first.approvedAt.getTime() - second.approvedAt.getTime());
}

export function revokeApproval({ files }: StoredApproval): void {
  for (const file of files) rmSync(file, { force: true });
}
