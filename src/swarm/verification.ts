// Runs a task's `verify` command on the merged result, and has an agent repair a failure.

import { DEFAULT_AGENT } from '../agent/definitions/agent-definition.ts';
import { allowsAnyCommand } from '../agent/definitions/tool-rules.ts';
import { isTestFile } from '../agent/file-roles.ts';
import type { AgentHost } from '../agent/host.ts';
import { RepositoryConsent } from '../agent/permissions/repository-consent.ts';
import { SessionSettings } from '../agent/settings/session-settings.ts';
import { type CheckResult, createCheckFailedError, runCheck, verifyWithRepairs } from '../agent/verification.ts';
import { findVerifyCommand } from '../agent/verify-consent.ts';
import { getErrorCode } from '../util/errors.ts';
import { withAgentConversation } from './agent-conversation.ts';
import { isReadOnlyAgentType } from './agent-matching.ts';
import { runWithEscalation } from './escalation.ts';
import { buildRepairInstructions, buildRepairMessage } from './prompts.ts';
import type { SwarmAgent } from './state/task.ts';
import { createForwardingApprovalHandler, createTaskEnvironment, getSettingsConsent } from './task-environment.ts';
import type { TaskRun } from './task-run.ts';
import type { ResultWorkspace, Workspace, WorkspaceProvider } from './workspaces/workspace.ts';

/** Throws `verify_failed` unless the task's `verify` command, if it has one, passes on the final result. */
export async function verifyTaskResult(run: TaskRun, provider: WorkspaceProvider): Promise<void> {
  const command = run.task.verify?.trim();
  if (!command) return;
  run.update(run.task, { status: 'running', step: 'Verifying' });
  await provider.withResultWorkspace(async (workspace) => {
    const firstResult = await runVerifyCommand(run, command, workspace);
    if (firstResult.exitCode === 0) return;
    run.update(run.task, { hasVerifyFailed: true });
    if (run.getPermissionMode() === 'plan') throw createCheckFailedError(firstResult);
    await checkBaseline(run, provider, command);
    const permit = await run.semaphore.acquire({
      ...run.getPermitOptions(),
      signal: run.signal,
      selectHolder: () => ({ id: run.task.id }),
    });
    await repairResult(run, workspace, firstResult).finally(permit.release);
    run.update(run.task, { hasVerifyFailed: undefined });
  });
  const changedTests = (await provider.listChangedFiles()).filter((file) => isTestFile(file, command));
  if (changedTests.length > 0) run.update(run.task, { changedTests });
}

/** Records whether `command` fails without the task's changes too. A denial of that run leaves it unknown. */
async function checkBaseline(run: TaskRun, provider: WorkspaceProvider, command: string): Promise<void> {
  if (run.task.didVerifyFailBefore !== undefined) return;
  try {
    const result = await provider.withBaseWorkspace?.((workspace) => runVerifyCommand(run, command, workspace));
    run.update(run.task, { didVerifyFailBefore: result && result.exitCode !== 0 });
  } catch (error) {
    if (getErrorCode(error) !== 'verify_not_run') throw error;
  }
}

/** Gives a top-level task without a `verify` command the configured one, if its caller may run commands. */
export async function applyConfiguredVerifyCommand(run: TaskRun): Promise<void> {
  const { task, host, signal } = run;
  if (task.verify !== undefined || run.parent || task.caller.readOnly || !allowsAnyCommand(task.caller.tools)) return;
  const { project } = host;
  const consent = new RepositoryConsent(project, createCheckHost(run));
  const userCommand = host.getSettings().verifyCommand;
  const verify = await findVerifyCommand({ project, root: task.workingDirectory, userCommand, consent, signal });
  if (verify) run.update(task, { verify });
}

const createCheckHost = (run: TaskRun): AgentHost => ({
  approve: createForwardingApprovalHandler(run, run.task, 'verify'),
  emit: () => {},
});

/** Each model starts from the result on which the command gave `firstResult`. */
function repairResult(run: TaskRun, workspace: ResultWorkspace, firstResult: CheckResult): Promise<void> {
  const { task, signal } = run;
  const author = findRepairAgent(run);
  const instructions = buildRepairInstructions(task);
  return runWithEscalation(run, task, async (escalation, canEscalate) => {
    const agent = { ...author, model: escalation?.model ?? author.model };
    const repair = await workspace.startRepair();
    let repairCount = 0;
    try {
      await withAgentConversation(
        { environment: createTaskEnvironment(run, task), role: 'repair', agent, workspace, signal, instructions },
        (sendMessage) =>
          verifyWithRepairs({
            failedBefore: task.didVerifyFailBefore,
            check: async () =>
              repairCount === 0 ? firstResult : runVerifyCommand(run, firstResult.command, workspace),
            async repair(feedback) {
              const message =
                repairCount++ === 0 ? buildRepairMessage(task, feedback, escalation?.failureSummary) : feedback;
              await repair.recordChanges(() => sendMessage(message));
            },
          }),
      );
    } catch (error) {
      await repair.abandon(canEscalate(error));
      throw error;
    }
    await repair.merge();
  });
}

/** Returns the last agent that worked on the task and may change files, or else the default agent. */
function findRepairAgent({ task, agentPool, catalog }: TaskRun): Pick<SwarmAgent, 'type' | 'name' | 'model'> {
  const writers = agentPool.listAgents().filter(({ type }) => !isReadOnlyAgentType(catalog, type));
  const authors = task.subtasks.flatMap(({ assignee }) => writers.find(({ id }) => id === assignee?.id) ?? []);
  return authors.at(-1) ?? { type: DEFAULT_AGENT, name: DEFAULT_AGENT };
}

async function runVerifyCommand(run: TaskRun, command: string, workspace: Workspace): Promise<CheckResult> {
  const { project, getSettings } = run.host;
  const { root, readableDirectories, changeRecorder } = workspace;
  run.updateProgress(run.task, { step: 'Verifying' });
  const host = createCheckHost(run);
  const sessionSettings = new SessionSettings({
    project,
    roots: [root],
    originalRoot: (run.parent?.run ?? run).task.workingDirectory,
    getSettings,
    extraRules: run.task.caller.permissionRules,
    consent: getSettingsConsent(run),
  });
  await sessionSettings.refresh(run.signal);
  return runCheck(
    {
      project,
      roots: [root],
      isWorker: true,
      readableDirectories,
      host,
      sessionSettings,
      getSettings,
      getPermissionMode: () => run.getPermissionMode(),
      getChangeRecorder: changeRecorder && (async () => changeRecorder),
    },
    command,
    { signal: run.signal },
  );
}
