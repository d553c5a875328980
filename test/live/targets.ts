// Selects the providers that the live check runs on, from the environment.
import { EDITOR_PROVIDER_ID } from '../../src/config/provider-presets.ts';
import { listProviders, type Provider, readApiKeys } from '../../src/config/providers.ts';

/** Any OpenAI-compatible server, by its URL. */
const CUSTOM_PROVIDER_ID = 'custom';

export interface LiveTarget {
  provider: Provider;
  model: string;
  /** Undefined if the server needs none. */
  key: string | undefined;
  /** The value of the `providers` setting. */
  providerSettings: Record<string, object>;
  /** Set if the provider is not checked. */
  skipReason: string | undefined;
}

export const getVariableName = (providerId: string, suffix: 'BASE_URL' | 'MODEL' | 'API_KEY'): string =>
  `ROUNDHOUSE_${providerId.toUpperCase()}_${suffix}`;

function getSkipReason({ id, protocol, keyVariables, baseUrl }: Provider, model: string, key?: string) {
  if (protocol === 'onnx') return 'covered by npm run test:real';
  if (id === EDITOR_PROVIDER_ID) return 'covered by npm run test:editor';
  if (keyVariables.length > 0 && !key) return `${keyVariables[0]} is not set`;
  // A server without a key is contacted only at an explicit URL, never at its default port.
  const urlVariable = getVariableName(id, 'BASE_URL');
  if (!process.env[urlVariable]?.trim() && !(key && baseUrl)) return `${urlVariable} is not set`;
  return model ? undefined : `${getVariableName(id, 'MODEL')} is not set`;
}

/** Returns every preset and the custom server. The default model is the provider's smallest tier. */
export function listTargets(): LiveTarget[] {
  const keyVariable = getVariableName(CUSTOM_PROVIDER_ID, 'API_KEY');
  const customEntry = {
    baseUrl: process.env[getVariableName(CUSTOM_PROVIDER_ID, 'BASE_URL')]?.trim(),
    keyVariable: process.env[keyVariable]?.trim() ? keyVariable : undefined,
  };
  const providers = listProviders({ providers: { [CUSTOM_PROVIDER_ID]: customEntry } });
  const keys = readApiKeys(providers);
  return providers.map((provider) => {
    const { id, tiers, defaultModel } = provider;
    const model = process.env[getVariableName(id, 'MODEL')]?.trim() || (tiers?.haiku ?? defaultModel);
    const providerSettings = id === CUSTOM_PROVIDER_ID ? { [id]: customEntry } : {};
    return { provider, model, key: keys[id], providerSettings, skipReason: getSkipReason(provider, model, keys[id]) };
  });
}
