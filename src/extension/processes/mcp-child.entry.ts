// Entry point of the window's MCP server process. It speaks MCP on stdio, and receives its configuration over IPC.

import { getStrictestMode } from '../../agent/permissions/permission-policy.ts';
import { setDatabaseUrl } from '../../config/database.ts';
import { findProject } from '../../config/project.ts';
import type { Settings } from '../../config/settings.ts';
import { serveMcpOverStdio } from '../../mcp/stdio.ts';
import { type ProxyEndpoint, SELECTED_MODEL_ALIAS } from '../../proxy-client/protocol.ts';
import { useEditorAdvice } from '../../util/advice.ts';
import { connectIpc } from '../../util/ipc.ts';
import { setHttpProxySettings } from '../../util/network-settings.ts';
import type { PanelModes } from '../common/panel-mode.ts';

const SHUTDOWN_TIMEOUT_MS = 2000;

export type McpProcessMethods = typeof methods;
export type ExtensionHostMethods = { getProxyEndpoint(): Promise<ProxyEndpoint> };

let currentSettings: Settings;
let panelModes: PanelModes;

/** A conversation's mode reaches its swarm workers, also running ones, as the server's `permissionMode`. */
function getSettings(conversationId?: string): Settings {
  const mode = conversationId === undefined ? panelModes.activeMode : panelModes.modes[conversationId];
  return { ...currentSettings, permissionMode: getStrictestMode(currentSettings.permissionMode, mode) };
}

const methods = {
  async start(workingDirectory: string, settings: Settings, modes: PanelModes, databaseUrl?: string): Promise<void> {
    setDatabaseUrl(databaseUrl);
    currentSettings = settings;
    panelModes = modes;
    void serveMcpOverStdio({
      project: findProject(workingDirectory),
      workingDirectory,
      getProxy: () => callExtensionHost('getProxyEndpoint'),
      model: SELECTED_MODEL_ALIAS,
      approveAll: false,
      canRaiseCostCap: true,
      getSettings,
      getActiveConversationId: () => panelModes.activeId,
    }).then(() => process.exit());
  },

  async updateSettings(settings: Settings, modes: PanelModes): Promise<void> {
    currentSettings = settings;
    panelModes = modes;
  },

  setHttpProxySettings,
};

useEditorAdvice();
const callExtensionHost = connectIpc<ExtensionHostMethods>(process, methods);
// Stdin closes with the IPC channel, which stops swarms gracefully. The timeout covers a swarm that does not stop.
process.on('disconnect', () => setTimeout(() => process.exit(), SHUTDOWN_TIMEOUT_MS));
