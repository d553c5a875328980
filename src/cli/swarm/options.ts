// The parsed options of `roundhouse swarm`, and their conversion to a request for a new task.
import { existsSync } from 'node:fs';
import { parsePlan } from '../../swarm/plan.ts';
import {
  type AgentOptions,
  type DraftTaskRequest,
  MAX_AGENTS_LIMIT,
  type PlannedSubtask,
  SWARM_STRATEGIES,
  TASK_STRATEGIES,
  TOPOLOGIES,
} from '../../swarm/state/options.ts';
import { createUsageError, getErrorMessage } from '../../util/errors.ts';
import { readJsoncFile } from '../../util/jsonc.ts';
import { type ModelOptions, parseChoiceOption, parseIntegerOption } from '../options.ts';
import { readStdin } from '../task/stdin.ts';

export interface SwarmCliOptions extends ModelOptions {
  task?: string;
  plan?: string;
  planOnly?: boolean;
  verify?: string;
  remote?: boolean;
  accept?: boolean;
  withConflicts?: boolean;
  topology?: string;
  assign?: string;
  strategy?: string;
  maxAgents?: string;
  agent?: string[];
  json?: boolean;
}

/** Reads the task from stdin for `--task -`, and the plan from its file. Throws a usage error for an invalid option. */
export async function createDraftRequest(options: SwarmCliOptions): Promise<DraftTaskRequest> {
  const { plan, maxAgents } = options;
  const task = options.task === '-' ? await readStdin({ isRequired: true }) : options.task;
  if (!task?.trim()) throw createUsageError('Say what to do with --task "…". See "roundhouse swarm --help".');
  return {
    task,
    subtasks: plan === undefined ? undefined : readPlanFile(plan),
    verify: options.verify,
    remote: options.remote,
    strategy: parseChoiceOption('--strategy', options.strategy, TASK_STRATEGIES),
    agents: options.agent?.map(parseAgentOption),
    swarm: {
      topology: parseChoiceOption('--topology', options.topology, TOPOLOGIES) ?? 'star',
      strategy: parseChoiceOption('--assign', options.assign, SWARM_STRATEGIES),
      maxAgents:
        maxAgents === undefined ? undefined : parseIntegerOption('--max-agents', maxAgents, 1, MAX_AGENTS_LIMIT),
    },
  };
}

/** Parses `TYPE` or `TYPE=MODEL`. */
function parseAgentOption(value: string): AgentOptions {
  const [type = '', ...modelParts] = value.split('=');
  return { type, model: modelParts.join('=') || undefined };
}

function readPlanFile(file: string): PlannedSubtask[] {
  try {
    if (!existsSync(file)) throw new Error(`There is no file ${file}.`);
    return parsePlan(readJsoncFile(file));
  } catch (error) {
    throw createUsageError(`--plan: ${getErrorMessage(error)}`);
  }
}
