// Git bundles of single commits, in which code travels between a lead and its workers. No ref, index or file of either
// repository changes.
import { readGitRecords, readGitText, runGit } from '../../git/runner.ts';
import { replaceTreeEntries } from '../../git/tree-merge.ts';
import { RoundhouseError } from '../../util/errors.ts';

const MAX_BUNDLE_MEBIBYTES = 64;
export const MAX_BUNDLE_BYTES = MAX_BUNDLE_MEBIBYTES * 2 ** 20;
const HEADER_END = '\n\n';

const formatRevisions = (commit: string, prerequisite: string | undefined): string =>
  prerequisite ? `${commit}\n^${prerequisite}\n` : `${commit}\n`;

/** Throws `bundle_too_large` from the objects' size on disk, before `createBundle` would read them into memory. */
export async function assertCommitSize(cwd: string, commit: string, prerequisite: string | undefined): Promise<void> {
  const input = formatRevisions(commit, prerequisite);
  assertBundleSize(Number(await readGitText(['rev-list', '--objects', '--disk-usage', '--stdin'], { cwd, input })));
}

/** Returns a bundle of `commit` for a repository that has its parent `prerequisite`. Throws `bundle_too_large`. */
export async function createBundle(cwd: string, commit: string, prerequisite: string | undefined): Promise<Buffer> {
  const input = formatRevisions(commit, prerequisite);
  // `git bundle create` accepts only refs, so the header is written here.
  const { stdout: pack } = await runGit(['pack-objects', '--revs', '--thin', '--stdout', '--quiet'], { cwd, input });
  const header = [
    '# v3 git bundle',
    `@object-format=${commit.length === 40 ? 'sha1' : 'sha256'}`,
    ...(prerequisite ? [`-${prerequisite}`] : []),
    `${commit} HEAD`,
  ];
  const bundle = Buffer.concat([Buffer.from(header.join('\n') + HEADER_END), pack]);
  assertBundleSize(bundle.length);
  return bundle;
}

function assertBundleSize(byteCount: number): void {
  if (byteCount <= MAX_BUNDLE_BYTES) return;
  throw new RoundhouseError(
    'bundle_too_large',
    `The files to transfer take ${Math.ceil(byteCount / 2 ** 20)} MiB compressed, and the limit is ${MAX_BUNDLE_MEBIBYTES} MiB. Have git ignore the large files, or commit them and fetch that commit in each worker's clone.`,
  );
}

/** Adds the objects of `bundle`. Git rejects a missing object, and a path such as `..` or `.git`. */
export async function importBundle(cwd: string, bundle: Buffer | undefined): Promise<void> {
  if (!bundle) throw new RoundhouseError('invalid_remote_data', 'The database lacks the bundle of a commit.');
  const input = bundle.subarray(bundle.indexOf(HEADER_END) + HEADER_END.length);
  await runGit(['unpack-objects', '-q', '--strict'], { cwd, input });
}

/** Returns the first of `commits` that the repository has. */
export async function findExistingCommit(cwd: string, commits: string[]): Promise<string | undefined> {
  const input = commits.map((commit) => `${commit}\n`).join('');
  const lines = await readGitText(['cat-file', '--batch-check=%(objectname) %(objecttype)'], { cwd, input });
  return /^(\w+) commit$/m.exec(lines)?.[1];
}

/** Returns the empty tree of the repository's object format. */
export const writeEmptyTree = (cwd: string): Promise<string> => readGitText(['mktree'], { cwd, input: '' });

/** Returns the tree of `onto`, in which each file that differs between `from` and `to` is as in `to`. */
export async function applyTreeChanges(
  cwd: string,
  { onto, from, to }: Record<'onto' | 'from' | 'to', string>,
  includesFile: (file: string) => boolean = () => true,
): Promise<string> {
  // Each change is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS", then its path. Mode 0 deletes the index entry.
  const fields = await readGitRecords(['diff-tree', '-r', '-z', '--no-renames', from, to], { cwd }, 'latin1');
  const entries = fields.flatMap((field, index) => {
    const file = fields[index + 1] ?? '';
    if (index % 2 || !includesFile(Buffer.from(file, 'latin1').toString())) return [];
    const [, mode, , objectId] = field.split(' ');
    return `${mode} ${objectId}\t${file}\0`;
  });
  return replaceTreeEntries(cwd, onto, Buffer.from(entries.join(''), 'latin1'));
}
