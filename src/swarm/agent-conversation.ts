// Runs one agent conversation of a swarm, in the process that runs the task or on a remote worker.

import { randomUUID } from 'node:crypto';
import { openConversation } from '../agent/conversation.ts';
import type { ConversationOptions, WorkerOptions } from '../agent/conversation-options.ts';
import type { AgentDefinition } from '../agent/definitions/agent-definition.ts';
import type { AgentEventListener, AgentHost } from '../agent/host.ts';
import type { Caller } from '../config/caller.ts';
import { RoundhouseError } from '../util/errors.ts';
import type { SwarmAgent } from './state/task.ts';
import type { Workspace } from './workspaces/workspace.ts';

/** A lead role is read-only, and defaults to the model in the `swarmLeadModel` setting. */
export const ROLES = {
  plan: { defaultStep: 'Planning', title: 'Plan', isLead: true },
  work: { defaultStep: 'Thinking', title: 'Work', isLead: false },
  review: { defaultStep: 'In review', title: 'Review', isLead: true },
  merge: { defaultStep: 'Resolving a conflict', title: 'Merge', isLead: false },
  repair: { defaultStep: 'Repairing', title: 'Repair', isLead: false },
};

export interface ConversationAgent extends Pick<SwarmAgent, 'type' | 'name' | 'model'> {
  /** Replaces the definition of `type` on the machine that runs the conversation. */
  definition?: AgentDefinition;
}

export interface ConversationIdentity {
  conversationId: string;
  role: keyof typeof ROLES;
  agentName: string;
}

/** What the process that runs the conversations of one task or subtask provides. */
export interface ConversationEnvironment
  extends Pick<ConversationOptions, 'project' | 'getSettings' | 'getProxy' | 'getMcpClient'>,
    Pick<WorkerOptions, 'definitionsDirectory' | 'settingsConsent' | 'ruleLimits' | 'remoteLimits' | 'isCapSlice'> {
  caller: Caller & Required<Pick<Caller, 'worker'>>;
  /** Returns the receiver of a new conversation's events and approval requests. */
  createHost(identity: ConversationIdentity): AgentHost;
  /** Resolves to a higher cap to continue, or to `reachedCapUsd` to stop. */
  raiseCostCap(reachedCapUsd: number, detail: string, signal: AbortSignal): Promise<number>;
}

interface AgentConversationOptions {
  environment: ConversationEnvironment;
  role: keyof typeof ROLES;
  agent: ConversationAgent;
  workspace: Workspace;
  signal: AbortSignal;
  /** Appended to the system prompt. */
  instructions?: string;
  canSplitTask?: boolean;
  onEvent?: AgentEventListener;
}

/** Sends a user message and resolves to the agent's final response. Rejects unless the turn completes. */
export type SendMessage = (text: string) => Promise<string>;

/** Opens a conversation, runs `operation`, and then closes the conversation and its background commands. */
export async function withAgentConversation<Result>(
  options: AgentConversationOptions,
  operation: (sendMessage: SendMessage) => Promise<Result>,
): Promise<Result> {
  const { environment, role, agent, workspace, signal, onEvent } = options;
  const { project, getSettings, getProxy, getMcpClient, caller } = environment;
  const conversationId = randomUUID();
  const { approve, emit } = environment.createHost({ conversationId, role, agentName: agent.name });
  const conversation = await openConversation({
    id: conversationId,
    project,
    getSettings,
    getProxy,
    getMcpClient,
    roots: [workspace.root],
    host: {
      approve,
      emit(event) {
        onEvent?.(event);
        emit(event);
      },
    },
    agent: agent.type,
    model: agent.model ?? ((ROLES[role].isLead && getSettings().swarmLeadModel) || undefined),
    baseModel: caller.model,
    permissionRules: caller.permissionRules,
    worker: createWorkerOptions(options),
  });
  const sendMessage: SendMessage = async (text) => {
    signal.throwIfAborted();
    const { status, result, code } = await conversation.send({ text }, signal);
    if (status === 'completed') return result;
    throw new RoundhouseError(code ?? status, result);
  };
  return operation(sendMessage).finally(() => conversation.close());
}

function createWorkerOptions(options: AgentConversationOptions): WorkerOptions {
  const { environment, role, agent, workspace, signal, instructions, canSplitTask = false } = options;
  const { caller, settingsConsent, definitionsDirectory, ruleLimits, remoteLimits, isCapSlice } = environment;
  return {
    caller: { ...caller, readOnly: caller.readOnly || ROLES[role].isLead },
    part: `${caller.worker.taskId}/${randomUUID()}`,
    settingsConsent,
    ruleLimits,
    remoteLimits,
    isCapSlice,
    agentDefinition: agent.definition,
    instructions,
    canSplitTask,
    readableDirectories: workspace.readableDirectories,
    changeRecorder: workspace.changeRecorder,
    definitionsDirectory,
    beforeToolCalls: async (calls) => workspace.prepareFiles?.(calls),
    // What a shell command writes to an ignored file is a log or build output, and not part of the result.
    beforeWrite: (file, toolKind) => workspace.beforeWrite?.(file, toolKind !== 'execute'),
    raiseCostCap: (reachedCapUsd, detail) => environment.raiseCostCap(reachedCapUsd, detail, signal),
  };
}
