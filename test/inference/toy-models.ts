// Generates real ONNX models with a few nodes and a byte-level vocabulary, to test the runtime without a download.

const encodeVarint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...encodeVarint(value >>> 7)]);

/** Encodes a protobuf message from `[field number, value]` pairs. */
const encodeMessage = (...fields) =>
  Buffer.concat(
    fields.map(([fieldNumber, value]) => {
      if (typeof value === 'number') return Buffer.from([...encodeVarint(fieldNumber << 3), ...encodeVarint(value)]);
      const bytes = Buffer.from(value);
      return Buffer.concat([
        Buffer.from([...encodeVarint((fieldNumber << 3) | 2), ...encodeVarint(bytes.length)]),
        bytes,
      ]);
    }),
  );

const FLOAT = 1;
const INT64 = 7;

function encodeValueInfo(name, type, shape) {
  const dimensions = shape.map((size) => [1, encodeMessage([typeof size === 'number' ? 1 : 2, size])]);
  return encodeMessage([1, name], [2, encodeMessage([1, encodeMessage([1, type], [2, encodeMessage(...dimensions)])])]);
}

const encodeInitializer = (name, shape, values) =>
  encodeMessage(...shape.map((size) => [1, size]), [2, FLOAT], [8, name], [9, Float32Array.from(values).buffer]);

function encodeNode(operator, inputs, output, integerAttributes = {}) {
  const attributes = Object.entries(integerAttributes).map(([name, value]) => [
    5,
    encodeMessage([1, name], [3, value], [20, 2]),
  ]);
  return encodeMessage(...inputs.map((name) => [1, name]), [2, output], [4, operator], ...attributes);
}

function encodeModel({ nodes, initializers, inputs, outputs }) {
  const repeatField = (fieldNumber, items) => items.map((item) => [fieldNumber, item]);
  const graph = encodeMessage(
    ...repeatField(1, nodes),
    [2, 'toy'],
    ...repeatField(5, initializers),
    ...repeatField(11, inputs),
    ...repeatField(12, outputs),
  );
  return encodeMessage([1, 8], [7, graph], [8, encodeMessage([2, 13])]);
}

const ADDED_TOKENS = ['<|im_start|>', '<|im_end|>', '<tool_call>', '</tool_call>', '<think>', '</think>'];
export const EOS_TOKEN = 257;
/** A model can generate these tokens, but the tokenizer has no merges and never encodes text to them. */
const MULTI_CHARACTER_TOKENS = ['>{"', '"}}\n', '", "', '": "', 'STOP!', ' the'];
export const VOCABULARY_SIZE = 256 + ADDED_TOKENS.length + MULTI_CHARACTER_TOKENS.length;

let unprintableCount = 0;
const BYTE_LEVEL_CHARACTERS = Array.from({ length: 256 }, (_, byte) =>
  String.fromCharCode((byte > 32 && byte < 127) || (byte > 160 && byte !== 173) ? byte : 256 + unprintableCount++),
);

/** The bytes of each token. */
export const TOKEN_BYTES = [
  ...BYTE_LEVEL_CHARACTERS.map((_, byte) => [byte]),
  ...ADDED_TOKENS,
  ...MULTI_CHARACTER_TOKENS,
].map((token) => Buffer.from(token));

export const CHATML_TEMPLATE = `{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}<|im_start|>assistant{{ '\\n' }}`;

function createTokenizerFiles(template) {
  const byteLevel = { type: 'ByteLevel', add_prefix_space: false, use_regex: false };
  const tokenizer = {
    added_tokens: ADDED_TOKENS.map((content, index) => ({ id: 256 + index, content, special: index < 2 })),
    normalizer: null,
    post_processor: null,
    pre_tokenizer: byteLevel,
    decoder: byteLevel,
    model: {
      type: 'BPE',
      vocab: Object.fromEntries(
        TOKEN_BYTES.map((bytes, id) => [[...bytes].map((byte) => BYTE_LEVEL_CHARACTERS[byte]).join(''), id]),
      ),
      merges: [],
    },
  };
  return {
    'tokenizer.json': JSON.stringify(tokenizer),
    'tokenizer_config.json': JSON.stringify({
      eos_token: '<|im_end|>',
      pad_token: '<|im_end|>',
      chat_template: template,
    }),
  };
}

const encodeLookupTable = (name, columnCount, getValue) =>
  encodeInitializer(
    name,
    [VOCABULARY_SIZE, columnCount],
    TOKEN_BYTES.flatMap((_, token) => Array.from({ length: columnCount }, (_, column) => getValue(token, column))),
  );

const TOKEN_INPUTS = [
  encodeValueInfo('input_ids', INT64, [1, 'length']),
  encodeValueInfo('attention_mask', INT64, [1, 'total']),
];

/** Returns the files of a chat model that responds "Hi!", or repeats "z" indefinitely after the token "z". */
export function createToyChatModel({ template = CHATML_TEMPLATE, contextWindow = 1_000_000 } = {}) {
  const getCharCode = (character) => character.charCodeAt(0);
  const nextTokens = {
    [getCharCode('\n')]: getCharCode('H'),
    [getCharCode('H')]: getCharCode('i'),
    [getCharCode('i')]: getCharCode('!'),
    [getCharCode('z')]: getCharCode('z'),
  };
  const kinds = ['key', 'value'];
  const config = { model_type: 'llama', num_hidden_layers: 1, num_attention_heads: 1, num_key_value_heads: 1 };
  return {
    ...createTokenizerFiles(template),
    'config.json': JSON.stringify({ ...config, hidden_size: 1, max_position_embeddings: contextWindow }),
    'onnx/model.onnx': encodeModel({
      initializers: [
        encodeLookupTable('next', VOCABULARY_SIZE, (token, next) =>
          next === (nextTokens[token] ?? EOS_TOKEN) ? 20 : 0,
        ),
        encodeInitializer('identity', [1, VOCABULARY_SIZE, 1], TOKEN_BYTES.keys()),
      ],
      nodes: [
        encodeNode('Gather', ['next', 'input_ids'], 'logits'),
        encodeNode('Gather', ['identity', 'input_ids'], 'fresh', { axis: 1 }),
        ...kinds.map((kind) =>
          encodeNode('Concat', [`past_key_values.0.${kind}`, 'fresh'], `present.0.${kind}`, { axis: 2 }),
        ),
      ],
      inputs: [
        ...TOKEN_INPUTS,
        ...kinds.map((kind) => encodeValueInfo(`past_key_values.0.${kind}`, FLOAT, [1, 1, 'past', 1])),
      ],
      outputs: [
        encodeValueInfo('logits', FLOAT, [1, 'length', VOCABULARY_SIZE]),
        ...kinds.map((kind) => encodeValueInfo(`present.0.${kind}`, FLOAT, [1, 1, 'total', 1])),
      ],
    }),
  };
}

const createSearchModelFiles = (graph) => ({
  ...createTokenizerFiles(),
  'config.json': JSON.stringify({ model_type: 'bert' }),
  'onnx/model_quantized.onnx': encodeModel({ ...graph, inputs: TOKEN_INPUTS }),
});

/** Returns the files of an embedding model whose vector is the byte histogram of the text. */
export const createToyEmbeddingModel = () =>
  createSearchModelFiles({
    initializers: [encodeLookupTable('oneHot', 256, (token, column) => Number(token === column))],
    nodes: [encodeNode('Gather', ['oneHot', 'input_ids'], 'last_hidden_state')],
    outputs: [encodeValueInfo('last_hidden_state', FLOAT, [1, 'length', 256])],
  });

/** Returns the files of a rerank model whose score is the fraction of exclamation marks in the pair. */
export const createToyRerankModel = () =>
  createSearchModelFiles({
    initializers: [encodeLookupTable('marks', 1, (token) => Number(token === 33))],
    nodes: [encodeNode('Gather', ['marks', 'input_ids'], 'each'), encodeNode('ReduceMean', ['each'], 'logits')],
    outputs: [encodeValueInfo('logits', FLOAT, [1, 1, 1])],
  });
