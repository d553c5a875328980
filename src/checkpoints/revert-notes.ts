// Tells the model what the user has undone or redone, in the editor or in a terminal.
import type { Project } from '../config/project.ts';
import { formatFileNames, readChangeLog } from './change-log.ts';
import { appendRecord, listLogFiles } from './change-log-format.ts';

export const markReported = (project: Project, logId: string): void =>
  appendRecord(project, logId, { type: 'reported' });

/** Returns a note for each undo and redo in the conversation that no earlier call has returned. */
export function takeRevertNotes(
  project: Project,
  conversationId: string,
  getDisplayPath: (path: string) => string,
): string[] {
  return listLogFiles(project)
    .filter(({ logId }) => logId.startsWith(`${conversationId}-`))
    .flatMap(({ logId }) => readChangeLog(project, logId) ?? [])
    .sort((left, right) => left.changedAt - right.changedAt)
    .flatMap(({ id, title, files }) => {
      const unreportedFiles = files.filter(({ isUndone, isReportedUndone }) => isUndone !== isReportedUndone);
      if (unreportedFiles.length > 0) markReported(project, id);
      return [...Map.groupBy(unreportedFiles, ({ isUndone }) => (isUndone ? 'undid' : 'reapplied'))].map(
        ([verb, group]) => {
          const names = formatFileNames(group.map(({ path }) => getDisplayPath(path)));
          return `The user ${verb} your changes for ${JSON.stringify(title)} in: ${names}.`;
        },
      );
    });
}
