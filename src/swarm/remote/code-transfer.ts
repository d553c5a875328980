// The lead's side of moving code. It sends a start commit as a transfer commit: the same files, without changes to
// secret files, on top of one commit that the worker has, or of none. History therefore never travels.
import { commitTree, diffTrees } from '../../git/commits.ts';
import { readGitText } from '../../git/runner.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { formatFileList } from '../../util/text.ts';
import {
  applyTreeChanges,
  assertCommitSize,
  createBundle,
  findExistingCommit,
  importBundle,
  MAX_BUNDLE_BYTES,
  writeEmptyTree,
} from './bundles.ts';
import { retryWhileUnreachable } from './database.ts';
import type { RemoteJob, ResultMessage } from './protocol.ts';
import type { AttemptQueue } from './queue.ts';

interface CodeTransferOptions {
  checkout: string;
  /** The commit that workers most likely have. Undefined in a repository without commits. */
  head: string | undefined;
  /** Whether changes to `file`, a path relative to `checkout`, must not enter the database. */
  isSecret(file: string): boolean;
  queue: AttemptQueue;
  taskKey: string;
  /** Ends the retries of an unreachable database. */
  signal: AbortSignal;
}

interface ImportedChanges {
  commit: string;
  /** Set if `commit` replaces a secret file whose content the worker did not have, and so must not be merged. */
  error?: RoundhouseError;
}

export class CodeTransfer {
  readonly #options: CodeTransferOptions;
  /** The transfer commits whose bundles are stored, by start commit and prerequisite. */
  readonly #transferCommits = new Map<string, Promise<string>>();
  /** Maps each transfer commit that omits no file to its start commit. */
  readonly #equivalentCommits = new Map<string, string>();

  constructor(options: CodeTransferOptions) {
    this.#options = options;
  }

  /** Makes `startCommit` available to the workers that have the lead's HEAD. */
  async publishSource(startCommit: string): Promise<RemoteJob['source']> {
    const { head } = this.#options;
    if (startCommit === head) return { commit: head };
    return { commit: await this.#publishOnce(startCommit, head), prerequisite: head };
  }

  /** Makes `startCommit` available to a worker that has `knownCommits`. Returns the transfer commit. */
  async publishSourceFor(startCommit: string, knownCommits: string[]): Promise<string> {
    return this.#publishOnce(startCommit, await findExistingCommit(this.#options.checkout, knownCommits));
  }

  /** Returns a child of `startCommit` with a worker's changes. Nothing else of the worker's commit is used. */
  async importChanges(
    startCommit: string,
    { startCommit: from, commit: to }: NonNullable<ResultMessage['changes']>,
    message: string,
  ): Promise<ImportedChanges> {
    const { checkout, queue, taskKey, signal } = this.#options;
    const bundle = await retryWhileUnreachable(() => queue.readBundle(taskKey, to, MAX_BUNDLE_BYTES), signal);
    await importBundle(checkout, bundle);
    const hasSameFiles = (this.#equivalentCommits.get(from) ?? from) === startCommit;
    const tree = hasSameFiles ? `${to}^{tree}` : await applyTreeChanges(checkout, { onto: startCommit, from, to });
    const commit = await commitTree({ cwd: checkout }, tree, [startCommit], message);
    return { commit, error: hasSameFiles ? undefined : await this.#findOverwriteError(startCommit, from, commit) };
  }

  async #findOverwriteError(
    startCommit: string,
    transferCommit: string,
    commit: string,
  ): Promise<RoundhouseError | undefined> {
    const listChangedFiles = async (other: string): Promise<Set<string>> =>
      new Set((await diffTrees(this.#options.checkout, startCommit, other)).map(({ path }) => path));
    const [omittedFiles, changedFiles] = await Promise.all([
      listChangedFiles(transferCommit),
      listChangedFiles(commit),
    ]);
    const files = [...omittedFiles].filter((file) => changedFiles.has(file));
    if (files.length === 0) return undefined;
    const message = `The worker changed ${formatFileList(files)}, whose current content is secret and was not sent to it. Run this subtask locally.`;
    return new RoundhouseError('remote_unsupported', message);
  }

  #publishOnce(startCommit: string, prerequisite: string | undefined): Promise<string> {
    const key = `${startCommit} ${prerequisite}`;
    const transferCommit = this.#transferCommits.get(key) ?? this.#publishBundle(startCommit, prerequisite);
    this.#transferCommits.set(key, transferCommit);
    return transferCommit;
  }

  async #publishBundle(startCommit: string, prerequisite: string | undefined): Promise<string> {
    const { checkout: cwd, isSecret, queue, taskKey, signal } = this.#options;
    const from = prerequisite ?? (await writeEmptyTree(cwd));
    const [tree, startTree] = await Promise.all([
      applyTreeChanges(cwd, { onto: from, from, to: startCommit }, (file) => !isSecret(file)),
      readGitText(['rev-parse', `${startCommit}^{tree}`], { cwd }),
    ]);
    const commit = await commitTree({ cwd }, tree, prerequisite ? [prerequisite] : [], 'Start of a swarm subtask');
    if (tree === startTree) this.#equivalentCommits.set(commit, startCommit);
    await assertCommitSize(cwd, commit, prerequisite);
    const bundle = await createBundle(cwd, commit, prerequisite);
    await retryWhileUnreachable(() => queue.saveBundle(taskKey, commit, bundle), signal);
    return commit;
  }
}
