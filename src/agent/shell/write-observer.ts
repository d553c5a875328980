// Records the paths that one sandboxed command tries to write, which its seccomp helper reports on a Unix socket.
// The mounts enforce the rules. This record only attributes a file to the command, and names what was blocked.
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { walkUpDirectories } from '../../config/project.ts';
import { isPathInside, resolveParentSymlinks, resolveSymlinks } from '../../util/path-resolution.ts';

/** Node reads at most this much at once. The helper drops reports when its backlog is several times as large. */
const BACKLOG_BYTES = 65_536;
const MAX_RECORDED_PATHS = 200_000;
const CREATING_SYSCALL = /^(open|creat|mkdir|mknod|rename|link|symlink)/;
const MOVING_SYSCALL = /^rename/;

/** Lists the real paths of the entry `file` and of its target, except one that a symlink loop leaves undefined. */
const listRealPaths = (file: string): string[] =>
  [resolveParentSymlinks, resolveSymlinks].flatMap((resolve) => {
    try {
      return resolve(file);
    } catch {
      return [];
    }
  });

export class WriteObserver {
  readonly socketPath: string;
  /** Maps each absolute path, with symlinks unresolved, to the system call that last created or first changed it. */
  readonly writes = new Map<string, string>();
  /** Called with each reported path. */
  onWrite: ((file: string) => void) | undefined;
  readonly #server: Server;
  #hasLostReports = false;
  /** `writes` by real path, as of `reportCount` entries. */
  #realWrites: { reportCount: number; syscalls: Map<string, string> } | undefined;

  private constructor(socketPath: string) {
    this.socketPath = socketPath;
    this.#server = createServer((socket) => {
      socket.unref().on('data', (chunk) => {
        this.#hasLostReports ||= chunk.length >= BACKLOG_BYTES;
      });
      createInterface({ input: socket })
        .on('line', (line) => this.#recordReport(line))
        .on('error', () => {});
    }).unref();
  }

  /** Returns undefined if `socketPath` cannot be bound, as when it is too long. */
  static async listen(socketPath: string): Promise<WriteObserver | undefined> {
    const observer = new WriteObserver(socketPath);
    return once(observer.#server.listen(socketPath), 'listening').then(
      () => observer,
      () => undefined,
    );
  }

  /** False if writes may be missing. Bash opens `/dev/tty` when it starts, so a working helper reports a path. */
  get isComplete(): boolean {
    return this.writes.size > 0 && !this.#hasLostReports;
  }

  /** Returns true if the command created `file`, which is a real path, or moved a directory that contains it. */
  hasCreated(file: string): boolean {
    for (const [reportedPath, syscall] of this.writes) {
      if (MOVING_SYSCALL.test(syscall) && isPathInside(reportedPath, file)) return true;
      if (!CREATING_SYSCALL.test(syscall) || path.basename(reportedPath) !== path.basename(file)) continue;
      // A path under /proc, such as /proc/self/cwd, resolves differently outside the command.
      if (reportedPath.startsWith('/proc/') || listRealPaths(path.dirname(reportedPath)).includes(path.dirname(file)))
        return true;
    }
    return false;
  }

  /**
   * Returns whether the command wrote the real path `file`, or moved a directory that contains it. Returns undefined if
   * reports may be missing.
   */
  hasWritten(file: string): boolean | undefined {
    if (this.#realWrites?.reportCount !== this.writes.size) {
      const entries = [...this.writes].flatMap(([reportedPath, syscall]) =>
        listRealPaths(reportedPath).map((realPath) => [realPath, syscall] as const),
      );
      this.#realWrites = { reportCount: this.writes.size, syscalls: new Map(entries) };
    }
    const { syscalls } = this.#realWrites;
    const isMoved = (directory: string): boolean => MOVING_SYSCALL.test(syscalls.get(directory) ?? '');
    if (syscalls.has(file) || [...walkUpDirectories(file)].some(isMoved)) return true;
    return this.isComplete ? false : undefined;
  }

  close(): void {
    this.#server.close();
  }

  #recordReport(line: string): void {
    try {
      const { path: reportedPath, syscall } = JSON.parse(line) as { path: string; syscall: string };
      const file = path.resolve('/', reportedPath);
      if (this.writes.size >= MAX_RECORDED_PATHS) this.#hasLostReports = true;
      else if (CREATING_SYSCALL.test(syscall) && !MOVING_SYSCALL.test(this.writes.get(file) ?? ''))
        this.writes.set(file, syscall);
      else if (!this.writes.has(file)) this.writes.set(file, syscall);
      this.onWrite?.(file);
    } catch {
      this.#hasLostReports = true;
    }
  }
}
