// Runs one claimed attempt on a remote worker, with the stricter of the worker's permissions and the caller's.
import path from 'node:path';
import { createDenial, DENIAL } from '../../agent/approval-decision.ts';
import { deleteConversation } from '../../agent/conversation-store.ts';
import type { AgentHost } from '../../agent/host.ts';
import { TurnInterruption } from '../../agent/interruption.ts';
import { getStrictestMode } from '../../agent/permissions/permission-policy.ts';
import type { RuleLimits } from '../../agent/permissions/permission-rules.ts';
import { RepositoryConsent } from '../../agent/permissions/repository-consent.ts';
import { SessionSettings } from '../../agent/settings/session-settings.ts';
import { BUILT_IN_TOOLS } from '../../agent/tools/tool-metadata.ts';
import type { PermissionMode, Settings } from '../../config/settings.ts';
import type { ProxyEndpoint } from '../../proxy-client/protocol.ts';
import type { Ledger } from '../../usage/ledger.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import type { ConversationAgent, ConversationEnvironment, ConversationIdentity } from '../agent-conversation.ts';
import { runAttempt, type SubtaskResult, toFailedResult } from '../subtask-executor.ts';
import { AttemptBudget } from './attempt-budget.ts';
import { AttemptWorktree } from './attempt-worktree.ts';
import { assertCommitSize, createBundle, MAX_BUNDLE_BYTES } from './bundles.ts';
import { retryWhileUnreachable } from './database.ts';
import { LeadChannel } from './lead-channel.ts';
import { fromPortableRules, intersectSandboxSettings, toPortableRules } from './portable-rules.ts';
import {
  jobSchema,
  parseRemoteJson,
  permissionModeSchema,
  type RemoteConversation,
  type RemoteJob,
  type ResultMessage,
  transcriptEventSchema,
} from './protocol.ts';
import type { AttemptQueue, HeldAttempt } from './queue.ts';
import { createFindingsClient } from './shared-findings.ts';
import type { WorkerClone } from './worker-clone.ts';

/** What the worker's own user has configured. */
export interface WorkerConfiguration {
  settings: Settings;
  /** The model name for an agent that names none. */
  model: string;
  getProxy(): Promise<ProxyEndpoint>;
  /** Runs in each worktree before its agent starts. */
  setupCommand: string | undefined;
  /** Without a sandbox, agents get no Bash tool. */
  hasSandbox: boolean;
  /** The API keys and other strings that must not enter the database. */
  secrets: string[];
  /** Receives a line for each attempt that starts or ends, and for each change of the connection. */
  printStatus(line: string): void;
}

export interface WorkerServices extends WorkerConfiguration {
  queue: AttemptQueue;
  clone: WorkerClone;
  ledger: Ledger;
  /** Called if the provider rejects the key of the worker's own model, so that every later attempt would fail too. */
  onKeyRejected(error: RoundhouseError): void;
}

const namesModel = (agent: ConversationAgent | undefined): boolean =>
  Boolean(agent?.model || agent?.definition?.model || agent?.definition?.provider);

export class WorkerAttempt {
  /** Set by the worker once `run` has settled. */
  hasEnded = false;
  readonly #id: string;
  readonly #taskKey: string;
  readonly #services: WorkerServices;
  readonly #channel: LeadChannel;
  readonly #budget: AttemptBudget;
  /** Stops the agent. The attempt still reports its charges and partial changes. */
  readonly #stopController = new AbortController();
  /** Stops those reports too. */
  readonly #abandonController = new AbortController();
  readonly #conversationIds: string[] = [];
  #wasStopped = false;
  #callerMode: PermissionMode = 'plan';

  constructor({ id, taskKey, capUsd }: HeldAttempt, services: WorkerServices) {
    const { queue, ledger, secrets, settings } = services;
    this.#id = id;
    this.#taskKey = taskKey;
    this.#services = services;
    const onError = (error: unknown): void => this.#fail(error);
    const channel = new LeadChannel({ queue, attemptId: id, secrets, signal: this.#abandonController.signal, onError });
    this.#channel = channel;
    const maxCapUsd = settings.maxCostPerRun;
    this.#budget = new AttemptBudget({ ledger, channel, attemptId: id, sliceUsd: capUsd, maxCapUsd });
  }

  /** Applies the attempt's current row. */
  update({ isCancelled, permissionMode, responses }: HeldAttempt): void {
    this.#callerMode = permissionModeSchema.safeParse(permissionMode).data ?? 'plan';
    this.#channel.receiveResponses(responses);
    if (isCancelled) this.stop('The subtask was cancelled.');
  }

  /** Ends the attempt early, in a way that lets the lead retry it. */
  stop(reason: string): void {
    this.#wasStopped ||= !this.#stopController.signal.aborted;
    this.#stopController.abort(new TurnInterruption('interrupted', reason));
  }

  /** Like `stop`, for an attempt whose messages the database no longer accepts. */
  abandon(reason: string): void {
    this.stop(reason);
    this.#abandonController.abort();
  }

  /** Resolves once the result is stored, or the attempt is abandoned. `onAgentEnd` may be called before that. */
  async run(jobText: string, onAgentEnd: () => void): Promise<void> {
    const { clone, printStatus } = this.#services;
    let label = `attempt ${this.#id}`;
    let worktree: AttemptWorktree | undefined;
    let outcome: Pick<ResultMessage, 'result' | 'changes'>;
    try {
      const job = parseRemoteJson(jobSchema, jobText, 'job');
      label = `${job.taskId}/${job.spec.subtask.id}`;
      printStatus(`[${label}] Started`);
      const { attemptWorktree, hasSameDefinitions } = await this.#openWorktree(job);
      worktree = attemptWorktree;
      const agentResult = await this.#runJob(job, worktree, hasSameDefinitions);
      this.#checkKeyRejection(job, agentResult);
      onAgentEnd();
      outcome = await this.#publishChanges(worktree, agentResult);
    } catch (error) {
      outcome = { result: toFailedResult(this.#stopController.signal.reason ?? error) };
    }
    const { result } = outcome;
    try {
      await this.#budget.close();
    } finally {
      const wasStopped = this.#wasStopped && result.status === 'failed';
      await Promise.all([
        this.#channel.sendResult({ type: 'result', ...outcome, wasStopped }),
        worktree?.checkout.remove(),
      ]);
    }
    // The lead stores the transcripts, and no task on this machine refers to these copies.
    for (const id of this.#conversationIds) deleteConversation(clone.project, id);
    printStatus(`[${label}] ${result.status === 'completed' ? 'Completed' : `Did not complete: ${result.message}`}`);
  }

  /** Returns the subtask to its lead if the worker's key is at fault. A model that the job names cannot stop a worker. */
  #checkKeyRejection({ spec }: RemoteJob, result: SubtaskResult): void {
    if (result.status !== 'failed' || result.code !== 'authentication_error') return;
    if (namesModel(spec.agent) || namesModel(spec.reviewer)) return;
    this.stop(result.message);
    this.#services.onKeyRejected(new RoundhouseError(result.code, result.message));
  }

  #fail(error: unknown): void {
    this.#stopController.abort(new TurnInterruption(getErrorCode(error) ?? 'failed', getErrorMessage(error)));
  }

  async #openWorktree(job: RemoteJob): Promise<{ attemptWorktree: AttemptWorktree; hasSameDefinitions: boolean }> {
    const { queue, clone } = this.#services;
    const { signal } = this.#stopController;
    const start = await clone.prepareStartPoint(job, {
      readBundle: (commit) =>
        retryWhileUnreachable(() => queue.readBundle(this.#taskKey, commit, MAX_BUNDLE_BYTES), signal),
      requestBundle: async (knownCommits) =>
        (await this.#channel.sendRequest({ type: 'source', knownCommits }, signal)).commit,
    });
    await clone.assertWorkingDirectory(job, start);
    signal.throwIfAborted();
    const checkout = clone.createCheckout(job, start, this.#id.slice(0, 8), signal);
    const attemptWorktree = new AttemptWorktree(clone.project, checkout, start.commit);
    return { attemptWorktree, hasSameDefinitions: start.hasSameDefinitions };
  }

  async #runJob(job: RemoteJob, worktree: AttemptWorktree, hasSameDefinitions: boolean): Promise<SubtaskResult> {
    const { settings, setupCommand } = this.#services;
    const { signal } = this.#stopController;
    if (this.#budget.capUsd === 0) await this.#budget.raiseCap(0, signal);
    if (setupCommand) {
      this.#channel.sendMessage({ type: 'step', step: 'Running the set-up command' });
      await worktree.runSetupCommand(setupCommand, settings, signal);
    }
    // Reading the definitions from the clone lets the first request overlap the checkout.
    if (!hasSameDefinitions) await worktree.checkout.prepareForCommands();
    const definitionsCheckout = hasSameDefinitions
      ? this.#services.clone.project.checkout
      : worktree.checkout.directory;
    const environment = this.#createEnvironment(job, worktree, definitionsCheckout);
    return runAttempt(job.spec, { environment, workspace: worktree, signal });
  }

  /** Stores the bundle of the worktree's changes. An attempt whose changes cannot all be transferred fails. */
  async #publishChanges(
    worktree: AttemptWorktree,
    agentResult: SubtaskResult,
  ): Promise<Pick<ResultMessage, 'result' | 'changes'>> {
    const { queue, clone, secrets } = this.#services;
    const { startCommit } = worktree;
    const { commit, error } = await worktree.commitChanges();
    const result = error && agentResult.status === 'completed' ? toFailedResult(error) : agentResult;
    if (!commit) return { result };
    // Without a full checkout, no command has run, and the changes are only text that the model wrote.
    if (worktree.checkout.changeScope.needsFullScan)
      await assertCommitSize(clone.project.checkout, commit, startCommit);
    const bundle = await createBundle(clone.project.checkout, commit, startCommit);
    await worktree.assertTransferable(commit, secrets);
    await retryWhileUnreachable(() => queue.saveBundle(this.#taskKey, commit, bundle), this.#abandonController.signal);
    return { result, changes: { startCommit, commit } };
  }

  #createEnvironment(job: RemoteJob, worktree: AttemptWorktree, definitionsCheckout: string): ConversationEnvironment {
    const { settings, model, getProxy, clone } = this.#services;
    const { project } = clone;
    const budget = this.#budget;
    const sandboxSettings = intersectSandboxSettings(settings, job.sandboxSettings);
    const findingsClient = createFindingsClient(job.memoryTools, this.#channel, this.#stopController.signal);
    // Hooks run outside the sandbox, so only the worker's own user can approve those of a repository.
    const consent = new RepositoryConsent(project, { approve: async () => DENIAL, emit: () => {} });
    return {
      project,
      getProxy,
      getMcpClient: job.memoryTools.length > 0 ? async () => findingsClient : undefined,
      getSettings: () => ({
        ...settings,
        ...sandboxSettings,
        permissionMode: getStrictestMode(settings.permissionMode, this.#callerMode),
      }),
      caller: {
        ...job.caller,
        runId: this.#id,
        // A reviewer starts with the slice as it is by then.
        get maxCostUsd() {
          return budget.capUsd;
        },
        permissionMode: 'default',
        model,
        worker: { taskId: job.taskId, subtaskId: job.spec.subtask.id, depth: 1 },
      },
      definitionsDirectory: path.join(definitionsCheckout, job.workingDirectory),
      settingsConsent: consent,
      ruleLimits: this.#createRuleLimits(job, definitionsCheckout, consent),
      createHost: (identity) => this.#createHost(identity),
      remoteLimits: { worktree: worktree.checkout.directory, settings },
      isCapSlice: true,
      raiseCostCap: (reachedCapUsd, _detail, signal) =>
        budget.raiseCap(reachedCapUsd, signal).catch((error) => {
          this.#fail(error);
          return reachedCapUsd;
        }),
    };
  }

  #createRuleLimits(job: RemoteJob, definitionsCheckout: string, consent: RepositoryConsent): RuleLimits {
    const { settings, hasSandbox, clone } = this.#services;
    const { project } = clone;
    const restrictions = [...job.rules.restrictions];
    if (definitionsCheckout !== project.checkout) {
      // The clone's settings files still restrict an agent that reads its definitions from the worktree.
      const { rules } = new SessionSettings({
        project,
        roots: [project.checkout],
        getSettings: () => settings,
        consent,
      });
      restrictions.push(...toPortableRules(rules?.sources ?? [], project.checkout, "the worker's").restrictions);
    }
    if (!hasSandbox) {
      const label = 'a worker without a sandbox';
      restrictions.push({ label, deny: [BUILT_IN_TOOLS.bash.name], ask: [], workingDirectories: [] });
    }
    return fromPortableRules({ ...job.rules, restrictions }, definitionsCheckout);
  }

  #createHost({ conversationId, role, agentName }: ConversationIdentity): AgentHost {
    const index = this.#conversationIds.push(conversationId) - 1;
    const conversation: RemoteConversation = { index, role: role === 'review' ? role : 'work', agentName };
    return {
      emit: (agentEvent) => {
        if (agentEvent.type === 'usage') this.#budget.reportCharges();
        const event = transcriptEventSchema.safeParse(agentEvent).data;
        if (event) this.#channel.sendMessage({ type: 'event', conversation, event });
      },
      approve: async ({ kind, title, detail, reason, requiresUser }, signal) => {
        if (kind === 'repository' || kind === 'spend') {
          return createDenial("Only the user of this worker's machine could approve it.");
        }
        const request = { kind, title, detail, reason, requiresUser };
        const response = await this.#channel.sendRequest({ type: 'approval', conversation, request }, signal);
        return response.isApproved ? 'once' : createDenial(response.reason ?? '');
      },
    };
  }
}
