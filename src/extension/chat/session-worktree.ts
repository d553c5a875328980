// Offers a conversation a worktree when another one is changing the checkout, and brings its changes back.
import PQueue from 'p-queue';
import * as vscode from 'vscode';
import { isApproval } from '../../agent/approval-decision.ts';
import { appendConversationNote } from '../../agent/conversation-journal.ts';
import type { ConversationOptions } from '../../agent/conversation-options.ts';
import type { UserInput } from '../../agent/host.ts';
import { TurnInterruption } from '../../agent/interruption.ts';
import { deleteChangeLog } from '../../checkpoints/change-log-format.ts';
import { ConversationWorktree, type SaveResult } from '../../swarm/conversation-worktree.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import type { ConversationState, WorktreeAction } from '../../webview/protocol.ts';
import { ignoreRepeatedCalls } from '../common/double-click.ts';
import { showError } from '../common/notifications.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError } from '../common/workspace-folders.ts';
import type { ReviewController } from '../review/review-controller.ts';
import type { PendingApprovals } from './pending-approvals.ts';
import type { RunQueue } from './run-queue.ts';

/** The part of `ChatSession` that its worktree uses. */
interface WorktreeOwner {
  readonly id: string;
  readonly title: string;
  readonly wasLockedAtLoad: boolean;
  readonly worktree: SessionWorktree;
  readonly runQueue: RunQueue;
  readonly approvals: PendingApprovals;
  readonly reviewController: ReviewController;
  showNotice(level: 'info', text: string): void;
  closeConversation(): Promise<void>;
  publishState(): void;
}

const TASK_COMMANDS: Record<WorktreeAction, string> = {
  review: 'roundhouse.reviewSwarm',
  accept: 'roundhouse.acceptSwarm',
  discard: 'roundhouse.discardSwarm',
};

export class SessionWorktree {
  readonly #session: WorktreeOwner;
  readonly #listSessions: () => WorktreeOwner[];
  /** Serializes saves and the removal, which share the worktree's index. */
  readonly #queue = new PQueue({ concurrency: 1 });
  #worktree: ConversationWorktree | undefined;
  #hasChangedCheckout = false;
  /** Set if the user has declined a worktree: the id of the other conversation, which is not prompted about this one. */
  #sharedWithId: string | undefined;
  #turn: { signal: AbortSignal; hasChangedCheckout?: boolean; offer?: Promise<void> } | undefined;

  constructor(session: WorktreeOwner, listSessions: () => WorktreeOwner[]) {
    this.#session = session;
    this.#listSessions = listSessions;
    this.#loadWorktree();
    // A reload or crash during a turn leaves changes that have not been saved.
    if (this.#worktree) queueMicrotask(() => this.synchronize().catch(showError));
  }

  get state(): ConversationState['worktree'] {
    return this.#worktree ? { changedFileCount: this.#worktree.changedFileCount } : null;
  }

  /** The workspace root in the worktree, if there is one. */
  get root(): string | undefined {
    return this.#worktree?.root;
  }

  get conversationOptions(): Partial<Pick<ConversationOptions, 'roots' | 'worktree'>> {
    return this.#worktree ? { roots: [this.#worktree.root], worktree: this.#worktree.conversationOptions } : {};
  }

  /** Points the attached files at their copies in the worktree. */
  mapInput(input: UserInput): UserInput {
    const worktree = this.#worktree;
    return worktree
      ? { ...input, files: input.files?.map((file) => ({ ...file, path: worktree.toWorktreePath(file.path) })) }
      : input;
  }

  async startTurn(signal: AbortSignal): Promise<void> {
    await this.#queue.add(() => this.#saveChanges());
    this.#turn = { signal };
  }

  /** Throws if the call must not run here, because the conversation has moved to a worktree. */
  readonly beforeChange: NonNullable<ConversationOptions['beforeChange']> = async (file, toolKind) => {
    const turn = this.#turn;
    await turn?.offer;
    if (this.#worktree) return file === undefined ? undefined : this.#worktree.beforeWrite(file, toolKind === 'write');
    if (!turn || (file !== undefined && !isPathInside(getEditorWorkspace().project.checkout, file))) return;
    const otherWriter = turn.hasChangedCheckout ? undefined : this.#findOtherWriter();
    if (otherWriter) {
      turn.offer ??= this.#offerWorktree(otherWriter, turn.signal).catch((error) => {
        if (error instanceof TurnInterruption || turn.signal.aborted) throw error;
        // The worktree could not be created, so the next change asks again.
        turn.offer = undefined;
        showError(error);
        throw error;
      });
      await turn.offer;
    }
    turn.hasChangedCheckout = true;
    this.#hasChangedCheckout = true;
  };

  /** Saves the worktree's changes for review. Leaves the worktree if they have been accepted or discarded, or it has been deleted. */
  synchronize(): Promise<void> {
    return this.#queue.add(async () => {
      if (!this.#session.runQueue.isRunning && !this.#session.wasLockedAtLoad) await this.#saveChanges();
    });
  }

  readonly runAction = ignoreRepeatedCalls(
    (action: WorktreeAction) => this.#runAction(action),
    (action) => action,
  );

  /** For a deleted conversation. Its unsettled changes remain as a task in the Swarm view. */
  release(): Promise<void> {
    return this.#queue.add(async () => {
      const result = await this.#worktree?.saveChanges(this.#session.title);
      await this.#worktree?.remove({ keepsDirectory: Boolean(result?.skippedRepositories.length) });
      this.#worktree = undefined;
    });
  }

  async #runAction(action: WorktreeAction): Promise<void> {
    const session = this.#session;
    if (session.runQueue.isRunning) {
      throw new RoundhouseError('agent_running', `Stop the agent before you ${action} its changes.`);
    }
    await this.#queue.add(async () => {
      const result = await this.#saveChanges();
      if (result && action === 'discard' && !this.#worktree?.taskId) await this.#leaveWorktree(result);
    });
    const taskId = this.#worktree?.taskId;
    if (taskId) await vscode.commands.executeCommand(TASK_COMMANDS[action], { taskId });
    if (action !== 'review') await this.synchronize();
  }

  #loadWorktree(): void {
    if (!findWorkspaceError())
      this.#worktree = ConversationWorktree.load(getEditorWorkspace().project, this.#session.id);
  }

  /** A worktree copies one git checkout, so a workspace with several roots gets none. */
  #findOtherWriter(): WorktreeOwner | undefined {
    const { project, roots } = getEditorWorkspace();
    if (this.#sharedWithId || !project.isRepository || roots.length > 1) return undefined;
    return this.#listSessions().find(
      ({ worktree, runQueue }) =>
        worktree !== this &&
        runQueue.isRunning &&
        worktree.#hasChangedCheckout &&
        worktree.#sharedWithId !== this.#session.id,
    );
  }

  async #offerWorktree(otherWriter: WorktreeOwner, signal: AbortSignal): Promise<void> {
    const session = this.#session;
    const decision = await session.approvals.requestApproval(
      {
        kind: 'repository',
        title: 'Continue in a separate worktree?',
        detail: '',
        reason: `"${otherWriter.title}" is changing this checkout too. A worktree is a copy of your saved files, whose changes you review and accept later.`,
        confirmLabel: 'Use a worktree',
        cancelLabel: 'Work here',
      },
      signal,
    );
    signal.throwIfAborted();
    if (!isApproval(decision)) {
      this.#sharedWithId = otherWriter.id;
      return;
    }
    const { project, roots } = getEditorWorkspace();
    const progressOptions = { location: vscode.ProgressLocation.Window, title: 'Creating a worktree' };
    this.#worktree = await vscode.window.withProgress(progressOptions, () =>
      ConversationWorktree.create(project, session.id, roots[0], signal),
    );
    this.#hasChangedCheckout = false;
    const interruption = new TurnInterruption(
      'moved_to_worktree',
      `The workspace has moved to the git worktree ${this.#worktree.root}, a copy of ${roots[0]}. Use only paths there, and read a file there before you edit it.`,
    );
    session.runQueue.restartTurn(interruption, { text: 'Continue in the worktree.' });
    throw interruption;
  }

  /** Another window may have changed or removed the worktree, so its record is read again. */
  async #saveChanges(): Promise<SaveResult | undefined> {
    this.#loadWorktree();
    const result = await this.#worktree?.saveChanges(this.#session.title);
    if (result?.resolution || result?.isDeleted) await this.#leaveWorktree(result);
    this.#session.publishState();
    return result;
  }

  async #leaveWorktree({ resolution, isDeleted, skippedRepositories }: SaveResult): Promise<void> {
    const worktree = this.#worktree;
    if (!worktree) return;
    const session = this.#session;
    const { project, roots } = getEditorWorkspace();
    const keepsDirectory = skippedRepositories.length > 0;
    await session.closeConversation();
    await worktree.remove({ keepsDirectory });
    this.#worktree = undefined;
    // An undo of these turns would recreate files in the deleted directory.
    for (const { id, files } of session.reviewController.changeLogs) {
      if (files.every(({ path }) => isPathInside(worktree.directory, path))) deleteChangeLog(project, id);
    }
    const removal = isDeleted
      ? `The worktree ${worktree.directory} was deleted outside Roundhouse.`
      : 'The worktree was removed.';
    const outcome = resolution ? `The worktree's changes were ${resolution}.` : removal;
    const keptNote = keepsDirectory
      ? ` Those in ${skippedRepositories.join(', ')} remain in ${worktree.directory}.`
      : '';
    const notice = `${outcome}${keptNote} This conversation works in your files again.`;
    session.showNotice('info', notice);
    appendConversationNote(project, session.id, {
      notice,
      reminder: `${outcome} The workspace is ${roots[0]} again. Use only paths there, and read a file there before you edit it.`,
    });
    await session.reviewController.reloadCards();
    session.publishState();
  }
}
