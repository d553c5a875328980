// Populates the submodules of a linked worktree, and detects changes in them.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { type GitOptions, readGitRecords, readGitText, runGit } from './runner.ts';

const GITLINK_ENTRY_PATTERN = /^160000 (\w+) \d\t(.+)$/s;

/** Lists the submodules in the index that `options` selects, if they are checked out under `checkout`. */
async function listSubmodules(options: GitOptions, checkout: string): Promise<{ name: string; commit: string }[]> {
  if (!existsSync(path.join(options.cwd, '.gitmodules'))) return [];
  const entries = await readGitRecords(['ls-files', '-z', '--stage'], options);
  return entries.flatMap((entry) => {
    const [, commit, name] = GITLINK_ENTRY_PATTERN.exec(entry) ?? [];
    return commit && name && existsSync(path.join(checkout, name, '.git')) ? [{ name, commit }] : [];
  });
}

/** Clones each submodule of `checkout` into `worktreeDirectory`, recursively. Nothing is fetched from a remote. */
export async function cloneSubmodules(checkout: string, worktreeDirectory: string): Promise<void> {
  for (const { name, commit } of await listSubmodules({ cwd: worktreeDirectory }, checkout)) {
    const source = path.join(checkout, name);
    const destination = path.join(worktreeDirectory, name);
    await runGit(['clone', '--quiet', '--shared', '--no-checkout', source, destination], { cwd: worktreeDirectory });
    await runGit(['checkout', '--quiet', '--detach', commit], { cwd: destination });
    await cloneSubmodules(source, destination);
  }
}

/** Lists the submodules whose files or commit differ from what `baseCommit` records. */
export async function listChangedSubmodules(options: GitOptions, baseCommit: string): Promise<string[]> {
  const diffArgs = ['--literal-pathspecs', 'diff-index', '--ignore-submodules=none', '--name-only', baseCommit];
  const changedSubmodules: string[] = [];
  for (const { name } of await listSubmodules(options, options.cwd)) {
    if (await readGitText([...diffArgs, '--', name], options)) changedSubmodules.push(name);
  }
  return changedSubmodules;
}
