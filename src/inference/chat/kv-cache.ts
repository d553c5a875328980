// The key-value (KV) cache: reusing it across requests, and extending it with forward passes.
import { DynamicCache, ones, type PreTrainedModel, Tensor } from '@huggingface/transformers';

/** A model's past key and value tensors, by input name, after it has evaluated `tokens`. */
interface SequenceState {
  tokens: number[];
  tensors: Record<string, Tensor>;
}

const MAX_CACHED_SEQUENCES = 4;
/** A forward pass cannot be interrupted, so a long prompt is evaluated in chunks of about this duration. */
const TARGET_CHUNK_MS = 500;
/** Every forward pass copies the whole cache, and that cost would dominate smaller chunks. */
const MIN_CHUNK_TOKENS = 48;
/** Many exports return logits for every position, so the chunk size bounds the memory of a forward pass. */
const MAX_CHUNK_TOKENS = 256;

/** A prefix cache of recent conversations, so that a turn evaluates only its new tokens even if requests interleave. */
export class KeyValueCache {
  /** Most recently used first. */
  #entries: SequenceState[] = [];

  /** Returns the state of the longest cached prefix of `prompt`. The caller owns its tensors. */
  takeLongestPrefix(prompt: number[]): SequenceState {
    const [best] = this.#entries.toSorted((a, b) => getReusableLength(b, prompt) - getReusableLength(a, prompt));
    const length = best ? getReusableLength(best, prompt) : 0;
    if (!best || length === 0) return { tokens: [], tensors: {} };
    // A continued conversation replaces its entry. One that only shares a short prefix leaves the entry cached.
    if (length > best.tokens.length / 2) this.#entries = this.#entries.filter((entry) => entry !== best);
    if (length === best.tokens.length) return best;
    const tensors = Object.entries(best.tensors).map(([name, tensor]) => [name, truncateTensor(tensor, length)]);
    return { tokens: best.tokens.slice(0, length), tensors: Object.fromEntries(tensors) };
  }

  /** Adds `state`, and evicts the oldest entries until the total is at most `maxTokens`. */
  insert(state: SequenceState, maxTokens: number): void {
    let tokenCount = 0;
    this.#entries = [state, ...this.#entries].slice(0, MAX_CACHED_SEQUENCES).filter(({ tokens }) => {
      tokenCount += tokens.length;
      return tokenCount <= maxTokens;
    });
  }
}

/** Runs a model's forward passes over one growing token sequence. */
export class SequenceEvaluator {
  state: SequenceState;
  readonly #model: PreTrainedModel;
  readonly #signal: AbortSignal;
  #chunkSize = MIN_CHUNK_TOKENS;

  constructor(model: PreTrainedModel, state: SequenceState, signal: AbortSignal) {
    this.#model = model;
    this.state = state;
    this.#signal = signal;
  }

  /** Appends `tokens` to the sequence and returns the logits for the next token. */
  async evaluate(tokens: number[]): Promise<Float32Array> {
    for (let offset = 0; ; ) {
      this.#signal.throwIfAborted();
      const chunk = tokens.slice(offset, offset + this.#chunkSize);
      const startedAt = performance.now();
      const logits = await this.#runForwardPass(chunk);
      offset += chunk.length;
      if (offset >= tokens.length) return logits;
      const targetSize = Math.floor((chunk.length * TARGET_CHUNK_MS) / (performance.now() - startedAt));
      this.#chunkSize = Math.max(MIN_CHUNK_TOKENS, Math.min(targetSize, MAX_CHUNK_TOKENS));
    }
  }

  async #runForwardPass(chunk: number[]): Promise<Float32Array> {
    const tokens = this.state.tokens.concat(chunk);
    const outputs: Record<string, Tensor> = await this.#model.forward({
      input_ids: createInt64Tensor(chunk, [1, chunk.length]),
      attention_mask: ones([1, tokens.length]),
      num_logits_to_keep: createInt64Tensor([1], []),
      past_key_values: this.state.tokens.length > 0 ? new DynamicCache(this.state.tensors) : undefined,
    });
    const tensors = Object.entries(outputs)
      .filter(([name]) => name.startsWith('present'))
      .map(([name, tensor]) => [toInputName(name), tensor]);
    freeTensors(this.state);
    this.state = { tokens, tensors: Object.fromEntries(tensors) };
    const { type, data, dims } = outputs.logits as Tensor;
    const lastLogits = (data as Float32Array).subarray(-(dims.at(-1) ?? 0));
    return new Tensor(type, lastLogits, [lastLogits.length]).to('float32').data as Float32Array;
  }
}

/** The state of attention layers can be truncated to a shorter prefix. The state of recurrent layers cannot. */
function getReusableLength({ tokens, tensors }: SequenceState, prompt: number[]): number {
  const mismatchIndex = tokens.findIndex((token, index) => token !== prompt[index]);
  if (mismatchIndex < 0) return tokens.length;
  const canTruncate = Object.keys(tensors).every((name) => name.startsWith('past_key_values.'));
  return canTruncate ? mismatchIndex : 0;
}

/** Copies the first `length` positions of a tensor with the shape [batch, heads, positions, headSize]. */
function truncateTensor(tensor: Tensor, length: number): Tensor {
  const [positionCount = 1, headSize = 1] = tensor.dims.slice(-2);
  const headCount = tensor.size / (positionCount * headSize);
  const source = tensor.data as Float32Array;
  const data = source.slice(0, headCount * length * headSize);
  for (let head = 1; head < headCount; head++) {
    const offset = head * positionCount * headSize;
    data.set(source.subarray(offset, offset + length * headSize), head * length * headSize);
  }
  return new Tensor(tensor.type, data, tensor.dims.with(-2, length));
}

/** Frees the buffers without waiting for garbage collection: they can total gigabytes, and each token allocates anew. */
function freeTensors({ tensors }: SequenceState): void {
  for (const tensor of Object.values(tensors)) ((tensor.data as Float32Array).buffer as ArrayBuffer).transfer(0);
}

function createInt64Tensor(values: number[], dims: number[]): Tensor {
  return new Tensor('int64', BigInt64Array.from(values, BigInt), dims);
}

/** Maps the name of a `present` output to the `past` input that receives it in the next forward pass. */
function toInputName(outputName: string): string {
  return outputName.replace(/^present\./, 'past_key_values.').replace(/^present_/, 'past_');
}
