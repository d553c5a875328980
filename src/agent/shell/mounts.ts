// The file system that a sandboxed command sees, as a table of mounts. A path under no mount is hidden.
import { existsSync, lstatSync, readlinkSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';

export interface Mount {
  /** A `scratch` directory is empty, writable and discarded. A `mask` shows the content of `source`, read-only. */
  type: 'read' | 'write' | 'hidden' | 'scratch' | 'mask';
  /** A real path. */
  path: string;
  source?: string;
}

const MAX_SYMLINK_COUNT = 40;

/** The mount with the longest path decides a file's access, and for one path the mount that was added last. */
export class MountTable {
  /** Maps each symlink on the way to a visible path to its target. */
  readonly symlinks = new Map<string, string>();
  /** Hidden directories that exist but are empty, so that a failed write names the entry that the command needs. */
  readonly emptyDirectories: string[] = [];
  /** The writable directories that cannot be renamed, because a deny rule covers a path in them. */
  readonly pinnedDirectories = new Set<string>();
  /** The paths that are known not to be symlinks. */
  readonly #plainPaths = new Set<string>();
  readonly #mounts = new Map<string, Mount>();

  add(type: Mount['type'], realPaths: string[]): void {
    this.addMounts(realPaths.map((file) => ({ type, path: file })));
  }

  addMounts(mounts: Mount[]): void {
    for (const mount of mounts) this.#mounts.set(mount.path, mount);
  }

  /** Restricts those of `mounts` whose path is visible. A hidden file must not appear, even as a mask. */
  restrict(mounts: Mount[]): void {
    this.addMounts(mounts.filter((mount) => this.isVisible(mount.path)));
  }

  pinAncestors(files: string[]): void {
    for (const ancestor of new Set(files.flatMap((file) => [...walkUpDirectories(path.dirname(file))]))) {
      const canRename = [ancestor, path.dirname(ancestor)].every((file) => this.findMount(file)?.type === 'write');
      if (canRename && existsSync(ancestor)) this.pinnedDirectories.add(ancestor);
    }
  }

  /** Records the symlinks in `file`, so that this spelling also resolves in the sandbox. Returns the real path. */
  resolveAndLink(file: string): string {
    let current = '/';
    const segments = file.split('/');
    for (let linkCount = 0; segments.length > 0 && linkCount <= MAX_SYMLINK_COUNT; ) {
      const next = path.join(current, segments.shift() ?? '');
      const target = this.#plainPaths.has(next) ? undefined : (this.symlinks.get(next) ?? readSymlink(next));
      if (target === undefined) {
        this.#plainPaths.add(next);
        current = next;
        continue;
      }
      linkCount++;
      this.symlinks.set(next, target);
      segments.unshift(...target.split('/'));
      if (path.isAbsolute(target)) current = '/';
    }
    return current;
  }

  findMount(file: string): Mount | undefined {
    for (const ancestor of walkUpDirectories(file)) {
      const mount = this.#mounts.get(ancestor);
      if (mount) return mount;
    }
    return undefined;
  }

  getPathAccess(realPath: string): 'hidden' | 'read' | 'write' {
    const type = this.findMount(realPath)?.type ?? 'hidden';
    if (type === 'scratch') return 'write';
    return type === 'mask' ? 'read' : type;
  }

  isVisible(file: string): boolean {
    return (this.findMount(file)?.type ?? 'hidden') !== 'hidden';
  }

  /** Lists the mounts of existing paths that differ from their parent, with parents first. */
  listEffectiveMounts(): Mount[] {
    return [...this.#mounts.values()]
      .filter(({ type, path: file }) => {
        const parentType = file === '/' ? undefined : this.findMount(path.dirname(file))?.type;
        return type !== (parentType ?? 'hidden') && existsSync(file);
      })
      .sort((first, second) => first.path.length - second.path.length);
  }

  /** Includes the mounts of missing paths, which Seatbelt can enforce too. */
  listPaths(...types: Mount['type'][]): string[] {
    return [...this.#mounts.values()].filter(({ type }) => types.includes(type)).map((mount) => mount.path);
  }
}

function readSymlink(file: string): string | undefined {
  try {
    return lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(file) : undefined;
  } catch {
    return undefined;
  }
}
