import type { DefinitionCatalog } from '../agent/definitions/catalog.ts';
import { RoundhouseError } from '../util/errors.ts';
import {
  type AgentProfile,
  type AgentRequest,
  COORDINATOR_TYPE,
  getSpawnedAgents,
  isReadOnlyAgentType,
  isSameProfile,
  matchAgents,
} from './agent-matching.ts';
import type { ConcurrencyLimit, PrioritySemaphore } from './priority-semaphore.ts';
import type { SwarmStore } from './state/store.ts';
import { generateId, type Swarm, type SwarmAgent } from './state/task.ts';

/** The agents of one swarm, at most `maxAgents`. An idle agent that the pool created is evicted when another is needed. */
export class AgentPool {
  readonly limit: ConcurrencyLimit;
  readonly #store: SwarmStore;
  readonly #semaphore: PrioritySemaphore;
  readonly #swarmId: string;
  /** By agent id: the value of `#assignmentCount` when the agent was last assigned. */
  readonly #lastAssignments = new Map<string, number>();
  #assignmentCount = 0;

  constructor(store: SwarmStore, semaphore: PrioritySemaphore, swarm: Swarm) {
    this.#store = store;
    this.#semaphore = semaphore;
    this.#swarmId = swarm.id;
    this.limit = { activeCount: 0, maxCount: swarm.maxAgents };
  }

  listAgents(): SwarmAgent[] {
    return this.#store.listAgents(this.#swarmId);
  }

  /** Returns the first coordinator that the user spawned. */
  findCoordinator(): SwarmAgent | undefined {
    return getSpawnedAgents(this.listAgents()).find(({ type }) => type === COORDINATOR_TYPE);
  }

  /** Adds an agent that the user requested. Throws `swarm_full` if no agent can be evicted for it. */
  spawnAgent(profile: AgentProfile, name?: string): SwarmAgent {
    if (!this.#ensureCapacity(this.listAgents())) {
      throw new RoundhouseError(
        'swarm_full',
        `The swarm already has its ${this.limit.maxCount} agents. Call swarm_init with a larger maxAgents.`,
      );
    }
    const agent = { ...this.#createAgent(profile, name), isAutomatic: false };
    this.#store.addAgent(agent);
    return agent;
  }

  /** Returns an idle agent for the subtask, creating one if necessary, or undefined if the subtask must wait. */
  acquireAgent(request: AgentRequest): SwarmAgent | undefined {
    const agents = this.listAgents();
    const { candidates, requiresExactAgent } = matchAgents(request, agents);
    const isReplica = (agent: SwarmAgent): boolean =>
      agent.isAutomatic && !requiresExactAgent && candidates.some((candidate) => isSameProfile(candidate, agent));
    const matchingAgents = agents.filter(
      (agent) => (candidates.includes(agent) || isReplica(agent)) && agent.id !== request.failedAgent?.id,
    );
    const idleAgent = this.#findLeastRecentlyUsed(matchingAgents.filter((agent) => this.#isIdle(agent)));
    if (idleAgent) return this.#recordAssignment(idleAgent);
    if (requiresExactAgent) return undefined;
    const newAgent = this.#createAgent(candidates[agents.length % candidates.length] as AgentProfile);
    if (this.#ensureCapacity(agents)) this.#store.addAgent(newAgent);
    else if (matchingAgents.length > 0) return undefined;
    // If the pool is full and has no matching agent to wait for, the new one runs unsaved. `limit` still applies.
    return this.#recordAssignment(newAgent);
  }

  /** Returns the agent after `author` in ring order, preferring spawned read-only agents, then other spawned agents. */
  findReviewer(author: SwarmAgent, catalog: DefinitionCatalog): SwarmAgent | undefined {
    const agents = this.listAgents();
    const authorIndex = agents.findIndex(({ id }) => id === author.id);
    const successors = [...agents.slice(authorIndex + 1), ...agents.slice(0, Math.max(authorIndex, 0))];
    const spawnedAgents = getSpawnedAgents(successors);
    return spawnedAgents.find(({ type }) => isReadOnlyAgentType(catalog, type)) ?? spawnedAgents[0] ?? successors[0];
  }

  #isIdle({ id }: SwarmAgent): boolean {
    return !this.#semaphore.holdsPermit(id);
  }

  /** Spawned agents precede automatic ones. */
  #findLeastRecentlyUsed(agents: SwarmAgent[]): SwarmAgent | undefined {
    const getLastAssignment = ({ id }: SwarmAgent): number => this.#lastAssignments.get(id) ?? 0;
    return agents.toSorted(
      (a, b) => Number(a.isAutomatic) - Number(b.isAutomatic) || getLastAssignment(a) - getLastAssignment(b),
    )[0];
  }

  #recordAssignment(agent: SwarmAgent): SwarmAgent {
    this.#lastAssignments.set(agent.id, ++this.#assignmentCount);
    return agent;
  }

  /** Returns whether one more agent fits, after evicting an idle automatic agent if the pool is full. */
  #ensureCapacity(agents: SwarmAgent[]): boolean {
    if (agents.length < this.limit.maxCount) return true;
    const evictableAgent = agents.find((agent) => agent.isAutomatic && this.#isIdle(agent));
    if (evictableAgent) this.#store.removeAgent(evictableAgent);
    return evictableAgent !== undefined;
  }

  #createAgent({ type, capabilities, model }: AgentProfile, requestedName?: string): SwarmAgent {
    const usedNames = new Set(this.listAgents().map(({ name }) => name));
    let suffix = 1;
    while (usedNames.has(`${type}-${suffix}`)) suffix++;
    const name = requestedName?.trim() || `${type}-${suffix}`;
    return { id: generateId('agent'), swarmId: this.#swarmId, type, name, capabilities, model, isAutomatic: true };
  }
}
