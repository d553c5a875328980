// The worker process that runs the embedding and rerank models. `embedder.ts` is its client.

import { AutoModel, AutoModelForSequenceClassification, mean_pooling, type Tensor } from '@huggingface/transformers';
import PQueue from 'p-queue';
import { takeHead } from '../util/text.ts';
import { type InstalledModel, readModelJson } from './model-store.ts';
import { loadModel, serveModelRequests } from './model-worker.ts';

export type SearchModelRequest = { model: InstalledModel; texts: string[] } & (
  | { kind: 'query' | 'entry' }
  | { kind: 'rerank'; query: string }
);

/** Runs a loaded model on one of the request's texts. */
type InferenceFunction = (text: string, request: SearchModelRequest) => Promise<Tensor>;

/** The pooling and input prefixes that an embedding model was trained with. */
interface EmbeddingConfig {
  pooling: 'mean' | 'cls';
  queryPrefix: string;
  entryPrefix: string;
}

const MAX_INPUT_TOKENS = 256;
const MAX_RERANK_QUERY_TOKENS = MAX_INPUT_TOKENS / 4;
const MAX_CHARACTERS_PER_TOKEN = 8;
const TRUNCATION_OPTIONS = { truncation: true, max_length: MAX_INPUT_TOKENS };
/** Embedding is background work, and one text is too short to benefit from more threads. */
const EMBEDDING_THREAD_COUNT = 1;
const RERANK_THREAD_COUNT = 4;

/** ONNX exports often omit the sentence-transformers configuration, so common model families are matched by name. */
const CONFIG_BY_FAMILY: [RegExp, Partial<EmbeddingConfig>][] = [
  [/\be5-(small|base|large)/i, { queryPrefix: 'query: ', entryPrefix: 'passage: ' }],
  [
    /\b(bge-\w+-en|arctic-embed|mxbai-embed)/i,
    { pooling: 'cls', queryPrefix: 'Represent this sentence for searching relevant passages: ' },
  ],
  [/\bnomic-embed/i, { queryPrefix: 'search_query: ', entryPrefix: 'search_document: ' }],
];

const loadedModels = new Map<string, Promise<InferenceFunction>>();
const inferenceQueue = new PQueue({ concurrency: 1 });

// Texts are not batched: padding wastes computation, and dynamic quantization scales would make each vector depend on
// the other texts in its batch.
serveModelRequests<SearchModelRequest, never, Float32Array[]>(async (request) => {
  const runInference = await getOrLoadModel(request);
  const tasks = request.texts.map(
    (text) => async () => Float32Array.from((await runInference(text, request)).data as Float32Array),
  );
  return inferenceQueue.addAll(tasks, { priority: request.kind === 'entry' ? 0 : 1 });
});

function getOrLoadModel({ kind, model }: SearchModelRequest): Promise<InferenceFunction> {
  const key = `${model.directory}@${model.revision}`;
  const loading = loadedModels.get(key) ?? (kind === 'rerank' ? loadRerankModel(model) : loadEmbeddingModel(model));
  loadedModels.set(key, loading);
  loading.catch(() => loadedModels.delete(key));
  return loading;
}

async function loadEmbeddingModel(installed: InstalledModel): Promise<InferenceFunction> {
  const { tokenizer, model } = await loadModel(installed, AutoModel, EMBEDDING_THREAD_COUNT);
  const { pooling, queryPrefix, entryPrefix } = readEmbeddingConfig(installed);
  return async (text, { kind }) => {
    const prefix = kind === 'query' ? queryPrefix : entryPrefix;
    const inputs = tokenizer(prefix + truncateInput(text), TRUNCATION_OPTIONS);
    const { sentence_embedding, last_hidden_state } = await model(inputs);
    if (sentence_embedding) return sentence_embedding.normalize();
    const pooled =
      pooling === 'cls' ? last_hidden_state.slice(null, 0) : mean_pooling(last_hidden_state, inputs.attention_mask);
    return pooled.normalize(2, -1);
  };
}

async function loadRerankModel(installed: InstalledModel): Promise<InferenceFunction> {
  const { tokenizer, model } = await loadModel(installed, AutoModelForSequenceClassification, RERANK_THREAD_COUNT);
  return async (text, request) => {
    const query = request.kind === 'rerank' ? truncateInput(request.query, MAX_RERANK_QUERY_TOKENS) : '';
    return (await model(tokenizer(query, { text_pair: truncateInput(text) || ' ', ...TRUNCATION_OPTIONS }))).logits;
  };
}

function readEmbeddingConfig({ name, directory }: InstalledModel): EmbeddingConfig {
  const familyConfig = CONFIG_BY_FAMILY.find(([pattern]) => pattern.test(name))?.[1];
  const poolingConfig = readModelJson<{ pooling_mode_cls_token?: boolean }>(directory, '1_Pooling/config.json');
  const { prompts } =
    readModelJson<{ prompts?: Record<string, string> }>(directory, 'config_sentence_transformers.json') ?? {};
  return {
    pooling: poolingConfig?.pooling_mode_cls_token ? 'cls' : (familyConfig?.pooling ?? 'mean'),
    queryPrefix: prompts?.query || familyConfig?.queryPrefix || '',
    entryPrefix: prompts?.document || prompts?.passage || familyConfig?.entryPrefix || '',
  };
}

/** Avoids tokenizing text that truncation to `maxTokens` would discard. */
function truncateInput(text: string, maxTokens = MAX_INPUT_TOKENS): string {
  return takeHead(text, maxTokens * MAX_CHARACTERS_PER_TOKEN);
}
