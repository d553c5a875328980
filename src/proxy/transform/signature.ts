// The proxy is stateless, so reasoning state that a provider needs on the next turn is stored in the signature of a
// thinking block: `roundhouse:VERSION:PROVIDER:MODEL:STATE`.
import type { ModelRef, Provider } from '../../config/providers.ts';
import { tryParseJson } from '../../util/json.ts';
import type { ContentBlock } from '../core/messages.ts';

const SIGNATURE_PREFIX = 'roundhouse:';

/** Precedes the `data` of Anthropic's `redacted_thinking` block, which neutral events carry as a signature. */
export const REDACTED_THINKING_PREFIX = 'redacted:';

/** Google's documented thought signature for calls that another model made. */
export const PLACEHOLDER_THOUGHT_SIGNATURE = 'skip_thought_signature_validator';

export const encodeModelName = (model: string): string => encodeURIComponent(model.toWellFormed());

const getModelPrefix = ({ provider, model }: ModelRef): string =>
  `${SIGNATURE_PREFIX}1:${provider}:${encodeModelName(model)}:`;

export const encodeSignature = (model: ModelRef, state: object): string =>
  getModelPrefix(model) + Buffer.from(JSON.stringify(state)).toString('base64url');

export function decodeSignature<State>(signature: string): Partial<State> {
  const json = Buffer.from(signature.slice(signature.lastIndexOf(':') + 1), 'base64url').toString();
  return (tryParseJson(json) ?? {}) as Partial<State>;
}

/** Returns a predicate for thinking blocks that `model` did not produce. A provider accepts only its own. */
export function createForeignThinkingPredicate(provider: Provider, model: ModelRef): (block: ContentBlock) => boolean {
  if (provider.protocol === 'anthropic') {
    return (block) => block.type === 'thinking' && (!block.signature || block.signature.startsWith(SIGNATURE_PREFIX));
  }
  const prefix = getModelPrefix(model);
  return (block) =>
    block.type === 'redacted_thinking' || (block.type === 'thinking' && !block.signature?.startsWith(prefix));
}
