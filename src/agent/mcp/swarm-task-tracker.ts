import { RoundhouseError } from '../../util/errors.ts';
import { truncateLine } from '../../util/text.ts';
import type { DeniedCall } from '../host.ts';
import type { RoundhouseClient } from './roundhouse-client.ts';

const STATUS_WAIT_SECONDS = 600;
const CANCEL_TIMEOUT_MS = 5000;

/** The fields of a task in the results of `task_orchestrate`, `task_cancel` and `swarm_status`. */
export interface SwarmTaskResult {
  taskId: string;
  status: string;
  branch?: string | null;
  error?: string;
  next?: string;
  deniedCalls?: DeniedCall[];
  subtasks?: { id: string; status: string; result?: string | null }[];
}

function formatTaskReport({ taskId, status, branch, error, next, subtasks = [] }: SwarmTaskResult): string {
  const heading = `Swarm task ${taskId} ${status}${branch ? `, on branch ${branch}` : ''}.`;
  const lines = subtasks.map(({ id, status, result }) => `- ${id} ${status}: ${truncateLine(result ?? '', 300)}`);
  return [heading, error, ...lines, next].filter(Boolean).join('\n');
}

/** Tracks the swarm tasks that a turn has started, so that the turn can wait for them or cancel them. */
export class SwarmTaskTracker {
  readonly #getClient: () => Promise<RoundhouseClient>;
  readonly #pendingTaskIds = new Set<string>();
  readonly #onCallDenied: (deniedCall: DeniedCall) => void;

  constructor(getClient: () => Promise<RoundhouseClient>, onCallDenied: (deniedCall: DeniedCall) => void) {
    this.#onCallDenied = onCallDenied;
    this.#getClient = getClient;
  }

  get hasPendingTasks(): boolean {
    return this.#pendingTaskIds.size > 0;
  }

  hasTask(taskId: string): boolean {
    return this.#pendingTaskIds.has(taskId);
  }

  addTask(taskId: string): void {
    this.#pendingTaskIds.add(taskId);
  }

  removeTask(taskId: string): void {
    this.#pendingTaskIds.delete(taskId);
  }

  /** Returns a report when every task has ended. Throws the report as `swarm_failed` unless all of them completed. */
  async waitForTasks(signal: AbortSignal, onProgress: (message: string) => void): Promise<string> {
    const tasks = await Promise.all([...this.#pendingTaskIds].map((id) => this.#waitForTask(id, signal, onProgress)));
    this.#pendingTaskIds.clear();
    for (const deniedCall of tasks.flatMap(({ deniedCalls = [] }) => deniedCalls)) this.#onCallDenied(deniedCall);
    const report = tasks.map(formatTaskReport).join('\n\n');
    if (tasks.every(({ status }) => status === 'completed')) return report;
    throw new RoundhouseError('swarm_failed', report);
  }

  async cancelTasks(): Promise<void> {
    const cancelTask = async (taskId: string): Promise<unknown> =>
      (await this.#getClient()).callTool('task_cancel', { taskId }, { timeoutMs: CANCEL_TIMEOUT_MS });
    await Promise.allSettled([...this.#pendingTaskIds].map(cancelTask));
    this.#pendingTaskIds.clear();
  }

  async #waitForTask(
    taskId: string,
    signal: AbortSignal,
    onProgress: (message: string) => void,
  ): Promise<SwarmTaskResult> {
    let lastMessage: string | undefined;
    const reportNewProgress = (message: string): void => {
      if (message !== lastMessage) onProgress(message);
      lastMessage = message;
    };
    for (;;) {
      const client = await this.#getClient();
      const { tasks } = await client.callTool<{ tasks: SwarmTaskResult[] }>(
        'swarm_status',
        { taskId, wait: STATUS_WAIT_SECONDS, verbose: true },
        { signal, onProgress: reportNewProgress },
      );
      const [task = { taskId, status: 'no longer exists' }] = tasks;
      if (task.status !== 'queued' && task.status !== 'running') return task;
    }
  }
}
