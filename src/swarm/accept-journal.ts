// Records each accept that is in progress, so that the next process can roll it back or complete it after a crash.
import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';

/** The format of `accept-journals/TASK.json`. The accept is committed once the stored task has a resolution. */
export interface AcceptJournal {
  transactionDirectory: string;
  logId: string;
}

const getJournalDirectory = (project: Project): string => path.join(project.dataDirectory, 'accept-journals');

const getJournalPath = (project: Project, taskId: string): string =>
  path.join(getJournalDirectory(project), `${taskId}.json`);

export const writeAcceptJournal = (project: Project, taskId: string, journal: AcceptJournal): void =>
  writePrivateFile(getJournalPath(project, taskId), JSON.stringify(journal), { flush: true });

export const readAcceptJournal = (project: Project, taskId: string): AcceptJournal | undefined =>
  JSON.parse(readTextIfExists(getJournalPath(project, taskId)) ?? 'null') ?? undefined;

export const deleteAcceptJournal = (project: Project, taskId: string): void =>
  rmSync(getJournalPath(project, taskId), { force: true });

export function listJournaledTaskIds(project: Project): string[] {
  const directory = getJournalDirectory(project);
  const names = existsSync(directory) ? readdirSync(directory) : [];
  return names.filter((name) => name.endsWith('.json')).map((name) => path.basename(name, '.json'));
}
