// Opens conversations in the terminal, with an in-process MCP server that they share.

import { type Conversation, openConversation } from '../../agent/conversation.ts';
import type { ConversationOptions } from '../../agent/conversation-options.ts';
import type { AgentHost } from '../../agent/host.ts';
import { parseRuleList } from '../../agent/permissions/rule-syntax.ts';
import { EFFORT_LEVELS, PERMISSION_MODES, type Settings } from '../../config/settings.ts';
import type { CommandContext } from '../command-context.ts';
import { type InProcessMcpServer, startInProcessMcpServer } from '../in-process-mcp.ts';
import { parseChoiceOption } from '../options.ts';
import type { TaskOptions } from './options.ts';

export class TerminalHost {
  /** With the command's options applied. A change applies from the agent's next step. */
  settings: Settings;
  readonly #options: TaskOptions;
  readonly #context: CommandContext;
  readonly #host: AgentHost;
  #mcpServer: Promise<InProcessMcpServer> | undefined;

  constructor(options: TaskOptions, context: CommandContext, host: AgentHost) {
    const { permissionMode, effort, maxSteps } = context.settings;
    this.#options = options;
    this.#context = context;
    this.#host = host;
    this.settings = {
      ...context.settings,
      permissionMode: parseChoiceOption('permission mode', options.permissionMode, PERMISSION_MODES) ?? permissionMode,
      effort: parseChoiceOption('effort level', options.effort, EFFORT_LEVELS) ?? effort,
      maxSteps: Math.max(maxSteps, options.maxTurns ?? 0),
    };
  }

  openConversation(overrides: Partial<ConversationOptions>): Promise<Conversation> {
    const { project, model, getProxy } = this.#context;
    const options = this.#options;
    const isMcpDisabled = /^(false|0)$/i.test(process.env.ENABLE_CLAUDE_FLOW_SDK?.trim() ?? '');
    return openConversation({
      project,
      getSettings: () => this.settings,
      getProxy,
      host: this.#host,
      roots: [process.cwd()],
      getMcpClient: isMcpDisabled ? undefined : () => this.#getMcpClient(),
      agent: options.agent,
      verifyCommand: options.verify,
      model: options.model === undefined ? undefined : model,
      baseModel: model,
      resume: options.resume,
      maxResponseCount: options.maxTurns,
      permissionRules: {
        allow: options.allowedTools?.flatMap((text) => parseRuleList(text, '--allowedTools')),
        deny: options.disallowedTools?.flatMap((text) => parseRuleList(text, '--disallowedTools')),
      },
      ...overrides,
    });
  }

  async close(): Promise<void> {
    await (await this.#mcpServer)?.close();
  }

  async #getMcpClient(): Promise<InProcessMcpServer['client']> {
    const { project, model, getProxy } = this.#context;
    this.#mcpServer ??= startInProcessMcpServer(
      {
        project,
        workingDirectory: process.cwd(),
        getSettings: () => this.settings,
        getProxy,
        model,
        approveAll: this.#options.yes === true,
      },
      this.#host.approve,
    );
    return (await this.#mcpServer).client;
  }
}
