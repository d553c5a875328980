// Local model speed through the proxy, compared with Transformers.js alone.
import { setTimeout as delay } from 'node:timers/promises';
import { AutoModelForCausalLM, AutoTokenizer } from '@huggingface/transformers';
import { createUserMessage, startLocalProxy } from '../test/inference/local-proxy.ts';
import { createObjectSchema } from '../test/inference/schemas.ts';
import { getChatModelDirectory } from '../test/support/models.ts';
import { getMedian, printTable } from './report.ts';

const ROUNDS = 3;
const TOKENS = 64;

const step = createObjectSchema({
  title: { type: 'string' },
  status: { enum: ['pending', 'done'] },
  minutes: { type: 'integer' },
});
const tools = [
  {
    name: 'save_plan',
    description: 'Saves a plan',
    input_schema: createObjectSchema({ steps: { type: 'array', items: step, minItems: 2 }, notes: { type: 'string' } }),
  },
];

/** About 17 tokens a line. Each `topic` gives a distinct prefix, so that no run hits another's KV cache. */
const generatePrompt = (topic, lines) =>
  Array.from({ length: lines }, (_, day) => `${topic}, day ${day}: we walked by the river and counted birds.`).join(
    '\n',
  );

async function measureSeconds(operation) {
  const start = performance.now();
  const result = await operation();
  return { result, time: (performance.now() - start) / 1000 };
}

/** Returns tokens per second of greedy decoding in the library's own loop, timed from the first token. */
async function measureLibraryRate({ model, tokenizer }, promptTokens, newTokens) {
  const inputs = tokenizer(generatePrompt('Bare', promptTokens), { truncation: true, max_length: promptTokens });
  const times = [];
  const streamer = { put: () => times.push(performance.now()), end() {} };
  await model.generate({ ...inputs, min_new_tokens: newTokens, max_new_tokens: newTokens, do_sample: false, streamer });
  // The first entry is the prompt.
  return (1000 * (times.length - 2)) / (times.at(-1) - times[1]);
}

/** Times a whole HTTP request whose prompt is already in the KV cache. */
async function measureDecoding(proxy, bare, lines, rounds) {
  const messages = [createUserMessage(`${generatePrompt('Trip', lines)}\nPlan a long day of baking bread.`)];
  const request = { messages, tools, tool_choice: { type: 'tool', name: 'save_plan' }, max_tokens: TOKENS };
  await proxy.createMessage({ ...request, max_tokens: 1, tool_choice: { type: 'auto' } });
  const [proxyRates, libraryRates] = [[], []];
  let prompt = 0;
  for (let round = 0; round < rounds; round++) {
    const { result, time } = await measureSeconds(() => proxy.createMessage(request));
    const { input_tokens, cache_read_input_tokens, output_tokens } = result.usage;
    prompt = input_tokens + cache_read_input_tokens;
    proxyRates.push(output_tokens / time);
    libraryRates.push(await measureLibraryRate(bare, prompt, output_tokens));
  }
  return {
    'Prompt tokens': prompt,
    'With tools, through the proxy (tokens/s)': getMedian(proxyRates),
    'Bare library, no tools (tokens/s)': getMedian(libraryRates),
    'Ratio (target 0.85)': getMedian(proxyRates) / getMedian(libraryRates),
  };
}

async function measureFirstToken(proxy, messages) {
  const stream = proxy.streamMessage({ messages, max_tokens: 16 });
  const { time } = await measureSeconds(() => stream.emitted('text'));
  return { time, ...(await stream.finalMessage()) };
}

async function measureSecondTurn(proxy) {
  const firstMessage = createUserMessage(`${generatePrompt('Spring', 125)}\nWhat did we count?`);
  const first = await measureFirstToken(proxy, [firstMessage]);
  const second = await measureFirstToken(proxy, [
    firstMessage,
    { role: 'assistant', content: first.content },
    createUserMessage('Where did we walk?'),
  ]);
  return {
    'Prompt tokens': first.usage.input_tokens,
    'First turn starts (s)': first.time,
    'Second turn starts (s)': second.time,
    'Ratio (target 5)': first.time / second.time,
  };
}

/** An abort returns at once, so this times a short request that must wait for the aborted one. */
async function measureAbort(proxy, phase, content) {
  const stream = proxy.streamMessage({ messages: [createUserMessage(content)], max_tokens: 1000 });
  await delay(1500);
  stream.abort();
  const { time } = await measureSeconds(() =>
    Promise.all([stream.done().catch(() => {}), proxy.createMessage({ max_tokens: 1 })]),
  );
  return { 'Abort during': phase, 'Next response (s, target 1)': time };
}

export async function runBenchmark() {
  const modelDirectory = getChatModelDirectory();
  const proxy = await startLocalProxy(modelDirectory);
  try {
    const { time } = await measureSeconds(() => proxy.createMessage({ max_tokens: 1 }));
    printTable([{ Model: 'SmolLM2-135M-Instruct, 32-bit', 'Load and first token (s)': time }]);
    printTable([await measureSecondTurn(proxy)]);
    printTable([
      await measureAbort(proxy, 'prefill', generatePrompt('Winter', 200)),
      await measureAbort(proxy, 'decoding', 'Write a very long story about a lighthouse.'),
    ]);
    const bare = {
      tokenizer: await AutoTokenizer.from_pretrained(modelDirectory),
      model: await AutoModelForCausalLM.from_pretrained(modelDirectory, { subfolder: '', dtype: 'fp32' }),
    };
    printTable([await measureDecoding(proxy, bare, 0, ROUNDS), await measureDecoding(proxy, bare, 110, ROUNDS)]);
    await bare.model.dispose();
  } finally {
    await proxy.stop();
  }
}
