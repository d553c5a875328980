import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import type { Conversation } from '../../agent/conversation.ts';
import {
  createConversationBusyError,
  renameConversation,
  toConversationTitle,
} from '../../agent/conversation-store.ts';
import { DEFAULT_AGENT } from '../../agent/definitions/agent-definition.ts';
import { requiresModel } from '../../agent/definitions/built-in-commands.ts';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import type { AgentEvent, ApprovalHandler, RunResult, UserInput } from '../../agent/host.ts';
import type { TurnInterruption } from '../../agent/interruption.ts';
import { assertProviderConfigured, listProviders } from '../../config/providers.ts';
import type { PermissionMode } from '../../config/settings.ts';
import type {
  ConversationState,
  ConversationStatus,
  ExecutionMode,
  NoticeItem,
  TranscriptPatch,
} from '../../webview/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { showError } from '../common/notifications.ts';
import { createModeChoice, resolveModeChoice } from '../common/panel-mode.ts';
import { readEditorSettings } from '../common/settings.ts';
import type { StoredMemoryWrite, StoredSession } from '../common/stored-state.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { getWorkspaceRoots } from '../common/workspace-folders.ts';
import { ReviewController } from '../review/review-controller.ts';
import { BackgroundCommands } from './background-commands.ts';
import { EditorFiles } from './editor-files.ts';
import { PendingApprovals } from './pending-approvals.ts';
import { RunQueue } from './run-queue.ts';
import { diffTranscripts, loadSessionContent, readFileStatus, type SessionContent } from './session-content.ts';
import { SessionWorktree } from './session-worktree.ts';
import type { ChatTranscript } from './transcript.ts';
import { UserPrompts } from './user-prompts.ts';
import type { ChatWindowState } from './window-state.ts';

/** A fast model streams hundreds of deltas per second, so transcript patches are batched at about the frame rate. */
const PATCH_BATCH_INTERVAL_MS = 25;
const FILE_POLL_INTERVAL_MS = 1000;
const ACTIVITY_UPDATE_INTERVAL_MS = 1000;

/** What a conversation tells its subscribers. */
export type SessionUpdate =
  | { type: 'patches'; patches: TranscriptPatch[] }
  /** The transcript was replaced. */
  | { type: 'reset' }
  /** `ChatSession.state` may have changed. */
  | { type: 'state' }
  /** `ChatSession.drainReturnedMessages` has a result. */
  | { type: 'draft' };

/** What a session needs from its manager. */
export interface SessionServices {
  context: WindowContext;
  windowState: ChatWindowState;
  /** Returns the label of `model`, which is `PROVIDER:MODEL`, or of the workspace's default. */
  getModelLabel(model: string | undefined): ConversationState['model'];
  /** Returns the last valid `permissionMode` setting. */
  getModeSetting(): PermissionMode;
  listSessions(): ChatSession[];
  /** Called when the state or the subscribers of a session may have changed. */
  onSessionChange(): void;
}

/** One conversation, with or without a view. It is the agent's host in the editor: approvals, events and buffers. */
export class ChatSession {
  /** The conversation id. Its file is created by the first message. */
  readonly id: string;
  /** True for the conversation of a swarm worker. */
  readonly isReadOnly: boolean;
  readonly approvals = new PendingApprovals(() => this.publishState());
  readonly prompts: UserPrompts;
  readonly runQueue = new RunQueue({
    prepareTurn: (signal, message) => this.#prepareTurn(signal, message),
    onQueueChange: () => this.publishState(),
    onRunEnd: (unconsumedMessages) => this.#handleRunEnd(unconsumedMessages),
  });
  readonly backgroundCommands = new BackgroundCommands(() => this.publishState());
  readonly worktree: SessionWorktree;
  /** Whether a run has ended since a view last showed the conversation. */
  isUnread: boolean;
  readonly #services: SessionServices;
  readonly #listeners = new Set<(update: SessionUpdate) => void>();
  readonly #editorFiles = new EditorFiles();
  readonly #choices: Pick<StoredSession, 'agent' | 'mode' | 'pickedModel' | 'draft' | 'undoneMemoryWrites'>;
  /** The messages that the agent did not consume, until a view puts them back into its input box. */
  readonly #returnedMessages: UserInput[];
  #content: SessionContent;
  #openConversation: { cacheKey: object; conversation: Conversation } | undefined;
  #flushTimer: NodeJS.Timeout | undefined;
  #pollTimer: NodeJS.Timeout | undefined;
  #activityTimer: NodeJS.Timeout | undefined;
  #modeBeforePlan: PermissionMode | undefined;
  #isClosed = false;

  /** Throws if the conversation's file is damaged. */
  constructor(services: SessionServices, id: string, isReadOnly = false) {
    const { windowState } = services;
    const { queued = [], isRunning = false, ...choices } = windowState.getSession(id) ?? {};
    this.id = id;
    this.isReadOnly = isReadOnly;
    this.isUnread = isRunning;
    this.#services = services;
    this.#choices = windowState.getSession(id) ? choices : { mode: windowState.defaultMode };
    this.#returnedMessages = queued.map((text) => ({ text }));
    this.prompts = new UserPrompts(this, services.context);
    this.#content = this.#loadContent();
    this.worktree = new SessionWorktree(this, services.listSessions);
    this.#offerPlan();
    this.#schedulePoll();
  }

  get transcript(): ChatTranscript {
    return this.#content.viewModel.transcript;
  }

  get reviewController(): ReviewController {
    const { changeCards } = this.#content.viewModel;
    return new ReviewController(changeCards, this.#editorFiles, () => this.runQueue.isRunning);
  }

  get state(): ConversationState {
    return {
      ...this.#content.viewModel.panelState,
      title: this.title,
      isReadOnly: this.isReadOnly,
      isRunning: this.isReadOnly ? this.wasLockedAtLoad : this.runQueue.isRunning,
      agent: this.agent,
      mode: this.mode,
      model: this.#services.getModelLabel(this.model),
      approvals: this.approvals.requests,
      backgroundCommands: this.backgroundCommands.rows,
      worktree: this.worktree.state,
      prompt: this.prompts.current,
      activity: this.runQueue.isRunning
        ? this.#content.viewModel.activity.getState((model) => this.#services.getModelLabel(model)?.provider)
        : null,
      queued: this.runQueue.followUps,
    };
  }

  get status(): ConversationStatus {
    if (this.approvals.requests.length > 0 || (this.prompts.current && this.runQueue.isRunning)) return 'waiting';
    return this.runQueue.isRunning ? 'working' : 'done';
  }

  get title(): string {
    return this.#content.title || 'New conversation';
  }

  /** Whether no message has been sent. */
  get isEmpty(): boolean {
    return !this.#content.fileStatus && !this.runQueue.isRunning;
  }

  get hasSubscribers(): boolean {
    return this.#listeners.size > 0;
  }

  get hasUnsentText(): boolean {
    return Boolean(this.draft) || this.#returnedMessages.length > 0;
  }

  get agent(): string {
    return this.#choices.agent ?? this.#content.agent ?? DEFAULT_AGENT;
  }

  /** Takes effect at the next turn. */
  set agent(agent: string) {
    this.#choices.agent = agent;
    this.publishState();
  }

  get mode(): PermissionMode {
    return resolveModeChoice(this.#choices.mode, this.#services.getModeSetting());
  }

  /** Takes effect at the next tool call. */
  set mode(mode: PermissionMode) {
    if (this.mode !== 'plan') this.#modeBeforePlan = this.mode;
    if (mode !== 'plan') this.prompts.withdrawOffer();
    this.#choices.mode = createModeChoice(mode);
    this.publishState();
  }

  /** The mode to return to after plan mode. */
  get executionMode(): ExecutionMode {
    return (this.#modeBeforePlan ?? this.#services.getModeSetting()) === 'ask' ? 'ask' : 'default';
  }

  /** The text in the input box. */
  get draft(): string {
    return this.#choices.draft ?? '';
  }

  set draft(text: string) {
    this.#choices.draft = text || undefined;
    this.#saveState();
  }

  /** The conversation's `PROVIDER:MODEL`. Undefined while it has none, and uses the workspace's default. */
  get model(): string | undefined {
    return this.#choices.pickedModel ?? this.#content.model;
  }

  /** Takes effect at the next request. */
  changeModel(model: string): void {
    this.#choices.pickedModel = model;
    this.#openConversation?.conversation.setModel(model);
    this.publishState();
  }

  rename(title: string): void {
    renameConversation(getEditorWorkspace().project, this.id, title);
    this.#content.title = toConversationTitle(title);
    this.publishState();
  }

  /** Starts a run and returns its result. During a run, queues `input` as a follow-up and returns undefined. */
  async send(input: UserInput): Promise<RunResult | undefined> {
    if (this.isReadOnly) return undefined;
    this.reloadIfStale();
    const result = this.runQueue.send(this.worktree.mapInput(input));
    this.prompts.handleUserMessage();
    return result.then(markFirstRunCompleted);
  }

  /** Stops the run and the background commands. */
  async stop(): Promise<void> {
    await Promise.all([this.runQueue.stop(), this.backgroundCommands.stopAll()]);
  }

  async undoMemoryWrite({ namespace, key, storedAt }: StoredMemoryWrite): Promise<void> {
    if (!(await vscode.commands.executeCommand('roundhouse.undoMemoryWrite', { namespace, key }, storedAt))) return;
    this.#choices.undoneMemoryWrites = [...(this.#choices.undoneMemoryWrites ?? []), { namespace, key, storedAt }];
    this.transcript.markMemoryWritesUndone(this.#choices.undoneMemoryWrites);
    this.#saveState();
  }

  /** Adds a notice that is not stored with the conversation. */
  showNotice(level: NoticeItem['level'], text: string): void {
    this.transcript.addItem({ kind: 'notice', level, text });
  }

  /** `listener` receives the changes that follow the current `transcript` and `state`. */
  subscribe(listener: (update: SessionUpdate) => void): vscode.Disposable {
    this.flushPatches();
    this.#listeners.add(listener);
    return new vscode.Disposable(() => {
      this.#listeners.delete(listener);
      this.#services.onSessionChange();
    });
  }

  /** Puts `inputs` back into the input box, now or when a view next shows the conversation. */
  restoreDraft(...inputs: UserInput[]): void {
    this.#returnedMessages.push(...inputs);
    this.#notifyListeners({ type: 'draft' });
    this.publishState();
  }

  drainReturnedMessages(): UserInput[] {
    return this.#returnedMessages.splice(0);
  }

  /** Loads what a terminal, another window or a swarm has appended. A file that cannot be read changes nothing. */
  reloadIfStale(): void {
    if (this.runQueue.isRunning) return;
    const fileStatus = readFileStatus(this.id, this.#content.fileStatus);
    if (isDeepStrictEqual(fileStatus, this.#content.fileStatus)) return;
    this.flushPatches();
    const oldItems = this.transcript.items;
    try {
      this.#content = this.#loadContent();
    } catch (error) {
      this.#content.fileStatus = fileStatus;
      showError(error);
      return;
    }
    this.#offerPlan();
    const patches = diffTranscripts(oldItems, this.transcript.items);
    this.#notifyListeners(patches ? { type: 'patches', patches } : { type: 'reset' });
    this.publishState();
    this.#schedulePoll();
    if (this.worktree.root) this.worktree.synchronize().catch(showError);
  }

  flushPatches(): void {
    clearTimeout(this.#flushTimer);
    this.#flushTimer = undefined;
    const patches = this.transcript.drainPatches();
    if (patches.length > 0) this.#notifyListeners({ type: 'patches', patches });
  }

  /** Updates the subscribers, and persists what a reload needs. */
  publishState(): void {
    if (this.#isClosed) return;
    this.#saveState();
    this.flushPatches();
    this.#notifyListeners({ type: 'state' });
    this.#services.onSessionChange();
  }

  /** Ends the run, the background commands and the user's MCP servers. */
  async close(interruption?: TurnInterruption): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#pollTimer);
    await this.runQueue.stop(interruption);
    await this.closeConversation();
  }

  /** Ends the background commands and the user's MCP servers. The next turn opens the conversation again. */
  async closeConversation(): Promise<void> {
    const conversation = this.#openConversation?.conversation;
    this.#openConversation = undefined;
    for (const { command } of this.backgroundCommands.rows) {
      this.showNotice('info', `This background command was stopped: ${command}`);
    }
    await conversation?.close();
  }

  /** Whether another process was running a turn when this session loaded the conversation. */
  get wasLockedAtLoad(): boolean {
    return this.#content.fileStatus?.isLocked ?? false;
  }

  #loadContent(): SessionContent {
    const content = loadSessionContent(this.id, this.isReadOnly, () => {
      this.#flushTimer ??= setTimeout(() => this.flushPatches(), PATCH_BATCH_INTERVAL_MS);
    });
    content.viewModel.transcript.markMemoryWritesUndone(this.#choices.undoneMemoryWrites);
    return content;
  }

  /** Follows a worker, or waits for another process's turn: after a reload, that may be the previous extension host. */
  #schedulePoll(): void {
    clearTimeout(this.#pollTimer);
    if (this.#isClosed || !(this.isReadOnly || this.wasLockedAtLoad)) return;
    this.#pollTimer = setTimeout(() => {
      if (this.isReadOnly || !readFileStatus(this.id)?.isLocked) this.reloadIfStale();
      this.#schedulePoll();
    }, FILE_POLL_INTERVAL_MS);
  }

  async #prepareTurn(signal: AbortSignal, message: UserInput | undefined): Promise<Conversation | undefined> {
    if (readFileStatus(this.id)?.isLocked) throw createConversationBusyError();
    const { requestApproval } = this.approvals;
    const usesModel = requiresModel(message?.text ?? '', () => loadDefinitionCatalog(getWorkspaceRoots()).commands);
    if (usesModel && !(await this.#services.context.prepareRun({ model: this.model, signal, requestApproval })))
      return undefined;
    await this.worktree.startTurn(signal);
    const conversation = await this.#getConversation();
    if (this.#choices.pickedModel) conversation.setModel(this.#choices.pickedModel);
    // The model is told about an undo only once it has ended.
    await this.#content.viewModel.changeCards.waitUntilIdle();
    this.#editorFiles.startTurn(signal);
    this.#activityTimer ??= setInterval(() => this.#notifyListeners({ type: 'state' }), ACTIVITY_UPDATE_INTERVAL_MS);
    return conversation;
  }

  #handleRunEnd(unconsumedMessages: UserInput[]): void {
    this.#editorFiles.endTurn();
    // A run that was rejected because of the lock has not loaded the other process's events, so the session stays stale.
    if (!this.wasLockedAtLoad) this.#content.fileStatus = readFileStatus(this.id);
    clearInterval(this.#activityTimer);
    this.#activityTimer = undefined;
    this.#offerPlan();
    this.isUnread = true;
    if (this.#isClosed) return;
    this.restoreDraft(...unconsumedMessages);
    this.worktree.synchronize().catch(showError);
  }

  /** Offers the last turn's plan, or withdraws an offer that no longer applies. */
  #offerPlan(): void {
    const proposal = this.#content.viewModel.proposals.latest;
    const canOffer = this.mode === 'plan' && !this.isReadOnly && !this.#isClosed && !this.wasLockedAtLoad;
    if (proposal && canOffer) this.prompts.offerPlan(proposal).catch(showError);
    else this.prompts.withdrawOffer();
  }

  /** An open conversation is bound to its agent and workspace roots, so it is reopened when either changes. */
  async #getConversation(): Promise<Conversation> {
    const { context } = this.#services;
    const { project, roots } = getEditorWorkspace();
    const cacheKey = { project, roots, agent: this.agent, ...this.worktree.conversationOptions };
    const isStored = readFileStatus(this.id) !== undefined;
    if (isStored && this.#openConversation && isDeepStrictEqual(this.#openConversation.cacheKey, cacheKey)) {
      return this.#openConversation.conversation;
    }
    await this.closeConversation();
    const { openConversation } = await import('../../agent/conversation.ts');
    const conversation = await openConversation({
      ...cacheKey,
      ...(isStored ? { resume: this.id } : { id: this.id }),
      getSettings: () => ({ ...readEditorSettings(), permissionMode: this.mode }),
      getProxy: async () => {
        // The settings can change during a turn.
        if (this.model) assertProviderConfigured(listProviders(readEditorSettings()), this.model);
        return context.getProxyEndpoint();
      },
      getMcpClient: () => context.getMcpClient(),
      beforeChange: this.worktree.beforeChange,
      onBackgroundCommand: (command) => this.backgroundCommands.addCommand(command),
      host: {
        approve: this.#requestApproval,
        emit: (event) => this.#handleEvent(event),
        askQuestions: this.prompts.askQuestions,
        reviewPlan: this.prompts.reviewPlan,
        setPermissionMode: (mode) => {
          this.mode = mode;
        },
        openUrl: async (url) => void (await vscode.env.openExternal(vscode.Uri.parse(url))),
        editor: this.#editorFiles,
        findSymbols: this.#editorFiles.findSymbols,
      },
    });
    this.#openConversation = { cacheKey, conversation };
    return conversation;
  }

  readonly #requestApproval: ApprovalHandler = async (request, signal) => {
    const { callId = '' } = request;
    this.transcript.setToolStatus(callId, 'waiting');
    const decision = await this.approvals.requestApproval(request, signal);
    this.transcript.setToolStatus(callId, 'running');
    return decision;
  };

  #handleEvent(event: AgentEvent): void {
    this.#content.viewModel.applyEvent(event);
    if (event.type === 'model') {
      this.#content.model = event.model;
      if (this.#choices.pickedModel === event.model) this.#choices.pickedModel = undefined;
    }
    if (event.type === 'done') this.#editorFiles.endTurn();
    if (event.type === 'user') {
      this.#content.title ??= toConversationTitle(event.input.text);
      this.runQueue.markMessageConsumed();
    }
    if (['model', 'usage', 'todos', 'notice', 'done'].includes(event.type)) this.publishState();
  }

  #notifyListeners(update: SessionUpdate): void {
    for (const listener of this.#listeners) listener(update);
  }

  #saveState(): void {
    if (this.#isClosed || this.isReadOnly) return;
    const { unconsumedMessages, isRunning } = this.runQueue;
    const queued = [...this.#returnedMessages, ...unconsumedMessages].map(({ text }) => text);
    this.#services.windowState.saveSession(this.id, { ...this.#choices, queued, isRunning: isRunning || undefined });
  }
}

/** Completes the walkthrough's step "Run a task", unless the run failed or was declined. Returns `result`. */
function markFirstRunCompleted(result: RunResult | undefined): RunResult | undefined {
  if (result?.status === 'completed')
    void vscode.commands.executeCommand('setContext', 'roundhouse.hasCompletedRun', true);
  return result;
}
