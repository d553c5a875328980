// `doctor` checks of the configured providers, their API keys, and the model names in the settings.

import {
  createMissingKeyError,
  formatModelRef,
  getModelNameVariants,
  hasRequiredKey,
  listProviders,
  listSelectingKeyVariables,
  omitSharedKeys,
  type Provider,
  parseModelRef,
} from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import { findInstalledModel } from '../inference/model-store.ts';
import { assertOnnxRuntime } from '../inference/runtime.ts';
import { openProxyRequest, readResponseText } from '../proxy-client/client.ts';
import { type ModelInfo, PROXY_ROUTES, type ProxyConfig, type ProxyEndpoint } from '../proxy-client/protocol.ts';
import { getBaselineModel, getModelPrice } from '../usage/pricing.ts';
import { selectAdvice } from '../util/advice.ts';
import { RoundhouseError } from '../util/errors.ts';
import {
  type CheckResult,
  createOkResult,
  createProblemResult,
  createWarningResult,
  type Finding,
  runCheck,
} from './finding.ts';

const TIMEOUT_SECONDS = 20;

/** Contacts only the providers that the user has configured: selected, given a key, or named in the settings. */
export async function checkModels(config: ProxyConfig, getProxy: () => Promise<ProxyEndpoint>): Promise<Finding[]> {
  const { settings, keys, selection } = config;
  const providers = listProviders(settings);
  const smallModelRef =
    settings.smallModel &&
    (parseModelRef(providers, settings.smallModel) ?? { ...selection, model: settings.smallModel });
  const fallbackRefs = settings.fallback.map((name) => parseModelRef(providers, name));
  const modelRefs = [selection, smallModelRef, ...fallbackRefs].flatMap((ref) => ref || []);
  const selectingKeys = omitSharedKeys(providers, keys);
  const providerFindings = providers.flatMap((provider) => {
    const models = [...new Set(modelRefs.filter((ref) => ref.provider === provider.id).map((ref) => ref.model))];
    if (provider.protocol === 'onnx') {
      return models.map((model) => runCheck(provider.label, () => checkLocalModel(model, providers)));
    }
    const isConfigured = models.length > 0 || selectingKeys[provider.id] || settings.providers[provider.id];
    return isConfigured ? [runCheck(provider.label, () => checkProvider(provider, models, config, getProxy))] : [];
  });
  return [
    { name: 'Model', ...createOkResult(`${formatModelRef(selection)} is chosen.`) },
    ...checkSettingReferences(settings, providers),
    ...(await Promise.all(providerFindings)),
  ];
}

/** Reports provider and model names in `settings` that do not resolve, which would otherwise be silently ignored. */
function checkSettingReferences(settings: Settings, providers: Provider[]): Finding[] {
  const invalidFallbacks = settings.fallback.filter((name) => !parseModelRef(providers, name));
  const unknownIds = Object.keys(settings.requestsPerMinute).filter((name) => !providers.some(({ id }) => id === name));
  const unpricedBaselines = getBaselineModel(settings).price ? [] : [settings.baselineModel];
  return [
    ...invalidFallbacks.map((name) => ({
      name: 'Fallback',
      ...createProblemResult(`"${name}" is not PROVIDER:MODEL. Correct the setting.`, 'invalid_settings'),
    })),
    ...unknownIds.map((id) => ({
      name: 'Pacing',
      ...createWarningResult(`requestsPerMinute names "${id}", which is not a provider id.`, 'invalid_settings'),
    })),
    ...unpricedBaselines.map((model) => ({
      name: 'Baseline',
      ...createWarningResult(
        `"${model}" has no known price, so no saving is estimated. Correct baselineModel.`,
        'invalid_settings',
      ),
    })),
  ];
}

function checkLocalModel(model: string, providers: Provider[]): CheckResult {
  assertOnnxRuntime();
  if (findInstalledModel(model, 'chat')) return createOkResult(`${model} is on this machine.`);
  const variableNames = listSelectingKeyVariables(providers).join(', ');
  const advice = selectAdvice(
    `Run "roundhouse pull ${model}", or use a hosted one: set one of ${variableNames}. In the editor, choose a model in the status bar.`,
    'Download it, or choose a hosted one.',
  );
  return createProblemResult(`The model is not downloaded. ${advice}`, 'model_not_downloaded');
}

/** `configuredModels` are the models on `provider` that the selection and the settings name. */
async function checkProvider(
  provider: Provider,
  configuredModels: string[],
  { keys, settings }: ProxyConfig,
  getProxy: () => Promise<ProxyEndpoint>,
): Promise<CheckResult> {
  if (!hasRequiredKey(provider, keys)) throw createMissingKeyError(provider);
  const listedModels = await fetchModelList(await getProxy(), provider);
  if (!listedModels) {
    return createWarningResult(
      'It responds, but has no list of models at this URL. If runs fail, check the URL.',
      'unreachable',
    );
  }
  const prefix = provider.keyVariables.length > 0 ? 'The key works' : 'It responds';
  for (const model of configuredModels) {
    const info = listedModels.find((candidate) => getModelNameVariants(model).includes(candidate.model));
    if (!info) {
      return createWarningResult(
        `${prefix}, but ${model} is not among its ${listedModels.length} models. Check the name.`,
        'not_found_error',
      );
    }
    if (!getModelPrice(provider, info, settings)) {
      return createWarningResult(
        `${prefix}, but ${model} has no known price, so caps count its tokens at an assumed price. Add it to the prices setting.`,
        'invalid_settings',
      );
    }
  }
  return createOkResult(`${prefix}, and ${listedModels.length} models are listed.`);
}

/** Returns undefined if the server responds but has no model list, as some gateways do. */
async function fetchModelList(proxy: ProxyEndpoint, provider: Provider): Promise<ModelInfo[] | undefined> {
  const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const request = { path: PROXY_ROUTES.models, query: { provider: provider.id }, signal };
  const response = await openProxyRequest(proxy, request).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new RoundhouseError('unreachable', `No response in ${TIMEOUT_SECONDS} s. ${getRemediation(504, provider)}`);
  });
  const body = JSON.parse(await readResponseText(response));
  if (response.status === 200) return body;
  if (response.status === 404) return undefined;
  const cause = body.error.message.replace(/\.?$/, '.');
  const code = [401, 403].includes(response.status) ? 'authentication_error' : 'unreachable';
  throw new RoundhouseError(code, `${cause} ${getRemediation(response.status, provider)}`.trim());
}

function getRemediation(status: number, provider: Provider): string {
  // For an invalid key, the proxy's message already includes the remediation.
  if (status === 401) return provider.keyPageUrl ? `Keys are at ${provider.keyPageUrl}` : '';
  if ([402, 403, 429].includes(status)) return "Check this key's credit and permissions with the provider.";
  if (provider.isLocal) return `Start the server at ${provider.baseUrl}, or correct its URL.`;
  return `Check the URL (${URL.parse(provider.baseUrl)?.origin ?? provider.baseUrl}), the network and ${selectAdvice('HTTPS_PROXY', 'the http.proxy setting')}.`;
}
