// The native tool call formats that models write into their text when their server does not parse them.
import { escapeRegExp } from '../../../util/text.ts';

/** Arguments as one element each, with the value as unescaped text. */
export interface ElementSyntax {
  type: 'elements';
  /** Captures `key`, and `isJson` if the format marks values that are not strings. */
  start: RegExp;
  end: RegExp;
  /** A value may stand on its own lines, and those line breaks are not part of it. */
  isPadded?: boolean;
}

export type ArgumentSyntax =
  | ElementSyntax
  /** `{"name": NAME, "arguments": {...}}`, or an array of those. */
  | { type: 'call_objects' }
  /** A JSON object. Every format whose header has a name accepts one too. */
  | { type: 'object' }
  /** `NAME(KEY=VALUE), ...]` */
  | { type: 'python' }
  /** `<KEY>VALUE</KEY>`, where a value may consist of further elements. */
  | { type: 'nested_elements'; tagPrefix: string };

export interface CallFormat {
  /** Every match of `header` starts with one of these, ignoring whitespace and reading `｜` as `|`. */
  markers: string[];
  /** The markup before the arguments. Captures `name` unless the arguments contain it. */
  header: RegExp;
  syntax: ArgumentSyntax;
  /** The markup after elements, which proves that no further element was truncated. */
  terminator?: RegExp;
  /** The format has no markup that ordinary text could not contain too. */
  isUnmarked?: boolean;
}

/** Builds a sticky regular expression from raw text. Servers vary in how they decode the `｜` of special tokens. */
const createPattern = (strings: TemplateStringsArray, ...parts: string[]): RegExp =>
  new RegExp(String.raw(strings, ...parts).replaceAll('｜', '[|｜]{1,2}'), 'y');

const NAME = String.raw`(?:functions\.)?(?<name>[\w.-]+)`;
const KEY = String.raw`(?<key>[^\s"'<>]+)`;
const OPTIONAL_FENCE = String.raw`(?:\x60{3}\w*\s*)?`;
const NAMESPACE = String.raw`(?:\w+:)?`;
const MINIMAX_PREFIX = ']<]minimax[>[';
const MINIMAX_TAG = `${escapeRegExp(MINIMAX_PREFIX)}<`;

const createCallObjectFormat = (...markers: string[]): CallFormat => ({
  markers,
  header: createPattern`(?:(?:${markers.map(escapeRegExp).join('|')})\s*){1,2}${OPTIONAL_FENCE}(?=(?:\[\s*)?\{)`,
  syntax: { type: 'call_objects' },
});

export const CALL_FORMATS: Record<string, CallFormat> = {
  hermes: createCallObjectFormat('<tool_call>', '<tool_calls>'),
  llama: createCallObjectFormat('<|python_tag|>'),
  mistralArray: createCallObjectFormat('[TOOL_CALLS]'),
  granite: createCallObjectFormat('<|tool_call|>', '<function_call>'),
  phi: createCallObjectFormat('functools'),
  longCat: createCallObjectFormat('<longcat_tool_call>'),
  internLm: createCallObjectFormat('<|action_start|>', '<|plugin|>'),
  cohere: createCallObjectFormat('<|START_ACTION|>'),
  /** Also Seed, Nemotron, MiMo, and Llama's `<function=NAME>{...}</function>`. */
  qwenCoder: {
    markers: ['<tool_call>', '<seed:tool_call>', '<function='],
    header: createPattern`(?:<(?:seed:)?tool_call>\s*)?<function="?${NAME}"?>`,
    syntax: {
      type: 'elements',
      start: createPattern`<parameter="?${KEY}"?>`,
      end: createPattern`</parameter>`,
      isPadded: true,
    },
    terminator: createPattern`</function>`,
  },
  /** Also Hunyuan, Ling and Poolside. */
  glm: {
    markers: ['<tool_call>', '<tool_calls>'],
    header: createPattern`(?:<tool_calls>\s*)?<tool_call>\s*${NAME}\s*(?:<tool_sep>\s*)?(?=<arg_key>|</tool_call>|\{)`,
    syntax: {
      type: 'elements',
      start: createPattern`<arg_key>\s*${KEY}\s*</arg_key>\s*<arg_value>`,
      end: createPattern`</arg_value>`,
    },
    terminator: createPattern`</tool_call>`,
  },
  kimiK2: {
    markers: ['<|tool_calls_section_begin|>', '<|tool_call_begin|>'],
    header: createPattern`(?:<｜tool_calls_section_begin｜>\s*)?<｜tool_call_begin｜>\s*${NAME}(?::\d+)?\s*<｜tool_call_argument_begin｜>`,
    syntax: { type: 'object' },
  },
  kimiK3: {
    markers: ['<|open|>tools', '<|open|>call'],
    header: createPattern`(?:<｜open｜>tools<｜sep｜>\s*)?<｜open｜>call tool="${NAME}"[^<]*<｜sep｜>`,
    syntax: {
      type: 'elements',
      start: createPattern`<｜open｜>argument key="${KEY}"(?: type="(?:string|(?<isJson>\w+))")?<｜sep｜>`,
      end: createPattern`<｜close｜>argument<｜sep｜>`,
    },
    terminator: createPattern`<｜close｜>call<｜sep｜>`,
  },
  /** V3 and R1 write the separator before the name, and V3.1 after it. */
  deepSeekTokens: {
    markers: ['<|tool▁calls▁begin|>', '<|tool▁call▁begin|>'],
    header: createPattern`(?:<｜tool▁calls▁begin｜>\s*)?<｜tool▁call▁begin｜>\s*(?:function<｜tool▁sep｜>)?${NAME}\s*(?:<｜tool▁sep｜>\s*)?${OPTIONAL_FENCE}`,
    syntax: { type: 'object' },
  },
  /** V3.2, V4 and V4.1 differ in the name of the outer element and in a space after the prefix. */
  deepSeekDsml: {
    markers: ['<|DSML|', '<||DSML||'],
    header: createPattern`(?:<｜DSML｜ ?\w*calls>\s*)?<｜DSML｜ ?invoke name="${NAME}">`,
    syntax: {
      type: 'elements',
      start: createPattern`<｜DSML｜ ?parameter name="${KEY}"(?: string="(?:true|(?<isJson>false))")?>`,
      end: createPattern`</｜DSML｜ ?parameter>`,
    },
    terminator: createPattern`</｜DSML｜ ?invoke>`,
  },
  /** Also Dots and Muse. */
  miniMaxM2: {
    markers: [
      '<minimax:tool_call>',
      '<tool_call>',
      '<tool_calls>',
      '<function_calls>',
      '<dots_function_call>',
      '<atem:',
      '<invokename=',
    ],
    header: createPattern`(?:<${NAMESPACE}\w+_calls?>\s*)?<${NAMESPACE}invoke name=["']?${NAME}["']?>`,
    syntax: {
      type: 'elements',
      start: createPattern`<${NAMESPACE}parameter name=["']?${KEY}["']?>`,
      end: createPattern`</${NAMESPACE}parameter>`,
    },
    terminator: createPattern`</${NAMESPACE}invoke>`,
  },
  miniMaxM3: {
    markers: [MINIMAX_PREFIX],
    header: createPattern`(?:${MINIMAX_TAG}tool_call>\s*)?${MINIMAX_TAG}invoke name="${NAME}">`,
    syntax: { type: 'nested_elements', tagPrefix: MINIMAX_PREFIX },
    terminator: createPattern`${MINIMAX_TAG}/invoke>`,
  },
  mistral: {
    markers: ['[TOOL_CALLS]'],
    header: createPattern`\[TOOL_CALLS\]\s*${NAME}(?:\[CALL_ID\]\w+)?\s*(?:\[ARGS\]|(?=\{))`,
    syntax: { type: 'object' },
  },
  /** gpt-oss writes the recipient before or after the channel. */
  harmony: {
    markers: ['<|start|>assistant', '<|channel|>', 'to=functions.'],
    header: createPattern`(?:<｜start｜>assistant\s*)?(?:<｜channel｜>\w+\s*)?to=${NAME}(?![\w.-])(?:\s|<｜channel｜>(?:commentary|analysis)|<｜constrain｜>|json|code)*<｜message｜>`,
    syntax: { type: 'object' },
  },
  gemma: {
    markers: ['<|tool_call>', '<start_function_call>'],
    header: createPattern`(?:<｜tool_call>|<start_function_call>)\s*call:${NAME}`,
    syntax: { type: 'object' },
  },
  /** Llama 4 and LFM2. */
  python: {
    markers: ['<|python_start|>', '<|tool_call_start|>'],
    header: createPattern`<｜(?:python|tool_call)_start｜>\s*\[`,
    syntax: { type: 'python' },
  },
  /** Llama 3.1 and xLAM, and Hermes without its opening tag. */
  unmarkedJson: {
    markers: ['{"name"', '[{"name"', '{"type":"function"', '{"arguments"'],
    header: createPattern`(?=(?:\[\s*)?\{\s*(?:"arguments"|(?:"type":\s*"function",\s*)?"name":\s*"[\w.-]+",\s*"(?:arguments|parameters)"))`,
    syntax: { type: 'call_objects' },
    isUnmarked: true,
  },
  /** Llama 3.2. */
  unmarkedPython: {
    markers: [],
    header: createPattern`\[(?=[\w.-]+\((?:\w+=|\)))`,
    syntax: { type: 'python' },
    isUnmarked: true,
  },
};

/** The markup that follows a call's arguments, in any format. Servers omit it if they stop at it. */
export const CLOSING_MARKUP = new RegExp(
  [
    createPattern`(?:${MINIMAX_TAG}|<)/${NAMESPACE}(?:\w*tool_calls?|\w*function_calls?|function|invoke)>`,
    createPattern`</｜DSML｜ ?(?:\w*calls|invoke)>`,
    createPattern`<｜(?:tool[_▁]calls?[_▁](?:section_)?end|python_end|action_end|END_ACTION|/tool_call|call|eo[mt]_id)｜>`,
    createPattern`<｜close｜>(?:tools|call|message)<｜sep｜>|<tool_call｜>|<end_function_call>|\[/TOOL_CALLS\]`,
  ]
    .map(({ source }) => source)
    .join('|'),
  'y',
);

/** Matches the sticky `expression` at `offset`. */
export function matchAt(expression: RegExp, text: string, offset: number): RegExpExecArray | null {
  expression.lastIndex = offset;
  return expression.exec(text);
}

const WHITESPACE = /\s*/y;

export const skipWhitespace = (text: string, offset: number): number =>
  offset + (matchAt(WHITESPACE, text, offset)?.[0].length ?? 0);
