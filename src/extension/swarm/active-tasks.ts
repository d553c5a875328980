import { SwarmService } from '../../swarm/service.ts';
import { isTaskActive } from '../../swarm/state/task.ts';
import { getEditorWorkspace } from '../common/workspace.ts';

/** Returns true if any process is running a swarm task of this window's project. */
export function hasActiveTask(): boolean {
  const service = new SwarmService(getEditorWorkspace().project);
  try {
    return service.hasStore() && service.listRecentTasks().some(isTaskActive);
  } finally {
    service.close();
  }
}
