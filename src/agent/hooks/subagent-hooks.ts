import type { History } from '../history.ts';
import { createReminderBlock } from '../messages.ts';
import type { ToolExecutorOptions } from '../tools/tool-executor.ts';

/** Calls `runToAnswer` again for as long as a SubagentStop hook makes the subagent continue. */
export async function runWithSubagentHooks(
  { getHooks, subagent }: ToolExecutorOptions,
  { history, signal }: { history: History; signal: AbortSignal },
  runToAnswer: () => Promise<string>,
): Promise<string> {
  const checkStop = getHooks?.()?.createStopCheck(history, signal, subagent);
  for (;;) {
    const answer = await runToAnswer();
    const feedback = await checkStop?.(answer);
    if (!feedback) return answer;
    history.appendMessage('user', [createReminderBlock(feedback)]);
  }
}
