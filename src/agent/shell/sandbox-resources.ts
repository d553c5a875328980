import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { probeSandbox } from './sandbox-probe.ts';
import { createNetworkNamespace, type NetworkNamespace } from './sandbox-runtime.ts';

/** What all commands of one agent share: a temporary directory and, in the sandbox, a network namespace. */
export class SandboxResources {
  readonly directory = realpathSync.native(mkdtempSync(path.join(tmpdir(), 'roundhouse-')));
  /** The `$TMPDIR` of commands, and the only part of `directory` that is writable in the sandbox. */
  readonly temporaryDirectory = path.join(this.directory, 'tmp');
  readonly emptyFile = path.join(this.directory, 'empty');
  readonly shimDirectory = path.join(this.directory, 'bin');
  #pathCount = 0;
  #networkNamespace: Promise<NetworkNamespace> | undefined;

  /** Returns undefined if this system cannot share a network namespace between commands. */
  async getNetworkNamespace(): Promise<NetworkNamespace | undefined> {
    const availability = await probeSandbox();
    if (!availability.available || !availability.sharesLoopback) return undefined;
    this.#networkNamespace ??= createNetworkNamespace();
    return this.#networkNamespace.catch(() => undefined);
  }

  /** Returns a new path that no command can write. It is short, because a socket's path is limited to 108 bytes. */
  createPath(): string {
    return path.join(this.directory, String(++this.#pathCount));
  }

  /** Call before each command: an earlier command or the system's cleanup job may have removed the files. */
  ensureFiles(): void {
    mkdirSync(this.temporaryDirectory, { recursive: true, mode: 0o700 });
    writeFileSync(this.emptyFile, '');
  }

  async dispose(): Promise<void> {
    const networkNamespace = this.#networkNamespace;
    this.#networkNamespace = undefined;
    (await networkNamespace?.catch(() => undefined))?.close();
    // A command can leave files that cannot be removed. The system clears its temporary directory later.
    await rm(this.directory, { recursive: true, force: true }).catch(() => {});
  }
}
