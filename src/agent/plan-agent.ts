// The agent of `--plan-model`: it studies the task with the read tools, in its own context, and answers with a plan.
import { runAgentLoop } from './agent-loop.ts';
import type { AgentRun } from './agent-run.ts';
import { History } from './history.ts';
import type { Message } from './messages.ts';
import type { AgentSession } from './session.ts';
import { buildSystemPrompt } from './system-prompt.ts';
import { globTool } from './tools/glob.ts';
import { grepTool } from './tools/grep.ts';
import { readTool } from './tools/read.ts';
import { createToolSet } from './tools/tool-definition.ts';
import { ToolExecutor } from './tools/tool-executor.ts';

const PLANNER_ROLE =
  "You plan the user's latest request for a less capable coding agent, and change nothing yourself. Study the code, then answer with the plan only: the cause, each file and the exact change in it, and how to check the result. The agent sees the request and your answer, but nothing that you read. If the request needs no change, give its answer instead.";

/** Runs on the current model of `run`. The session's history must end with the request, which is `requestText`. */
export async function requestPlan(session: AgentSession, run: AgentRun, requestText: string): Promise<string> {
  const { executorOptions, instructions, toolRegistry, journal, host } = session;
  const history = new History();
  for (const { role, content } of journal.history.messages) history.appendMessage(role, omitToolBlocks(content));
  // A separate executor tracks reads separately, so the implementing model must still read a file before it edits it.
  const executor = new ToolExecutor(executorOptions);
  const tools = toolRegistry.filterAllowedTools([readTool, grepTool, globTool]);
  const promptParts = {
    role: PLANNER_ROLE,
    roots: executorOptions.roots,
    shellName: executor.shell.name,
    projectInstructions: instructions.systemInstructions,
  };
  try {
    return await runAgentLoop(
      {
        history,
        executor,
        emit: host.emit,
        outputs: session.outputs,
        isClearingEnabled: () => executorOptions.getSettings().clearOldToolCalls,
        tools: createToolSet(tools),
        getDeclaredTools: () => tools,
        getSystemPrompt: (limits) => buildSystemPrompt(promptParts, limits),
        getPinnedText: () => requestText,
        onResponse: (limits, contextTokens) => run.reportUsage(limits, contextTokens),
        onResultsEvicted: () => executor.readTracker.clearExcerpts(),
      },
      run,
    );
  } finally {
    await executor.close();
  }
}

/** Earlier turns are sent without their tool calls, which would be most of the plan model's input cost. */
const omitToolBlocks = (content: Message['content']): Message['content'] =>
  content.filter(({ type }) => type === 'text' || type === 'image');
