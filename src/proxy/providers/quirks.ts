// Looks up the quirks and default limits of a model in the provider presets.

import type { ModelQuirks, ModelRule } from '../../config/model-quirks.ts';
import { findPreset, PROVIDER_PRESETS } from '../../config/provider-presets.ts';
import type { Provider } from '../../config/providers.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { createBoundedCache } from '../../util/bounded-cache.ts';
import type { ModelCapabilities } from '../transform/normalize.ts';

const ALL_MODEL_FAMILIES = PROVIDER_PRESETS.flatMap(({ modelFamilies = [] }) => modelFamilies);
const MAX_CACHED_MODELS = 1000;
const getCachedQuirks = createBoundedCache<ModelQuirks>(MAX_CACHED_MODELS);

export function getModelQuirks({ presetId }: Provider, model: string): ModelQuirks {
  return getCachedQuirks(`${presetId} ${model}`, () => mergeQuirks(presetId, model));
}

/** A server without model families of its own may host the models of any vendor. */
function mergeQuirks(presetId: string | undefined, model: string): ModelQuirks {
  const { modelFamilies = ALL_MODEL_FAMILIES, quirks = {}, models = [] } = findPreset(presetId) ?? {};
  const findMatches = (rules: ModelRule[]): ModelQuirks[] =>
    rules.flatMap(([modelName, ruleQuirks]) => (modelName.test(model) ? ruleQuirks : []));
  const layers = [...findMatches(modelFamilies), quirks, ...findMatches(models)];
  return Object.assign({}, ...layers, { limits: Object.assign({}, ...layers.map(({ limits }) => limits)) });
}

/** Returns `info` with the limits that it lacks taken from the presets. */
export function applyDefaultLimits(provider: Provider, info: ModelInfo): ModelInfo {
  const completed: Record<string, unknown> & ModelInfo = { ...info };
  for (const [name, value] of Object.entries(getModelQuirks(provider, info.model).limits ?? {}))
    completed[name] ??= value;
  return completed;
}

export const getModelCapabilities = ({ images, documents }: ModelInfo, quirks: ModelQuirks): ModelCapabilities => ({
  images: images !== false,
  documents: documents !== false,
  mediaUrls: !quirks.rejectsMediaUrls,
});
