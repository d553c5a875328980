import type { Project } from '../config/project.ts';
import { listJournaledTaskIds } from './accept-journal.ts';

/**
 * Rolls back or completes each accept that a crash interrupted. Call it before working with the project's files. It
 * loads no other swarm module unless there is such an accept.
 */
export async function recoverInterruptedAccepts(project: Project): Promise<void> {
  const taskIds = listJournaledTaskIds(project);
  if (taskIds.length > 0) await (await import('./accept.ts')).recoverAccepts(project, taskIds);
}
