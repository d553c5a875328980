// Connects agent conversations to a running task: it records their progress, cost and denied requests on the task or
// subtask, and forwards their approval requests to the task's caller.

import { isApproval } from '../agent/approval-decision.ts';
import type { AgentEvent, AgentHost, ApprovalHandler, ApprovalRequest, RunResult } from '../agent/host.ts';
import { RepositoryConsent } from '../agent/permissions/repository-consent.ts';
import { stripServerPrefix } from '../agent/tools/tool-metadata.ts';
import { truncateLine } from '../util/text.ts';
import { type ConversationEnvironment, type ConversationIdentity, ROLES } from './agent-conversation.ts';
import { isSubtask, type Subtask, type SwarmTask } from './state/task.ts';
import type { TaskRun } from './task-run.ts';

const MAX_RECORDED_DENIALS = 10;

/** Returns the environment of the conversations that work on `target` in this process. */
export function createTaskEnvironment(run: TaskRun, target: SwarmTask | Subtask): ConversationEnvironment {
  const { task, parent } = run;
  const { project, getSettings, getProxy, getMcpClient } = run.host;
  const worker = { taskId: task.id, subtaskId: isSubtask(target) ? target.id : '', depth: parent ? 2 : 1 };
  return {
    project,
    getSettings,
    getProxy,
    getMcpClient,
    caller: { ...task.caller, worker },
    settingsConsent: getSettingsConsent(run),
    definitionsDirectory: (parent?.run ?? run).task.workingDirectory,
    createHost: (identity) => createProgressHost(run, target, identity),
    raiseCostCap: (reachedCapUsd, detail, signal) => run.budget.requestIncrease(reachedCapUsd, detail, signal),
  };
}

/**
 * Forwards approval requests to the task's caller, with `requesterName` before each title. Denials are recorded on
 * `target`, because its result may be incomplete without the denied action.
 */
export function createForwardingApprovalHandler(
  run: TaskRun,
  target: SwarmTask | Subtask,
  requesterName: string,
): ApprovalHandler {
  return async (request, signal) => {
    const { step } = target;
    run.updateProgress(target, { step: 'Waiting for approval' });
    const title = `${requesterName}: ${request.title}`;
    const requiresUser = request.requiresUser || (await canChangeUserCheckout(run, request)) || undefined;
    const swarmSource = run.getApprovalSource(target);
    const decision = await run.approve({ ...request, title, requiresUser, swarmSource, callId: undefined }, signal);
    if (!isApproval(decision) && !signal.aborted) {
      const denials = [...(target.deniedRequests ?? []), truncateLine(`${request.title} ${request.detail}`, 200)];
      run.updateProgress(target, { step, deniedRequests: denials.slice(0, MAX_RECORDED_DENIALS) });
    } else {
      run.updateProgress(target, { step });
    }
    return decision;
  };
}

const settingsConsentByRun = new WeakMap<TaskRun, RepositoryConsent>();

/** The workers of a task and of its child tasks share one decision about the repository's Claude Code settings. */
export function getSettingsConsent(run: TaskRun): RepositoryConsent {
  const rootRun = run.parent?.run ?? run;
  const approve = createForwardingApprovalHandler(rootRun, rootRun.task, 'swarm');
  const consent =
    settingsConsentByRun.get(rootRun) ?? new RepositoryConsent(run.host.project, { approve, emit: () => {} });
  settingsConsentByRun.set(rootRun, consent);
  return consent;
}

/** Without a sandbox nothing stops a command that names the user's checkout, so `--yes` must not approve it. */
async function canChangeUserCheckout({ task, host }: TaskRun, { kind, detail }: ApprovalRequest): Promise<boolean> {
  const { root, checkout, dataDirectory } = host.project;
  const command = detail.replaceAll(dataDirectory, '');
  if (kind !== 'command' || !task.checkout || !(command.includes(root) || command.includes(checkout))) return false;
  const { probeSandbox } = await import('../agent/shell/sandbox-probe.ts');
  return !(await probeSandbox()).available;
}

/** Returns the host that records one conversation, of this process or of a remote worker, on `target`. */
export function createProgressHost(
  run: TaskRun,
  target: SwarmTask | Subtask,
  { conversationId, role, agentName }: ConversationIdentity,
): AgentHost {
  const { defaultStep, title } = ROLES[role];
  let recordedCostUsd = 0;
  // Events carry a cumulative cost, so only the increase is added.
  const recordCost = (totalCostUsd: number | null): void => {
    run.addCost(target, totalCostUsd === null ? null : Math.max(0, totalCostUsd - recordedCostUsd));
    recordedCostUsd = Math.max(recordedCostUsd, totalCostUsd ?? 0);
  };
  const recordOutcome = ({ costUsd, deniedCalls = [] }: RunResult): void => {
    recordCost(costUsd);
    if (deniedCalls.length > 0)
      run.updateProgress(target, { deniedCalls: [...(target.deniedCalls ?? []), ...deniedCalls] });
  };
  const recordTranscript = (): void => {
    if (target.transcripts.some((transcript) => transcript.conversationId === conversationId)) return;
    const transcript = { title: `${title} by ${agentName}`, conversationId };
    run.updateProgress(target, { transcripts: [...target.transcripts, transcript] });
  };
  const recordModel = (model: string): void => {
    if (role !== 'review' && role !== 'merge' && target.model !== model) run.updateProgress(target, { model });
  };
  const setStep = (step: string): void => {
    if (step !== target.step) run.updateProgress(target, { step });
  };
  const setStepDetail = (detail: string): void =>
    setStep(truncateLine(role === 'work' ? detail : `${defaultStep}: ${detail}`, 120));
  const handleEvent = (event: AgentEvent): void => {
    if (event.type === 'user') recordTranscript();
    if (event.type === 'user' || event.type === 'tool_end') setStep(defaultStep);
    else if (event.type === 'tool_start') setStepDetail(`${stripServerPrefix(event.name)} ${event.summary}`);
    else if (event.type === 'notice') setStepDetail(event.text);
    else if (event.type === 'done') recordOutcome(event.outcome);
    else if (event.type === 'usage') {
      recordModel(event.model);
      recordCost(event.costUsd);
    }
  };
  const requesterName = isSubtask(target) ? `${agentName}, on ${truncateLine(target.id, 40)}` : agentName;
  return { emit: handleEvent, approve: createForwardingApprovalHandler(run, target, requesterName) };
}
