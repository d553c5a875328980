// Gives a linked worktree a repository of its own, so that git commands in it cannot change the shared refs, stash or
// configuration. The worktree stays registered, and `getWorktreeGitOptions` still selects the shared repository.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { copyFileWithTimestamps, rmSync } from '../util/file-operations.ts';
import { readGitText } from './runner.ts';
import { getWorktreeGitOptions, type Worktree } from './worktree.ts';

const quoteConfigValue = (value: string): string => `"${value.replaceAll(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

/** Replaces the `.git` file with a repository that borrows the objects and settings, and copies the index and refs. */
export async function createPrivateRepository(worktree: Worktree): Promise<void> {
  const { directory, gitDirectory } = worktree;
  const options = getWorktreeGitOptions(worktree);
  const refPrefixes = ['refs/heads', 'refs/tags', 'refs/remotes'];
  const [description, refs] = await Promise.all([
    readGitText(['rev-parse', '--show-object-format', 'HEAD', '--git-common-dir'], options),
    readGitText(['for-each-ref', '--format=%(objectname) %(refname)', ...refPrefixes], options),
  ]);
  const [objectFormat, head, ...directoryLines] = description.split('\n');
  const commonDirectory = path.resolve(directory, directoryLines.join('\n'));
  const configFiles = [path.join(commonDirectory, 'config'), path.join(gitDirectory, 'config.worktree')];
  const config = [
    '[include]',
    ...configFiles.map((file) => `path = ${quoteConfigValue(file)}`),
    `[core]\nrepositoryformatversion = 1\nbare = false\n[extensions]\nobjectFormat = ${objectFormat}`,
  ];
  const privateDirectory = path.join(directory, '.git');
  rmSync(privateDirectory);
  for (const name of ['refs', 'objects/info']) mkdirSync(path.join(privateDirectory, name), { recursive: true });
  const files = {
    HEAD: head,
    config: config.join('\n'),
    'packed-refs': refs,
    'objects/info/alternates': path.join(commonDirectory, 'objects'),
  };
  for (const [name, text] of Object.entries(files))
    if (text) writeFileSync(path.join(privateDirectory, name), `${text}\n`);
  const indexFiles = readdirSync(gitDirectory).filter((name) => /^(index$|sharedindex\.)/.test(name));
  const copiedPaths = [
    ...['shallow', 'info/exclude', 'info/attributes'].map((name) => ({ sourceDirectory: commonDirectory, name })),
    ...[...indexFiles, 'info/sparse-checkout'].map((name) => ({ sourceDirectory: gitDirectory, name })),
  ];
  for (const { sourceDirectory, name } of copiedPaths) {
    const source = path.join(sourceDirectory, name);
    if (existsSync(source)) copyFileWithTimestamps(source, path.join(privateDirectory, name));
  }
}
