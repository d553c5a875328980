// Input schemas of the swarm commands. Their field names are public: they are the parameters of the MCP tools.
import * as z from 'zod/mini';

export const TOPOLOGIES = ['mesh', 'hierarchical', 'ring', 'star'] as const;
export const SWARM_STRATEGIES = ['balanced', 'specialized', 'adaptive'] as const;
export const TASK_STRATEGIES = ['parallel', 'sequential', 'adaptive'] as const;
/** In ascending order. */
export const TASK_PRIORITIES = ['low', 'medium', 'high', 'critical'] as const;

export const DEFAULT_MAX_AGENTS = 8;
export const MAX_AGENTS_LIMIT = 100;

const nonEmptyStringSchema = z.string().check(z.trim(), z.minLength(1));
const agentCountSchema = z.int().check(z.minimum(1), z.maximum(MAX_AGENTS_LIMIT));

export const swarmOptionsSchema = z.object({
  topology: z.enum(TOPOLOGIES),
  maxAgents: z._default(agentCountSchema, DEFAULT_MAX_AGENTS),
  strategy: z._default(z.enum(SWARM_STRATEGIES), 'balanced'),
});

export const agentOptionsSchema = z.object({
  type: nonEmptyStringSchema,
  name: z.optional(z.string()),
  capabilities: z.optional(z.array(z.string())),
  provider: z.optional(z.string()),
  model: z.optional(z.string()),
});

const plannedSubtaskSchema = z.object({
  id: z.string(),
  task: z.string(),
  agent: z.optional(z.string()),
  dependsOn: z.optional(z.array(z.string())),
});

export const taskOptionsSchema = z.object({
  task: nonEmptyStringSchema,
  strategy: z._default(z.enum(TASK_STRATEGIES), 'adaptive'),
  priority: z._default(z.enum(TASK_PRIORITIES), 'medium'),
  maxAgents: z.optional(agentCountSchema),
  subtasks: z.optional(z.array(plannedSubtaskSchema)),
  verify: z.optional(z.string()),
  remote: z.optional(z.boolean()),
});

/** A draft task has a private swarm, and pauses after planning until it is resumed. */
export const draftOptionsSchema = z.extend(taskOptionsSchema, {
  swarm: swarmOptionsSchema,
  agents: z.optional(z.array(agentOptionsSchema)),
  /** Replaces the server's default model, for a task that the user starts. */
  model: z.optional(z.string()),
});

export const resumeOptionsSchema = z.object({
  taskId: z.string(),
  /** Reruns only this subtask, with its incomplete dependencies and dependents. */
  subtaskId: z.optional(z.string()),
  model: z.optional(z.string()),
  /** Makes a task that has started no worker a draft again, after planning it if it has no plan. */
  planOnly: z.optional(z.boolean()),
});

export const statusOptionsSchema = z.object({
  verbose: z._default(z.boolean(), false),
  taskId: z.optional(z.string()),
  /** The timeout, in seconds, for the tasks to end. */
  wait: z.optional(z.number().check(z.minimum(0))),
});

export type SwarmOptions = z.output<typeof swarmOptionsSchema>;
export type AgentOptions = z.output<typeof agentOptionsSchema>;
export type PlannedSubtask = z.output<typeof plannedSubtaskSchema>;
export type TaskOptions = z.output<typeof taskOptionsSchema>;
export type ResumeOptions = z.output<typeof resumeOptionsSchema>;
export type StatusOptions = z.output<typeof statusOptionsSchema>;
/** The input of `draftOptionsSchema`, before defaults are applied. */
export type DraftTaskRequest = z.input<typeof draftOptionsSchema>;
