// The agent loop: request a response, execute its tool calls, and repeat until the model gives a final answer.

import type { ToolResultBlockParam, ToolUseBlockParam } from '@anthropic-ai/sdk/resources/messages';
import { getPromptTokenCount } from '../proxy-client/tokens.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import type { AgentContext } from './agent-context.ts';
import type { AgentRun, ModelLimits } from './agent-run.ts';
import { requestNextResponse } from './context.ts';
import type { PlannedToolCall } from './conversation-options.ts';
import type { ToolCallStatus } from './host.ts';
import { findInterruption, formatStoppedCall } from './interruption.ts';
import {
  createLoopDetector,
  createMalformedCallError,
  createResponseErrorHandler,
  createStallDetector,
  createUnparsedCallError,
  EMPTY_RESPONSE_ERROR,
  type RecoverableResponseError,
  type ToolCallOutcome,
  TRUNCATED_RESPONSE_ERROR,
} from './loop-guards.ts';
import { unquoteMarkers } from './markers.ts';
import {
  type ContentBlock,
  createErrorResult,
  createTextBlock,
  extractText,
  toValidBlock,
  truncateToolResult,
} from './messages.ts';
import { OutputBuffer } from './output-buffer.ts';
import type { ModelResponse } from './response-stream.ts';
import type { NormalizedCall } from './tools/normalization/normalize-call.ts';
import type { ToolSet } from './tools/tool-definition.ts';
import type { ToolExecutor } from './tools/tool-executor.ts';
import { getToolMetadata } from './tools/tool-metadata.ts';

const MAX_CONCURRENT_CALLS = 10;
const MAX_RESULT_CHARACTERS = 120_000;
const SKIPPED_CALL_MESSAGE = 'Not run: an earlier call in this response was denied. Call again if it still applies.';

/** What the loop runs: the agent of a conversation, or a subagent. */
export interface Agent extends AgentContext {
  /** The tools that the model may call, which can be more than are declared to it. */
  tools: ToolSet;
  executor: ToolExecutor;
  /** Returns the user messages and reminders that have arrived since the last step. */
  takePendingInput?(): Promise<ContentBlock[]>;
  /** Called after each response with the number of tokens now in the context. */
  onResponse?(limits: ModelLimits, contextTokens: number, response: ModelResponse): void;
  /** Awaited before the tool calls of a response run. A rejection fails the run. */
  beforeToolCalls?(calls: PlannedToolCall[]): Promise<void>;
  afterToolCalls?(outcomes: ToolCallOutcome[]): void;
  onFileRead?(filePath: string): void;
}

/** The state that the tool calls of one response share. */
interface ResponseState {
  signal: AbortSignal;
  /** Later calls may depend on the denied one, so none that can write runs until the model has seen the denial. */
  hasDenial: boolean;
}

type RepairedCall = ToolUseBlockParam & Partial<NormalizedCall>;

interface StepResult {
  text: string;
  outcomes: ToolCallOutcome[];
  responseError?: RecoverableResponseError;
}

/** Returns the model's final answer. Throws on an error, at a limit, or when the run is aborted. */
export async function runAgentLoop(agent: Agent, run: AgentRun): Promise<string> {
  const detectLoop = createLoopDetector();
  const detectStall = createStallDetector(agent.history);
  const handleResponseError = createResponseErrorHandler(agent.history);
  let answer = '';
  for (;;) {
    run.signal.throwIfAborted();
    agent.history.appendMessage('user', (await agent.takePendingInput?.()) ?? []);
    const { text, outcomes, responseError } = await runStep(agent, run);
    run.signal.throwIfAborted();
    agent.afterToolCalls?.(outcomes);
    detectLoop(outcomes);
    detectStall(outcomes);
    handleResponseError(responseError);
    // A truncated answer continues in the next response.
    answer = outcomes.length > 0 || responseError?.code === 'malformed_call' ? '' : answer + text;
    if (!responseError && outcomes.length === 0) return answer;
  }
}

/** Requests one response and executes its tool calls. */
async function runStep(agent: Agent, run: AgentRun): Promise<StepResult> {
  let response: ModelResponse;
  try {
    response = await requestResponseKeepingPartialText(agent, run);
  } catch (error) {
    if (getErrorCode(error) !== 'malformed_call') throw error;
    return { text: '', outcomes: [], responseError: createMalformedCallError(error) };
  }
  const { content, usage, stopReason, isTruncated, unparsedCall } = response;
  const limits = await run.getModelLimits();
  agent.onResponse?.(limits, getPromptTokenCount(usage) + usage.output_tokens, response);
  const text = extractText(content);
  if (stopReason === 'refusal') {
    throw new RoundhouseError(
      'refusal',
      ['The model refused.', response.refusalReason, text].filter(Boolean).join(' '),
    );
  }

  const calls = await normalizeCalls(agent, content, run.signal);
  const truncationError = isTruncated ? TRUNCATED_RESPONSE_ERROR : undefined;
  const responseError = unparsedCall ? createUnparsedCallError(unparsedCall) : truncationError;
  if (!text && calls.length === 0) return { text, outcomes: [], responseError: responseError ?? EMPTY_RESPONSE_ERROR };
  if (calls.length > 0) await agent.beforeToolCalls?.(calls);
  agent.history.appendMessage('assistant', content.map(toValidBlock));
  // With one character per token of the window, a result can fill about a quarter of it.
  const maxResultCharacters = Math.min(limits.contextWindow, MAX_RESULT_CHARACTERS);
  return { text, outcomes: await runToolCalls(agent, calls, maxResultCharacters, run.signal), responseError };
}

/** Scheduling, loop detection and the views use the repaired calls. The history keeps what the model wrote. */
function normalizeCalls(
  { executor, tools }: Agent,
  content: ContentBlock[],
  signal: AbortSignal,
): Promise<RepairedCall[]> {
  const blocks = content.filter((block) => block.type === 'tool_use');
  return Promise.all(
    blocks.map(async (block) => ({ ...block, ...(await executor.normalizeCall(block, tools, signal)) })),
  );
}

/** If the run is aborted, the text that the user has already seen is kept in the history. */
async function requestResponseKeepingPartialText(agent: Agent, run: AgentRun): Promise<ModelResponse> {
  let streamedText = '';
  try {
    return await requestNextResponse(agent, run, (event) => {
      if (event.type === 'text') streamedText += event.text;
      if (event.type === 'discard') streamedText = '';
      agent.emit(event);
    });
  } catch (error) {
    if (run.signal.aborted && streamedText.trim()) {
      agent.history.appendMessage('assistant', [createTextBlock(streamedText)]);
    }
    throw error;
  }
}

/** Appends a result for every call, in order. Each is appended immediately, so that a crash does not lose it. */
async function runToolCalls(
  agent: Agent,
  calls: RepairedCall[],
  maxResultCharacters: number,
  signal: AbortSignal,
): Promise<ToolCallOutcome[]> {
  const outcomes: ToolCallOutcome[] = [];
  const state: ResponseState = { signal, hasDenial: false };
  for (const batch of groupIntoBatches(agent.tools, calls)) {
    const startTime = performance.now();
    const startedCalls = batch.map((call) => ({ call, pendingResult: runToolCall(agent, call, state) }));
    for (const { call, pendingResult } of startedCalls) {
      const result = limitResult(agent, await pendingResult, maxResultCharacters);
      agent.history.appendMessage('user', [result]);
      outcomes.push({
        call,
        result,
        durationMs: performance.now() - startTime,
        mayHaveChangedFiles: !result.is_error && !isReadOnlyCall(agent.tools, call),
      });
    }
  }
  return outcomes;
}

/** Truncates a result that exceeds `maxCharacters`, and saves its full text for the model. */
function limitResult(agent: Agent, fullResult: ToolResultBlockParam, maxCharacters: number): ToolResultBlockParam {
  const result = truncateToolResult(fullResult, maxCharacters);
  if (result === fullResult) return result;
  agent.onResultsEvicted();
  const note = agent.outputs.saveWithNote('The full output', extractText(fullResult.content));
  return { ...result, content: `${extractText(result.content)}\n${note}` };
}

/** A call to an unavailable tool only returns an error, so it counts as read-only. */
function isReadOnlyCall(tools: ToolSet, { name, input }: RepairedCall): boolean {
  const tool = tools.findTool(name);
  return tool?.isReadOnlyCall?.(input) ?? (tool?.kind ?? 'read') === 'read';
}

/** Consecutive read-only calls share a batch and run concurrently. Any other call is a batch of its own. */
function groupIntoBatches(tools: ToolSet, calls: RepairedCall[]): RepairedCall[][] {
  const batches: RepairedCall[][] = [];
  let readBatch: RepairedCall[] | undefined;
  for (const call of calls) {
    if (!isReadOnlyCall(tools, call)) {
      batches.push([call]);
      readBatch = undefined;
    } else if (readBatch && readBatch.length < MAX_CONCURRENT_CALLS) {
      readBatch.push(call);
    } else {
      readBatch = [call];
      batches.push(readBatch);
    }
  }
  return batches;
}

async function runToolCall(agent: Agent, modelCall: RepairedCall, state: ResponseState): Promise<ToolResultBlockParam> {
  const call = { ...modelCall, input: unquoteMarkers(modelCall.input) };
  const { id: callId, name, input } = call;
  agent.emit({ type: 'tool_start', callId, name, input, summary: getToolMetadata(name).summarize(input) });
  const hints: string[] = [];
  const { result, status, diff } = await executeToolCall(agent, call, state, (hint) => hints.push(hint));
  if (status === 'denied') state.hasDenial = true;
  agent.emit({
    type: 'tool_end',
    callId,
    text: extractText(result.content),
    status,
    ...(diff && { diff }),
    ...(hints.length > 0 && { hints }),
  });
  return result;
}

/** Never rejects: an error becomes an error result for the model. */
async function executeToolCall(
  agent: Agent,
  call: RepairedCall,
  { signal, hasDenial }: ResponseState,
  onHint: (text: string) => void,
): Promise<{ result: ToolResultBlockParam; status: ToolCallStatus; diff?: string }> {
  const { id, name, input, normalization } = call;
  if (signal.aborted) {
    const reason = findInterruption(signal)?.message ?? 'the user stopped the turn.';
    return { result: createErrorResult(id, `Not run: ${reason}`), status: 'stopped' };
  }
  if (hasDenial && !isReadOnlyCall(agent.tools, call)) {
    return { result: createErrorResult(id, SKIPPED_CALL_MESSAGE), status: 'error' };
  }
  // A tool may handle a denial, as Bash does when it returns the output of a command that may not leave the sandbox.
  let isDenied = false;
  const onDenied = (): void => {
    isDenied = true;
  };
  const partialOutput = new OutputBuffer(agent.outputs);
  const onOutput = (text: string): void => {
    partialOutput.append(text);
    agent.emit({ type: 'tool_output', callId: id, text });
  };
  const onFileRead = (filePath: string): void => agent.onFileRead?.(filePath);
  let diff: string | undefined;
  const onDiff = (unifiedDiff: string): void => {
    diff = unifiedDiff;
  };
  try {
    const output = await agent.executor.execute(
      { id, name, input, normalization, signal, onOutput, onFileRead, onDenied, onDiff, onHint },
      agent.tools,
    );
    const content = output.length > 0 ? output : '(no output)';
    return { result: { type: 'tool_result', tool_use_id: id, content }, status: isDenied ? 'denied' : 'success', diff };
  } catch (error) {
    if (signal.aborted)
      return { result: createErrorResult(id, formatStoppedCall(partialOutput.drain(), signal)), status: 'stopped' };
    return { result: createErrorResult(id, getErrorMessage(error)), status: isDenied ? 'denied' : 'error' };
  }
}
