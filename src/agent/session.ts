import { randomUUID } from 'node:crypto';
import { realpathSync } from 'node:fs';
import path from 'node:path';
import { ConversationChanges } from '../checkpoints/conversation-changes.ts';
import type { PermissionMode } from '../config/settings.ts';
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { ConversationJournal } from './conversation-journal.ts';
import { ConversationModel } from './conversation-model.ts';
import type { ConversationOptions } from './conversation-options.ts';
import { findConversation, getConversationPath } from './conversation-store.ts';
import { type AgentDefinition, DEFAULT_AGENT } from './definitions/agent-definition.ts';
import { type DefinitionCatalog, findAgentDefinition, loadDefinitionCatalog } from './definitions/catalog.ts';
import { InstructionLoader } from './definitions/instructions.ts';
import { type DefinitionSource, getProjectSources } from './definitions/sources.ts';
import { getCommandPatternLists } from './definitions/tool-rules.ts';
import type { SessionHooks } from './hooks/session-hooks.ts';
import type { AgentEvent, AgentHost, DeniedCall } from './host.ts';
import { serializePrompts } from './host-prompts.ts';
import type { McpToolDeclaration } from './mcp/protocol.ts';
import { readServerCatalog, type ServerConfig } from './mcp/server-config.ts';
import { McpServerManager } from './mcp/server-manager.ts';
import { OutputStore, pruneOrphanedOutputs } from './output-store.ts';
import { getStrictestMode } from './permissions/permission-policy.ts';
import { RepositoryConsent } from './permissions/repository-consent.ts';
import type { ClaudeSettings } from './settings/claude-settings.ts';
import { SessionSettings } from './settings/session-settings.ts';
import { markWarningShown } from './settings/unsupported.ts';
import { ToolRegistry } from './tool-registry.ts';
import { ToolExecutor, type ToolExecutorOptions } from './tools/tool-executor.ts';

/** The state of a conversation that persists across its turns. */
export class AgentSession {
  readonly id: string;
  readonly options: ConversationOptions;
  /** Wraps `options.host` to record each event in the journal. */
  readonly host: AgentHost;
  readonly journal: ConversationJournal;
  readonly model: ConversationModel;
  readonly outputs: OutputStore;
  readonly definitionRoots: string[];
  readonly definitionSources: DefinitionSource[];
  readonly catalog: DefinitionCatalog;
  readonly agent: AgentDefinition;
  readonly instructions: InstructionLoader;
  readonly consent: RepositoryConsent;
  readonly settings: SessionSettings;
  readonly executorOptions: ToolExecutorOptions;
  readonly executor: ToolExecutor;
  readonly mcpServers: McpServerManager;
  readonly toolRegistry: ToolRegistry;
  /** Sent to the model at its next step. */
  readonly pendingReminders: string[] = [];
  /** The denied calls of the current turn. */
  readonly deniedCalls: DeniedCall[] = [];
  readonly observedContextWindows = new Map<string, number>();
  /** Undefined until a turn finds that a hook is configured. */
  hooks: SessionHooks | undefined;
  /** Cached after the first successful listing. */
  roundhouseToolDeclarations: McpToolDeclaration[] | undefined;
  /** The change logs of the turns. A worker records nothing here. */
  readonly changes: ConversationChanges;
  readonly #loadErrors = new Set<string>();
  readonly #emittedWarnings = new Set<string>();

  constructor(options: ConversationOptions) {
    const { project, roots, worker, worktree, getSettings, resume } = options;
    const originalRoot = worker?.definitionsDirectory ?? worktree?.originalRoot;
    const stored = resume === undefined ? undefined : findConversation(project, resume);
    this.id = resume ?? options.id ?? randomUUID();
    this.options = options;
    this.host = {
      editor: options.host.editor,
      approve: (request, signal) => options.host.approve(request, signal),
      emit: (event) => this.#recordAndEmit(event),
      ...serializePrompts(options.host),
    };
    const file = stored?.file ?? getConversationPath(project, this.id, worker !== undefined);
    this.journal = new ConversationJournal(project, file);
    pruneOrphanedOutputs(project);
    this.outputs = new OutputStore(project, this.id);
    this.model = new ConversationModel(options, this.host.emit);
    this.consent = new RepositoryConsent(project, this.host);

    this.definitionRoots = originalRoot ? [originalRoot] : roots;
    this.definitionSources = getProjectSources(this.definitionRoots);
    this.settings = new SessionSettings({
      project,
      roots,
      originalRoot,
      sources: this.definitionSources,
      getSettings,
      extraRules: options.permissionRules,
      limits: worker?.ruleLimits,
      consent: worker?.settingsConsent ?? this.consent,
    });

    this.catalog = loadDefinitionCatalog(this.definitionRoots);
    this.agent =
      worker?.agentDefinition ?? findAgentDefinition(this.catalog, options.agent ?? stored?.agent ?? DEFAULT_AGENT);
    for (const message of this.catalog.problems) this.addLoadError(message);
    this.instructions = new InstructionLoader(
      this.definitionSources,
      (message) => this.addLoadError(message),
      (file) => this.settings.isReadDenied(file),
    );

    const allowLists = [this.agent.tools, worker?.caller.tools].filter((rules) => rules !== undefined);
    const skillDirectories = this.catalog.skills.map(({ directory }) => directory);
    this.changes = new ConversationChanges({
      project,
      roots,
      conversationId: this.id,
      editor: this.host.editor,
      onLogOpened: (logId) => this.host.emit({ type: 'change_log', logId }),
      onWarning: (text) => this.emitWarning(text),
    });
    this.executorOptions = {
      project,
      roots,
      readableDirectories: [...((worker ?? worktree)?.readableDirectories ?? []), ...skillDirectories],
      host: this.host,
      outputs: this.outputs,
      isWorker: worker !== undefined || worktree !== undefined,
      remoteLimits: worker?.remoteLimits,
      onBackgroundCommand: options.onBackgroundCommand,
      commandPatternLists: getCommandPatternLists(allowLists),
      getSettings,
      sessionSettings: this.settings,
      getHooks: () => this.hooks,
      getPermissionMode: () => this.getPermissionMode(),
      onCallDenied: (deniedCall) => void this.deniedCalls.push(deniedCall),
      beforeChange: async (changedFile, toolKind) => {
        await options.beforeChange?.(changedFile, toolKind);
        if (changedFile) await worker?.beforeWrite?.(changedFile, toolKind);
      },
      getChangeRecorder: async () => (worker ? worker.changeRecorder : this.changes.getRecorder()),
    };
    this.executor = new ToolExecutor(this.executorOptions);
    this.mcpServers = new McpServerManager({ getSettings, host: this.host, consent: this.consent });
    const isDeniedByRule = (name: string): boolean => this.settings.rules?.findCallRule('deny', name) !== undefined;
    const restrictions = {
      allowLists,
      denyList: this.agent.disallowedTools ?? [],
      isReadOnly: this.isReadOnly,
      isDeniedByRule,
    };
    this.toolRegistry = new ToolRegistry(restrictions, this.mcpServers);
  }

  get claudeSettings(): ClaudeSettings {
    return this.settings.claudeSettings;
  }

  get isReadOnly(): boolean {
    return this.agent.readOnly || this.options.worker?.caller.readOnly === true;
  }

  /** A worker has its caller's mode, unless the settings have become stricter since it started. */
  getPermissionMode(): PermissionMode {
    if (this.isReadOnly) return 'plan';
    return getStrictestMode(
      this.options.getSettings().permissionMode,
      this.agent.permissionMode,
      this.options.worker?.caller.permissionMode,
    );
  }

  /** Call before each turn. Throws if a settings file cannot be read. */
  async applySettings(signal: AbortSignal): Promise<void> {
    await this.settings.refresh(signal);
    for (const warning of this.claudeSettings.warnings) this.reportUnsupported(warning);
    if (this.settings.hooks.length > 0)
      this.hooks ??= new (await import('./hooks/session-hooks.ts')).SessionHooks(this);
    await this.hooks?.startTurn(signal);
  }

  /** Returns the agent's prompt, followed by the skills that it names. */
  getAgentPrompt({ name, prompt, skills = [] }: AgentDefinition): string {
    const skillBodies = skills.flatMap((skillName) => {
      const skill = this.catalog.skills.find((candidate) => candidate.name === skillName);
      if (!skill) this.emitWarningOnce(`The agent "${name}" names the skill "${skillName}", which is not available.`);
      return skill?.body ?? [];
    });
    return [prompt, ...skillBodies].join('\n\n');
  }

  /** Returns the absolute path that `filePath` has in the user's checkout, of which a worker has a copy. */
  toProjectPath(filePath: string): string {
    const [root] = this.options.roots;
    const relativePath = path.relative(root, path.resolve(root, filePath));
    return path.resolve(realpathSync.native(this.definitionRoots[0] ?? root), relativePath);
  }

  /** Returns the instructions and rules that apply to `filePath`, and that `loader` has not returned yet. */
  loadNestedInstructions(filePath: string, loader = this.instructions): string[] {
    const texts = loader.loadNestedInstructions(this.toProjectPath(filePath));
    this.emitLoadErrors();
    return texts;
  }

  emitWarning(text: string): void {
    this.host.emit({ type: 'notice', level: 'warning', text });
  }

  emitWarningOnce(text: string): void {
    if (!this.#emittedWarnings.has(text)) this.emitWarning(text);
    this.#emittedWarnings.add(text);
  }

  /** Emits a warning about unsupported fields, unless this project has already shown it. */
  reportUnsupported(warning: string): void {
    if (!this.options.worker && markWarningShown(this.options.project, warning)) this.emitWarning(warning);
  }

  /** Reads the configuration of the user's MCP servers, which a worker does not get. It starts none of them. */
  async loadServerConfigs(): Promise<void> {
    const { worker, getSettings } = this.options;
    if (worker) return;
    const { configs, inactiveServers, warnings } = readServerCatalog(
      this.definitionRoots,
      getSettings(),
      this.claudeSettings,
    );
    for (const { error } of inactiveServers) if (error) this.addLoadError(error);
    for (const warning of warnings) this.reportUnsupported(warning);
    // A worktree has no ignored file, so the configuration is that of the user's checkout. Its servers work in the worktree.
    const { roots, worktree } = this.options;
    const toWorkspacePath = (directory: string): string =>
      worktree ? path.resolve(roots[0], path.relative(worktree.originalRoot, directory)) : directory;
    const moveToWorkspace = (config: ServerConfig): ServerConfig => ({
      ...config,
      directory: toWorkspacePath(config.directory),
      userConfig: config.userConfig && moveToWorkspace(config.userConfig),
    });
    await this.mcpServers.setConfigs(configs.map(moveToWorkspace));
  }

  /** Records a file that failed to load, for `emitLoadErrors`. */
  addLoadError(message: string): void {
    this.#loadErrors.add(message);
  }

  emitLoadErrors(): void {
    for (const message of this.#loadErrors) this.emitWarningOnce(`Not loaded: ${message}`);
    for (const warning of [this.catalog.warnings, this.instructions.warnings].flatMap((list) => list.splice(0)))
      this.reportUnsupported(warning);
  }

  /** Call when content has left the context, or another process has changed the history, so that it is sent again. */
  resetContextTracking(): void {
    this.executor.readTracker.clearExcerpts();
    this.instructions.resetNestedInstructions();
  }

  /** Terminates background commands and the user's MCP servers. */
  async close(): Promise<void> {
    await Promise.all([this.executor.close(), this.mcpServers.close()]);
    await this.changes.close();
  }

  #recordAndEmit(event: AgentEvent): void {
    try {
      this.journal.recordEvent(event);
    } catch (error) {
      // The next history change fails the run with the same cause. Until then, the user should still see every event.
      log.debug('An event was not stored', { reason: getErrorMessage(error) });
    }
    this.options.host.emit(event);
  }
}
