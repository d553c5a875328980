// Resolves the `model` and `provider` fields of an agent definition to a model name for the proxy.
import {
  findProvider,
  formatModelRef,
  isModelTier,
  listProviders,
  MODEL_TIERS,
  type Provider,
  parseModelRef,
} from '../../config/providers.ts';
import type { Settings } from '../../config/settings.ts';
import { SELECTED_MODEL_ALIAS } from '../../proxy-client/protocol.ts';
import type { RepositoryConsent } from '../permissions/repository-consent.ts';
import type { AgentDefinition } from './agent-definition.ts';

interface AgentModelOptions {
  /** See `ConversationOptions`. */
  model?: string;
  baseModel?: string;
  getSettings(): Settings;
}

/** A provider that only a repository's agent file names needs the user's consent. */
export async function resolveAgentModel(
  agent: AgentDefinition,
  { model = SELECTED_MODEL_ALIAS, baseModel = SELECTED_MODEL_ALIAS, getSettings }: AgentModelOptions,
  consent: RepositoryConsent,
  signal: AbortSignal,
): Promise<string> {
  if (model !== SELECTED_MODEL_ALIAS) return model;
  const providers = listProviders(getSettings());
  const agentModel = normalizeModelField(agent.model);
  const requested = parseModelRef(providers, agentModel ?? '') ?? { provider: agent.provider, model: agentModel };
  const base = parseModelRef(providers, baseModel);
  const providerId = base?.provider ?? requested.provider;
  if (!providerId) return requested.model ?? baseModel;

  const provider = findProvider(providers, providerId);
  if (requested.provider && findProvider(providers, requested.provider) !== provider) return baseModel;
  const mappedModel = requested.model && mapModelToProvider(provider, requested.model);
  const modelRef = formatModelRef({
    provider: provider.id,
    model: mappedModel ?? base?.model ?? provider.defaultModel,
  });
  if (base || !agent.repositoryFile) return modelRef;
  const request = {
    title: `Let the agent "${agent.name}" use ${provider.label}?`,
    detail: `${agent.repositoryFile} asks for ${modelRef}.`,
    reason: 'Your code would be sent to that provider.',
    always: `${provider.label} for this agent`,
    description: `${provider.label} for the agent "${agent.name}"`,
    denialWarning: `The agent "${agent.name}" asks for ${provider.label}, which is not approved. It runs on your chosen model.`,
  };
  const isApproved = await consent.requestConsent(['agent provider', agent.name, provider.id], request, signal);
  return isApproved ? modelRef : baseModel;
}

/** Agent files written for Claude Code also use values such as `Sonnet`, `opus[1m]` and `inherit`. */
function normalizeModelField(value: string | undefined): string | undefined {
  const alias = value?.toLowerCase().replace(/\[1m\]$/, '') ?? 'inherit';
  if (alias === 'inherit') return undefined;
  return isModelTier(alias) ? alias : value;
}

/** Maps a tier, or a Claude model on a non-Anthropic provider, to the provider's model of that tier. */
function mapModelToProvider(provider: Provider, model: string): string | undefined {
  const isClaudeOnOtherProvider = model.startsWith('claude-') && provider.protocol !== 'anthropic';
  if (!isClaudeOnOtherProvider && !isModelTier(model)) return model;
  return provider.tiers?.[MODEL_TIERS.find((tier) => model.includes(tier)) ?? 'sonnet'];
}
