// Decides which agents may run a subtask, from its `agent` field and the swarm's strategy.
import { DEFAULT_AGENT } from '../agent/definitions/agent-definition.ts';
import type { DefinitionCatalog } from '../agent/definitions/catalog.ts';
import type { PlannedSubtask } from './state/options.ts';
import type { Swarm, SwarmAgent } from './state/task.ts';

/** The fields that make two agents interchangeable. */
export type AgentProfile = Pick<SwarmAgent, 'type' | 'capabilities' | 'model'>;

export interface AgentRequest {
  subtask: PlannedSubtask;
  strategy: Swarm['strategy'];
  catalog: DefinitionCatalog;
  /** On a retry, the agent whose attempt failed. */
  failedAgent?: SwarmAgent;
}

interface AgentMatch {
  /** Agents that the user spawned, or else profiles from which to create one. */
  candidates: (AgentProfile | SwarmAgent)[];
  /** True if an agent was requested by name or id, so another agent with its profile cannot substitute. */
  requiresExactAgent?: boolean;
}

export const COORDINATOR_TYPE = 'coordinator';
const READ_ONLY_TASK_PATTERN = /^\W*(review|audit|inspect|assess|examine|explain|summari[sz]e|report)\b/i;

const createDefaultProfile = (type: string): AgentProfile => ({ type, capabilities: [] });

export const isSameProfile = (a: AgentProfile, b: AgentProfile): boolean =>
  a.type === b.type && a.model === b.model && a.capabilities.join() === b.capabilities.join();

export const isReadOnlyAgentType = ({ agents }: DefinitionCatalog, type: string): boolean =>
  agents.some(({ name, readOnly }) => name === type && readOnly);

export const getSpawnedAgents = (agents: SwarmAgent[]): SwarmAgent[] =>
  agents.filter(({ isAutomatic }) => !isAutomatic);

/** Matches `selector` against the type, then the name or id, of spawned agents, then definitions, then capabilities. */
export function matchAgentSelector(
  selector: string,
  agents: SwarmAgent[],
  catalog: DefinitionCatalog,
): AgentMatch | undefined {
  const normalizedSelector = selector.trim().toLowerCase();
  const matchesAny = (names: string[]): boolean => names.some((name) => name.toLowerCase() === normalizedSelector);
  const spawnedAgents = getSpawnedAgents(agents);
  const agentsByType = spawnedAgents.filter(({ type }) => matchesAny([type]));
  if (agentsByType.length > 0) return { candidates: agentsByType };
  const agentsByName = spawnedAgents.filter(({ id, name }) => matchesAny([id, name]));
  if (agentsByName.length > 0) return { candidates: agentsByName, requiresExactAgent: true };
  const definition = catalog.agents.find(({ name }) => matchesAny([name]));
  if (definition) return { candidates: [createDefaultProfile(definition.name)] };
  const agentsByCapability = spawnedAgents.filter(({ capabilities }) => matchesAny(capabilities));
  return agentsByCapability.length > 0 ? { candidates: agentsByCapability } : undefined;
}

/** Unless the subtask names it, a read-only agent matches only a subtask that starts with a verb such as "review". */
export function matchAgents(request: AgentRequest, agents: SwarmAgent[]): AgentMatch {
  const { subtask, strategy, catalog, failedAgent } = request;
  const spawnedAgents = getSpawnedAgents(agents).filter(({ id }) => id !== failedAgent?.id);
  const explicitMatch = subtask.agent ? matchAgentSelector(subtask.agent, spawnedAgents, catalog) : undefined;
  // A retry follows the selector only if it matches another spawned agent.
  if (explicitMatch && (!failedAgent || explicitMatch.candidates.some((candidate) => 'id' in candidate))) {
    return explicitMatch;
  }
  const isEligible = ({ type }: AgentProfile): boolean =>
    type !== COORDINATOR_TYPE && (!isReadOnlyAgentType(catalog, type) || READ_ONLY_TASK_PATTERN.test(subtask.task));
  const eligibleAgents = spawnedAgents.filter(isEligible);
  const dissimilarAgents = eligibleAgents.filter((agent) => !failedAgent || !isSameProfile(agent, failedAgent));
  const preferredAgents = dissimilarAgents.length > 0 ? dissimilarAgents : eligibleAgents;
  const hasAgents = preferredAgents.length > 0;
  if (!hasAgents && failedAgent) {
    return { candidates: [{ ...createDefaultProfile(failedAgent.type), model: failedAgent.model }] };
  }
  const fallback = [createDefaultProfile(DEFAULT_AGENT)];
  if (strategy === 'balanced') return { candidates: hasAgents ? preferredAgents : fallback };
  const profiles: AgentProfile[] = hasAgents
    ? preferredAgents
    : catalog.agents.map(({ name }) => createDefaultProfile(name)).filter(isEligible);
  const generalists = profiles.filter(({ type }) => type === DEFAULT_AGENT);
  const unspecializedGeneralists = generalists.filter(({ capabilities }) => capabilities.length === 0);
  const tiers = [findBestSpecialists(subtask.task, profiles), unspecializedGeneralists, generalists, profiles];
  return { candidates: tiers.find((tier) => tier.length > 0) ?? fallback };
}

/** Splits `text` into words and strips their suffixes, so that "tester", "tests" and "testing" are equal. */
const getWordStems = (text: string): string[] =>
  (text.toLowerCase().match(/[\p{L}\p{N}+#]+/gu) ?? []).map((word) =>
    word.replace(/(?<=.{3})(ations?|ers?|ors?|ing|ed|es|e|s)$/, ''),
  );

/** Returns the profiles with the highest positive score: 2 for each capability that `taskText` mentions, 1 for the type. */
function findBestSpecialists(taskText: string, profiles: AgentProfile[]): AgentProfile[] {
  const taskStems = new Set(getWordStems(taskText));
  const isMentioned = (term: string): boolean => getWordStems(term).every((stem) => taskStems.has(stem));
  // Nearly every task mentions code, so the default agent's type does not score.
  const scores = profiles.map(
    ({ type, capabilities }) =>
      2 * capabilities.filter((capability) => capability.trim() && isMentioned(capability)).length +
      Number(type !== DEFAULT_AGENT && isMentioned(type)),
  );
  const bestScore = Math.max(1, ...scores);
  return profiles.filter((_, index) => scores[index] === bestScore);
}
