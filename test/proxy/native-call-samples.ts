// Writes a tool call in each vendor's native format, as its chat template renders it.
const toText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));
const joinMembers = (input, format, separator = '') =>
  Object.entries(input)
    .map(([key, value]) => format(key, value))
    .join(separator);
const formatCallObject = (name, input, key = 'arguments') => `{"name": "${name}", "${key}": ${JSON.stringify(input)}}`;
const formatElement = (tag, attributes, content) => `<${tag}${attributes}>${content}</${tag}>`;

const formatQwenFunction = (name, input) =>
  `<function=${name}>\n${joinMembers(input, (key, value) => `${formatElement('parameter', `=${key}`, `\n${toText(value)}\n`)}\n`)}</function>`;

const createInvokeFormatter =
  (prefix, outerTag, getAttributes = (_) => '') =>
  (name, input) => {
    const formatParameter = (key, value) =>
      `${formatElement(`${prefix}parameter`, ` name="${key}"${getAttributes(value)}`, toText(value))}\n`;
    const invoke = formatElement(`${prefix}invoke`, ` name="${name}"`, `\n${joinMembers(input, formatParameter)}`);
    return formatElement(outerTag, '', `\n${invoke}\n`);
  };

const createDsmlFormatter = (prefix, outerName) =>
  createInvokeFormatter(prefix, prefix + outerName, (value) => ` string="${typeof value === 'string'}"`);

const MINIMAX = ']<]minimax[>[';
function formatMiniMaxValue(value) {
  if (typeof value !== 'object') return toText(value);
  return joinMembers(value, (key, member) => {
    const tag = Array.isArray(value) ? 'item' : key;
    return `${MINIMAX}<${tag}>${formatMiniMaxValue(member)}${MINIMAX}</${tag}>`;
  });
}

function formatGemmaValue(value, delimiter) {
  if (typeof value !== 'object') return typeof value === 'string' ? delimiter + value + delimiter : toText(value);
  if (Array.isArray(value)) return `[${value.map((item) => formatGemmaValue(item, delimiter))}]`;
  return `{${joinMembers(value, (key, member) => `${key}:${formatGemmaValue(member, delimiter)}`, ',')}}`;
}

const formatPythonCall = (name, input) =>
  `[${name}(${joinMembers(input, (key, value) => `${key}=${value === true ? 'True' : JSON.stringify(value)}`, ', ')})]`;

export const MARKED_FORMATS = {
  Hermes: (name, input) => `<tool_call>\n${formatCallObject(name, input)}\n</tool_call>`,
  'Hermes without its opening tag': (name, input) => `${formatCallObject(name, input)}\n</tool_call>`,
  'Qwen Coder': (name, input) => `<tool_call>\n${formatQwenFunction(name, input)}\n</tool_call>`,
  'Qwen Coder without its opening tag': (name, input) => `${formatQwenFunction(name, input)}\n</tool_call>`,
  Seed: (name, input) => `<seed:tool_call>\n${formatQwenFunction(name, input)}\n</seed:tool_call>`,
  'GLM 4.5': (name, input) =>
    `<tool_call>${name}\n${joinMembers(input, (key, value) => `<arg_key>${key}</arg_key>\n<arg_value>${toText(value)}</arg_value>\n`)}</tool_call>`,
  'GLM 4.7': (name, input) =>
    `<tool_call>${name}${joinMembers(input, (key, value) => `<arg_key>${key}</arg_key><arg_value>${toText(value)}</arg_value>`)}</tool_call>`,
  'Kimi K2': (name, input) =>
    `<|tool_calls_section_begin|><|tool_call_begin|>functions.${name}:0<|tool_call_argument_begin|>${JSON.stringify(input)}<|tool_call_end|><|tool_calls_section_end|>`,
  'Kimi K3': (name, input) =>
    `<|open|>tools<|sep|><|open|>call tool="${name}" index="1"<|sep|>${joinMembers(input, (key, value) => `<|open|>argument key="${key}" type="${typeof value}"<|sep|>${toText(value)}<|close|>argument<|sep|>`)}<|close|>call<|sep|><|close|>tools<|sep|>`,
  'DeepSeek V3': (name, input) =>
    `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>${name}\n\`\`\`json\n${JSON.stringify(input)}\n\`\`\`<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  'DeepSeek V3.1': (name, input) =>
    `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>${name}<｜tool▁sep｜>${JSON.stringify(input)}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  'DeepSeek V3.2': createDsmlFormatter('｜DSML｜', 'function_calls'),
  'DeepSeek V4': createDsmlFormatter('｜DSML｜', 'tool_calls'),
  'DeepSeek V4.1': createDsmlFormatter('｜DSML｜ ', 'calls'),
  'MiniMax M2': createInvokeFormatter('', 'minimax:tool_call'),
  'MiniMax M3': (name, input) =>
    `${MINIMAX}<tool_call>\n${MINIMAX}<invoke name="${name}">${formatMiniMaxValue(input)}${MINIMAX}</invoke>\n${MINIMAX}</tool_call>`,
  Muse: createInvokeFormatter('atem:', 'atem:function_calls'),
  'Mistral array': (name, input) => `[TOOL_CALLS] [${formatCallObject(name, input)}]`,
  Mistral: (name, input) => `[TOOL_CALLS]${name}[ARGS]${JSON.stringify(input)}`,
  'Mistral with a call id': (name, input) => `[TOOL_CALLS]${name}[CALL_ID]a1b2c3d4e[ARGS]${JSON.stringify(input)}`,
  'Llama 3.1': (name, input) => `<|python_tag|>${formatCallObject(name, input, 'parameters')}<|eom_id|>`,
  'Llama 3.1 function': (name, input) => `<function=${name}>${JSON.stringify(input)}</function>`,
  'Llama 4': (name, input) => `<|python_start|>${formatPythonCall(name, input)}<|python_end|>`,
  harmony: (name, input) =>
    `<|start|>assistant<|channel|>commentary to=functions.${name} <|constrain|>json<|message|>${JSON.stringify(input)}<|call|>`,
  'Gemma 4': (name, input) => `<|tool_call>call:${name}${formatGemmaValue(input, '<|"|>')}<tool_call|>`,
  FunctionGemma: (name, input) =>
    `<start_function_call>call:${name}${formatGemmaValue(input, '<escape>')}<end_function_call>`,
  Granite: (name, input) => `<|tool_call|>[${formatCallObject(name, input)}]`,
  LongCat: (name, input) => `<longcat_tool_call>${formatCallObject(name, input)}</longcat_tool_call>`,
  InternLM: (name, input) => `<|action_start|><|plugin|>${formatCallObject(name, input, 'parameters')}<|action_end|>`,
  Cohere: (name, input) =>
    `<|START_ACTION|>${JSON.stringify([{ tool_call_id: '0', tool_name: name, parameters: input }])}<|END_ACTION|>`,
};

/** These are calls only as the whole response. */
export const UNMARKED_FORMATS = {
  'Llama 3.1 without its tag': (name, input) => formatCallObject(name, input, 'parameters'),
  'Llama 3.2': formatPythonCall,
  Phi: (name, input) => `functools[${formatCallObject(name, input)}]`,
};
