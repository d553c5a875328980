// The lead's view of one attempt on a remote worker: it applies the worker's messages and answers its requests.
import { isApproval } from '../../agent/approval-decision.ts';
import { ConversationJournal } from '../../agent/conversation-journal.ts';
import { getConversationPath } from '../../agent/conversation-store.ts';
import type { AgentEvent, AgentHost } from '../../agent/host.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { truncateLine } from '../../util/text.ts';
import type { RemoteAttemptState } from '../state/task.ts';
import type { SubtaskAssignment } from '../subtask-executor.ts';
import { createProgressHost } from '../task-environment.ts';
import type { BudgetSlices } from './budget-slices.ts';
import type { CodeTransfer } from './code-transfer.ts';
import { retryWhileUnreachable } from './database.ts';
import {
  isRequest,
  type LeadResponse,
  parseRemoteJson,
  type RemoteConversation,
  type ResultMessage,
  type TranscriptEvent,
  type WorkerMessage,
  type WorkerRequest,
  workerMessageSchema,
} from './protocol.ts';
import { type AttemptProgress, type AttemptQueue, MESSAGE_BATCH_SIZE, type StoredMessage } from './queue.ts';
import { callFindingsTool } from './shared-findings.ts';

/** `lost`: its worker went offline. `withdrawn`: no worker ever claimed it. */
export type AttemptOutcome = ResultMessage | { type: 'lost' } | { type: 'withdrawn' };

export interface LeadServices {
  queue: AttemptQueue;
  budget: BudgetSlices;
  transfer: CodeTransfer;
}

/** The lead's copy of one of the worker's conversations. */
interface Transcript {
  id: string;
  host: AgentHost;
  journal: ConversationJournal;
}

const parseMessage = ({ body }: StoredMessage): WorkerMessage =>
  parseRemoteJson(workerMessageSchema, body, 'message from a worker');

const toAgentEvent = (event: TranscriptEvent, conversationId: string): AgentEvent =>
  event.type === 'done' ? { ...event, outcome: { ...event.outcome, conversationId } } : event;

/** A subtask's cost is the sum of its charges, so the events must not add theirs. */
function omitCost(event: AgentEvent): AgentEvent {
  if (event.type === 'usage') return { ...event, costUsd: 0 };
  return event.type === 'done' ? { ...event, outcome: { ...event.outcome, costUsd: 0 } } : event;
}

export class RemoteAttempt {
  readonly state: RemoteAttemptState;
  readonly #assignment: SubtaskAssignment;
  readonly #services: LeadServices;
  readonly #outcome = Promise.withResolvers<AttemptOutcome>();
  readonly #closeController = new AbortController();
  readonly #conversations = new Map<number, Transcript>();
  #isClaimed = false;

  constructor(state: RemoteAttemptState, assignment: SubtaskAssignment, services: LeadServices) {
    this.state = state;
    this.#assignment = assignment;
    this.#services = services;
    // A failure after the attempt has been abandoned must not count as an unhandled rejection.
    this.outcome.catch(() => {});
  }

  /** Rejects if the worker sends an invalid message, or one cannot be applied. */
  get outcome(): Promise<AttemptOutcome> {
    return this.#outcome.promise;
  }

  /** Answers the requests that an earlier process received and left without a response. */
  async answerOpenRequests(): Promise<void> {
    const { id, messageCount } = this.state;
    const listRequests = (): Promise<StoredMessage[]> => this.#services.queue.listOpenRequests(id, messageCount);
    for (const stored of await retryWhileUnreachable(listRequests, this.#assignment.signal)) {
      this.#applyMessage(parseMessage(stored), stored.sequence);
    }
  }

  /** `progress` is undefined if the database no longer has the attempt. */
  applyProgress(progress: AttemptProgress | undefined): void {
    try {
      const outcome = progress ? this.#applyMessages(progress) : this.#getOutcomeWithoutResult();
      if (outcome) this.#outcome.resolve(outcome);
    } catch (error) {
      this.fail(error);
    }
  }

  fail(error: unknown): void {
    this.#outcome.reject(error);
  }

  /** Withdraws the attempt's open approval requests. */
  close(): void {
    this.#closeController.abort();
    for (const { journal } of this.#conversations.values()) journal.close();
  }

  #getOutcomeWithoutResult(): AttemptOutcome {
    return { type: this.#isClaimed || this.state.messageCount > 0 ? 'lost' : 'withdrawn' };
  }

  #applyMessages({ state, workerName, messages }: AttemptProgress): AttemptOutcome | undefined {
    const { run, subtask } = this.#assignment;
    if (workerName !== null && !this.#isClaimed) {
      this.#isClaimed = true;
      this.#services.budget.markClaimed(this.state.id);
      subtask.workerName = truncateLine(workerName, 100);
      run.updateProgress(subtask, { step: `Running on ${subtask.workerName}` });
    }
    for (const stored of messages) {
      const message = parseMessage(stored);
      // The result is not counted, so that a restarted lead reads it again.
      if (message.type === 'result') return message;
      // Every later save of the subtask includes the count.
      this.state.messageCount = stored.sequence;
      this.#applyMessage(message, stored.sequence);
    }
    if (messages.length > 0) run.updateProgress(subtask, {});
    const hasEnded = (state === 'lost' || state === 'finished') && messages.length < MESSAGE_BATCH_SIZE;
    return hasEnded ? this.#getOutcomeWithoutResult() : undefined;
  }

  #applyMessage(message: WorkerMessage, sequence: number): void {
    const { run, subtask } = this.#assignment;
    if (isRequest(message)) {
      this.#answerRequest(message, sequence).catch(this.#outcome.reject);
    } else if (message.type === 'step') {
      run.updateProgress(subtask, { step: truncateLine(message.step, 120) });
    } else if (message.type === 'charge') {
      this.#services.budget.recordCharge(this.state.id, message.charge);
      run.addCost(subtask, message.charge.costUsd);
    } else if (message.type === 'event') {
      const { id, host, journal } = this.#getConversation(message.conversation);
      const event = toAgentEvent(message.event, id);
      journal.recordEvent(event);
      host.emit(omitCost(event));
    }
  }

  async #answerRequest(request: WorkerRequest, sequence: number): Promise<void> {
    const signal = AbortSignal.any([this.#closeController.signal, this.#assignment.signal]);
    const response = await this.#createResponse(request, signal).catch((error) => ({
      error: { code: getErrorCode(error), message: getErrorMessage(error) },
    }));
    // An abort is no answer: the request stays open for the process that resumes the task.
    if (signal.aborted) return;
    const saveResponse = (): Promise<void> =>
      this.#services.queue.saveResponse(this.state.id, sequence, JSON.stringify(response));
    await retryWhileUnreachable(saveResponse, signal);
  }

  async #createResponse(request: WorkerRequest, signal: AbortSignal): Promise<LeadResponse> {
    const { run, subtask } = this.#assignment;
    const { budget, transfer } = this.#services;
    if (request.type === 'source') {
      return { commit: await transfer.publishSourceFor(this.state.startCommit, request.knownCommits) };
    }
    if (request.type === 'memory') return callFindingsTool(this.#assignment, request, signal);
    if (request.type === 'budget') {
      await budget.enlarge(this.state.id, request, signal);
      run.update(subtask, { remoteAttempt: this.state });
      return { capUsd: this.state.capUsd };
    }
    const decision = await this.#getConversation(request.conversation).host.approve(request.request, signal);
    return isApproval(decision) ? { isApproved: true } : { isApproved: false, reason: decision.reason };
  }

  #getConversation({ index, role, agentName }: RemoteConversation): Transcript {
    const existing = this.#conversations.get(index);
    if (existing) return existing;
    const { run, subtask } = this.#assignment;
    const { project } = run.host;
    const id = `${this.state.id}-${index}`;
    const journal = new ConversationJournal(project, getConversationPath(project, id, true));
    journal.open({ title: truncateLine(subtask.task, 80), agent: truncateLine(agentName, 80) });
    const identity = { conversationId: id, role, agentName: `${agentName} at ${subtask.workerName}` };
    const conversation = { id, journal, host: createProgressHost(run, subtask, identity) };
    this.#conversations.set(index, conversation);
    return conversation;
  }
}
