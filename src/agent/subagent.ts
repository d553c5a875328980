// Runs a subagent in its own context, within its caller's permissions, and returns its final answer.

import { formatQuantity } from '../util/text.ts';
import { type Agent, runAgentLoop } from './agent-loop.ts';
import type { AgentRun } from './agent-run.ts';
import { type AgentDefinition, SEARCH_AGENT } from './definitions/agent-definition.ts';
import { getCommandPatternLists } from './definitions/tool-rules.ts';
import { History } from './history.ts';
import { runWithSubagentHooks } from './hooks/subagent-hooks.ts';
import type { AgentHost } from './host.ts';
import { createReminderBlock, createTextBlock, omitSentReminders } from './messages.ts';
import { getStrictestMode } from './permissions/permission-policy.ts';
import type { AgentSession } from './session.ts';
import { buildSystemPrompt } from './system-prompt.ts';
import type { ToolRegistry } from './tool-registry.ts';
import { createTodoTool } from './tools/todo.ts';
import type { ToolCall } from './tools/tool-definition.ts';
import { ToolExecutor, type ToolExecutorOptions } from './tools/tool-executor.ts';
import { BUILT_IN_TOOLS } from './tools/tool-metadata.ts';

const SUBAGENT_NOTE =
  'Another agent gave you this task. It sees only your final answer, so make that complete and brief.';
const { skill, memoryStore, memoryRetrieve, memorySearch, memoryDelete } = BUILT_IN_TOOLS;
/** The caller's tools that a subagent shares. It starts no subagent or swarm, and asks the user no question. */
const SHARED_TOOL_NAMES = [skill, memoryStore, memoryRetrieve, memorySearch, memoryDelete].map(({ name }) => name);

export interface SubagentTask {
  session: AgentSession;
  /** Is told of the subagent's calls, so that its changes are verified like the caller's own. */
  caller: Pick<Agent, 'beforeToolCalls' | 'afterToolCalls'>;
  definition: AgentDefinition;
  prompt: string;
  call: ToolCall;
}

/** The subagent's calls appear as the output of the Task call, which also waits for their approvals. */
function createSubagentHost({ session, call }: SubagentTask): AgentHost {
  return {
    editor: session.host.editor,
    approve: (request, signal) => session.host.approve({ ...request, callId: call.id }, signal),
    emit(event) {
      if (event.type === 'tool_start') call.onOutput(`${event.name} ${event.summary}\n`);
      if (event.type === 'notice' && event.level === 'warning') session.host.emit(event);
    },
  };
}

function createExecutorOptions(task: SubagentTask, tools: ToolRegistry): ToolExecutorOptions {
  const { session, definition } = task;
  return {
    ...session.executorOptions,
    host: createSubagentHost(task),
    subagent: { id: task.call.id, type: definition.name },
    commandPatternLists: getCommandPatternLists(tools.allowLists),
    getPermissionMode: () =>
      getStrictestMode(session.getPermissionMode(), definition.readOnly ? 'plan' : definition.permissionMode),
  };
}

export async function runSubagent(task: SubagentTask, run: AgentRun): Promise<string> {
  const { session, caller, definition, prompt } = task;
  const tools = session.toolRegistry.createSubagentRegistry(definition);
  await session.mcpServers.startServers((name) => tools.canUseServer(name), run.signal);
  const executorOptions = createExecutorOptions(task, tools);
  const { host, roots, getSettings } = executorOptions;
  // A separate executor tracks reads separately, because the subagent's results are not in the caller's context.
  const executor = new ToolExecutor(executorOptions);
  const sharedTools = session.toolRegistry.builtInTools.filter(({ name }) => SHARED_TOOL_NAMES.includes(name));
  tools.builtInTools = [...executor.workspaceTools, createTodoTool(host.emit), ...sharedTools];
  const instructions = definition === SEARCH_AGENT ? undefined : session.instructions.createCopy();
  const promptParts = {
    role: [session.getAgentPrompt(definition), instructions && SUBAGENT_NOTE].filter(Boolean).join('\n\n'),
    roots,
    shellName: tools.findTool(BUILT_IN_TOOLS.bash.name) ? executor.shell.name : 'none',
    projectInstructions: instructions?.systemInstructions,
    workerInstructions: instructions && session.options.worker?.instructions,
  };
  const history = new History();
  const pendingReminders: string[] = [];
  let responseCount = 0;
  const subagent: Agent = {
    history,
    tools,
    executor,
    emit: host.emit,
    outputs: session.outputs,
    isClearingEnabled: () => getSettings().clearOldToolCalls,
    getSystemPrompt: (limits) => buildSystemPrompt(promptParts, limits),
    getDeclaredTools: (limits) => tools.getDeclaredTools(limits),
    getPinnedText: () => `Your task:\n${prompt}`,
    async takePendingInput() {
      if (responseCount === definition.maxTurns) {
        const limit = formatQuantity(responseCount, 'response');
        throw new Error(
          `The agent "${definition.name}" stopped unfinished at its maxTurns of ${limit}. Its changes remain.`,
        );
      }
      const serverInstructions = omitSentReminders(tools.listServerInstructions(), history.messages);
      return [...serverInstructions, ...pendingReminders.splice(0)].map(createReminderBlock);
    },
    onResponse: () => void responseCount++,
    beforeToolCalls: async (calls) => caller.beforeToolCalls?.(calls),
    afterToolCalls: (outcomes) => caller.afterToolCalls?.(outcomes),
    onFileRead: (filePath) =>
      instructions && pendingReminders.push(...session.loadNestedInstructions(filePath, instructions)),
    onResultsEvicted: () => executor.readTracker.clearExcerpts(),
    onHistoryCompacted: () => instructions?.resetNestedInstructions(),
  };
  history.appendMessage('user', [createTextBlock(prompt)]);
  try {
    return await runWithSubagentHooks(executorOptions, { history, signal: run.signal }, () =>
      runAgentLoop(subagent, run),
    );
  } finally {
    await executor.close();
  }
}
