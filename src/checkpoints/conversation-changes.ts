// Gives each turn of a conversation, and each attempt within a turn, its own change log.
import { randomUUID } from 'node:crypto';
import type { Project } from '../config/project.ts';
import { getErrorMessage } from '../util/errors.ts';
import type { ChangedFile } from './change-log.ts';
import type { ChangeRecorder, ChangeRecorderOptions } from './change-recorder.ts';
import type { RevertResult, UnsavedDocuments } from './revert.ts';

interface ConversationChangesOptions {
  project: Project;
  roots: string[];
  conversationId: string;
  editor?: UnsavedDocuments & Pick<ChangeRecorderOptions, 'watchUserChanges'>;
  /** Called when a log is opened, which may still end up without changes. */
  onLogOpened(logId: string): void;
  onWarning(text: string): void;
}

const BACKGROUND_TITLE = 'Changes between turns, while a background command ran';
const BACKGROUND_ID_SEGMENT = '-background-';

/** Such a log is likely to include the user's own changes, so it is undone only when the user selects it. */
export const isBackgroundLog = ({ id }: { id: string }): boolean => id.includes(BACKGROUND_ID_SEGMENT);

type LazyModules = typeof import('./change-recorder.ts') &
  typeof import('./change-log.ts') &
  typeof import('./revert.ts');

/** The modules load with the first write, so that a read-only turn does not pay for them. */
const loadModules = (): Promise<LazyModules> =>
  Promise.all([import('./change-recorder.ts'), import('./change-log.ts'), import('./revert.ts')]).then(
    ([recorder, changeLog, revert]) => ({ ...recorder, ...changeLog, ...revert }),
  );

export class ConversationChanges {
  readonly #options: ConversationChangesOptions;
  /** The title of the running turn. Undefined between turns. */
  #title: string | undefined;
  #recorder: Promise<ChangeRecorder> | undefined;

  constructor(options: ConversationChangesOptions) {
    this.#options = options;
  }

  /** Whether the current attempt has made a writing call. */
  get isRecording(): boolean {
    return this.#recorder !== undefined;
  }

  /** Returns the recorder of the current attempt. */
  getRecorder(): Promise<ChangeRecorder> {
    this.#recorder ??= this.#createRecorder();
    return this.#recorder;
  }

  async startTurn(title: string): Promise<void> {
    const previousLogId = await this.#rotateLog(title);
    // Events between turns are not stored, so the log of a background command is announced with the next turn.
    if (previousLogId) this.#options.onLogOpened(previousLogId);
  }

  /** Returns the net changes of the current attempt so far, without line counts. */
  async listChangedFiles(): Promise<ChangedFile[]> {
    return this.#readChangedFiles((await this.#recorder)?.logId);
  }

  /** Undoes the changes of the current attempt, which can be redone, and starts a new attempt. */
  async undoAttempt(): Promise<RevertResult> {
    const logId = await this.#rotateLog(this.#title);
    if (!logId || (await this.#readChangedFiles(logId)).length === 0) {
      return { restored: [], notRestored: [], conflicts: [], partial: [] };
    }
    const { project, editor } = this.#options;
    const result = await (await loadModules()).revertChanges(project, logId, 'undo', { documents: editor });
    (await import('./revert-notes.ts')).markReported(project, logId);
    return result;
  }

  /** Returns the net changes of the turn's last attempt. */
  async endTurn(): Promise<ChangedFile[]> {
    return this.#readChangedFiles(await this.#rotateLog(undefined));
  }

  /** Call after the background commands have been terminated. */
  async close(): Promise<void> {
    await this.#closeRecorder(await this.#recorder);
    this.#recorder = undefined;
  }

  async #createRecorder(): Promise<ChangeRecorder> {
    const { project, roots, conversationId, editor, onLogOpened } = this.#options;
    const isBetweenTurns = this.#title === undefined;
    const logId = `${conversationId}${isBetweenTurns ? BACKGROUND_ID_SEGMENT : '-'}${randomUUID().slice(0, 8)}`;
    const title = this.#title ?? BACKGROUND_TITLE;
    return new (await loadModules()).ChangeRecorder({
      project,
      roots,
      logId,
      title,
      onLogOpened: isBetweenTurns ? undefined : () => onLogOpened(logId),
      watchUserChanges: editor?.watchUserChanges?.bind(editor),
    });
  }

  /** Closes the current log and returns its id. Background commands are recorded in the next log from then on. */
  async #rotateLog(nextTitle: string | undefined): Promise<string | undefined> {
    const recorder = await this.#recorder;
    this.#recorder = undefined;
    this.#title = nextTitle;
    const jobs = recorder?.backgroundJobs ?? [];
    await this.#closeRecorder(recorder);
    if (jobs.length > 0)
      await this.#warnOnError(async () => (await (await this.getRecorder()).beginCommand()).end(jobs));
    return recorder?.logId;
  }

  #closeRecorder(recorder: ChangeRecorder | undefined): Promise<void> {
    return this.#warnOnError(async () => recorder?.close());
  }

  async #warnOnError(operation: () => Promise<void>): Promise<void> {
    try {
      await operation();
    } catch (error) {
      this.#options.onWarning(`The list of changed files may be incomplete. ${getErrorMessage(error)}`);
    }
  }

  async #readChangedFiles(logId: string | undefined): Promise<ChangedFile[]> {
    const files = logId ? (await loadModules()).readChangeLog(this.#options.project, logId)?.files : undefined;
    return files?.map(({ path, status, lineCounts }) => ({ path, status, lineCounts })) ?? [];
  }
}
