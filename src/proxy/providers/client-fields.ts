// The fields of a client's request that the internal format lacks, and that an OpenAI-compatible server gets unchanged.
import type { Provider } from '../../config/providers.ts';
import type { JsonObject } from '../../util/json.ts';
import { warnOnce } from '../core/warnings.ts';
import type { ProviderRequest } from './adapter.ts';

/** Chat completions fields, with the extensions of vLLM and llama.cpp. A correction omits one that a server rejects. */
export const CHAT_FIELDS = [
  ...['frequency_penalty', 'presence_penalty', 'logit_bias', 'seed', 'prediction', 'verbosity'],
  ...['top_k', 'min_p', 'repetition_penalty', 'chat_template_kwargs'],
];

/** `provider` can restrict who retains the prompt, so no correction omits it. */
const ROUTING_FIELDS = ['provider'];
const GATEWAY_CHAT_FIELDS = ['reasoning'];

/** A server without a preset may be a gateway with OpenRouter's extensions. */
export const isGateway = ({ presetId, protocol, isLocal }: Provider): boolean =>
  presetId === 'openrouter' || (!presetId && !isLocal && protocol.startsWith('openai'));

const listSetFields = (body: JsonObject, names: string[]): string[] =>
  names.filter((name) => body[name] !== undefined && body[name] !== null);

export const hasRoutingFields = (body: JsonObject): boolean => listSetFields(body, ROUTING_FIELDS).length > 0;

/** Returns the client's fields to send in a request of `upstreamProtocol`. */
export function selectClientFields(
  { client, provider }: ProviderRequest,
  upstreamProtocol: 'openai-chat' | 'openai-responses',
): JsonObject {
  const isChatToChat = upstreamProtocol === 'openai-chat' && client.protocol === upstreamProtocol;
  const gatewayFields = [...ROUTING_FIELDS, ...(isChatToChat ? GATEWAY_CHAT_FIELDS : [])];
  const names = [...(isChatToChat ? CHAT_FIELDS : []), ...(isGateway(provider) ? gatewayFields : [])];
  return Object.fromEntries(listSetFields(client.body, names).map((name) => [name, client.body[name]]));
}

/** Logs each such field that the adapter did not send. */
export function warnOfUnsentFields({ client, provider, sentParameters = {} }: ProviderRequest): void {
  const chatFields = client.protocol === 'openai-chat' ? [...CHAT_FIELDS, ...GATEWAY_CHAT_FIELDS] : [];
  for (const name of listSetFields(client.body, [...chatFields, ...ROUTING_FIELDS])) {
    if (sentParameters[name] === undefined)
      warnOnce(`Omitted the field ${name}, which ${provider.label} does not take.`);
  }
}
