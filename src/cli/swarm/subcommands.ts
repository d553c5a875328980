// The subcommands of `roundhouse swarm`, which act on existing tasks. Only `resume` needs a model.

import { findProject } from '../../config/project.ts';
import { recoverInterruptedAccepts } from '../../swarm/accept-recovery.ts';
import type { TaskRevertResult } from '../../swarm/applied-changes.ts';
import { formatNextSteps } from '../../swarm/format.ts';
import { createTaskPatch } from '../../swarm/patch.ts';
import { toAcceptResultJson, toRevertResultJson, toTaskJson } from '../../swarm/report.ts';
import { SwarmService } from '../../swarm/service.ts';
import { formatQuantity } from '../../util/text.ts';
import { printPatches } from '../changed-files.ts';
import { printJson, printToStdout } from '../terminal.ts';
import type { SwarmCliOptions } from './options.ts';
import { formatAcceptResult, formatRevertResult, formatTaskSummary, printTask } from './output.ts';
import { acceptInTerminal, discardInTerminal } from './resolve-task.ts';

interface SubcommandArguments {
  options: SwarmCliOptions;
  /** Only `status` runs without one, and then lists the tasks. */
  taskId: string | undefined;
  subtaskId: string | undefined;
}

interface SubcommandContext extends SubcommandArguments {
  service: SwarmService;
  taskId: string;
}

/** Each handler resolves to the exit code. */
const HANDLERS = {
  status: runStatus,
  log: runLog,
  diff: runDiff,
  accept: runAccept,
  discard: runDiscard,
  redo: runRedo,
  clean: runClean,
  cancel: runCancel,
  resume: runResume,
};

export type SwarmSubcommandName = keyof typeof HANDLERS;

/** Resolves to the exit code. */
export async function runSwarmSubcommand(
  name: SwarmSubcommandName,
  { options, taskId, subtaskId }: SubcommandArguments,
): Promise<number> {
  const service = new SwarmService(findProject(process.cwd()));
  try {
    await recoverInterruptedAccepts(service.project);
    return taskId ? await HANDLERS[name]({ service, options, taskId, subtaskId }) : listTasks(service, options);
  } finally {
    service.close();
  }
}

function listTasks(service: SwarmService, { json }: SwarmCliOptions): number {
  const tasks = service.listRecentTasks();
  const omittedTaskCount = service.countOlderTasks() || undefined;
  const omissionNote =
    omittedTaskCount !== undefined && `Not listed: ${formatQuantity(omittedTaskCount, 'older task')}.`;
  if (json) printJson({ tasks: tasks.map((task) => toTaskJson(task, false)), omittedTaskCount });
  else
    printToStdout(
      ...tasks.map(formatTaskSummary),
      tasks.length === 0 && 'This project has no swarm tasks.',
      omissionNote,
    );
  return 0;
}

async function runStatus({ service, taskId, options }: SubcommandContext): Promise<number> {
  printTask(service.getTask(taskId), options.json);
  return 0;
}

async function runLog({ service, taskId, subtaskId }: SubcommandContext): Promise<number> {
  printToStdout(service.getTranscript(taskId, subtaskId || undefined));
  return 0;
}

async function runDiff({ service, taskId }: SubcommandContext): Promise<number> {
  await printPatches((options) => createTaskPatch(service.project, service.getTask(taskId), options));
  return 0;
}

async function runAccept({ service, taskId, options }: SubcommandContext): Promise<number> {
  const result = await acceptInTerminal(service, taskId, options);
  if (options.json) printJson(toAcceptResultJson(result));
  else printToStdout(...formatAcceptResult(result));
  return 0;
}

async function runDiscard({ service, taskId, options }: SubcommandContext): Promise<number> {
  const result = await discardInTerminal(service, taskId, options);
  return printRevertResult(result, options, [
    ...formatRevertResult('Discarded', result),
    `\`roundhouse swarm redo ${taskId}\` reverses this.`,
  ]);
}

async function runRedo({ service, taskId, options }: SubcommandContext): Promise<number> {
  const result = await service.redoTask(taskId, options.withConflicts);
  const nextSteps = formatNextSteps(service.getTask(taskId)) ?? '';
  return printRevertResult(result, options, [...formatRevertResult('Redone', result), nextSteps]);
}

async function runClean({ service, taskId, options }: SubcommandContext): Promise<number> {
  const deleted = await service.cleanTask(taskId);
  if (options.json) printJson({ deleted });
  else printToStdout(...deleted.map((location) => `Deleted ${location}`), deleted.length === 0 && 'Nothing to delete.');
  return 0;
}

/** Prints `result` as JSON or else `lines`, and returns the exit code. */
function printRevertResult(result: TaskRevertResult, { json }: SwarmCliOptions, lines: string[]): number {
  if (json) printJson(toRevertResultJson(result));
  else printToStdout(...lines);
  return result.notRestored.length > 0 ? 1 : 0;
}

async function runCancel({ service, taskId, subtaskId, options }: SubcommandContext): Promise<number> {
  printTask(await service.cancelTask(taskId, subtaskId), options.json);
  return 0;
}

async function runResume({ taskId, subtaskId, options }: SubcommandContext): Promise<number> {
  const { resumeExistingTask } = await import('./run-task.ts');
  return resumeExistingTask(options, taskId, subtaskId);
}
