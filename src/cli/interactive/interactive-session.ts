// `roundhouse` with no task: reads the user's messages, and runs each as a turn or a built-in command.

import type { Conversation } from '../../agent/conversation.ts';
import type { ConversationOptions } from '../../agent/conversation-options.ts';
import { type CommandSummary, listCommands, parseInput } from '../../agent/definitions/built-in-commands.ts';
import { loadDefinitionCatalog, type PromptDefinition } from '../../agent/definitions/catalog.ts';
import type { AgentEvent, AgentHost } from '../../agent/host.ts';
import { resolveMentions } from '../../agent/mentions.ts';
import { addProviderEntries } from '../../config/model-selection.ts';
import { splitModelRef } from '../../config/providers.ts';
import type { PermissionMode } from '../../config/settings.ts';
import { resolveUsableModel } from '../../proxy-client/client.ts';
import { type CommandContext, createCommandContext } from '../command-context.ts';
import { openUrl } from '../open-url.ts';
import { createTerminalApprover } from '../prompt.ts';
import { promptPlanReview, promptQuestions } from '../question-prompts.ts';
import type { TaskOptions } from '../task/options.ts';
import { applyResumeOptions } from '../task/resume.ts';
import { RunPrinter } from '../task/run-printer.ts';
import { TerminalHost } from '../task/terminal-host.ts';
import { createShutdownSignal, formatCliError, printStyledLine } from '../terminal.ts';
import { type InputListener, terminalInput } from '../terminal-input.ts';
import { completeLine } from './completion.ts';
import { type CommandTarget, createCommandHandlers, printLastExchange } from './host-commands.ts';
import { InputHistory } from './input-history.ts';

const EXIT_PATTERN = /^\/?(exit|quit)$/;
const DOUBLE_INTERRUPT_WINDOW_MS = 2000;

const loadUserCommands = (): PromptDefinition[] => loadDefinitionCatalog([process.cwd()]).commands;

export async function runInteractiveSession(flags: TaskOptions): Promise<number> {
  const options = applyResumeOptions(flags, process.cwd());
  const context = await createCommandContext(process.cwd(), options);
  try {
    return await new InteractiveSession(options, context).run();
  } finally {
    await context.close();
  }
}

class InteractiveSession implements CommandTarget {
  readonly context: CommandContext;
  readonly agentHost: AgentHost;
  /** Both are set by `run`. */
  conversation!: Conversation;
  model = '';
  readonly #host: TerminalHost;
  readonly #printer: RunPrinter;
  readonly #history: InputHistory;
  readonly #shutdownSignal = createShutdownSignal();
  /** Set once the user has named a model, which then overrides the agent's own. */
  #isModelChosen: boolean;
  #isStored: boolean;

  constructor(options: TaskOptions, context: CommandContext) {
    this.context = context;
    this.#printer = new RunPrinter({ ...options, stream: true }, { isInteractive: true });
    this.#history = new InputHistory(context.project);
    this.#isModelChosen = options.model !== undefined;
    this.#isStored = options.resume !== undefined;
    this.agentHost = {
      emit: (event) => this.#handleEvent(event),
      approve: createTerminalApprover(options.yes === true, true),
      askQuestions: promptQuestions,
      reviewPlan: promptPlanReview,
      setPermissionMode: (mode) => {
        this.permissionMode = mode;
      },
      openUrl,
    };
    this.#host = new TerminalHost(options, context, this.agentHost);
  }

  get permissionMode(): PermissionMode {
    return this.#host.settings.permissionMode;
  }

  set permissionMode(permissionMode: PermissionMode) {
    this.#host.settings = { ...this.#host.settings, permissionMode };
  }

  async run(): Promise<number> {
    this.conversation = await this.#host.openConversation({});
    try {
      this.model = await resolveUsableModel(await this.context.getProxy(), this.context.model);
      this.#printer.printEvent({ type: 'model', model: this.model });
      if (this.#isStored) printLastExchange(this);
      printStyledLine('/help lists the commands. Escape stops the agent, and Ctrl+D exits.', 'dim');
      await terminalInput.capture(() => this.#processInputs());
    } finally {
      await Promise.allSettled([this.conversation.close('prompt_input_exit'), this.#host.close()]);
    }
    if (this.#isStored) printStyledLine(`Continue with: roundhouse --resume ${this.conversation.id}`, 'dim');
    return this.#shutdownSignal.aborted ? 130 : 0;
  }

  listCommands(): CommandSummary[] {
    return listCommands(loadUserCommands());
  }

  setModel(model: string): void {
    this.#isModelChosen = true;
    this.#host.settings = addProviderEntries(this.#host.settings, [splitModelRef(model).provider]);
    this.conversation.setModel(model);
    this.#handleEvent({ type: 'model', model });
  }

  async switchConversation(stored?: { id: string; model: string | undefined }): Promise<void> {
    const model = stored?.model ?? this.model;
    const overrides: Partial<ConversationOptions> = stored
      ? { resume: stored.id, agent: undefined, model }
      : { resume: undefined, startSource: 'clear', model: this.#isModelChosen ? model : undefined };
    const conversation = await this.#host.openConversation({ ...overrides, baseModel: model });
    await this.conversation.close(stored ? 'resume' : 'clear');
    this.conversation = conversation;
    this.#isStored = stored !== undefined;
    this.#handleEvent({ type: 'model', model });
  }

  #handleEvent(event: AgentEvent): void {
    if (event.type === 'model') this.model = event.model;
    this.#printer.printEvent(event);
  }

  async #processInputs(): Promise<void> {
    for (let text = await this.#readInput(); text !== undefined; text = await this.#readInput()) {
      if (EXIT_PATTERN.test(text.trim())) return;
      if (!text.trim()) continue;
      this.#history.addEntry(text);
      const stopController = new AbortController();
      const signal = AbortSignal.any([stopController.signal, this.#shutdownSignal]);
      const listener: InputListener = {
        onInterrupt: () => stopController.abort(),
        onDiscard: (lines) => {
          for (const line of lines) this.#history.addEntry(line, { isStored: false });
        },
      };
      await terminalInput
        .capture(() => this.#executeInput(text, signal), listener)
        .catch((error: unknown) => printStyledLine(signal.aborted ? 'Stopped.' : formatCliError(error), 'red'));
    }
  }

  /** Resolves to undefined when the user exits. Ctrl+C clears the line, and a second one exits. */
  async #readInput(): Promise<string | undefined> {
    let interruptTime = Number.NEGATIVE_INFINITY;
    while (!this.#shutdownSignal.aborted) {
      const controller = new AbortController();
      const listener: InputListener = { onInterrupt: (key) => key === 'interrupt' && controller.abort() };
      process.stderr.write('\n');
      const text = await terminalInput.capture(
        () =>
          terminalInput.readLine({
            prompt: `${this.permissionMode === 'default' ? '' : `${this.permissionMode} `}❯ `,
            signal: AbortSignal.any([controller.signal, this.#shutdownSignal]),
            history: this.#history.entries,
            complete: (line) => completeLine(line, () => this.listCommands()),
          }),
        listener,
      );
      if (!controller.signal.aborted) return text;
      if (performance.now() - interruptTime < DOUBLE_INTERRUPT_WINDOW_MS) break;
      interruptTime = performance.now();
      printStyledLine('Press Ctrl+C again to exit.', 'dim');
    }
    return undefined;
  }

  async #executeInput(text: string, signal: AbortSignal): Promise<void> {
    const input = parseInput(text, loadUserCommands);
    if (input.type === 'unknown') printStyledLine(input.message, 'red');
    else if (input.type === 'host') await createCommandHandlers(this, signal)[input.name](input.argumentText);
    else {
      const runResult = await this.conversation.send({ text, files: resolveMentions(text, [process.cwd()]) }, signal);
      this.#isStored = true;
      this.#printer.printResult(runResult);
    }
  }
}
