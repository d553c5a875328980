// Entry point of the window's proxy process. It receives its configuration, API keys included, over IPC.

import { findProject } from '../../config/project.ts';
import { findProvider } from '../../config/providers.ts';
import { toApiError } from '../../proxy/core/api-error.ts';
import { ModelResolver } from '../../proxy/model-resolver.ts';
import { type RunningProxy, startProxy } from '../../proxy/server.ts';
import { registerProxy } from '../../proxy-client/discovery.ts';
import {
  EDITOR_MODEL_CHANNEL,
  type EditorModelClient,
  type EditorModelEvent,
  type EditorModelRequest,
} from '../../proxy-client/editor-models.ts';
import type { ModelInfo, ProxyConfig, ProxyEndpoint } from '../../proxy-client/protocol.ts';
import { useEditorAdvice } from '../../util/advice.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { connectIpc, createStreamingClient, createSubchannel } from '../../util/ipc.ts';
import { setHttpProxySettings } from '../../util/network-settings.ts';

export type ProxyProcessMethods = typeof methods;

interface StartOptions {
  /** Makes the proxy discoverable by other processes in this directory's project. */
  workspaceRoot?: string;
  /** The proxy reuses this port and token, so that the clients of a crashed proxy keep working. */
  previousEndpoint?: ProxyEndpoint;
}

let proxy: RunningProxy | undefined;
let unregisterProxy: (() => void) | undefined;

const methods = {
  async start(config: ProxyConfig, { workspaceRoot, previousEndpoint }: StartOptions): Promise<ProxyEndpoint> {
    const token = previousEndpoint?.token ?? process.env.ROUNDHOUSE_TOKEN;
    const port = previousEndpoint && Number(new URL(previousEndpoint.url).port);
    // If another process has bound the previous port, fall back to any free port.
    proxy = await startProxy(config, { token, port, editorModels }).catch(() =>
      startProxy(config, { token, editorModels }),
    );
    if (workspaceRoot) unregisterProxy = registerProxy(findProject(workspaceRoot), proxy);
    return { url: proxy.url, token: proxy.token };
  },

  async updateConfig(config: ProxyConfig): Promise<void> {
    proxy?.update(config);
  },

  /** Uses a separate resolver, so that no conversation uses an API key that is only being tested. */
  async listModels(config: ProxyConfig, providerId: string): Promise<ModelInfo[]> {
    const resolver = new ModelResolver(config, editorModels);
    const provider = findProvider(resolver.providers, providerId);
    try {
      return await resolver.listModels(provider, 'fresh');
    } catch (error) {
      const { type, message } = toApiError(error);
      throw new RoundhouseError(type, message);
    } finally {
      await resolver.close();
    }
  },

  setHttpProxySettings,
};

useEditorAdvice();
const callHost = connectIpc<{ listEditorModels: EditorModelClient['listModels'] }>(process, methods);
const editorModels: EditorModelClient = {
  listModels: () => callHost('listEditorModels'),
  generate: createStreamingClient<EditorModelRequest, EditorModelEvent, void>(
    createSubchannel(process, EDITOR_MODEL_CHANNEL),
    'failed',
  ).call,
};
process.on('disconnect', async () => {
  unregisterProxy?.();
  await proxy?.close();
  process.exit();
});
