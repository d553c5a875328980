// The questions and plans of one conversation that wait for the user, and what each answer does.
import { DEFAULT_AGENT } from '../../agent/definitions/agent-definition.ts';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import type { PlanDecision, PlanRequest, QuestionAnswers, QuestionHandler, UserInput } from '../../agent/host.ts';
import type { PermissionMode } from '../../config/settings.ts';
import type { ExecutionMode, PlanAnswer, PlanPrompt, QuestionPrompt } from '../../webview/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getWorkspaceRoots } from '../common/workspace-folders.ts';
import type { Proposal } from './proposal-tracker.ts';
import type { ChatTranscript } from './transcript.ts';

/** The part of `ChatSession` that prompts use. */
interface PromptSession {
  readonly transcript: ChatTranscript;
  readonly model: string | undefined;
  /** The mode to return to after plan mode. */
  readonly executionMode: ExecutionMode;
  mode: PermissionMode;
  agent: string;
  changeModel(model: string): void;
  send(input: UserInput): Promise<unknown>;
  publishState(): void;
}

type PendingPrompt =
  | { prompt: QuestionPrompt; resolve(answers: QuestionAnswers | undefined): void }
  | { prompt: PlanPrompt; resolve(decision: PlanDecision | undefined): void };

/** Ids are unique in the window, so a late answer cannot reach another prompt. */
let lastId = 0;

/** The agent opens one prompt at a time. */
export class UserPrompts {
  readonly #session: PromptSession;
  readonly #context: WindowContext;
  #pending: PendingPrompt | undefined;
  #offerController: AbortController | undefined;

  constructor(session: PromptSession, context: WindowContext) {
    this.#session = session;
    this.#context = context;
  }

  get current(): QuestionPrompt | PlanPrompt | null {
    return this.#pending?.prompt ?? null;
  }

  readonly askQuestions: QuestionHandler = (request, signal) => {
    const prompt: QuestionPrompt = { ...request, kind: 'questions', id: ++lastId };
    return this.#waitForAnswer<QuestionAnswers>(prompt, signal, request.callId);
  };

  readonly reviewPlan = async ({ plan, callId }: PlanRequest, signal: AbortSignal): Promise<PlanDecision> => {
    const prompt = await this.#createPlanPrompt({ plan, isAnswer: false });
    return (await this.#waitForAnswer<PlanDecision>(prompt, signal, callId)) ?? { isApproved: false };
  };

  /** Offers to carry out `proposal` in a new turn, for a model that ended its turn without an approved plan. */
  async offerPlan(proposal: Proposal): Promise<void> {
    this.withdrawOffer();
    this.#offerController = new AbortController();
    const { signal } = this.#offerController;
    const session = this.#session;
    const decision = await this.#waitForAnswer<PlanDecision>(await this.#createPlanPrompt(proposal), signal);
    if (!decision?.isApproved) return void (decision?.feedback && (await session.send({ text: decision.feedback })));
    const agent = loadDefinitionCatalog(getWorkspaceRoots()).agents.find(({ name }) => name === session.agent);
    if (agent?.readOnly || agent?.permissionMode === 'plan') session.agent = DEFAULT_AGENT;
    session.mode = decision.mode;
    if (decision.model) session.changeModel(decision.model);
    const isEdited = decision.plan?.trim() !== proposal.plan.trim();
    await session.send({
      text: isEdited ? `Carry out this version of the plan:\n\n${decision.plan}` : 'Carry out the plan.',
    });
  }

  withdrawOffer(): void {
    this.#offerController?.abort();
  }

  /** A message that the user sends in place of a decision is feedback on the plan. */
  handleUserMessage(): void {
    this.withdrawOffer();
    const pending = this.#pending;
    if (pending && isPlan(pending)) pending.resolve({ isApproved: false, feedback: 'See their next message.' });
  }

  /** Does nothing if `id` is not pending. */
  answerQuestions(id: number, answers: QuestionAnswers | undefined): void {
    const pending = this.#pending;
    if (pending?.prompt.id === id && !isPlan(pending)) pending.resolve(answers);
  }

  /** Does nothing if `id` is not pending. The plan stays pending if the user cancels the choice of a model. */
  async answerPlan(id: number, answer: PlanAnswer): Promise<void> {
    const pending = this.#pending;
    if (pending?.prompt.id !== id || !isPlan(pending)) return;
    if (!answer.isApproved) return pending.resolve(answer);
    const otherModel = answer.model === 'other' ? await this.#context.promptForModel('Carry out the plan') : undefined;
    if (answer.model === 'other' && !otherModel) return;
    pending.resolve({ ...answer, model: answer.model === 'cheaper' ? pending.prompt.cheaperModel?.model : otherModel });
  }

  async #createPlanPrompt(proposal: Proposal): Promise<PlanPrompt> {
    const { findCheaperModel } = await import('../../proxy/cheaper-model.ts');
    const { model, executionMode: mode } = this.#session;
    const cheaperModel = model ? findCheaperModel(model, readEditorSettings()) : null;
    return { ...proposal, kind: 'plan', id: ++lastId, mode, cheaperModel };
  }

  /** Returns undefined if `signal` aborts first. */
  async #waitForAnswer<Answer>(
    prompt: PendingPrompt['prompt'],
    signal: AbortSignal,
    callId = '',
  ): Promise<Answer | undefined> {
    if (signal.aborted) return undefined;
    const { promise, resolve } = Promise.withResolvers<Answer | undefined>();
    const dismissPrompt = (): void => resolve(undefined);
    const pending = { prompt, resolve } as PendingPrompt;
    signal.addEventListener('abort', dismissPrompt);
    this.#pending = pending;
    this.#session.transcript.setToolStatus(callId, 'waiting');
    this.#session.publishState();
    const answer = await promise;
    signal.removeEventListener('abort', dismissPrompt);
    if (this.#pending === pending) this.#pending = undefined;
    this.#session.transcript.setToolStatus(callId, 'running');
    this.#session.publishState();
    return answer;
  }
}

const isPlan = (pending: PendingPrompt): pending is Extract<PendingPrompt, { prompt: PlanPrompt }> =>
  pending.prompt.kind === 'plan';
