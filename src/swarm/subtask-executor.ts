// The contract between a task's scheduler and the place where its subtasks run, and the attempt that runs there.
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { type ConversationAgent, type ConversationEnvironment, withAgentConversation } from './agent-conversation.ts';
import { buildReviewMessage } from './prompts.ts';
import { requestReview, reviewUntilApproved, type WorkerReport } from './review.ts';
import type { Subtask } from './state/task.ts';
import { ToolCallTracker } from './subtask-warnings.ts';
import type { SubtaskAttempt } from './task-run.ts';
import type { AttemptChanges, AttemptWorkspace } from './workspaces/workspace.ts';

/** What to do in one attempt at a subtask. It is plain JSON. */
export interface SubtaskSpec {
  subtask: Pick<Subtask, 'id' | 'task'>;
  agent: ConversationAgent;
  /** Set if another agent must approve the changes. */
  reviewer?: ConversationAgent;
  /** Appended to the agent's system prompt. */
  instructions: string;
  /** The agent's first message. */
  message: string;
  canSplitTask: boolean;
}

/** How an attempt ended. It is plain JSON. */
export type SubtaskResult =
  ({ status: 'completed' } & WorkerReport) | { status: 'failed'; code?: string; message: string };

/** A subtask that has its permit, and whose `dependencies` have completed. */
export interface SubtaskAssignment extends Omit<SubtaskAttempt, 'workspace' | 'childRuns'> {
  dependencies: Subtask[];
}

export interface SubtaskExecution {
  result: SubtaskResult;
  changes: AttemptChanges;
}

/** Runs the attempts of one task, in this process or on remote workers. */
export interface SubtaskExecutor {
  /** Rejects only if the attempt left no changes to merge or preserve. */
  execute(spec: SubtaskSpec, assignment: SubtaskAssignment): Promise<SubtaskExecution>;
  /** Call once the final status of every subtask is saved. Never rejects. */
  close(): Promise<void>;
}

export const toFailedResult = (error: unknown): SubtaskResult => ({
  status: 'failed',
  code: getErrorCode(error),
  message: getErrorMessage(error),
});

/** Runs the agent of `spec`, and its reviewer, in `workspace`. Never rejects. */
export async function runAttempt(
  spec: SubtaskSpec,
  context: { environment: ConversationEnvironment; workspace: AttemptWorkspace; signal: AbortSignal },
): Promise<SubtaskResult> {
  const { subtask, agent, reviewer, instructions, canSplitTask } = spec;
  const toolCalls = new ToolCallTracker();
  try {
    const { text, warning } = await withAgentConversation(
      { ...context, role: 'work', agent, instructions, canSplitTask, onEvent: toolCalls.recordEvent },
      async (sendMessage): Promise<WorkerReport> => {
        const firstResponse = await sendMessage(spec.message);
        if (!reviewer) return { text: firstResponse };
        return reviewUntilApproved(firstResponse, sendMessage, reviewer.name, async (response) => {
          const message = buildReviewMessage(subtask, response, await context.workspace.describeChanges());
          return withAgentConversation({ ...context, role: 'review', agent: reviewer }, (sendToReviewer) =>
            requestReview(sendToReviewer, message),
          );
        });
      },
    );
    return { status: 'completed', text, warning: toolCalls.getWarning() ?? warning };
  } catch (error) {
    return toFailedResult(error);
  }
}
