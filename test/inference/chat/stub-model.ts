// Runs the real chat pipeline with a stub in place of the neural network, so that a test chooses the logits.
import { AutoTokenizer, Tensor } from '@huggingface/transformers';
import { ChatModel } from '../../../src/inference/chat/chat-model.ts';
import { toLocalChatRequest } from '../../../src/proxy/providers/onnx/request.ts';
import { normalizeRequest, TEXT_ONLY } from '../../../src/proxy/transform/normalize.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createToyChatModel, EOS_TOKEN, TOKEN_BYTES, VOCABULARY_SIZE } from '../toy-models.ts';

/** The text that precedes the response, in the ChatML and transcript templates. */
const RESPONSE_PREFIXES = ['assistant\n', 'Assistant:'];

/** Returns a logits function that continues `script` from the longest suffix of the response that occurs in it. */
export function createScriptedLogits(script) {
  const scriptBytes = Buffer.from(script);
  return (response) => {
    const suffixes = response.keys().map((offset) => response.subarray(offset));
    const matched = suffixes.find((suffix) => scriptBytes.includes(suffix)) ?? Buffer.alloc(0);
    const remaining = scriptBytes.subarray(scriptBytes.indexOf(matched) + matched.length);
    const logits = TOKEN_BYTES.map((bytes) =>
      remaining.subarray(0, bytes.length).equals(bytes) ? 100 * bytes.length : 0,
    );
    return logits.with(EOS_TOKEN, 50);
  };
}

/** Returns a seeded random logits function with a slight bias towards JSON punctuation and digits. */
export function createRandomLogits(seed) {
  const getRandomNumber = () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
  const weights = TOKEN_BYTES.map((bytes) => (/["\\,\]}{[\d.-]/.test(bytes) ? 1.03 : 1));
  return () => weights.map((weight) => weight * getRandomNumber());
}

/**
 * Returns `generateResponse(request, getLogits)`. `request` is an Anthropic Messages request, and `getLogits` maps the
 * response bytes so far to next-token logits. The result includes the response, the prompt and the evaluated tokens.
 */
export async function createStubModel({ template, contextWindow = 8000 } = {}) {
  const directory = createTempDirectory(createToyChatModel({ template }));
  const tokenizer = await AutoTokenizer.from_pretrained(directory);
  let currentCall = {};
  // The stub's KV cache holds the token ids themselves, so it can reconstruct the whole sequence.
  async function runForwardPass({ input_ids, past_key_values }) {
    const tokens = [...(past_key_values?.['past_key_values.0.key'].data ?? []), ...Array.from(input_ids.data, Number)];
    const bytes = Buffer.concat(tokens.map((token) => TOKEN_BYTES[token]));
    const responseOffset = Math.max(...RESPONSE_PREFIXES.map((prefix) => bytes.lastIndexOf(prefix) + prefix.length));
    Object.assign(currentCall, { prompt: String(bytes.subarray(0, responseOffset)), tokens });
    const logits = Float32Array.from(currentCall.getLogits(bytes.subarray(responseOffset)));
    return {
      logits: new Tensor('float32', logits, [1, 1, VOCABULARY_SIZE]),
      'present.0.key': new Tensor('float32', Float32Array.from(tokens), [1, 1, tokens.length, 1]),
    };
  }
  const model = new ChatModel({ directory }, { tokenizer, model: { forward: runForwardPass } });

  return async function generateResponse(request, getLogits = createScriptedLogits('OK')) {
    currentCall = { getLogits };
    const events = [];
    const defaults = { max_tokens: 400, temperature: 0, messages: [{ role: 'user', content: 'Go' }] };
    const result = await model.generate(
      { ...toLocalChatRequest(normalizeRequest({ ...defaults, ...request }, TEXT_ONLY)), contextWindow },
      { emit: (event) => events.push(event), signal: new AbortController().signal },
    );
    const getEventTexts = (type) => events.filter((event) => event.type === type).map((event) => event.text);
    return {
      ...result,
      prompt: currentCall.prompt,
      tokens: currentCall.tokens,
      textDeltas: getEventTexts('text'),
      text: getEventTexts('text').join(''),
      thinking: getEventTexts('thinking').join(''),
      warnings: getEventTexts('warning'),
      calls: events
        .filter(({ type }) => type === 'toolCall')
        .map(({ name, argumentsJson }) => ({ name, input: JSON.parse(argumentsJson) })),
    };
  };
}
