// Takes a turn's task to a verified result: an optional plan, then one attempt per model until one succeeds.
import { assertModelRefs, listProviders } from '../config/providers.ts';
import type { RunSpend } from '../proxy-client/protocol.ts';
import { createEmptyUsage, subtractUsage } from '../proxy-client/tokens.ts';
import { formatUsd, roundUsd } from '../usage/format.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { formatFileList, truncateLine } from '../util/text.ts';
import type { AgentRun } from './agent-run.ts';
import { announcesNextStep, createCompletionGuard } from './completion-guard.ts';
import { formatAttemptSummary, isEscalationCode } from './escalation.ts';
import type { Attempt, RunResult, Todo } from './host.ts';
import { wrapInTag } from './markers.ts';
import { type ContentBlock, createReminderBlock, createTextBlock, type Message } from './messages.ts';
import type { AgentSession } from './session.ts';
import { TurnVerifier } from './turn-verifier.ts';

const MAX_REASON_LENGTH = 200;

/** The operations of a turn that the supervisor drives. */
export interface SupervisedTurn {
  /** The blocks of the turn's user messages that have entered the history. */
  readonly requestBlocks: ContentBlock[];
  readonly hasQueuedMessages: boolean;
  takePendingInput(): Promise<ContentBlock[]>;
  getPinnedText(): string;
  /** Runs the agent until it has answered every queued message, and returns its answer. */
  runUntilAnswer(): Promise<string>;
  /** Ends the swarm tasks that the agent started. */
  cancelSwarmTasks(): Promise<void>;
}

type TurnReport = Pick<RunResult, 'model' | 'verification' | 'attempts'>;

export class TurnSupervisor {
  readonly verifier: TurnVerifier;
  /** The plan and the summaries of failed attempts. Later attempts receive them, and compaction keeps them. */
  readonly handoffTexts: string[] = [];
  readonly #session: AgentSession;
  readonly #run: AgentRun;
  /** The history and to-do list before this turn, to which an escalation returns. */
  readonly #initialState: { messages: Message[]; todos: Todo[] };
  readonly #restoreWorkingDirectory: () => void;
  readonly #endedAttempts: (Attempt & RunSpend)[] = [];
  #escalationModels: string[] = [];
  #spendAtAttemptStart: RunSpend = { costUsd: 0, usage: createEmptyUsage() };
  #lastAnswer = '';

  constructor(session: AgentSession, run: AgentRun) {
    this.#session = session;
    this.#run = run;
    this.verifier = new TurnVerifier(session, run.signal);
    const { history, todos } = session.journal;
    const messages = history.messages.map(({ role, content }) => ({ role, content: [...content] }));
    this.#initialState = { messages, todos };
    this.#restoreWorkingDirectory = session.executor.saveWorkingDirectory();
  }

  /** Returns the final answer. A swarm verifies, plans and escalates for its workers, so a worker gets one attempt. */
  async runTask(turn: SupervisedTurn): Promise<string> {
    if (!this.#session.options.worker) await this.#prepareTask(turn);
    for (;;) {
      try {
        return await this.#runAttempt(turn);
      } catch (error) {
        const nextModel = (await this.#isModelFailure(error)) ? await this.#takeEscalationModel() : undefined;
        if (!nextModel) throw error;
        await this.#escalate(turn, nextModel, getErrorMessage(error));
      }
    }
  }

  /** Call once, when the turn has ended. Records its attempts in the ledger. Never rejects. */
  async finish(isCompleted: boolean): Promise<TurnReport> {
    const report: TurnReport = { model: this.#run.lastResponseModel };
    if (!report.model || this.#session.options.worker) return report;
    try {
      report.verification = await this.verifier.createReport(this.#lastAnswer);
      const isVerified = isCompleted && report.verification?.status === 'passed';
      const hasEarlierAttempts = this.#endedAttempts.length > 0;
      if (!hasEarlierAttempts && !(this.verifier.command && (await this.verifier.isTask()))) return report;
      await this.#endAttempt(isVerified ? 'passed' : isCompleted ? 'unverified' : 'failed');
      if (hasEarlierAttempts) report.attempts = this.#endedAttempts.map(({ usage: _usage, ...attempt }) => attempt);
      (await import('../usage/attempts.ts')).recordAttempts(this.#run.id, this.#endedAttempts);
    } catch (error) {
      log.warn(`The turn's verification result was not recorded. ${getErrorMessage(error)}`);
    }
    return report;
  }

  async #prepareTask(turn: SupervisedTurn): Promise<void> {
    const settings = this.#session.options.getSettings();
    const { escalation, planModel } = settings;
    // The proxy would send any other name to the selected provider.
    assertModelRefs(listProviders(settings), 'The escalation setting', escalation);
    assertModelRefs(listProviders(settings), 'The planModel setting', planModel ? [planModel] : []);
    this.#escalationModels = [...escalation];
    await this.verifier.resolveCommand();
    if (planModel) await this.#createPlan(turn, await this.#run.resolveUsableModel(planModel));
  }

  async #createPlan(turn: SupervisedTurn, planModel: string): Promise<void> {
    const { history } = this.#session.journal;
    history.appendMessage('user', await turn.takePendingInput());
    const chosenModel = this.#run.model;
    this.#run.switchModel(planModel);
    this.#emitProgress(`Planning with ${planModel}.`);
    const plan = await (await import('./plan-agent.ts')).requestPlan(this.#session, this.#run, turn.getPinnedText());
    const attempt = await this.#endAttempt('planned');
    // The user can choose another model while the plan is being written.
    if (this.#run.model === planModel) this.#run.switchModel(chosenModel);
    const nextModel = this.#run.model;
    this.#session.host.emit({
      type: 'notice',
      level: 'info',
      text: `The plan cost ${formatUsd(attempt.costUsd)}. Continuing with ${nextModel}.`,
      handoff: { attempt, nextModel, notes: [] },
    });
    const text = `Another model studied the code and wrote this plan for the request. Carry it out, and depart from it only where the code shows it to be wrong.\n${wrapInTag('plan', plan)}`;
    this.handoffTexts.push(text);
    history.appendMessage('user', [createTextBlock(text)]);
  }

  async #runAttempt(turn: SupervisedTurn): Promise<string> {
    const session = this.#session;
    const { journal } = session;
    const todosAtStart = journal.todos;
    const getContinuePrompt = createCompletionGuard();
    const checkStop = session.hooks?.createStopCheck(journal.history, this.#run.signal);
    const runUntilFinished = async (feedback?: string): Promise<void> => {
      let prompt = feedback;
      do {
        if (prompt) journal.history.appendMessage('user', [createReminderBlock(prompt)]);
        const answer = await turn.runUntilAnswer();
        this.#lastAnswer = answer;
        prompt = getContinuePrompt({
          answer,
          isPlanMode: session.getPermissionMode() === 'plan',
          todos: journal.todos === todosAtStart ? [] : journal.todos,
          skippedTestCommand: await this.verifier.findSkippedTestCommand(),
        });
        if (prompt) this.#emitProgress('The model is prompted to finish or test its work.');
        else prompt = await checkStop?.(answer);
      } while (prompt);
    };
    do {
      await runUntilFinished();
      this.#throwIfStalled();
      await this.verifier.verifyResult(runUntilFinished);
    } while (turn.hasQueuedMessages);
    return this.#lastAnswer;
  }

  /** A model that still only announces a step after its prompt has stalled. A verify command is better evidence. */
  #throwIfStalled(): void {
    const canEscalate = this.#escalationModels.some((model) => model !== this.#run.model);
    if (!canEscalate || this.verifier.command || this.#session.getPermissionMode() === 'plan') return;
    if (!announcesNextStep(this.#lastAnswer)) return;
    throw new RoundhouseError('stalled', 'Stopped: the model keeps announcing a step without making a tool call.');
  }

  /** A failed check is no evidence against a model that could not change files, or that answered a question. */
  async #isModelFailure(error: unknown): Promise<boolean> {
    const code = getErrorCode(error);
    if (this.#run.signal.aborted || !isEscalationCode(code)) return false;
    if (code !== 'verify_failed') return true;
    const hasEscalated = this.#endedAttempts.some(({ outcome }) => outcome === 'escalated');
    return this.#session.getPermissionMode() !== 'plan' && (hasEscalated || (await this.verifier.isTask()));
  }

  /** Skips a model that has had its attempt or has no key, so that no work is undone for a model that cannot run. */
  async #takeEscalationModel(): Promise<string | undefined> {
    const failedAttempts = this.#endedAttempts.filter(({ outcome }) => outcome === 'escalated');
    const triedModels = [this.#run.model, ...failedAttempts.map(({ model }) => model)];
    for (let name = this.#escalationModels.shift(); name; name = this.#escalationModels.shift()) {
      try {
        const model = await this.#run.resolveUsableModel(name);
        if (!triedModels.includes(model)) return model;
      } catch (error) {
        this.#run.signal.throwIfAborted();
        this.#session.emitWarning(`Not escalated to ${name}. ${getErrorMessage(error)}`);
      }
    }
    return undefined;
  }

  async #escalate(turn: SupervisedTurn, nextModel: string, reason: string): Promise<void> {
    const session = this.#session;
    // A background command or a swarm could otherwise change files after the undo.
    await Promise.all([session.executor.stopCommands(), turn.cancelSwarmTasks()]);
    const { restored, notRestored, partial } = await session.changes.undoAttempt();
    const toRelativePath = (file: string): string => this.verifier.toRelativePath(file);
    const changedFiles = restored.filter((file) => !partial.includes(file)).map(toRelativePath);
    const remainingFiles = [...notRestored.map(({ path }) => path), ...partial].map(toRelativePath);
    const summary = truncateLine(reason.split('\n')[0] ?? '', MAX_REASON_LENGTH);
    const attempt = await this.#endAttempt('escalated');
    const { model, costUsd } = attempt;
    const notes = [
      `${summary.replace(/\.$/, '')}.`,
      changedFiles.length > 0 && `Its changes to ${formatFileList(changedFiles)} are undone, and can be redone.`,
      remainingFiles.length > 0 && `Its changes to ${formatFileList(remainingFiles)} could not be undone.`,
    ].filter((note) => note !== false);
    session.host.emit({
      type: 'notice',
      level: 'warning',
      text: `${model} did not finish (cost: ${formatUsd(costUsd)}): ${notes.join(' ')} Escalating to ${nextModel}.`,
      handoff: { attempt, nextModel, notes },
    });
    const answer = this.#lastAnswer;
    this.handoffTexts.push(formatAttemptSummary({ model, reason, changedFiles, remainingFiles, answer }));
    this.#resetContext(turn);
    this.#run.switchModel(nextModel);
  }

  /** Replaces the attempt's transcript with its summary, so that the next model neither pays for it nor follows it. */
  #resetContext({ requestBlocks }: SupervisedTurn): void {
    const { journal, host } = this.#session;
    const { messages, todos } = this.#initialState;
    journal.history.replaceMessages(messages);
    journal.history.appendMessage('user', [...requestBlocks, ...this.handoffTexts.map(createTextBlock)]);
    this.#session.resetContextTracking();
    this.#restoreWorkingDirectory();
    if (journal.todos !== todos) host.emit({ type: 'todos', todos });
    this.verifier.startAttempt();
    this.#lastAnswer = '';
  }

  async #endAttempt(outcome: Attempt['outcome']): Promise<Attempt> {
    const [start, end] = [this.#spendAtAttemptStart, await this.#run.getSpend()];
    const costUsd = start.costUsd === null || end.costUsd === null ? null : roundUsd(end.costUsd - start.costUsd);
    const attempt = { model: this.#run.model, outcome, costUsd };
    this.#spendAtAttemptStart = end;
    this.#endedAttempts.push({ ...attempt, usage: subtractUsage(end.usage, start.usage) });
    return attempt;
  }

  #emitProgress(text: string): void {
    this.#session.host.emit({ type: 'notice', level: 'info', text });
  }
}
