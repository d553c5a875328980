// Generates one response: optional thinking, then text, tool calls or structured output, as the request allows.
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { matchAny, matchLiteral, matchOptional, matchSequence } from '../grammar/combinators.ts';
import type { AnySchema } from '../grammar/json-schema.ts';
import { createSchemaGrammar } from '../grammar/schema-grammar.ts';
import { createGrammarCursor, type GrammarCursor, generateConstrainedText } from './constrained-decoding.ts';
import type { GenerationState } from './generation-state.ts';
import { generateText } from './text-decoding.ts';
import {
  EXAMPLE_CALL_PREFIX,
  formatToolCallHeader,
  formatUntaggedCallPrefix,
  THINKING_END_TAG,
  THINKING_START_TAG,
  TOOL_CALL_END_TAG,
  TOOL_CALL_START_TAG,
  TOOL_NAME_PREFIX,
} from './tool-call-format.ts';
import type { LocalChatEvent, LocalChatRequest, LocalChatResult, LocalChatTool } from './types.ts';

type StopCondition = Omit<LocalChatResult, 'usage'>;

interface ResponseContext {
  state: GenerationState;
  request: LocalChatRequest;
  /** Strings that start the next speaker's turn, for a model that has no end-of-turn token. */
  endOfTurnMarkers: string[];
  /** The prompt ends with `THINKING_START_TAG`. */
  startsInThinking: boolean;
  emit(event: LocalChatEvent): void;
}

/** The fraction of the remaining tokens that thinking may use, so that some are always left for the answer. */
const MAX_THINKING_FRACTION = 0.75;
/** The number of tokens after a tool call that are checked for the start of another. */
const NEXT_CALL_LOOKAHEAD_TOKENS = 3;

export async function generateResponse(context: ResponseContext): Promise<StopCondition> {
  const { state, request, startsInThinking } = context;
  if (startsInThinking) await generateThinking(context);
  if (!request.requiresToolCall) {
    if (!request.outputSchema)
      return generateUnconstrainedResponse(context, !startsInThinking && request.prefill === '');
    const startsToolCall = request.tools.length > 0 && (await isNextTokenPrefixOf(state, TOOL_CALL_START_TAG));
    if (!startsToolCall) return generateStructuredOutput(context, request.outputSchema);
  }
  state.appendMarkup(TOOL_CALL_START_TAG);
  return generateToolCalls(context);
}

/** Drops each tool whose schema is invalid or unsatisfiable, with a warning. Throws only if no tool remains. */
export function filterUsableTools(tools: LocalChatTool[], onWarning: (text: string) => void): LocalChatTool[] {
  const errors: unknown[] = [];
  const usableTools = tools.filter((tool) => {
    try {
      createArgumentsCursor(tool);
      return true;
    } catch (error) {
      errors.push(error);
      return false;
    }
  });
  if (usableTools.length === 0 && errors.length > 0) throw errors[0];
  for (const error of errors) onWarning(`${getErrorMessage(error)} The tool is omitted.`);
  return usableTools;
}

async function generateThinking({ state, request, emit }: ResponseContext): Promise<void> {
  const { reason } = await generateText(state, {
    stopMarkers: [THINKING_END_TAG],
    maxTokens: Math.min(
      request.maxThinkingTokens || Infinity,
      Math.floor(state.remainingTokens * MAX_THINKING_FRACTION),
    ),
    trimStart: true,
    onText: (text) => emit({ type: 'thinking', text }),
  });
  state.appendMarkup(reason === 'marker' ? '\n\n' : `\n${THINKING_END_TAG}\n\n`);
}

/** Generates text, and switches to thinking or tool calls if the model starts one of those. */
async function generateUnconstrainedResponse(context: ResponseContext, allowThinking: boolean): Promise<StopCondition> {
  const { state, request, endOfTurnMarkers, emit } = context;
  const hasTools = request.tools.length > 0;
  const stop = await generateText(state, {
    stopMarkers: [...request.stopSequences, ...endOfTurnMarkers, ...(hasTools ? [TOOL_CALL_START_TAG] : [])],
    leadingMarkers: [
      ...(allowThinking ? [THINKING_START_TAG] : []),
      ...(hasTools ? [EXAMPLE_CALL_PREFIX] : []),
      ...request.tools.map(formatUntaggedCallPrefix),
    ],
    trimStart: request.prefill === '',
    onText: (text) => emit({ type: 'text', text }),
  });
  if (stop.reason !== 'marker') return { stopReason: stop.reason === 'endOfTurn' ? 'end_turn' : 'max_tokens' };
  const { marker } = stop;
  if (request.stopSequences.includes(marker)) return { stopReason: 'stop_sequence', stopSequence: marker };
  const firstTool = request.tools.find((tool) => formatUntaggedCallPrefix(tool) === marker);
  if (firstTool || marker === TOOL_CALL_START_TAG || marker === EXAMPLE_CALL_PREFIX) {
    return generateToolCalls(context, firstTool);
  }
  if (marker !== THINKING_START_TAG) return { stopReason: 'end_turn' };
  await generateThinking(context);
  return generateUnconstrainedResponse(context, false);
}

async function generateStructuredOutput({ state, emit }: ResponseContext, schema: AnySchema): Promise<StopCondition> {
  const cursor = createSchemaCursor(schema, 'the output format');
  const { status } = await generateConstrainedText(state, cursor, (text) => text && emit({ type: 'text', text }));
  return { stopReason: status === 'complete' ? 'end_turn' : 'max_tokens' };
}

/** Starts after the first call's start tag or, if `firstTool` is given, after that call's header. */
async function generateToolCalls(
  { state, request, emit }: ResponseContext,
  firstTool?: LocalChatTool,
): Promise<StopCondition> {
  const emittedCalls = new Set<string>();
  do {
    const isFirstCall = emittedCalls.size === 0;
    const tool = firstTool && isFirstCall ? firstTool : await generateToolName(state, request.tools);
    if (!tool) return { stopReason: 'max_tokens' };
    const { text, status } = await generateConstrainedText(state, createArgumentsCursor(tool));
    const event = { type: 'toolCall' as const, name: tool.name, argumentsJson: text.trim().slice(0, -1) };
    // Truncated arguments could write half a file, so they are emitted only if the client requires a call.
    if (status === 'truncated' && request.requiresToolCall && isFirstCall) emit(event);
    if (status !== 'complete') return { stopReason: 'max_tokens' };
    const callKey = event.name + event.argumentsJson;
    if (emittedCalls.has(callKey)) break;
    emittedCalls.add(callKey);
    emit(event);
    state.appendMarkup(text.endsWith('\n') ? TOOL_CALL_END_TAG : `\n${TOOL_CALL_END_TAG}`);
  } while (emittedCalls.size < request.maxToolCalls && (await consumeNextCallStartTag(state)));
  return { stopReason: 'tool_use' };
}

/** Generates a call's header and returns the selected tool, or undefined if the header exceeds the token limit. */
async function generateToolName(state: GenerationState, tools: LocalChatTool[]): Promise<LocalChatTool | undefined> {
  const headers = tools.map(({ name }) => formatToolCallHeader(name));
  const [firstHeader = ''] = headers;
  if (tools.length === 1) {
    state.appendMarkup(TOOL_NAME_PREFIX + firstHeader);
    return tools[0];
  }
  state.appendMarkup(TOOL_NAME_PREFIX);
  const cursor = { grammar: matchAny(headers.map(matchLiteral)), completion: firstHeader };
  const { text } = await generateConstrainedText(state, cursor);
  return tools[headers.indexOf(text)];
}

/** Returns whether the model starts another call. Any other text is discarded: it would be a hallucinated result. */
async function consumeNextCallStartTag(state: GenerationState): Promise<boolean> {
  let output = '';
  const options = {
    stopMarkers: [TOOL_CALL_START_TAG],
    maxTokens: 1,
    trimStart: true,
    onText: (text: string) => (output += text),
  };
  for (let count = 0; count < NEXT_CALL_LOOKAHEAD_TOKENS && output === '' && state.remainingTokens > 0; count++) {
    const { reason } = await generateText(state, options);
    if (reason !== 'tokenLimit') return reason === 'marker';
  }
  if (output === '' || !TOOL_CALL_START_TAG.startsWith(output)) return false;
  state.appendMarkup(TOOL_CALL_START_TAG.slice(output.length));
  return true;
}

async function isNextTokenPrefixOf(state: GenerationState, tag: string): Promise<boolean> {
  const text = (await state.sampleToken())?.text;
  return text !== undefined && text !== '' && tag.startsWith(text);
}

function createArgumentsCursor({ name, parameters }: LocalChatTool): GrammarCursor {
  const schema = typeof parameters === 'object' ? { ...parameters, type: 'object' as const } : parameters;
  const { grammar, completion } = createSchemaCursor(schema, `tool ${name}`);
  // The grammar includes the call's closing brace, because models generate both closing braces as one token.
  return { grammar: matchSequence(grammar, matchLiteral('}'), matchOptional('\n')), completion: `${completion}}` };
}

/** Throws `invalid_request`, naming `schemaOwner`, if `schema` is invalid or no value is found that satisfies it. */
function createSchemaCursor(schema: AnySchema, schemaOwner: string): GrammarCursor {
  try {
    const cursor = createGrammarCursor(matchSequence(matchOptional(' '), createSchemaGrammar(schema)));
    if (cursor) return cursor;
    throw new Error('no value was found that satisfies it');
  } catch (error) {
    throw new RoundhouseError(
      'invalid_request',
      `The schema of ${schemaOwner} cannot be used: ${getErrorMessage(error)}.`,
    );
  }
}
