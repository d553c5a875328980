// Maps the reasoning effort of a request to a level that the model accepts.
import { REASONING_EFFORTS, type ReasoningEffort } from '../../config/model-quirks.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { getReasoningEffort, type MessagesRequest } from '../core/messages.ts';
import { warnOnce } from '../core/warnings.ts';

/** The levels that every server with an effort parameter accepts. */
const COMMON_EFFORTS: ReasoningEffort[] = ['low', 'medium', 'high'];

/** Returns the lowest of `acceptedEfforts` that is at least `effort`, or else the highest, or undefined if it is empty. */
export function clampEffort(effort: ReasoningEffort, acceptedEfforts = COMMON_EFFORTS): ReasoningEffort | undefined {
  const rank = REASONING_EFFORTS.indexOf(effort);
  return acceptedEfforts.find((level) => REASONING_EFFORTS.indexOf(level) >= rank) ?? acceptedEfforts.at(-1);
}

/** Returns the effort to send. A model that is not known to reason gets one only if the request names a level. */
export function resolveEffort(
  request: MessagesRequest,
  { model, thinking, efforts }: ModelInfo,
): ReasoningEffort | undefined {
  const effort = getReasoningEffort(request);
  if (!effort) return undefined;
  const isExplicit = effort === request.output_config?.effort;
  if (thinking ?? (efforts !== undefined || isExplicit)) return clampEffort(effort, efforts);
  if (effort !== 'none') warnOnce(`Omitted the thinking parameter, which ${model} is not known to support.`);
  return undefined;
}
