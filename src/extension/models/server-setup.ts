import { findPresetByUrl } from '../../config/provider-presets.ts';
import {
  findProvider,
  getProviderVariableName,
  isBuiltInProvider,
  listProviders,
  type ModelRef,
  type Provider,
} from '../../config/providers.ts';
import type { ProviderEntry } from '../../config/settings.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { isLoopbackUrl, isPrivateNetworkUrl } from '../../util/network-settings.ts';
import type { WindowContext } from '../common/feature.ts';
import { promptForValidInput } from '../common/input-box.ts';
import { readEditorSettings, readUserSetting, updateUserSetting } from '../common/settings.ts';
import { validateKeyFormat } from './api-keys.ts';
import { pickModel } from './model-list-picker.ts';
import type { ModelSelectionStore } from './selection-store.ts';

interface ServerProbe {
  entry: ProviderEntry;
  /** Empty if the server has no model list. */
  models: ModelInfo[];
}

const TITLE = 'Add a server';

/** Stores nothing unless the user picks a model. */
export async function addServer(context: WindowContext, store: ModelSelectionStore): Promise<ModelRef | undefined> {
  const baseUrl = await promptForUrl(TITLE, 'The base URL of an OpenAI- or Anthropic-compatible server');
  if (!baseUrl) return undefined;
  const id = createProviderId(baseUrl);
  const isEncrypted = baseUrl.startsWith('https:') || isLoopbackUrl(baseUrl);
  const prompt = `Leave it empty if the server needs none. It is kept in the editor's secret storage, and sent${isEncrypted ? '' : ' unencrypted'} to ${new URL(baseUrl).host}.`;
  let probe: ServerProbe | undefined;
  const apiKey = await promptForValidInput({ title: `${TITLE}: API key`, prompt, password: true }, async (input) => {
    const formatError = input && validateKeyFormat(input);
    if (formatError) return formatError;
    try {
      probe = await probeServer(context, id, baseUrl, input);
      return undefined;
    } catch (error) {
      if (getErrorCode(error) !== 'authentication_error') return getErrorMessage(error);
      return input ? 'The server rejected this key. Check it and try again.' : 'The server needs a key.';
    }
  });
  if (apiKey === undefined || !probe) return undefined;
  const { entry, models } = probe;
  const provider = findProvider(listProviders({ providers: { [id]: entry } }), id);
  const model = await pickModel(provider, { listModels: async () => models });
  if (!model) return undefined;
  // A removed server of the same id may have left its key.
  await store.deleteKey(id);
  await updateProviderEntry(id, { ...entry, defaultModel: model });
  if (apiKey) await store.storeKey(id, apiKey);
  return { provider: id, model };
}

/** Sets the base URL of `provider`. Returns false if the user cancels. */
export async function promptForProviderUrl({ id, label, baseUrl, query, presetId }: Provider): Promise<boolean> {
  const prompt =
    presetId === 'azure' ? "Your resource's URL, such as https://RESOURCE.openai.azure.com" : "The server's base URL";
  const url = await promptForUrl(`${label} URL`, prompt, query ? `${baseUrl}?${query}` : baseUrl);
  if (!url) return false;
  // At another host than the vendor's, the entry is a custom server, which takes a key only if it names a variable.
  const needsKeyVariable = presetId === 'azure' && findPresetByUrl(url)?.defaults.id !== presetId;
  await updateProviderEntry(id, {
    baseUrl: url,
    ...(needsKeyVariable && { keyVariable: getProviderVariableName(id, 'API_KEY') }),
  });
  return true;
}

/** Applies only to an entry of the editor's, because a copy of one in `settings.json` would hide later edits to it. */
export async function saveDefaultModel(id: string, defaultModel: string): Promise<void> {
  if (Object.hasOwn(readEditorEntries(), id)) await updateProviderEntry(id, { defaultModel });
}

const readEditorEntries = (): object => readUserSetting('providers') ?? {};

async function updateProviderEntry(id: string, changes: ProviderEntry): Promise<void> {
  await updateUserSetting('providers', {
    ...readEditorEntries(),
    [id]: { ...readEditorSettings().providers[id], ...changes },
  });
}

async function promptForUrl(title: string, prompt: string, value?: string): Promise<string | undefined> {
  const input = await promptForValidInput({ title, prompt, value, placeholder: 'https://HOST/v1' }, (text) => {
    const url = parseServerUrl(text);
    if (!url) return 'Enter an http or https URL, such as http://localhost:8000/v1.';
    return url.username || url.password
      ? 'The URL is stored in the settings, so it cannot contain credentials.'
      : undefined;
  });
  return input && parseServerUrl(input)?.href.replace(/\/$/, '');
}

/** Without a scheme, a host on this machine or on a private network uses http, and any other https. */
function parseServerUrl(text: string): URL | undefined {
  const isPrivateHost = isLoopbackUrl(`http://${text}`) || isPrivateNetworkUrl(`http://${text}`);
  const url = URL.parse(text.includes('://') ? text : `${isPrivateHost ? 'http' : 'https'}://${text}`);
  if (!url || !/^https?:$/.test(url.protocol)) return undefined;
  url.hash = '';
  return url;
}

/** Returns an unused id that is derived from the host, such as `together-xyz` or `localhost-8000`. */
function createProviderId(baseUrl: string): string {
  const { hostname, port } = new URL(baseUrl);
  const hostName = isLoopbackUrl(baseUrl) ? 'localhost' : hostname.replace(/^(api|www)\./, '');
  const words = `${hostName} ${port}`.match(/[a-z0-9]+/g) ?? [];
  const baseId = words.join('-').replace(/^(?![a-z])/, 'server-');
  const { providers } = readEditorSettings();
  let id = baseId;
  for (let suffix = 2; Object.hasOwn(providers, id) || isBuiltInProvider(id); suffix++) id = `${baseId}-${suffix}`;
  return id;
}

/**
 * Returns the first protocol and path under which the server lists models. If each responds with HTTP 404, the server
 * has no list, and the first is assumed.
 */
async function probeServer(context: WindowContext, id: string, baseUrl: string, apiKey: string): Promise<ServerProbe> {
  const keyVariable = apiKey && getProviderVariableName(id, 'API_KEY');
  const candidates = listCandidateEntries(baseUrl).map((entry) => ({ ...entry, ...(keyVariable && { keyVariable }) }));
  const errors: unknown[] = [];
  for (const entry of candidates) {
    try {
      const models = await context.listModels(id, apiKey, entry);
      if (models.length > 0) return { entry, models };
    } catch (error) {
      if (getErrorCode(error) === 'timeout_error') throw error;
      if (getErrorCode(error) !== 'not_found_error') errors.push(error);
    }
  }
  if (errors.length > 0) throw errors.find((error) => getErrorCode(error) === 'authentication_error') ?? errors[0];
  return { entry: candidates[0] ?? { baseUrl }, models: [] };
}

function listCandidateEntries(baseUrl: string): ProviderEntry[] {
  const url = new URL(baseUrl);
  const anthropicEntry: ProviderEntry = { baseUrl, protocol: 'anthropic' };
  if (/\/anthropic\b|\/messages\/?$/.test(url.pathname)) return [anthropicEntry];
  const hasVersion = /\/v\d|\/(chat\/completions|responses)\/?$/.test(url.pathname);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/v1`;
  return [...(hasVersion ? [] : [{ baseUrl: url.href }]), { baseUrl }, anthropicEntry];
}
