// Finds what Grep and Glob leave out. It never depends on the pattern, which would reveal a hidden file's content.
import path from 'node:path';
import { readDirectoryEntries } from '../../util/files.ts';
import { isDirectory, toPosixPath } from '../../util/path-resolution.ts';
import { formatFileList, truncateLine } from '../../util/text.ts';
import type { SearchScope } from './search-scope.ts';

const MAX_LISTED_PATHS = 4;
const MAX_PATH_LENGTH = 100;
/** Keeps a walk within a few milliseconds. */
const MAX_WALKED_ENTRIES = 2000;
const PACKAGE_DIRECTORY = /\/(node_modules|site-packages)$/;
/** Ripgrep reports skipped entries only in its debug log. A test checks this format against the bundled version. */
const SKIP_MESSAGE = /: ignoring (\.[\\/].*?): (Ignore\(IgnoreMatch\((?:Gitignore|Override)|found binary)/s;

type OmissionReason = 'ignored' | 'symlink' | 'binary' | 'secret';

interface Omission {
  /** As ripgrep prints it. */
  file: string;
  reason: OmissionReason;
}

function parseSkipMessage(message: string): Omission | undefined {
  const [, file, cause = ''] = SKIP_MESSAGE.exec(message) ?? [];
  if (!file || path.basename(file) === '.git') return undefined;
  // The log ignores `--path-separator`.
  return { file: toPosixPath(file), reason: cause.startsWith('Ignore') ? 'ignored' : 'binary' };
}

/**
 * Finds the secret files and the symlinks, which ripgrep does not log if they link to a directory. It reads the shallowest
 * `MAX_WALKED_ENTRIES` entries, except those that `isSkipped` accepts.
 */
function walkTree(
  scope: SearchScope,
  isSkipped: (file: string) => boolean,
): { omissions: Omission[]; isComplete: boolean } {
  const omissions: Omission[] = [];
  const directories = ['.'];
  let entryCount = 0;
  for (const directory of directories) {
    for (const entry of readDirectoryEntries(path.join(scope.cwd, directory))) {
      if (++entryCount > MAX_WALKED_ENTRIES) return { omissions, isComplete: false };
      const file = `${directory}/${entry.name}`;
      if (entry.name === '.git' || isSkipped(file)) continue;
      if (entry.isSymbolicLink()) omissions.push({ file, reason: 'symlink' });
      else if (entry.isDirectory()) directories.push(file);
      else if (scope.isSecret(file)) omissions.push({ file, reason: 'secret' });
    }
  }
  return { omissions, isComplete: true };
}

/** Returns the note for the omissions that the scope's glob could match, if there are any. `remainder` describes unnamed ones. */
function formatOmissions(scope: SearchScope, omissions: Omission[], remainder: string | undefined): string[] {
  const entries = omissions.flatMap(({ file, reason }) => {
    if (scope.isDenied(file)) return [];
    const suffix = reason !== 'binary' && isDirectory(path.join(scope.cwd, file)) ? '/' : '';
    if (!suffix && !scope.matchesGlob(file)) return [];
    return { reason, name: scope.getDisplayPath(file) + suffix, rank: file.split('/').length - (suffix ? 0.5 : 0) };
  });
  entries.sort((a, b) => a.rank - b.rank || (a.name < b.name ? -1 : 1));
  const groups = [...Map.groupBy(entries, ({ reason }) => reason)].map(([reason, group]) => {
    const names = group.map(({ name }) => truncateLine(name, MAX_PATH_LENGTH));
    return `${formatFileList(names, MAX_LISTED_PATHS)} (${reason})`;
  });
  if (remainder) groups.push(remainder);
  if (scope.hasDenyRules) groups.push('any file that a deny rule covers');
  return groups.length > 0 ? [`Not searched: ${groups.join('; ')}`] : [];
}

/** Collects the omissions of one Grep or Glob call from the search's own debug log, without a second process. */
export class OmissionTracker {
  /** By scope and file, because Grep can repeat a search. A scope has no entry if its search is not logged. */
  readonly #logs = new Map<SearchScope, Map<string, Omission>>();
  readonly #scopes: SearchScope[];

  constructor(scopes: SearchScope[]) {
    this.#scopes = scopes.filter(({ isSingleFile }) => !isSingleFile);
  }

  /** Returns undefined for a large tree if `args` filter by type: logging each rejected file takes longer than the search. */
  createDebugHandler(scope: SearchScope, args: string[]): ((message: string) => void) | undefined {
    if (scope.isSingleFile) return undefined;
    const isFiltered = args.some((arg) => arg.startsWith('--type='));
    if (isFiltered && !walkTree(scope, (file) => PACKAGE_DIRECTORY.test(file)).isComplete) return undefined;
    const log = this.#logs.get(scope) ?? new Map();
    this.#logs.set(scope, log);
    return (message) => {
      const omission = parseSkipMessage(message);
      // A secret file is named the same way whatever it contains.
      if (omission && !(omission.reason === 'binary' && scope.isSecret(omission.file)))
        log.set(omission.file, omission);
    };
  }

  /** `listsSecrets` is true for a listing, which shows the names of secret files. */
  formatNotes({ listsSecrets }: { listsSecrets: boolean }): string[] {
    const unnamedKinds = listsSecrets ? 'symlinks' : 'symlinks and secret files';
    return this.#scopes.flatMap((scope) => {
      const log = this.#logs.get(scope);
      if (!log) return formatOmissions(scope, [], `ignored files, ${unnamedKinds}`);
      // The log of a truncated search can lack a hidden directory.
      const { omissions, isComplete } = walkTree(scope, (file) => log.has(file) || scope.isHidden(file));
      const walkedOmissions = omissions.filter(({ reason }) => !(listsSecrets && reason === 'secret'));
      return formatOmissions(
        scope,
        [...log.values(), ...walkedOmissions],
        isComplete ? undefined : `any deeper ${unnamedKinds}`,
      );
    });
  }
}
