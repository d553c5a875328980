import type { JsonObject } from '../../../util/json.ts';
import { createInvalidResponseError } from '../../core/api-error.ts';
import { isBlank } from '../../core/messages.ts';
import type { StreamEventBuilder } from '../../transform/stream-event-builder.ts';

/** An element of `delta.tool_calls`. */
export interface ToolCallDelta {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  extra_content?: JsonObject | null;
}

/** A `ToolCallDelta` with one representation for each missing field. */
interface Fragment {
  index: number | undefined;
  id: string | undefined;
  name: string;
  json: string;
}

type ToolCall = Omit<Fragment, 'json'> & { json: PartialJsonBuffer; position: number };
type AssemblerOutput = Pick<StreamEventBuilder, 'startToolCall' | 'appendToolArguments'>;

/** Some servers send this before or after the real arguments. */
const EMPTY_ARGUMENTS = '{}';

/**
 * Groups streamed deltas into tool calls, and emits the calls sequentially. The first call is streamed as it arrives,
 * and interleaved calls are queued. Servers omit or repeat indexes, ids and names, so none of them is trusted alone.
 */
export class ToolCallAssembler {
  /** The `extra_content` of each call, in the order of the calls. */
  readonly extraContents: (JsonObject | null)[] = [];
  readonly #output: AssemblerOutput;
  readonly #isDeclaredTool: (name: string) => boolean;
  readonly #queuedCalls: ToolCall[] = [];
  readonly #callsById = new Map<string, ToolCall>();
  readonly #callsByIndex = new Map<number, ToolCall>();
  #latestCall: ToolCall | undefined;
  #streamingCall: ToolCall | undefined;

  constructor(output: AssemblerOutput, isDeclaredTool: (name: string) => boolean) {
    this.#output = output;
    this.#isDeclaredTool = isDeclaredTool;
  }

  get hasCalls(): boolean {
    return this.#latestCall !== undefined;
  }

  get isLatestCallClosed(): boolean {
    return this.#latestCall?.json.state === 'closed';
  }

  get hasIncompleteCall(): boolean {
    return this.#streamingCall !== undefined && this.#streamingCall.json.state !== 'closed';
  }

  addDelta(delta: ToolCallDelta): void {
    const fragment = toFragment(delta);
    const isEmpty = !fragment.id && fragment.name === '' && fragment.json === '';
    if (isEmpty && !(delta.extra_content && this.hasCalls)) return;
    const call = this.#findContinuedCall(fragment) ?? this.#enqueueCall(fragment);
    this.#latestCall = call;
    if (delta.extra_content) this.extraContents[call.position] = delta.extra_content;
    call.id ??= fragment.id;
    if (call.id) this.#callsById.set(call.id, call);
    if (call.json.text === '' && fragment.name !== call.name) call.name += fragment.name;
    else call.name ||= fragment.name;
    this.#appendArguments(call, fragment.json);
    while (this.#isNextCallReady()) this.#emitNextCall();
  }

  /** Emits the queued calls after the last delta. If `isTruncated`, stops at the first incomplete call. */
  flush(isTruncated: boolean): void {
    while (this.#queuedCalls.length > 0 && !(isTruncated && this.hasIncompleteCall)) this.#emitNextCall();
  }

  #findContinuedCall(fragment: Fragment): ToolCall | undefined {
    const { index, id, name } = fragment;
    const callWithId = id ? this.#callsById.get(id) : undefined;
    if (callWithId) {
      if (isNewCallWithSameId(callWithId, fragment)) return undefined;
      if (index === undefined || callWithId.index === index) return callWithId;
      if (name === '' && !this.#callsByIndex.has(index)) return callWithId;
    }
    const callAtIndex = index === undefined ? this.#latestCall : this.#callsByIndex.get(index);
    if (!callAtIndex) return name === '' && !id ? this.#latestCall : undefined;
    return this.#continuesCall(callAtIndex, fragment) ? callAtIndex : undefined;
  }

  /** Decides for a fragment that has the index of `call`, but not its id. */
  #continuesCall(call: ToolCall, { id, name, json }: Fragment): boolean {
    const hasOtherId = id !== undefined && call.id !== undefined && id !== call.id;
    if (name === '') return !hasOtherId || json !== '';
    if (call.json.state === 'open' && !isBlank(json) && !json.trimStart().startsWith('{')) return true;
    if (hasOtherId || call.json.state === 'closed') return false;
    const namesOtherTool =
      name !== call.name && this.#isDeclaredTool(call.name) && !this.#isDeclaredTool(call.name + name);
    return !namesOtherTool;
  }

  #enqueueCall({ index, id }: Fragment): ToolCall {
    const call: ToolCall = { index, id, name: '', json: new PartialJsonBuffer(), position: this.extraContents.length };
    this.extraContents.push(null);
    if (index !== undefined) this.#callsByIndex.set(index, call);
    this.#queuedCalls.push(call);
    return call;
  }

  #appendArguments(call: ToolCall, json: string): void {
    if (call.json.state === 'closed') {
      // Some servers end a call by repeating its complete arguments.
      if (isBlank(json) || json === call.json.text || json === EMPTY_ARGUMENTS) return;
      const isQueued = this.#queuedCalls.includes(call);
      if (isQueued && call.json.text === EMPTY_ARGUMENTS) call.json = new PartialJsonBuffer();
      else if (!isQueued && call !== this.#streamingCall) {
        throw createInvalidResponseError(`arguments arrived after the call to ${call.name} was complete.`);
      }
    }
    call.json.append(json);
    if (call === this.#streamingCall) this.#output.appendToolArguments(json);
  }

  /** A name can span several deltas, so it is known to be complete only when the arguments start. */
  #isNextCallReady(): boolean {
    const [nextCall, followingCall] = this.#queuedCalls;
    if (!nextCall || nextCall.name === '' || nextCall.json.state === 'empty' || this.hasIncompleteCall) return false;
    return nextCall.json.text !== EMPTY_ARGUMENTS || followingCall !== undefined;
  }

  #emitNextCall(): void {
    const call = this.#queuedCalls.shift() as ToolCall;
    if (call.name === '') throw createInvalidResponseError('a tool call has no name.');
    this.#streamingCall = call;
    this.#output.startToolCall(call.name, call.id);
    this.#output.appendToolArguments(call.json.text);
  }
}

function toFragment({ index, id, function: functionDelta }: ToolCallDelta): Fragment {
  const rawArguments = functionDelta?.arguments ?? '';
  const json = typeof rawArguments === 'string' ? rawArguments : JSON.stringify(rawArguments);
  return { index: index ?? undefined, id: id ? String(id) : undefined, name: functionDelta?.name ?? '', json };
}

const isNewCallWithSameId = (call: ToolCall, { name, json }: Fragment): boolean =>
  call.json.state === 'closed' &&
  name !== '' &&
  (name !== call.name || (json.startsWith('{') && json !== call.json.text && call.json.text !== EMPTY_ARGUMENTS));

/** Tracks the brace depth of a streamed JSON object. Parsing it after each fragment would take quadratic time. */
class PartialJsonBuffer {
  text = '';
  /** `closed` means that the outermost brace is closed, not that the JSON is valid. */
  state: 'empty' | 'open' | 'closed' = 'empty';
  #depth = 0;
  /** The quotation mark of the open string. Single quotes are repaired later. */
  #quote: string | undefined;
  #isEscaped = false;

  append(fragment: string): void {
    this.text += fragment;
    for (const character of fragment) {
      if (this.#isEscaped) this.#isEscaped = false;
      else if (character === this.#quote) this.#quote = undefined;
      else if (this.#quote) this.#isEscaped = character === '\\';
      else if (character === '"' || character === "'") this.#quote = character;
      else if (character === '{' && ++this.#depth === 1) this.state = 'open';
      else if (character === '}' && --this.#depth === 0) this.state = 'closed';
    }
  }
}
