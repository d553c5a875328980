// One turn of a conversation: supplies the agent loop with its prompt, tools and user input, and waits for swarm tasks.

import type { Caller } from '../config/caller.ts';
import { formatModelRef } from '../config/providers.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { MAX_TIMER_MS } from '../util/process.ts';
import { formatQuantity } from '../util/text.ts';
import { type Agent, runAgentLoop } from './agent-loop.ts';
import { type AgentRun, isSmallModel, type ModelLimits } from './agent-run.ts';
import { createAttachmentBlocks } from './attachments.ts';
import type { PlannedToolCall } from './conversation-options.ts';
import type { BuiltInCommandCall } from './definitions/built-in-commands.ts';
import { loadDefinitionCatalog } from './definitions/catalog.ts';
import { type ExpandedInput, expandSlashCommand } from './definitions/slash-commands.ts';
import type { History } from './history.ts';
import type { SessionHooks } from './hooks/session-hooks.ts';
import type { AgentEventListener, RunSetup, UserInput } from './host.ts';
import type { ToolCallOutcome } from './loop-guards.ts';
import { wrapInTag } from './markers.ts';
import type { RoundhouseClient } from './mcp/roundhouse-client.ts';
import { createRoundhouseTool, isMemoryTool } from './mcp/roundhouse-tools.ts';
import { SwarmTaskTracker } from './mcp/swarm-task-tracker.ts';
import { STORE_MEMORY_TOOL } from './memory-capture.ts';
import { MemoryRecall } from './memory-recall.ts';
import { resolveMentions } from './mentions.ts';
import { type MessageQueue, WITHHELD_MESSAGE_REMINDER } from './message-queue.ts';
import {
  type ContentBlock,
  createReminderBlock,
  createTextBlock,
  extractText,
  isDataBlock,
  omitSentReminders,
} from './messages.ts';
import { createOrientationBlock, inspectWorkspace, type WorkspaceState } from './orientation.ts';
import type { OutputStore } from './output-store.ts';
import type { ModelResponse } from './response-stream.ts';
import type { AgentSession } from './session.ts';
import { buildSystemPrompt, getMaxInstructionLength } from './system-prompt.ts';
import { createTaskTool } from './task-tool.ts';
import type { ToolRegistry } from './tool-registry.ts';
import { createSkillTool } from './tools/skill.ts';
import { createTodoTool } from './tools/todo.ts';
import type { ToolDefinition } from './tools/tool-definition.ts';
import type { ToolExecutor } from './tools/tool-executor.ts';
import { BUILT_IN_TOOLS, ROUNDHOUSE_TOOL_PREFIX } from './tools/tool-metadata.ts';
import { createUserPromptTools } from './tools/user-prompts.ts';
import type { SupervisedTurn, TurnSupervisor } from './turn-supervisor.ts';

// These sentences are looked up in stored history, so they cannot be reworded.
const PLAN_MODE_ON_REMINDER = 'Plan mode is on: you can read, but change nothing. Answer with a plan.';
const PLAN_MODE_OFF_REMINDER = 'Plan mode is off: you may change files again.';

const PLAN_APPROVAL_REMINDER = 'If the task needs changes, give the plan to ExitPlanMode instead of answering with it.';

export class Turn implements Agent, SupervisedTurn {
  readonly history: History;
  readonly emit: AgentEventListener;
  readonly outputs: OutputStore;
  readonly tools: ToolRegistry;
  readonly executor: ToolExecutor;
  readonly requestBlocks: ContentBlock[] = [];
  readonly #session: AgentSession;
  readonly #run: AgentRun;
  readonly #messages: MessageQueue;
  readonly #supervisor: TurnSupervisor;
  /** Undefined if the conversation has no Roundhouse MCP server. */
  readonly #mcp:
    | { getClient(): Promise<RoundhouseClient>; swarmTasks: SwarmTaskTracker; memory: MemoryRecall }
    | undefined;
  /** The text of this turn's user messages, with slash commands expanded. */
  readonly #userRequests: string[] = [];
  /** Started with the turn, so that git runs while the model's limits and the tools are loaded. */
  #prefetchedWorkspaceState: Promise<WorkspaceState> | undefined;
  #responseCount = 0;

  constructor(session: AgentSession, run: AgentRun, messages: MessageQueue, supervisor: TurnSupervisor) {
    this.#supervisor = supervisor;
    this.#session = session;
    this.#run = run;
    this.#messages = messages;
    this.history = session.journal.history;
    this.emit = session.host.emit;
    this.outputs = session.outputs;
    this.tools = session.toolRegistry;
    this.executor = session.executor;
    const { getMcpClient } = session.options;
    if (this.#needsOrientation()) this.#prefetchedWorkspaceState = this.#inspectWorkspace();
    if (!getMcpClient) return;
    const getClient = async (): Promise<RoundhouseClient> =>
      (await getMcpClient()).withDefaultOptions({ caller: this.#createCaller(), timeoutMs: MAX_TIMER_MS });
    this.#mcp = {
      getClient,
      swarmTasks: new SwarmTaskTracker(getClient, (deniedCall) => session.deniedCalls.push(deniedCall)),
      memory: new MemoryRecall({
        getClient,
        history: this.history,
        emit: this.emit,
        canOfferImport: !session.options.worker,
      }),
    };
  }

  /** Returns the answer when the model has finished, its swarm tasks have ended, and the verify command has passed. */
  async runToCompletion(): Promise<string> {
    const [limits] = await Promise.all([this.#run.getModelLimits(), this.#registerTools()]);
    this.#warnAboutUnmetDefinitions(limits);
    this.#session.options.host.observer?.onStart(this.#describeSetup(limits));
    try {
      return await this.#supervisor.runTask(this);
    } finally {
      this.#messages.close();
      await this.cancelSwarmTasks();
    }
  }

  get hasQueuedMessages(): boolean {
    return !this.#messages.isEmpty;
  }

  async runUntilAnswer(): Promise<string> {
    for (;;) {
      const answer = await runAgentLoop(this, this.#run);
      const swarmReport = await this.#waitForSwarmTasks();
      if (this.#messages.isEmpty) return [answer, swarmReport].filter(Boolean).join('\n\n');
    }
  }

  async cancelSwarmTasks(): Promise<void> {
    await this.#mcp?.swarmTasks.cancelTasks();
  }

  async beforeToolCalls(calls: PlannedToolCall[]): Promise<void> {
    await this.#session.options.worker?.beforeToolCalls?.(calls);
    const mayChangeFiles = calls.some(({ name }) => this.tools.findTool(name)?.kind !== 'read');
    if (mayChangeFiles) await this.#supervisor.verifier.beforeChange();
  }

  afterToolCalls(outcomes: ToolCallOutcome[]): void {
    this.#supervisor.verifier.recordOutcomes(outcomes);
    this.#session.hooks?.throwIfStopped();
  }

  get hooks(): SessionHooks | undefined {
    return this.#session.hooks;
  }

  async runContextCommand(command: BuiltInCommandCall): Promise<string> {
    const [{ runContextCommand }] = await Promise.all([import('./context-commands.ts'), this.#registerTools()]);
    return runContextCommand(command, this, this.#run);
  }

  isClearingEnabled(): boolean {
    return this.#session.options.getSettings().clearOldToolCalls;
  }

  async getOrientation(): Promise<ContentBlock[]> {
    const state = await (this.#prefetchedWorkspaceState ?? this.#inspectWorkspace());
    this.#prefetchedWorkspaceState = undefined;
    return [createOrientationBlock(state, isSmallModel(await this.#run.getModelLimits()))];
  }

  getSystemPrompt(limits: ModelLimits): string {
    const { agent, options, instructions } = this.#session;
    const parts = {
      role: this.#session.getAgentPrompt(agent),
      roots: options.roots,
      shellName: this.executor.shell.name,
      canStoreMemory:
        !this.#session.isReadOnly && this.tools.findTool(ROUNDHOUSE_TOOL_PREFIX + STORE_MEMORY_TOOL) !== undefined,
      projectInstructions: instructions.systemInstructions,
      workerInstructions: options.worker?.instructions,
    };
    return buildSystemPrompt(parts, limits);
  }

  getDeclaredTools(limits: ModelLimits): ToolDefinition[] {
    return this.tools.getDeclaredTools(limits);
  }

  getPinnedText(): string {
    const todoLines = this.#session.journal.todos.map(({ status, content }) => `- [${status}] ${content}`);
    const requestText = `The user's current request:\n${[...this.#userRequests, ...this.#supervisor.handoffTexts].join('\n\n')}`;
    const todoText = `Your to-do list:\n${todoLines.join('\n')}`;
    return [this.#userRequests.length > 0 && requestText, todoLines.length > 0 && todoText]
      .filter(Boolean)
      .join('\n\n');
  }

  async takePendingInput(): Promise<ContentBlock[]> {
    const { maxResponseCount } = this.#session.options;
    if (this.#responseCount === maxResponseCount) {
      throw new RoundhouseError('step_limit', `Stopped at the limit of ${formatQuantity(maxResponseCount, 'turn')}.`);
    }
    const reminders = [
      ...(await this.#getPlanModeReminders()),
      ...omitSentReminders(this.tools.listServerInstructions(), this.history.messages),
      ...this.#session.pendingReminders.splice(0),
    ];
    const orientation = this.#needsOrientation() ? await this.getOrientation() : [];
    const blocks: ContentBlock[] = [...orientation, ...reminders.map(createReminderBlock)];
    if (this.#messages.isEmpty) return [...blocks, ...(await this.#recallMemory(''))];
    for (let input = this.#messages.dequeue(); input; input = this.#messages.dequeue()) {
      blocks.push(...(await this.#createCheckedUserBlocks(input)));
    }
    this.requestBlocks.push(...blocks);
    return blocks;
  }

  onResponse(limits: ModelLimits, contextTokens: number, response: ModelResponse): void {
    this.#responseCount++;
    this.#run.reportUsage(limits, contextTokens);
    this.#session.options.host.observer?.onResponse({ ...response, model: formatModelRef(limits) });
  }

  onResultsEvicted(): void {
    this.executor.readTracker.clearExcerpts();
  }

  onHistoryCompacted(): void {
    this.#session.resetContextTracking();
    this.#mcp?.memory.requestOverview();
  }

  /** Sends the model the instruction files of the directories that contain `filePath`, and the notes that cite it. */
  onFileRead(filePath: string): void {
    this.#session.pendingReminders.push(...this.#session.loadNestedInstructions(filePath));
    this.#mcp?.memory.recordRead(this.#session.toProjectPath(filePath));
  }

  async #recallMemory(task: string): Promise<ContentBlock[]> {
    return (await this.#mcp?.memory.takeBlocks(task, (await this.#run.getModelLimits()).contextWindow)) ?? [];
  }

  async #registerTools(): Promise<void> {
    const { catalog } = this.#session;
    // Compaction and an escalation keep the approved plan.
    const onPlanApproved = (plan: string): void =>
      void this.#supervisor.handoffTexts.push(`The user approved this plan:\n${wrapInTag('plan', plan)}`);
    this.tools.builtInTools = [
      ...this.executor.workspaceTools,
      createTodoTool(this.emit),
      createTaskTool(this.#session, this.#run, this),
      ...(catalog.modelPrompts.length > 0 ? [createSkillTool(catalog.modelPrompts)] : []),
      ...(await this.#createRoundhouseTools()),
      ...createUserPromptTools({ session: this.#session, run: this.#run, onPlanApproved }),
    ];
    const { findSymbols } = this.#session.options.host;
    this.tools.onDemandTools = findSymbols ? [(await import('./tools/symbols.ts')).createSymbolsTool(findSymbols)] : [];
  }

  async #createRoundhouseTools(): Promise<ToolDefinition[]> {
    if (!this.#mcp) return [];
    const { getClient, swarmTasks } = this.#mcp;
    const session = this.#session;
    try {
      session.roundhouseToolDeclarations ??= await (await getClient()).listTools(this.#run.signal);
    } catch (error) {
      this.#run.signal.throwIfAborted();
      session.emitWarning(`Memory and swarms are not available in this turn. ${getErrorMessage(error)}`);
    }
    return (session.roundhouseToolDeclarations ?? [])
      .filter((tool) => isMemoryTool(tool) || session.options.worker?.canSplitTask !== false)
      .map((tool) => createRoundhouseTool(tool, getClient, swarmTasks, this.emit));
  }

  #describeSetup(limits: ModelLimits): RunSetup {
    const { id, catalog, mcpServers } = this.#session;
    const getName = ({ name }: { name: string }): string => name;
    return {
      conversationId: id,
      model: formatModelRef(limits),
      permissionMode: this.#session.getPermissionMode(),
      tools: this.getDeclaredTools(limits).map(getName),
      mcpServers: mcpServers.listStatuses(),
      commands: catalog.commands.map(getName),
      agents: catalog.agents.map(getName),
    };
  }

  #createCaller(): Caller {
    const { agent, options } = this.#session;
    const permissionMode = this.#session.getPermissionMode();
    return {
      author: agent.name,
      runId: this.#run.id,
      maxCostUsd: this.#run.costCapUsd,
      model: this.#run.model,
      permissionMode,
      readOnly: permissionMode === 'plan',
      tools: this.tools.getWorkerAllowList(),
      permissionRules: options.permissionRules,
      conversationId: options.worker ? options.worker.caller.conversationId : this.#session.id,
      worker: options.worker?.caller.worker,
    };
  }

  /** Warns if the instructions are too long for this model, or none of the agent's listed tools exists. */
  #warnAboutUnmetDefinitions(limits: ModelLimits): void {
    const session = this.#session;
    const { agent, instructions } = session;
    const maxLength = getMaxInstructionLength(limits);
    if (instructions.systemInstructions.length > maxLength) {
      session.emitWarningOnce(
        `AGENTS.md, CLAUDE.md and .claude/rules are over this model's ${maxLength} characters, so their middle is truncated.`,
      );
    }
    if (agent.tools?.length && limits.tools !== false && this.getDeclaredTools(limits).length === 0) {
      session.emitWarningOnce(
        `The agent "${agent.name}" has no tools: none of ${agent.tools.join(', ')} is available.`,
      );
    }
  }

  /** A worker's checkout is still being populated at its first request, so it is given the project's listing. */
  #inspectWorkspace(): Promise<WorkspaceState> {
    const { options, definitionRoots } = this.#session;
    return inspectWorkspace({
      root: definitionRoots[0] ?? options.roots[0],
      includesGit: options.project.isRepository && !options.worker,
      includesFileNames: this.#session.getPermissionMode() !== 'ask',
      isDenied: (file) => this.#session.settings.isReadDenied(file),
      signal: this.#run.signal,
    });
  }

  /** A first turn that failed early has left the user's message in the history, without the orientation. */
  #needsOrientation(): boolean {
    const { messages } = this.history;
    return messages.length <= 1 && !messages[0]?.content.some((block) => isDataBlock(block, 'environment'));
  }

  /** Announces a mode change with a reminder, because a new prompt or tool list would invalidate the provider's cache. */
  async #getPlanModeReminders(): Promise<string[]> {
    if (this.#session.isReadOnly) return [];
    const onText = createReminderBlock(PLAN_MODE_ON_REMINDER).text;
    const offText = createReminderBlock(PLAN_MODE_OFF_REMINDER).text;
    const lastAnnouncement = this.history.messages
      .flatMap(({ content }) => content)
      .filter((block) => block.type === 'text')
      .findLast(({ text }) => text === onText || text === offText);
    const isPlanMode = this.#session.getPermissionMode() === 'plan';
    if (isPlanMode === (lastAnnouncement?.text === onText)) return [];
    if (!isPlanMode) return [PLAN_MODE_OFF_REMINDER];
    const declaredTools = this.getDeclaredTools(await this.#run.getModelLimits());
    const canProposePlan = declaredTools.some(({ name }) => name === BUILT_IN_TOOLS.exitPlanMode.name);
    return [PLAN_MODE_ON_REMINDER, ...(canProposePlan ? [PLAN_APPROVAL_REMINDER] : [])];
  }

  /** Has the hooks check a follow-up. The turn's first message has passed them before the turn began. */
  async #createCheckedUserBlocks(input: UserInput): Promise<ContentBlock[]> {
    const isFollowUp = this.#userRequests.length > 0;
    let hookContext: string[] = [];
    try {
      if (isFollowUp && this.hooks) hookContext = await this.hooks.checkPrompt(input.text, this.#run.signal);
    } catch (error) {
      this.history.appendMessage('user', [createReminderBlock(WITHHELD_MESSAGE_REMINDER)]);
      this.#run.signal.throwIfAborted();
      this.#session.emitWarning(getErrorMessage(error));
      return [];
    }
    return [...hookContext.map(createReminderBlock), ...(await this.#createUserBlocks(input))];
  }

  /** Returns relevant memory notes, then attachments, then the user's text. */
  async #createUserBlocks(input: UserInput): Promise<ContentBlock[]> {
    const { options } = this.#session;
    const { text, mentionText = '' } = options.worker
      ? { text: input.text }
      : await this.#expandSlashCommand(input.text);
    const mentionedFiles = resolveMentions(mentionText, options.roots).filter(
      (file) => !input.files?.some(({ path, startLine }) => path === file.path && startLine === file.startLine),
    );
    const attachments = { ...input, files: [...(input.files ?? []), ...mentionedFiles] };
    this.#userRequests.push(text);
    for (const file of attachments.files) this.#mcp?.memory.recordRead(this.#session.toProjectPath(file.path));
    return [
      ...(await this.#recallMemory(text)),
      ...(await createAttachmentBlocks(attachments, this.executor, this.#run.signal)),
      createTextBlock(text.trim() ? text : '(no text)'),
    ];
  }

  /** The shell commands of a slash command are Bash calls, under this agent's tool rules and permissions. */
  #expandSlashCommand(text: string): Promise<ExpandedInput> {
    const runShellCommand = (command: string): Promise<string> =>
      this.executor
        .execute(
          { name: BUILT_IN_TOOLS.bash.name, input: { command, workdir: '.' }, signal: this.#run.signal },
          this.tools,
        )
        .then(extractText, getErrorMessage);
    return expandSlashCommand(
      text,
      () => loadDefinitionCatalog(this.#session.definitionRoots).commands,
      runShellCommand,
    );
  }

  /** Returns the tasks' report. A follow-up interrupts the wait, which resumes after the model has answered it. */
  async #waitForSwarmTasks(): Promise<string | undefined> {
    const swarmTasks = this.#mcp?.swarmTasks;
    if (!swarmTasks?.hasPendingTasks || !this.#messages.isEmpty) return undefined;
    const emitProgress = (text: string): void => this.emit({ type: 'notice', level: 'info', text });
    emitProgress('Waiting for the swarm.');
    const followUpSignal = this.#messages.nextMessageSignal;
    try {
      const report = await swarmTasks.waitForTasks(AbortSignal.any([this.#run.signal, followUpSignal]), emitProgress);
      this.history.appendMessage('user', [createReminderBlock(report)]);
      this.emit({ type: 'text', text: `\n\n${report}` });
      return report;
    } catch (error) {
      if (followUpSignal.aborted) return undefined;
      throw error;
    }
  }
}
