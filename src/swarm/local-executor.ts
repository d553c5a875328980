// The executor that runs a task's subtasks in the task's own process.
import { findAgentDefinition } from '../agent/definitions/catalog.ts';
import { formatModelRef } from '../config/providers.ts';
import { requestProxyJson } from '../proxy-client/client.ts';
import { type ModelInfo, PROXY_ROUTES } from '../proxy-client/protocol.ts';
import { runAttempt, type SubtaskAssignment, type SubtaskExecutor, type SubtaskSpec } from './subtask-executor.ts';
import { createTaskEnvironment } from './task-environment.ts';
import type { SubtaskAttempt } from './task-run.ts';
import type { WorkspaceProvider } from './workspaces/workspace.ts';

export const createLocalExecutor = (provider: WorkspaceProvider): SubtaskExecutor => ({
  async execute(spec, assignment) {
    const { run, subtask, dependencies, signal } = assignment;
    void reportExpectedModel(spec, assignment).catch(() => {});
    const workspace = await provider.openWorkerWorkspace(subtask, dependencies, signal);
    const attempt: SubtaskAttempt = { ...assignment, workspace, childRuns: [] };
    run.attempts.set(subtask.id, attempt);
    const result = await runAttempt(spec, { environment: createTaskEnvironment(run, subtask), workspace, signal });
    for (const childRun of attempt.childRuns) childRun.cancel();
    await Promise.all(attempt.childRuns.map(({ completion }) => completion.promise));
    run.attempts.delete(subtask.id);
    return { result, changes: workspace };
  },
  close: async () => {},
});

/** Sets `subtask.model` until the first response names it. A model set by an agent definition is not known earlier. */
async function reportExpectedModel({ agent }: SubtaskSpec, { run, subtask, signal }: SubtaskAssignment): Promise<void> {
  const definition = findAgentDefinition(run.catalog, agent.type);
  if (!agent.model && (definition.model || definition.provider)) return;
  const query = { model: agent.model ?? run.task.caller.model };
  const info = await requestProxyJson<ModelInfo>(await run.host.getProxy(), {
    path: PROXY_ROUTES.model,
    query,
    signal,
  });
  if (subtask.status === 'running' && !subtask.model) run.updateProgress(subtask, { model: formatModelRef(info) });
}
