import type { Settings } from '../config/settings.ts';
import { ModelProcess } from './model-process.ts';
import { findInstalledModel, type InstalledModel } from './model-store.ts';
import { hasOnnxRuntime } from './runtime.ts';
import type { SearchModelRequest } from './search-models.entry.ts';

/** Client for the embedding and rerank models, which run in a worker process and are loaded on first use. */
export interface Embedder {
  /** Identifies the embedding model and its revision. Vectors with different ids are not comparable. */
  id: string;
  /** Returns one unit vector per text. Queries have priority over queued entries. */
  embed(texts: string[], kind: 'query' | 'entry'): Promise<Float32Array[]>;
  /** Returns one relevance score per text; higher is better. Defined only if `rerankModel` is set and installed. */
  rerank?(query: string, texts: string[]): Promise<number[]>;
  /** Unloads the models. The next call loads them again. */
  close(): Promise<void>;
}

let idleTimeoutSeconds = 0;
const modelProcess = new ModelProcess<SearchModelRequest, never, Float32Array[]>(
  'search-models',
  () => idleTimeoutSeconds,
);

/**
 * Returns undefined if the embedding model is not installed or the platform has no ONNX runtime. Opening only checks a
 * few files, and all embedders share one worker process.
 */
export function openEmbedder(settings: Settings): Embedder | undefined {
  const model = findInstalledModel(settings.embeddingModel, 'search');
  if (!model || !hasOnnxRuntime()) return undefined;
  const rerankModel = settings.rerankModel ? findInstalledModel(settings.rerankModel, 'search') : undefined;
  idleTimeoutSeconds = settings.localIdleSeconds;
  return {
    id: `${model.name}@${model.revision}`,
    embed: (texts, kind) => modelProcess.sendRequest({ kind, model, texts }),
    ...(rerankModel && { rerank: (query, texts) => rerankTexts(rerankModel, query, texts) }),
    close: () => modelProcess.close(),
  };
}

async function rerankTexts(model: InstalledModel, query: string, texts: string[]): Promise<number[]> {
  const logits = await modelProcess.sendRequest({ kind: 'rerank', model, query, texts });
  return logits.map(([score = 0]) => score);
}
