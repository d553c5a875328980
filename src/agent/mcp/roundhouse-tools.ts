// Exposes the memory and swarm tools of the Roundhouse MCP server to the model.
import { isTeamNamespace } from '../../config/team-namespace.ts';
import type { JsonObject } from '../../util/json.ts';
import type { AgentEventListener } from '../host.ts';
import { createStoredEvent, STORE_MEMORY_TOOL } from '../memory-capture.ts';
import type { PermissionRequest } from '../permissions/permission-request.ts';
import type { ToolDefinition } from '../tools/tool-definition.ts';
import { ROUNDHOUSE_TOOL_PREFIX } from '../tools/tool-metadata.ts';
import type { McpToolDeclaration } from './protocol.ts';
import type { RoundhouseClient } from './roundhouse-client.ts';
import type { SwarmTaskResult, SwarmTaskTracker } from './swarm-task-tracker.ts';
import { adaptMcpTool, isReadOnlyMcpTool } from './tool-adapter.ts';

const START_TASK_TOOL = 'task_orchestrate';
/** These need no permission: each worker has the caller's permission mode, and its own calls are authorized. */
const MODE_INHERITING_TOOLS = ['swarm_init', 'agent_spawn', START_TASK_TOOL];
const CANCEL_TASK_TOOL = 'task_cancel';
const DELETE_MEMORY_TOOL = 'memory_delete';

export const isMemoryTool = ({ name }: McpToolDeclaration): boolean => name.startsWith('memory_');

export function createRoundhouseTool(
  tool: McpToolDeclaration,
  getClient: () => Promise<RoundhouseClient>,
  swarmTasks: SwarmTaskTracker,
  emit: AgentEventListener,
): ToolDefinition {
  const startsTask = tool.name === START_TASK_TOOL;
  return adaptMcpTool(ROUNDHOUSE_TOOL_PREFIX + tool.name, tool, async (input, { resolvePath }) => ({
    permissionRequests: await getPermissionRequests(tool, input, getClient, swarmTasks),
    async run({ signal, onOutput }) {
      const { json, isError } = await (await getClient()).callToolRaw(tool.name, resolveSources(input, resolvePath), {
        // Starting a task is not abortable, because the turn needs the task's id to cancel it.
        signal: startsTask ? undefined : signal,
        onProgress: (message) => onOutput(`${message}\n`),
      });
      if (isError) throw new Error(json);
      if (tool.name === STORE_MEMORY_TOOL) emit(createStoredEvent(JSON.parse(json)));
      if (startsTask) swarmTasks.addTask((JSON.parse(json) as SwarmTaskResult).taskId);
      if (tool.name === CANCEL_TASK_TOOL && (JSON.parse(json) as SwarmTaskResult).status === 'cancelled') {
        swarmTasks.removeTask(String(input.taskId));
      }
      return json;
    },
  }));
}

/** The server has its own working directory, which a swarm worker's relative paths do not refer to. */
function resolveSources(input: JsonObject, resolvePath: (filePath: string) => { absolutePath: string }): JsonObject {
  if (!Array.isArray(input.sources)) return input;
  const sources = input.sources.map((source) =>
    typeof source === 'string' ? resolvePath(source).absolutePath : source,
  );
  return { ...input, sources };
}

async function isSharedWithTeam(namespace: unknown, getClient: () => Promise<RoundhouseClient>): Promise<boolean> {
  if (!isTeamNamespace(String(namespace))) return false;
  return (await (await getClient()).callTool<{ isShared: boolean }>('memory_sharing_status', {})).isShared;
}

async function getPermissionRequests(
  tool: McpToolDeclaration,
  input: JsonObject,
  getClient: () => Promise<RoundhouseClient>,
  swarmTasks: SwarmTaskTracker,
): Promise<PermissionRequest[]> {
  const { namespace, key, value, taskId } = input;
  if (isReadOnlyMcpTool(tool) || MODE_INHERITING_TOOLS.includes(tool.name)) return [];
  if (isMemoryTool(tool)) {
    const isShared = await isSharedWithTeam(namespace, getClient);
    return [{ type: 'write-memory', isDelete: tool.name === DELETE_MEMORY_TOOL, isShared, namespace, key, value }];
  }
  return swarmTasks.hasTask(String(taskId)) ? [] : [{ type: 'control-swarm', tool: tool.name, input }];
}
