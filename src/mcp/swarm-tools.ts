// Declares the swarm's MCP tools. Their handlers load on the first call, so that the server starts quickly.
import PQueue from 'p-queue';
import * as z from 'zod/mini';
import {
  agentOptionsSchema,
  draftOptionsSchema,
  resumeOptionsSchema,
  statusOptionsSchema,
  swarmOptionsSchema,
  taskOptionsSchema,
} from '../swarm/state/options.ts';
import { defineMcpTool, type McpToolDefinition } from './tool.ts';

type SwarmHandlers = typeof import('./swarm-handlers.ts');

const callQueue = new PQueue({ concurrency: 1 });

/** Runs `operation` after all earlier swarm calls, so that calls take effect in the order of their arrival. */
const runInOrder = <Result>(operation: (handlers: SwarmHandlers) => Result | Promise<Result>): Promise<Result> =>
  callQueue.add(async () => operation(await import('./swarm-handlers.ts')));

/** Like `runInOrder`, but for a long-running `operation`, which must not block later calls. */
const startInOrder = <Result>(operation: (handlers: SwarmHandlers) => Promise<Result>): Promise<Result> =>
  runInOrder((handlers) => ({ pendingResult: operation(handlers) })).then(({ pendingResult }) => pendingResult);

export const SWARM_TOOLS: McpToolDefinition[] = [
  defineMcpTool({
    name: 'swarm_init',
    description:
      'Optional: set up the swarm for later tasks. star: workers are isolated; mesh: they share findings; ring: each result is reviewed; hierarchical: they may split their work. specialized matches agents to subtasks; adaptive also retries.',
    inputSchema: swarmOptionsSchema,
    annotations: { destructiveHint: false },
    run: (input, call) => runInOrder(({ handleSwarmInit }) => handleSwarmInit(input, call)),
  }),
  defineMcpTool({
    name: 'agent_spawn',
    description: "Optional: add an agent to the swarm, on its own model. type is an agent's name, such as coder.",
    inputSchema: agentOptionsSchema,
    annotations: { destructiveHint: false },
    run: (input, call) => runInOrder(({ handleAgentSpawn }) => handleAgentSpawn(input, call)),
  }),
  defineMcpTool({
    name: 'task_orchestrate',
    description:
      'Run a large task on several agents at once, ending as one git branch for the user to accept. Returns at once. Without subtasks a coordinator plans them; each must stand alone. verify: a command that must pass on the result. remote: use other machines, if asked.',
    inputSchema: taskOptionsSchema,
    annotations: { destructiveHint: false },
    run: (input, call) => runInOrder(({ handleTaskOrchestrate }) => handleTaskOrchestrate(input, call)),
  }),
  defineMcpTool({
    name: 'swarm_status',
    description: 'Agents, tasks and results. wait: seconds to wait for the end.',
    inputSchema: statusOptionsSchema,
    annotations: { readOnlyHint: true },
    run: (input, call) => startInOrder(({ handleSwarmStatus }) => handleSwarmStatus(input, call)),
  }),
  defineMcpTool({
    name: 'task_cancel',
    description: 'Stop a task. Its work so far is kept.',
    inputSchema: z.object({ taskId: z.string() }),
    annotations: { destructiveHint: false },
    run: ({ taskId }, call) => startInOrder(({ handleTaskCancel }) => handleTaskCancel(taskId, call)),
  }),
  defineMcpTool({
    name: 'task_draft',
    description: 'Plan a task in a private swarm, and keep it as a draft until task_resume.',
    inputSchema: draftOptionsSchema,
    annotations: { destructiveHint: false },
    unlisted: true,
    run: (input, call) => runInOrder(({ handleTaskDraft }) => handleTaskDraft(input, call)),
  }),
  defineMcpTool({
    name: 'task_resume',
    description: 'Start a draft task, or rerun the incomplete subtasks of a stopped one.',
    inputSchema: resumeOptionsSchema,
    annotations: { destructiveHint: false },
    unlisted: true,
    run: (input, call) => runInOrder(({ handleTaskResume }) => handleTaskResume(input, call)),
  }),
];
