// The memory tools of a remote worker in a mesh. The lead runs each call, and only in the task's findings namespace, so
// no other memory of either machine reaches the database.
import { RoundhouseClient } from '../../agent/mcp/roundhouse-client.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { getFindingsNamespace } from '../state/task.ts';
import type { SubtaskAssignment } from '../subtask-executor.ts';
import { createTaskEnvironment } from '../task-environment.ts';
import type { TaskRun } from '../task-run.ts';
import type { LeadChannel } from './lead-channel.ts';
import type { LeadResponse, RemoteJob, WorkerRequest } from './protocol.ts';

const FINDINGS_TOOLS = ['memory_store', 'memory_retrieve', 'memory_search'];

/** On the lead. Returns no tools unless the task is a mesh. */
export async function listFindingsTools({ task, host }: TaskRun): Promise<RemoteJob['memoryTools']> {
  if (!getFindingsNamespace(task)) return [];
  return (await (await host.getMcpClient()).listTools()).filter(({ name }) => FINDINGS_TOOLS.includes(name));
}

/** On the lead. */
export async function callFindingsTool(
  { run, subtask, permit }: SubtaskAssignment,
  { name, input }: WorkerRequest<'memory'>,
  signal: AbortSignal,
): Promise<LeadResponse<'memory'>> {
  const namespace = getFindingsNamespace(run.task);
  if (!namespace || !FINDINGS_TOOLS.includes(name) || (input.namespace ?? namespace) !== namespace) {
    throw new RoundhouseError('not_allowed', `A remote worker can use only the memory namespace "${namespace}".`);
  }
  const caller = { ...createTaskEnvironment(run, subtask).caller, author: permit.holder.type };
  // `sources` are paths on the worker's machine.
  const leadInput = { ...input, namespace, sources: undefined };
  return (await run.host.getMcpClient()).callToolRaw(name, leadInput, { caller, signal });
}

/** On a worker. Automatic recall is rejected: the first message already has the findings. */
export const createFindingsClient = (
  tools: RemoteJob['memoryTools'],
  channel: LeadChannel,
  attemptSignal: AbortSignal,
): RoundhouseClient =>
  new RoundhouseClient({
    listTools: async () => tools,
    async callTool(name, input, { signal = attemptSignal }) {
      if (!FINDINGS_TOOLS.includes(name)) throw new RoundhouseError('not_allowed', `A remote worker has no ${name}.`);
      const { json, isError } = await channel.sendRequest({ type: 'memory', name, input }, signal);
      return { content: [{ type: 'text', text: json }], isError };
    },
    close: async () => {},
  });
