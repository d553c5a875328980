// Records the change set of one tool call: only its paths for a file tool, and the whole workspace for a program.
import type { ChangeRecorder, PendingCall } from '../../checkpoints/change-recorder.ts';
import type { WritePredicate } from '../../checkpoints/change-set.ts';
import type { Coverage } from '../../checkpoints/coverage.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { isApproval } from '../approval-decision.ts';
import type { AgentHost } from '../host.ts';
import { PermissionDeniedError } from '../permissions/approvals.ts';
import type { PermissionGrant } from '../permissions/permission-policy.ts';
import type { PermissionRequest } from '../permissions/permission-request.ts';
import type { ToolCall } from './tool-definition.ts';

export interface CallRecordingOptions {
  host: AgentHost;
  /** Called only for a call that can change files. If omitted, no changes are recorded. */
  getChangeRecorder?(): Promise<ChangeRecorder | undefined>;
}

type FileWrite = Extract<PermissionRequest, { type: 'write-file' }>;

/** The recorders for which the user has agreed to continue without checkpoints. */
const waivedRecorders = new WeakSet<ChangeRecorder>();

/** Returns true if `request` starts a program whose writes cannot be known in advance. */
export function canWriteAnyFile(request: PermissionRequest, grant: PermissionGrant): boolean {
  if (request.type === 'call-mcp-tool') return !request.isReadOnly;
  return 'analysis' in request && !request.analysis.isReadOnly && grant.sandboxMode !== 'read-only';
}

export class CallRecording {
  readonly #options: CallRecordingOptions;
  readonly #call: ToolCall;
  readonly #listRunningJobs: () => Promise<Promise<void>[]>;
  readonly #fileWrites: FileWrite[] = [];
  readonly #bufferWrites: FileWrite[] = [];
  /** One for each process that the call has run. */
  readonly #writePredicates: WritePredicate[] = [];
  #isCommand = false;
  #hasEnded = false;
  #earlierJobs: Promise<void>[] | undefined;
  #recorder: ChangeRecorder | undefined;
  #pendingCall: PendingCall | undefined;

  constructor(options: CallRecordingOptions, call: ToolCall, listRunningJobs: () => Promise<Promise<void>[]>) {
    this.#options = options;
    this.#call = call;
    this.#listRunningJobs = listRunningJobs;
  }

  get coverage(): Coverage | undefined {
    return this.#pendingCall?.coverage;
  }

  addWritePredicate(hasWritten: WritePredicate): void {
    this.#writePredicates.push(hasWritten);
  }

  /** Starts recording what `requests` and those of any earlier `begin` can change. */
  async begin(requests: PermissionRequest[] = [], grant: PermissionGrant = {}): Promise<void> {
    // A background command can prompt after its call has ended, and its job is already being recorded.
    if (this.#hasEnded) return;
    const { host, getChangeRecorder } = this.#options;
    const fileWrites = requests.filter((request) => request.type === 'write-file');
    this.#fileWrites.push(...fileWrites);
    this.#bufferWrites.push(
      ...fileWrites.filter(({ file }) => host.editor?.getUnsavedText(file.realPath) !== undefined),
    );
    this.#isCommand ||= requests.some((request) => canWriteAnyFile(request, grant));
    if (!this.#isCommand && this.#fileWrites.length === 0) return;
    const recorder = await getChangeRecorder?.();
    if (!recorder) return;
    this.#recorder = recorder;
    this.#earlierJobs ??= await this.#listRunningJobs();
    try {
      const paths = this.#fileWrites.map(({ file }) => file.realPath);
      this.#pendingCall = await (this.#isCommand ? recorder.beginCommand() : recorder.beginFileWrites(paths));
    } catch (error) {
      await this.#requireWaiver(recorder, error);
    }
  }

  /** Stores the change set so far. Call it before waiting for the user, whose changes meanwhile are not the call's. */
  pause(): Promise<void> {
    return this.#warnOnError(() => this.#endPendingCall([]));
  }

  /** Stores the change set when `run` has ended, also if it fails. */
  async recordRun<Result>(run: () => Promise<Result>): Promise<Result> {
    let hasSucceeded = false;
    try {
      const result = await run();
      hasSucceeded = true;
      return result;
    } finally {
      await this.#end(hasSucceeded);
    }
  }

  #end(hasSucceeded: boolean): Promise<void> {
    this.#hasEnded = true;
    return this.#warnOnError(async () => {
      if (!this.#recorder) return;
      const jobs = this.#isCommand ? await this.#listRunningJobs() : [];
      await this.#endPendingCall(jobs.filter((job) => !this.#earlierJobs?.includes(job)));
      for (const { file, oldText, newText } of this.#bufferWrites) {
        if (!hasSucceeded && this.#options.host.editor?.getUnsavedText(file.realPath) !== newText) continue;
        await this.#recorder.recordBufferEdit(file.realPath, oldText, newText);
      }
    });
  }

  async #endPendingCall(backgroundJobs: Promise<void>[]): Promise<void> {
    const pendingCall = this.#pendingCall;
    this.#pendingCall = undefined;
    await pendingCall?.end(backgroundJobs, (file) => {
      const results = this.#writePredicates.map((hasWritten) => hasWritten(file));
      if (results.includes(true)) return true;
      return results.length === 0 || results.includes(undefined) ? undefined : false;
    });
  }

  async #warnOnError(operation: () => Promise<void>): Promise<void> {
    try {
      await operation();
    } catch (error) {
      this.#emitWarning(`The changes of this call were not recorded. ${getErrorMessage(error)}`);
    }
  }

  /** Without a checkpoint, a call could destroy something for good, so it needs approval. */
  async #requireWaiver(recorder: ChangeRecorder, error: unknown): Promise<void> {
    if (waivedRecorders.has(recorder)) return;
    const cause = getErrorMessage(error);
    const { id, signal } = this.#call;
    const decision = await this.#options.host.approve(
      {
        kind: this.#isCommand ? 'command' : 'edit',
        title: 'Continue without a checkpoint?',
        detail: cause,
        reason: 'The changes of this turn may be impossible to undo.',
        callId: id,
        // Without git no checkpoint is ever possible, so `--yes` could change nothing at all.
        ...(getErrorCode(error) !== 'git_missing' && { requiresUser: true }),
      },
      signal,
    );
    if (!isApproval(decision)) throw new PermissionDeniedError(`Refused: no checkpoint could be created. ${cause}`);
    waivedRecorders.add(recorder);
    this.#emitWarning(`This turn's changes cannot be rolled back. ${cause}`);
  }

  #emitWarning(text: string): void {
    this.#options.host.emit({ type: 'notice', level: 'warning', text });
  }
}
