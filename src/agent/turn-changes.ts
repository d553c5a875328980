// Connects a conversation's turns to their change logs.
import { existsSync } from 'node:fs';
import path from 'node:path';
import type { ChangedFile } from '../checkpoints/change-log.ts';
import { resolveSymlinks } from '../util/path-resolution.ts';
import { getRelativePathInside } from '../util/relative-paths.ts';
import type { ChangedFileSummary } from './host.ts';
import type { AgentSession } from './session.ts';

/** A path under `root` is shown relative to it, with forward slashes. Any other stays absolute. */
export const toRootRelativePath = (root: string, file: string): string => getRelativePathInside(root, file) ?? file;

export const summarizeChangedFiles = (root: string, files: ChangedFile[]): ChangedFileSummary[] =>
  files.map(({ path: file, status, lineCounts }) => ({ path: toRootRelativePath(root, file), status, lineCounts }));

/** Starts the turn's change log, and tells the model what the user has undone or redone since the previous turn. */
export async function beginTurnChanges(session: AgentSession, title: string): Promise<void> {
  const { project, roots, worker } = session.options;
  await session.changes.startTurn(title);
  const isFirstTurn = session.journal.history.messages.length === 0;
  if (worker || isFirstTurn || !existsSync(path.join(project.dataDirectory, 'changes'))) return;
  const { takeRevertNotes } = await import('../checkpoints/revert-notes.ts');
  const root = resolveSymlinks(roots[0]);
  session.pendingReminders.push(...takeRevertNotes(project, session.id, (file) => toRootRelativePath(root, file)));
}

/** Closes the turn's change log, prunes old ones and returns the turn's changed files. */
export async function endTurnChanges({ changes, options }: AgentSession): Promise<ChangedFileSummary[]> {
  const { project, roots, getSettings } = options;
  if (!changes.isRecording) return [];
  const files = await changes.endTurn();
  await (await import('../checkpoints/pruning.ts')).tryPruneCheckpoints(project, getSettings());
  return summarizeChangedFiles(resolveSymlinks(roots[0]), files);
}
