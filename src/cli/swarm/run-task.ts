// The `roundhouse swarm` commands that execute a task. They host an MCP server in this process and print its progress.

import { setTimeout as delay } from 'node:timers/promises';
import { formatPlanLines, indentLines } from '../../swarm/format.ts';
import { SwarmService } from '../../swarm/service.ts';
import { isTaskActive, needsLocalModel, type SwarmTask } from '../../swarm/state/task.ts';
import { createUsageError, getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { formatQuantity } from '../../util/text.ts';
import { createCommandContext } from '../command-context.ts';
import { startInProcessMcpServer } from '../in-process-mcp.ts';
import { createTerminalApprover, isPromptOpen, promptConfirmation } from '../prompt.ts';
import { createShutdownSignal, printToStderr } from '../terminal.ts';
import { terminalInput } from '../terminal-input.ts';
import { createDraftRequest, type SwarmCliOptions } from './options.ts';
import { createProgressPrinter, formatAcceptResult, printTask } from './output.ts';
import { acceptInTerminal } from './resolve-task.ts';

const PROGRESS_POLL_INTERVAL_MS = 50;
/** The service's error codes that the command line reports as usage errors. */
const USAGE_ERROR_CODES = ['invalid_plan', 'invalid_arguments', 'swarm_full', 'remote_unsupported'];

interface SwarmRunContext {
  service: SwarmService;
  options: SwarmCliOptions;
  /** The selected model, if `--model` or `--provider` was given. */
  requestedModel: string | undefined;
  shutdownSignal: AbortSignal;
}

/** Plans a task, confirms the plan and runs it. Resolves to the exit code. */
export async function runNewTask(options: SwarmCliOptions): Promise<number> {
  const request = await createDraftRequest(options);
  const needsModel = (): boolean => needsLocalModel(request);
  return withSwarmServer(options, needsModel, async (context) => {
    if (request.remote && context.requestedModel) {
      printToStderr(
        '--model and --provider apply only to this machine. Workers use their own model, or that of --agent TYPE=MODEL.',
      );
    }
    const { taskId } = await context.service.draftTask(request);
    return confirmAndRunPlan(context, taskId);
  });
}

/** Waits until the task is planned, and runs it if the plan is confirmed. Resolves to the stopped task. */
async function confirmAndRunPlan(context: SwarmRunContext, taskId: string): Promise<SwarmTask> {
  const plannedTask = await watchTask(context, taskId);
  if (!plannedTask.isDraft || !(await confirmPlan(context, plannedTask))) return plannedTask;
  await context.service.resumeTask({ taskId });
  return watchTask(context, taskId);
}

/** Resolves to the exit code. */
export function resumeExistingTask(options: SwarmCliOptions, taskId: string, subtaskId?: string): Promise<number> {
  const needsModel = (service: SwarmService): boolean => needsLocalModel(service.getTask(taskId));
  return withSwarmServer(options, needsModel, async (context) => {
    const { isDraft, subtasks } = context.service.getTask(taskId);
    const planOnly = subtaskId === undefined && !isDraft && subtasks.length === 0;
    await context.service.resumeTask({ taskId, subtaskId, model: context.requestedModel, planOnly });
    return planOnly ? confirmAndRunPlan(context, taskId) : watchTask(context, taskId);
  });
}

/** Starts the server, runs `operation`, and reports the stopped task that it returns. Resolves to the exit code. */
async function withSwarmServer(
  options: SwarmCliOptions,
  needsModel: (service: SwarmService) => boolean,
  operation: (context: SwarmRunContext) => Promise<SwarmTask>,
): Promise<number> {
  const workingDirectory = process.cwd();
  const { project, settings, model, getProxy, close } = await createCommandContext(workingDirectory, options);
  const approveAll = options.yes === true;
  const server = await startInProcessMcpServer(
    { project, workingDirectory, model, getProxy, getSettings: () => settings, approveAll },
    createTerminalApprover(approveAll),
  );
  const service = new SwarmService(project, async () => server.client);
  try {
    // Starting the proxy may download a model, which can take longer than an MCP call's timeout.
    if (needsModel(service)) await getProxy();
    const requestedModel = options.model || options.provider ? model : undefined;
    const context = { service, options, requestedModel, shutdownSignal: createShutdownSignal() };
    return await finishTask(context, await operation(context));
  } catch (error) {
    throw USAGE_ERROR_CODES.includes(getErrorCode(error) ?? '') ? createUsageError(getErrorMessage(error)) : error;
  } finally {
    await server.close();
    await close();
    service.close();
  }
}

/** Prints the task's progress until it stops. Cancels the task if the shutdown signal aborts first. */
async function watchTask({ service, shutdownSignal }: SwarmRunContext, taskId: string): Promise<SwarmTask> {
  const printProgress = createProgressPrinter();
  while (!shutdownSignal.aborted) {
    const task = service.getTask(taskId);
    // A progress line would overwrite the answer being typed, and scroll the request out of view.
    if (!isPromptOpen()) printProgress([task, ...service.listChildTasks(taskId)]);
    if (!isTaskActive(task)) return task;
    await delay(PROGRESS_POLL_INTERVAL_MS);
  }
  return service.cancelTask(taskId);
}

/** Shows the plan and returns whether to start it. Without an interactive terminal, the command implies consent. */
async function confirmPlan({ options, shutdownSignal }: SwarmRunContext, task: SwarmTask): Promise<boolean> {
  const planText = formatPlanLines(task, 200).join('\n');
  const subtaskCountText = formatQuantity(task.subtasks.length, 'subtask');
  printToStderr(`Plan of ${task.id}, in ${subtaskCountText}:`, indentLines(planText));
  if (options.planOnly) return false;
  return options.yes || !terminalInput.isAvailable || promptConfirmation('Start this plan?', shutdownSignal);
}

/** Applies `--accept`, prints the task and returns the exit code. */
async function finishTask({ service, options, shutdownSignal }: SwarmRunContext, task: SwarmTask): Promise<number> {
  if (options.accept && task.status === 'completed') {
    try {
      const result = await acceptInTerminal(service, task.id, options);
      printToStderr(...formatAcceptResult(result));
    } catch (error) {
      printTask(task, options.json);
      printToStderr(`roundhouse: ${getErrorMessage(error)}`);
      return 1;
    }
  }
  printTask(service.getTask(task.id), options.json);
  if (task.status === 'completed' || task.isDraft) return 0;
  return shutdownSignal.aborted ? 130 : 1;
}
