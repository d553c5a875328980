// The workspace provider for a directory outside git. Workers change the user's files directly, one at a time, and each
// of their calls is recorded in a change log. There is nothing to merge.
import { isDeepStrictEqual } from 'node:util';
import { type LoggedFile, readChangeLog } from '../../checkpoints/change-log.ts';
import { ChangeRecorder } from '../../checkpoints/change-recorder.ts';
import { loadChangeLog } from '../../checkpoints/change-recovery.ts';
import { revertChanges } from '../../checkpoints/revert.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { getChangeLogTitle, importStoredCheckpoints, listAppliedChanges, toTaskPath } from '../applied-changes.ts';
import { generateId } from '../state/task.ts';
import type { ResultWorkspace, WorkspaceContext, WorkspaceProvider } from './workspace.ts';

const doNothing = async (): Promise<void> => {};

/** Records the changes of one attempt at a subtask or a repair. */
class AttemptLog {
  readonly recorder: ChangeRecorder;
  readonly #context: WorkspaceContext;
  readonly #initialFiles: Map<string, LoggedFile>;

  /** A task has one log, so that one undo covers it. Only an attempt that may be undone alone needs its own. */
  static async open(context: WorkspaceContext): Promise<AttemptLog> {
    const { task, store, parentWorkspace } = context;
    const logId =
      (!context.hasEscalationModels && task.changeLogIds?.at(-1)) || `swarm-${task.id}-${generateId('run')}`;
    const onLogOpened = (): void =>
      context.update(task, { changeLogIds: [...new Set([...(task.changeLogIds ?? []), logId])] });
    const recorder =
      parentWorkspace?.changeRecorder ??
      new ChangeRecorder({
        project: store.project,
        roots: [task.workingDirectory],
        logId,
        title: getChangeLogTitle(task),
        onLogOpened,
      });
    return new AttemptLog(context, recorder, (await loadChangeLog(store.project, recorder.logId))?.files ?? []);
  }

  private constructor(context: WorkspaceContext, recorder: ChangeRecorder, initialFiles: LoggedFile[]) {
    this.recorder = recorder;
    this.#context = context;
    this.#initialFiles = new Map(initialFiles.map((file) => [file.path, file]));
  }

  listChangedFiles(): LoggedFile[] {
    const { files = [] } = readChangeLog(this.#context.store.project, this.recorder.logId) ?? {};
    return files.filter(({ path, steps }) => !isDeepStrictEqual(steps, this.#initialFiles.get(path)?.steps));
  }

  /** Never rejects: the log's next reader completes any call that could not be stored. */
  async close(mustUndo = false): Promise<void> {
    const { task, store, parentWorkspace } = this.#context;
    const { logId } = this.recorder;
    // A child task's changes are part of its parent worker's attempt.
    if (parentWorkspace) return;
    try {
      await this.recorder.close();
      const hasChanges = readChangeLog(store.project, logId) !== undefined;
      const isUndone =
        hasChanges && mustUndo && (await revertChanges(store.project, logId, 'undo')).notRestored.length === 0;
      if (hasChanges && !isUndone) return;
      this.#context.update(task, { changeLogIds: task.changeLogIds?.filter((id) => id !== logId) });
    } catch (error) {
      log.warn(`Could not close the change log of ${task.id}: ${getErrorMessage(error)}`);
    }
  }
}

export async function openDirectoryProvider(context: WorkspaceContext): Promise<WorkspaceProvider> {
  const { task, store } = context;
  const root = task.workingDirectory;
  await importStoredCheckpoints(store, task);
  context.update(task, { changeLogIds: task.changeLogIds ?? [] });
  return {
    async openWorkerWorkspace() {
      const attempt = await AttemptLog.open(context);
      return {
        root,
        changeRecorder: attempt.recorder,
        describeChanges: async () =>
          attempt
            .listChangedFiles()
            .map(({ status, path }) => `${status} ${toTaskPath(task, path)}`)
            .join('\n'),
        async mergeChanges() {
          await attempt.close();
          return attempt.listChangedFiles().length > 0;
        },
        savePartialChanges: (mustUndo) => attempt.close(mustUndo),
      };
    },
    async withResultWorkspace(operation) {
      let attempt = await AttemptLog.open(context);
      const workspace: ResultWorkspace = {
        root,
        get changeRecorder() {
          return attempt.recorder;
        },
        async startRepair() {
          await attempt.close();
          attempt = await AttemptLog.open(context);
          return {
            recordChanges: async (makeChanges) => void (await makeChanges()),
            merge: doNothing,
            abandon: (mustUndo) => (mustUndo ? attempt.close(true) : doNothing()),
          };
        },
      };
      await operation(workspace).finally(() => attempt.close());
    },
    listChangedFiles: async () => (await listAppliedChanges(store.project, task)).map(({ path }) => path),
    applyToParent: doNothing,
    close: doNothing,
  };
}
