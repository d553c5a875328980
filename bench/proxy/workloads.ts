// Request bodies for the proxy benchmarks, and the upstream server that responds to them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { gemini } from '../../test/fakes/gemini.ts';
import { openrouter } from '../../test/fakes/openrouter.ts';

/** The last chunk of every response, which shows that it is complete. */
export const END_MARKER = 'Finished';

const generateArray = (count, create) => Array.from({ length: count }, (_, index) => create(index));
const createBody = (fields) =>
  Buffer.from(JSON.stringify({ model: 'claude-sonnet-5-6', max_tokens: 8000, stream: true, ...fields }));
const question = { role: 'user', content: 'What does this project do?' };

const createTool = (index) => ({
  name: `mcp__server__tool_${index}`,
  description: `Tool ${index} reads a record from the store and returns its fields. `.repeat(8),
  input_schema: {
    $schema: 'http://json-schema.org/draft-07/schema#',
    type: 'object',
    properties: {
      path: { type: 'string', description: 'The path of the record.' },
      mode: { type: 'string', enum: ['brief', 'full'] },
      ranges: { type: 'array', items: { type: 'object', properties: { from: { type: 'integer', minimum: 0 } } } },
    },
    required: ['path'],
    additionalProperties: false,
  },
});

const createExchange = (index) => ({
  id: `toolu_${index}`,
  text: 'Next → the following file.',
  name: createTool(index % 60).name,
  input: { path: `src/file${index}.ts` },
  output: generateArray(
    52,
    (line) => `${line}\tconst value${line} = await load("record-${index}", { retries: 3 });`,
  ).join('\n'),
});

const toFunction = ({ input_schema, ...fields }) => ({ ...fields, parameters: input_schema });

/** By the path under `/v1/` of each inbound protocol: creates the request fields for `tools` and `exchanges`. */
export const REQUEST_FORMATS = {
  messages: (tools, exchanges) => ({
    max_tokens: 8000,
    tools,
    messages: [
      question,
      ...exchanges.flatMap(({ id, text, name, input, output }) => [
        {
          role: 'assistant',
          content: [
            { type: 'text', text },
            { type: 'tool_use', id, name, input },
          ],
        },
        { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: output }] },
      ]),
    ],
  }),
  'chat/completions': (tools, exchanges) => ({
    max_tokens: 8000,
    tools: tools?.map((tool) => ({ type: 'function', function: toFunction(tool) })),
    messages: [
      question,
      ...exchanges.flatMap(({ id, text, name, input, output }) => [
        {
          role: 'assistant',
          content: text,
          tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }],
        },
        { role: 'tool', tool_call_id: id, content: output },
      ]),
    ],
  }),
  responses: (tools, exchanges) => ({
    max_output_tokens: 8000,
    store: false,
    tools: tools?.map((tool) => ({ type: 'function', ...toFunction(tool) })),
    input: [
      question,
      ...exchanges.flatMap(({ id, text, name, input, output }) => [
        { type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] },
        { type: 'function_call', call_id: id, name, arguments: JSON.stringify(input) },
        { type: 'function_call_output', call_id: id, output },
      ]),
    ],
  }),
};

/** `chunks` is the response length, and `count` the number of requests in a sample. */
export const WORKLOADS = {
  'small streamed request': { exchanges: [], chunks: 10, count: 500 },
  '400 KB history, 60 tools': {
    tools: generateArray(60, createTool),
    exchanges: generateArray(100, createExchange),
    chunks: 10,
    count: 20,
  },
  'response of 2,000 chunks': { exchanges: [], chunks: 2000, count: 20 },
};

export const createWorkloadBody = ({ tools, exchanges }, protocol = 'messages', model = 'claude-sonnet-5-6') =>
  Buffer.from(JSON.stringify({ model, stream: true, ...REQUEST_FORMATS[protocol](tools, exchanges) }));

const [small, large] = Object.values(WORKLOADS).map((workload) => createWorkloadBody(workload));

/** Arguments for `post`: streamed, non-streamed, large, malformed and aborted requests, for both translators. */
export const MIXED_REQUESTS = [
  ...['gemini:', 'openrouter:'].flatMap((model) => [
    ...generateArray(15, () => [createBody({ model, messages: [question] })]),
    ...generateArray(7, () => [createBody({ model, messages: [question], stream: false })]),
  ]),
  [large],
  ...generateArray(3, () => ['{"model":']),
  ...generateArray(2, () => [small, { disconnect: true }]),
];

/** Responds at once with precomputed frames and validates nothing, to leave the CPU to the proxies. */
export async function startUpstream() {
  const frames = new Map();
  const server = createServer((request, response) => {
    const service = request.url.startsWith('/v1beta') ? gemini : openrouter;
    request.resume().on('end', () => {
      if (request.method === 'GET')
        return response.end(JSON.stringify(service.handleMetadataRoute(new URL(request.url, url))));
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      for (const frame of frames.get(service)) response.write(frame);
      response.end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    setResponseLength(chunks) {
      const text = 'Sixteen letters '.repeat(chunks - 1) + END_MARKER;
      const reply = { text, calls: [], usage: { input: 100, output: chunks, cached: 0 } };
      for (const service of [gemini, openrouter])
        frames.set(service, [...service.streamResponse(reply, { model: 'model' })]);
    },
    close: () => server.close().closeAllConnections(),
  };
}
