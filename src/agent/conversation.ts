// The agent's entry point: opens a conversation, and takes each turn from the user's message to its `done` event.
import { existsSync } from 'node:fs';
import PQueue from 'p-queue';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { createUsageError, getErrorCode, getErrorMessage, getErrorStack } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { AgentRun, isLimitError } from './agent-run.ts';
import type { ConversationOptions, SessionEndReason } from './conversation-options.ts';
import { toConversationTitle } from './conversation-store.ts';
import { resolveAgentModel } from './definitions/agent-model.ts';
import { type BuiltInCommandCall, parseBuiltInCommand } from './definitions/built-in-commands.ts';
import { loadDefinitionCatalog } from './definitions/catalog.ts';
import type { RunResult, UserInput } from './host.ts';
import { findInterruption } from './interruption.ts';
import { rememberText } from './memory-capture.ts';
import { MessageQueue, WITHHELD_MESSAGE_REMINDER } from './message-queue.ts';
import { createErrorResult, createReminderBlock, createTextBlock } from './messages.ts';
import { AgentSession } from './session.ts';
import { Turn } from './turn.ts';
import { beginTurnChanges, endTurnChanges } from './turn-changes.ts';
import { TurnSupervisor } from './turn-supervisor.ts';

const INTERRUPTED_CALL_MESSAGE =
  'Roundhouse exited during this call. It may or may not have taken effect: check before you repeat it.';

export interface Conversation {
  id: string;
  /** Runs one turn, after any earlier ones. Never rejects: the last event is `done`, with the same result. */
  send(input: UserInput, signal: AbortSignal): Promise<RunResult>;
  /**
   * Queues a message for the next step of the running turn. Returns false if it needs a new turn. The message is dropped
   * if the turn is cancelled or fails before that step.
   */
  queueFollowUp(input: UserInput): boolean;
  /** Withdraws a follow-up whose `user` event has not been emitted. `input` is compared by identity. */
  removeFollowUp(input: UserInput): void;
  /** Moves the conversation to `model`, which is `PROVIDER:MODEL`, from its next request. */
  setModel(model: string): void;
  /** Cancels a running turn, runs the SessionEnd hooks, and terminates background commands and the user's MCP servers. */
  close(reason?: SessionEndReason): Promise<void>;
}

type TurnOutcome = Pick<RunResult, 'status' | 'result'> & Partial<RunResult>;

/** Rejects with a usage error for an unknown agent or conversation. Nothing is started or stored until `send`. */
export async function openConversation(options: ConversationOptions): Promise<Conversation> {
  const session = new AgentSession(options);
  const closeController = new AbortController();
  const turnQueue = new PQueue({ concurrency: 1 });
  let latestMessages: MessageQueue | undefined;
  const parseCommand = ({ text }: UserInput): BuiltInCommandCall | undefined =>
    options.worker ? undefined : parseBuiltInCommand(text, () => loadDefinitionCatalog(options.roots).commands);
  return {
    id: session.id,
    send(input, signal) {
      const messages = new MessageQueue(input, session.host.emit);
      latestMessages = messages;
      const command = parseCommand(input);
      if (command) messages.close();
      return turnQueue.add(() =>
        runJournaledTurn(session, input, messages, AbortSignal.any([signal, closeController.signal]), command),
      );
    },
    queueFollowUp(input) {
      // A built-in command needs a turn of its own, and later messages must not overtake it.
      if (parseCommand(input)) latestMessages?.close();
      return latestMessages?.enqueue(input) ?? false;
    },
    removeFollowUp: (input) => latestMessages?.removeFollowUp(input),
    setModel: (model) => session.model.setModel(model),
    async close(reason = 'other') {
      closeController.abort();
      await turnQueue.onIdle();
      recordPendingModel(session);
      await session.hooks
        ?.endSession(reason)
        .catch((error) => log.warn(`SessionEnd hooks failed. ${getErrorMessage(error)}`));
      await session.close();
    },
  };
}

/** Stores a model that was chosen after the last turn, so that a resume does not return to the previous provider. */
function recordPendingModel({ journal, agent, model: { unrecordedModel } }: AgentSession): void {
  if (unrecordedModel === undefined || unrecordedModel === journal.model || !existsSync(journal.file)) return;
  try {
    journal.open({ title: '', agent: agent.name });
    journal.recordEvent({ type: 'model', model: unrecordedModel });
  } catch (error) {
    log.warn(`The change to ${unrecordedModel} was not stored. ${getErrorMessage(error)}`);
  } finally {
    journal.close();
  }
}

/** Keeps the journal open from the turn's `user` event to its `done` event. Never rejects. */
async function runJournaledTurn(
  session: AgentSession,
  input: UserInput,
  messages: MessageQueue,
  signal: AbortSignal,
  command: BuiltInCommandCall | undefined,
): Promise<RunResult> {
  const { journal, host, agent } = session;
  const title = toConversationTitle(input.text);
  let outcome: TurnOutcome;
  try {
    try {
      const wasReloaded = journal.open({ title, agent: agent.name });
      if (wasReloaded) session.resetContextTracking();
      repairHistory(session);
    } finally {
      host.emit({ type: 'user', input, ...(command && { isCommand: true }) });
    }
    await prepareTurn(session, command ? undefined : input, signal);
    outcome = await (command
      ? runCommandTurn(session, messages, signal, command)
      : runTurn(session, messages, signal, title));
  } catch (error) {
    outcome = toErrorOutcome(error, signal);
  }
  messages.close();
  session.model.endRun();
  const deniedCalls = session.deniedCalls.splice(0);
  const result = { costUsd: 0, usage: createEmptyUsage(), ...outcome, conversationId: session.id, deniedCalls };
  host.emit({ type: 'done', outcome: result });
  journal.close();
  return result;
}

/** Applies the settings, and has the hooks check `input`. A message that they have not passed never reaches the model. */
async function prepareTurn(session: AgentSession, input: UserInput | undefined, signal: AbortSignal): Promise<void> {
  try {
    await session.applySettings(signal);
    if (input && session.hooks) session.pendingReminders.push(...(await session.hooks.checkPrompt(input.text, signal)));
  } catch (error) {
    // Any addition to the history marks the message as handled.
    if (input) session.journal.history.appendMessage('user', [createReminderBlock(WITHHELD_MESSAGE_REMINDER)]);
    throw error;
  }
}

/** A built-in command changes no file. Neither the command, its output nor its failure enters the history. */
async function runCommandTurn(
  session: AgentSession,
  messages: MessageQueue,
  signal: AbortSignal,
  command: BuiltInCommandCall,
): Promise<TurnOutcome> {
  const { emit } = session.host;
  function completeCommand(text: string): TurnOutcome {
    emit({ type: 'text', text });
    return { status: 'completed', result: text };
  }
  // The note is the user's, so the agent's model, mode and tool rules do not apply.
  if (command.name === 'remember') {
    const client = await session.options.getMcpClient?.();
    if (!client) throw createUsageError('Memory is turned off by ENABLE_CLAUDE_FLOW_SDK, so nothing was stored.');
    return completeCommand(await rememberText(command.argumentText, client, emit));
  }
  const run = await startRun(session, signal);
  const outcome = await new Turn(session, run, messages, new TurnSupervisor(session, run))
    .runContextCommand(command)
    .then(completeCommand, (error: unknown) => toErrorOutcome(error, signal));
  return { ...outcome, ...(await run.finish()) };
}

async function runTurn(
  session: AgentSession,
  messages: MessageQueue,
  signal: AbortSignal,
  title: string,
): Promise<TurnOutcome> {
  let run: AgentRun | undefined;
  let supervisor: TurnSupervisor | undefined;
  let outcome: TurnOutcome;
  try {
    await beginTurnChanges(session, title);
    run = await startRun(session, signal);
    supervisor = new TurnSupervisor(session, run);
    outcome = { status: 'completed', result: await new Turn(session, run, messages, supervisor).runToCompletion() };
  } catch (error) {
    outcome = toErrorOutcome(error, signal);
  }
  messages.close();
  if (signal.aborted || session.options.isSingleTurn) await session.executor.stopCommands();
  Object.assign(outcome, await supervisor?.finish(outcome.status === 'completed'));
  const [spend, changedFiles] = await Promise.all([run?.finish(), endTurnChanges(session)]);
  if (outcome.status !== 'completed') recordIncompleteTurn(session, outcome);
  return { ...outcome, ...spend, changedFiles };
}

/** Resolves the model and starts the project's MCP servers. Either may need the user's consent. */
async function startRun(session: AgentSession, signal: AbortSignal): Promise<AgentRun> {
  const { options, host, agent, consent, toolRegistry, observedContextWindows } = session;
  await session.loadServerConfigs();
  session.emitLoadErrors();
  const choice = session.model.getChoice(options.worker ? undefined : session.journal.model);
  const model = await resolveAgentModel(agent, { ...choice, getSettings: options.getSettings }, consent, signal);
  await session.mcpServers.startServers((name) => toolRegistry.canUseServer(name), signal);
  const run = new AgentRun({ ...options, host, model, signal, observedContextWindows });
  try {
    await session.model.startRun(run);
    return run;
  } catch (error) {
    await run.finish();
    throw error;
  }
}

function toErrorOutcome(error: unknown, signal: AbortSignal): TurnOutcome {
  const interruption = findInterruption(signal);
  if (interruption) return { status: 'cancelled', result: interruption.message, code: interruption.code };
  if (signal.aborted) return { status: 'cancelled', result: 'Stopped.' };
  log.debug('The run failed', { stack: getErrorStack(error) });
  return {
    status: isLimitError(error) ? 'limit' : 'failed',
    result: getErrorMessage(error),
    code: getErrorCode(error),
  };
}

/** Appends what an interrupted turn left out: the user's undelivered messages, and results for unanswered calls. */
function repairHistory({ journal, host }: AgentSession): void {
  const { history } = journal;
  history.appendMessage('user', journal.undeliveredMessages.map(createTextBlock));
  for (const { id } of history.getUnansweredToolCalls()) {
    history.appendMessage('user', [createErrorResult(id, INTERRUPTED_CALL_MESSAGE)]);
    host.emit({ type: 'tool_end', callId: id, text: INTERRUPTED_CALL_MESSAGE, status: 'error' });
  }
}

function recordIncompleteTurn(session: AgentSession, { status, result, code }: TurnOutcome): void {
  const reason = status === 'cancelled' && !code ? 'The user stopped this turn.' : `This turn ended early: ${result}`;
  try {
    repairHistory(session);
    session.journal.history.appendMessage('user', [createReminderBlock(reason)]);
  } catch (error) {
    // This error must not replace the original one or the cost. The next turn repairs the history.
    log.debug('The end of the turn was not stored', { reason: getErrorMessage(error) });
  }
}
