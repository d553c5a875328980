// The handlers of the swarm's MCP tools. Each calls the server's swarm service and returns the public JSON form.
import { decideUnattended } from '../agent/approval-decision.ts';
import { TurnInterruption } from '../agent/interruption.ts';
import { createElicitationApprovalHandler } from '../agent/mcp/elicitation.ts';
import type { RoundhouseClient } from '../agent/mcp/roundhouse-client.ts';
import { connectInMemory } from '../agent/mcp/sdk-client.ts';
import { createMemoryEntry } from '../memory/entry.ts';
import { InProcessSwarmService, NON_INTERACTIVE_REQUESTER, type SwarmRequester } from '../swarm/in-process-service.ts';
import {
  type SpawnedAgentJson,
  type SwarmJson,
  type SwarmStatusJson,
  type TaskStatusJson,
  toInitializedSwarmJson,
  toSpawnedAgentJson,
  toSwarmStatusJson,
  toTaskStatusJson,
} from '../swarm/report.ts';
import type {
  AgentOptions,
  DraftTaskRequest,
  ResumeOptions,
  StatusOptions,
  SwarmOptions,
  TaskOptions,
} from '../swarm/state/options.ts';
import type { FindingsStore, SwarmHost } from '../swarm/task-run.ts';
import { redactApiKeys } from '../util/credentials.ts';
import { getMemoryService } from './memory-context.ts';
import type { McpCallContext, McpServerContext } from './tool.ts';

const FINDINGS_TTL_SECONDS = 7 * 24 * 3600;

const servicesByServer = new WeakMap<McpServerContext, InProcessSwarmService>();

export const handleSwarmInit = (options: SwarmOptions, call: McpCallContext): SwarmJson =>
  toInitializedSwarmJson(getSwarmService(call).initSwarm(options, createRequester(call)));

export const handleAgentSpawn = (options: AgentOptions, call: McpCallContext): SpawnedAgentJson =>
  toSpawnedAgentJson(getSwarmService(call).spawnAgent(options, createRequester(call)));

export const handleTaskOrchestrate = (options: TaskOptions, call: McpCallContext): Promise<TaskStatusJson> =>
  getSwarmService(call).orchestrateTask(options, createRequester(call));

export const handleTaskDraft = (request: DraftTaskRequest, call: McpCallContext): Promise<TaskStatusJson> =>
  getSwarmService(call).draftTask(request, createRequester(call));

export const handleTaskResume = (options: ResumeOptions, call: McpCallContext): Promise<TaskStatusJson> =>
  getSwarmService(call).resumeTask(options, createRequester(call));

export const handleTaskCancel = async (taskId: string, call: McpCallContext): Promise<TaskStatusJson> =>
  toTaskStatusJson(await getSwarmService(call).cancelTask(taskId, undefined, createRequester(call)));

/** Without `wait`, the status is read before the first `await`, so it does not reflect any later call. */
export async function handleSwarmStatus(
  { taskId, wait, verbose }: StatusOptions,
  call: McpCallContext,
): Promise<SwarmStatusJson> {
  const service = getSwarmService(call);
  const requester = createRequester(call);
  const { signal, reportProgress } = call;
  if (wait)
    await service.waitForTasks({ taskId, timeoutMs: wait * 1000, signal, onProgress: reportProgress }, requester);
  return toSwarmStatusJson(service.getStatus(taskId, requester), verbose);
}

function getSwarmService({ server }: McpCallContext): InProcessSwarmService {
  const existingService = servicesByServer.get(server);
  if (existingService) return existingService;
  const service = new InProcessSwarmService(createSwarmHost(server));
  servicesByServer.set(server, service);
  server.onClose(() => service.shutDown());
  return service;
}

function createRequester({ server, caller, elicit }: McpCallContext): SwarmRequester {
  if (server.approveAll) return { caller, approve: async (request) => decideUnattended(request) };
  return { caller, approve: elicit ? createElicitationApprovalHandler(elicit) : NON_INTERACTIVE_REQUESTER.approve };
}

function createSwarmHost(server: McpServerContext): SwarmHost {
  let workerClient: Promise<RoundhouseClient> | undefined;
  return {
    project: server.project,
    workingDirectory: server.workingDirectory,
    defaultModel: server.model,
    canRaiseCostCap: server.canRaiseCostCap,
    findings: createFindingsStore(server),
    shutdownSignal: createInterruptionSignal(server.shutdownSignal),
    getSettings: server.getSettings,
    getActiveConversationId: server.getActiveConversationId,
    getProxy: server.getProxy,
    getMcpClient() {
      // All workers share one connection, because each call identifies its caller.
      workerClient ??= connectInMemory((transport) => server.connect(transport), NON_INTERACTIVE_REQUESTER.approve);
      return workerClient;
    },
  };
}

/** Aborts with `shutdownSignal`. Its reason keeps the workers' transcripts from saying that the user stopped them. */
function createInterruptionSignal(shutdownSignal: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void =>
    controller.abort(new TurnInterruption('interrupted', 'The process that ran the swarm stopped.'));
  if (shutdownSignal.aborted) abort();
  else shutdownSignal.addEventListener('abort', abort);
  return controller.signal;
}

function createFindingsStore(server: McpServerContext): FindingsStore {
  return {
    putFinding(namespace, key, value, author) {
      const entry = createMemoryEntry({ namespace, key }, redactApiKeys(value), author, FINDINGS_TTL_SECONDS);
      getMemoryService(server).putEntries([entry], author);
    },
    listFindings(namespace, limit) {
      const memory = getMemoryService(server);
      return memory.listEntries(namespace, limit).flatMap(({ key }) => memory.getEntry({ namespace, key }) ?? []);
    },
  };
}
