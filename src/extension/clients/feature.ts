// Offers Roundhouse's models and MCP server to other clients: VS Code's chat, other extensions, Claude Code and Codex.
import * as vscode from 'vscode';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import type { CommandHandlers, WindowContext } from '../common/feature.ts';
import { findWorkspaceError, getWorkspaceRoots } from '../common/workspace-folders.ts';

export function registerClientsFeature(context: WindowContext): CommandHandlers {
  // Editors derived from VS Code may omit these two APIs.
  const languageModelApi: Partial<typeof vscode.lm> = vscode.lm ?? {};
  const registrations = [
    languageModelApi.registerMcpServerDefinitionProvider?.('roundhouse', createMcpServerProvider(context)),
    languageModelApi.registerLanguageModelChatProvider?.('roundhouse', createLanguageModelProvider(context)),
  ];
  context.extension.subscriptions.push(...registrations.filter((registration) => registration !== undefined));

  import('../../proxy-client/client-setup.ts')
    .then(({ refreshLauncher }) => refreshLauncher())
    .catch((error) => log.warn(`The launcher for other clients could not be updated: ${getErrorMessage(error)}`));

  return {
    openClaudeCode: async () => (await import('./commands.ts')).openClaudeCode(context),
    openCodex: async () => (await import('./commands.ts')).openCodex(context),
    copyMcpConfiguration: async () => (await import('./commands.ts')).copyMcpConfiguration(),
  };
}

/** Describes the MCP server to VS Code's chat. VS Code starts that process itself, when it needs the tools. */
function createMcpServerProvider(context: WindowContext): vscode.McpServerDefinitionProvider {
  const changeEmitter = new vscode.EventEmitter<void>();
  context.extension.subscriptions.push(
    changeEmitter,
    vscode.workspace.onDidGrantWorkspaceTrust(() => changeEmitter.fire()),
  );
  return {
    onDidChangeMcpServerDefinitions: changeEmitter.event,
    async provideMcpServerDefinitions() {
      if (findWorkspaceError()) return [];
      const { createMcpServerConfig } = await import('../../proxy-client/client-setup.ts');
      const { command, args, env } = createMcpServerConfig(getWorkspaceRoots()[0]);
      const { version } = context.extension.extension.packageJSON;
      return [new vscode.McpStdioServerDefinition('Roundhouse', command, args, env, version)];
    },
    async resolveMcpServerDefinition(server) {
      // The server has no API keys, so its swarms need this window's proxy to be running.
      await context.getProxyEndpoint();
      return server;
    },
  };
}

/** Serves models to VS Code's chat, and to extensions that use `vscode.lm`. */
function createLanguageModelProvider(context: WindowContext): vscode.LanguageModelChatProvider {
  const changeEmitter = new vscode.EventEmitter<void>();
  let isCacheStale = true;
  context.extension.subscriptions.push(
    changeEmitter,
    context.onDidChangeConfig(() => {
      isCacheStale = true;
      changeEmitter.fire();
    }),
  );

  async function refreshStaleCache(): Promise<void> {
    if (!isCacheStale) return;
    isCacheStale = false;
    await (await import('./language-model-list.ts')).refreshCachedModels(context);
    changeEmitter.fire();
  }

  return {
    onDidChangeLanguageModelChatInformation: changeEmitter.event,
    async provideLanguageModelChatInformation({ silent }) {
      // VS Code makes a silent request at startup, which must not start the proxy.
      if (!silent) await refreshStaleCache();
      return (await import('./language-model-list.ts')).listLanguageModels(context);
    },
    async provideLanguageModelChatResponse(model, messages, options, progress, token) {
      const { streamLanguageModelResponse } = await import('./language-model-chat.ts');
      await streamLanguageModelResponse(
        await context.getProxyEndpoint(),
        { model, messages, options },
        progress,
        token,
      );
      refreshStaleCache().catch((error) => log.warn(`Models could not be listed: ${getErrorMessage(error)}`));
    },
    provideTokenCount: async (_model, text) => (await import('./language-model-chat.ts')).estimatePartTokens(text),
  };
}
