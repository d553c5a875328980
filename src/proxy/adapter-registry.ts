import type { ProviderProtocol } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import type { EditorModelClient } from '../proxy-client/editor-models.ts';
import type { ProviderAdapter } from './providers/adapter.ts';

interface AdapterDependencies {
  getSettings(): Settings;
  editorModels?: EditorModelClient;
}

const ADAPTER_LOADERS: Record<ProviderProtocol, (dependencies: AdapterDependencies) => Promise<ProviderAdapter>> = {
  anthropic: async () => (await import('./providers/anthropic/adapter.ts')).anthropicAdapter,
  gemini: async () => (await import('./providers/gemini/adapter.ts')).geminiAdapter,
  openai: async () => (await import('./providers/openai-adapter.ts')).createOpenAiAdapter(),
  'openai-chat': async () => (await import('./providers/openai-chat/adapter.ts')).openAiChatAdapter,
  'openai-responses': async () => (await import('./providers/openai-responses/adapter.ts')).openAiResponsesAdapter,
  onnx: async ({ getSettings }) => new (await import('./providers/onnx/adapter.ts')).OnnxAdapter(getSettings),
  'vscode-lm': async ({ editorModels }) =>
    new (await import('./providers/vscode-lm/adapter.ts')).EditorModelAdapter(editorModels),
};

/** Holds one `ProviderAdapter` per upstream protocol, and loads each on first use. */
export class AdapterRegistry {
  readonly #dependencies: AdapterDependencies;
  readonly #adapters: Partial<Record<ProviderProtocol, Promise<ProviderAdapter>>> = {};

  constructor(dependencies: AdapterDependencies) {
    this.#dependencies = dependencies;
  }

  loadAdapter(protocol: ProviderProtocol): Promise<ProviderAdapter> {
    this.#adapters[protocol] ??= ADAPTER_LOADERS[protocol](this.#dependencies);
    return this.#adapters[protocol];
  }

  async close(): Promise<void> {
    await Promise.all(Object.values(this.#adapters).map(async (adapter) => (await adapter).close?.()));
  }
}
