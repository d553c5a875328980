// The Task tool: tells the model of the user's agents, and selects the agent and the model for a call.

import * as z from 'zod/mini';
import { formatModelRef, listProviders, parseModelRef } from '../config/providers.ts';
import { SELECTED_MODEL_ALIAS } from '../proxy-client/protocol.ts';
import { getErrorMessage } from '../util/errors.ts';
import { type AgentRun, isBudgetError, isLimitError } from './agent-run.ts';
import {
  type AgentDefinition,
  BUILT_IN_AGENTS,
  SEARCH_AGENT,
  SUBAGENT_ONLY_AGENTS,
} from './definitions/agent-definition.ts';
import { resolveAgentModel } from './definitions/agent-model.ts';
import { findAgentDefinition } from './definitions/catalog.ts';
import { PermissionDeniedError } from './permissions/approvals.ts';
import type { PermissionRule } from './permissions/permission-rules.ts';
import { throwIfDenied } from './permissions/rule-evaluation.ts';
import type { AgentSession } from './session.ts';
import { runSubagent, type SubagentTask } from './subagent.ts';
import { formatDefinitionListing } from './tools/skill.ts';
import { defineTool, nonBlankString, type ToolDefinition } from './tools/tool-definition.ts';
import { BUILT_IN_TOOLS } from './tools/tool-metadata.ts';

const DESCRIPTION =
  'Give a wide search to a read-only subagent with its own context. It sees only the prompt; you get only its answer.';
const LISTING_HEADING = 'Set subagent_type to give a task that fits to one of these agents instead:';

const taskSchema = z.object({ prompt: nonBlankString, subagent_type: z.optional(z.string()) });

export function createTaskTool(session: AgentSession, run: AgentRun, caller: SubagentTask['caller']): ToolDefinition {
  const { catalog, toolRegistry } = session;
  const findDenyRule = ({ name }: AgentDefinition): PermissionRule | undefined =>
    session.settings.rules?.findCallRule('deny', BUILT_IN_TOOLS.subagent.name, { subagent_type: name });
  const listedAgents = catalog.agents.filter(
    (agent) =>
      toolRegistry.canRunAgent(agent.name) &&
      !findDenyRule(agent) &&
      (toolRegistry.isAgentNamed(agent.name) || (!BUILT_IN_AGENTS.includes(agent) && agent !== session.agent)),
  );
  const hasListing = listedAgents.length > 0;
  const tool = defineTool(BUILT_IN_TOOLS.subagent, {
    description: hasListing
      ? `${DESCRIPTION} ${LISTING_HEADING}\n${formatDefinitionListing(listedAgents)}`
      : DESCRIPTION,
    schema: taskSchema,
    undeclaredParameters: hasListing ? [] : ['subagent_type'],
    prepare({ prompt, subagent_type: name }) {
      const definition = findSubagent(session, name);
      throwIfDenied(findDenyRule(definition));
      if (!toolRegistry.canRunAgent(definition.name)) {
        const names = listedAgents.map((agent) => agent.name).join(', ') || 'none';
        throw new PermissionDeniedError(
          `This agent may not run "${definition.name}". Set subagent_type to one of: ${names}.`,
        );
      }
      return { run: (call) => runTask({ session, caller, definition, prompt, call }, run) };
    },
  });
  return {
    ...tool,
    isReadOnlyCall: (input) => session.getPermissionMode() === 'plan' || !namesWritingAgent(session, input),
  };
}

/** An agent file replaces the built-in agent of its name, also if it did not load. */
function findSubagent({ catalog }: AgentSession, name: string | undefined): AgentDefinition {
  if (!name?.trim()) return SEARCH_AGENT;
  const builtInAgents = SUBAGENT_ONLY_AGENTS.filter(
    (agent) => !catalog.agentFileNames.includes(agent.name.toLowerCase()),
  );
  return findAgentDefinition({ ...catalog, agents: [...catalog.agents, ...builtInAgents] }, name);
}

function namesWritingAgent(session: AgentSession, input: unknown): boolean {
  try {
    return !findSubagent(session, taskSchema.parse(input).subagent_type).readOnly;
  } catch {
    // The call fails without running an agent.
    return false;
  }
}

async function runTask(task: SubagentTask, run: AgentRun): Promise<string> {
  try {
    if (task.definition === SEARCH_AGENT) return await runSearch(task, run);
    return await runOnModel(task, run, await resolveSubagentModel(task, run));
  } catch (error) {
    if (isLimitError(error)) run.subagentLimitError ??= error;
    throw error;
  }
}

async function runOnModel(task: SubagentTask, run: AgentRun, model: string): Promise<string> {
  if (model === run.model) return runSubagent(task, run);
  const childRun = run.createChildRun(model);
  try {
    const lacksTools = (await childRun.getModelLimits()).tools === false;
    if (lacksTools && task.definition.tools?.length !== 0) throw new Error(`${model} cannot call tools.`);
    return await runSubagent(task, childRun);
  } finally {
    await childRun.finish();
  }
}

/** A tier is resolved on the conversation's provider. An agent's own provider applies unless the user chose one for this run. */
async function resolveSubagentModel({ session, definition }: SubagentTask, run: AgentRun): Promise<string> {
  const { getSettings, baseModel: chosenModel = SELECTED_MODEL_ALIAS } = session.options;
  const baseModel = formatModelRef(await run.getModelLimits());
  const agentProvider =
    parseModelRef(listProviders(getSettings()), definition.model ?? '')?.provider ?? definition.provider;
  const usesAgentProvider =
    agentProvider && chosenModel === SELECTED_MODEL_ALIAS && !baseModel.startsWith(`${agentProvider}:`);
  const options = { getSettings, baseModel: usesAgentProvider ? undefined : baseModel };
  const model = await resolveAgentModel(definition, options, session.consent, run.signal);
  return model === SELECTED_MODEL_ALIAS || model === baseModel ? run.model : model;
}

/** Uses `smallModel` if it is set. If that model fails, the search is repeated on the conversation's. */
async function runSearch(task: SubagentTask, run: AgentRun): Promise<string> {
  const settings = task.session.options.getSettings();
  if (settings.smallModel) {
    // A name without a provider is on the conversation's provider, which can differ from the selected one.
    const { provider } = await run.getModelLimits();
    const modelRef = parseModelRef(listProviders(settings), settings.smallModel) ?? {
      provider,
      model: settings.smallModel,
    };
    const smallModel = formatModelRef(modelRef);
    try {
      return await runOnModel(task, run, smallModel);
    } catch (error) {
      if (run.signal.aborted || isBudgetError(error)) throw error;
      task.session.emitWarning(
        `The smallModel ${smallModel} failed, so the conversation's model searches instead. ${getErrorMessage(error)}`,
      );
    }
  }
  return runSubagent(task, run);
}
