// Detects a running Ollama or LM Studio, so that its models can be offered instead of a download.
import { json } from 'node:stream/consumers';
import type { Provider } from '../config/providers.ts';
import { getErrorMessage } from '../util/errors.ts';
import { httpRequest } from '../util/http-client.ts';
import { log } from '../util/logger.ts';

export interface LocalServer {
  provider: Provider;
  /** The chat models, with the provider's default first. */
  models: string[];
}

const LOCAL_SERVER_IDS = ['ollama', 'lmstudio'];
const PROBE_TIMEOUT_MS = 2000;
/** Both servers list embedding models among the others. */
const EMBEDDING_MODEL_NAME = /embed|minilm|\bbge-/i;

/** Whether `findLocalServers` probes `provider`. */
export const isDiscoverable = ({ id, isLocal }: Provider): boolean =>
  isLocal && LOCAL_SERVER_IDS.includes(id) && !process.env.ROUNDHOUSE_NO_DISCOVERY;

/** Returns the servers among `providers` that respond with a model list within `PROBE_TIMEOUT_MS`. Never rejects. */
export async function findLocalServers(providers: Provider[]): Promise<LocalServer[]> {
  return (await Promise.all(providers.filter(isDiscoverable).map(probeServer))).flat();
}

async function probeServer(provider: Provider): Promise<LocalServer[]> {
  try {
    const url = new URL(`${provider.baseUrl}/models`);
    const { body } = await httpRequest({
      url,
      method: 'GET',
      headers: {},
      signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    });
    const { data } = (await json(body)) as { data?: { id?: unknown }[] | null };
    // Ollama reports an empty list as null.
    if (data === undefined) return [];
    const isDefault = (model: string): number => Number(model === provider.defaultModel);
    const models = (data ?? [])
      .flatMap(({ id }) => (typeof id === 'string' && !EMBEDDING_MODEL_NAME.test(id) ? id : []))
      .sort((a, b) => isDefault(b) - isDefault(a));
    return [{ provider, models }];
  } catch (error) {
    log.debug(`${provider.label} does not respond at ${provider.baseUrl}: ${getErrorMessage(error)}`);
    return [];
  }
}
