// Wraps a command in the operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { findOnPath } from '../../util/executables.ts';
import { isDirectory, isPathInside } from '../../util/path-resolution.ts';
import type { Mount, MountTable } from './mounts.ts';
import { type SeatbeltRules, wrapWithSeatbelt } from './seatbelt.ts';
import type { Shell, SpawnSpec } from './shell.ts';

interface SandboxRules extends SeatbeltRules {
  /** Linux. If undefined, the command shares its loopback interface with no other command. */
  networkNamespace?: NetworkNamespace;
  /** Linux. Where the seccomp helper reports the command's writes. */
  observerSocketPath?: string;
}

/** A Linux network namespace with only a loopback interface. Commands in the same one can reach each other's ports. */
export interface NetworkNamespace {
  wrapCommand(spawnSpec: SpawnSpec): SpawnSpec;
  close(): void;
}

/** A directory that no host path is mounted in. */
const HELPER_DIRECTORY = '/dev/roundhouse';

const executablePaths: { bwrap?: string; nsenter?: string } = {};

/** The first match is kept, so that a command cannot shadow it with another executable on the PATH. */
function findExecutable(name: keyof typeof executablePaths): string | undefined {
  executablePaths[name] ??= findOnPath(name);
  return executablePaths[name];
}

export const wrapWithSandbox = (shell: Shell, script: string, rules: SandboxRules): Promise<SpawnSpec> =>
  (process.platform === 'darwin' ? wrapWithSeatbelt : wrapWithBubblewrap)(shell, script, rules);

function getMountArgs({ type, path: file, source = file }: Mount): string[] {
  if (type === 'scratch' || (type === 'hidden' && isDirectory(file))) return ['--tmpfs', file];
  // A device on a mount without device access cannot be opened, so the command gets "Permission denied".
  if (type === 'hidden') return ['--ro-bind', '/dev/null', file];
  return [type === 'write' ? '--bind-try' : '--ro-bind-try', source, file];
}

/**
 * Linux refuses to rename a mount point, even one that a later mount covers. Covering the pinned directories keeps
 * `mount` one file system, so that a file can still be renamed into them.
 */
function getPinnedMountArgs(mounts: MountTable, mount: Mount): string[] {
  const args = getMountArgs(mount);
  if (mount.type !== 'write') return args;
  const directories = [...mounts.pinnedDirectories]
    .filter((directory) => isPathInside(mount.path, directory))
    .sort((first, second) => second.length - first.length);
  return directories.length > 0 ? [...args, ...directories.flatMap((file) => ['--tmpfs', file]), ...args] : args;
}

/** Builds the root from an empty file system, so that only the listed paths exist in it. */
async function wrapWithBubblewrap(shell: Shell, script: string, rules: SandboxRules): Promise<SpawnSpec> {
  const { mounts, hasNetwork, hasUnixSockets, networkNamespace, observerSocketPath } = rules;
  const bubblewrapPath = findExecutable('bwrap');
  if (!bubblewrapPath) throw new Error('bubblewrap is not installed');
  const effectiveMounts = mounts.listEffectiveMounts();
  const hiddenDirectories = effectiveMounts.filter(({ type, path: file }) => type === 'hidden' && isDirectory(file));
  const filter = hasUnixSockets ? await getUnfilteredArgs(bubblewrapPath) : await getFilterArgs(observerSocketPath);
  const args = [
    ...['--new-session', '--die-with-parent', '--unshare-pid', '--unshare-user', '--unshare-ipc', '--cap-drop', 'ALL'],
    ...(hasNetwork || networkNamespace ? [] : ['--unshare-net']),
    ...effectiveMounts.filter((mount) => mount.path === '/').flatMap(getMountArgs),
    ...['--dev', '/dev', '--proc', '/proc'],
    ...effectiveMounts.filter((mount) => mount.path !== '/').flatMap((mount) => getPinnedMountArgs(mounts, mount)),
    ...[...mounts.symlinks].flatMap(([link, target]) => (mounts.isVisible(link) ? [] : ['--symlink', target, link])),
    ...mounts.emptyDirectories.flatMap((file) => (mounts.isVisible(file) || !isDirectory(file) ? [] : ['--dir', file])),
    ...filter.options,
    ...hiddenDirectories.flatMap((mount) => ['--remount-ro', mount.path]),
    ...(mounts.isVisible('/') ? [] : ['--remount-ro', '/']),
    ...['--', ...filter.launcher, shell.file, '-c', script],
  ];
  const spawnSpec = { file: bubblewrapPath, args };
  return networkNamespace && !hasNetwork ? networkNamespace.wrapCommand(spawnSpec) : spawnSpec;
}

interface FilterArgs {
  /** Options of bubblewrap. */
  options: string[];
  /** The program that starts the shell, if any. */
  launcher: string[];
}

/** The library's seccomp helper denies Unix sockets, such as Docker's, and new namespaces, which could undo the mounts. */
async function getFilterArgs(observerSocketPath: string | undefined): Promise<FilterArgs> {
  const library = await import('@anthropic-ai/sandbox-runtime/dist/sandbox/generate-seccomp-filter.js');
  const helperPath = library.getApplySeccompBinaryPath();
  if (!helperPath) throw new Error(`there is no socket filter for ${process.arch}`);
  const [helper, socket] = [`${HELPER_DIRECTORY}/apply-seccomp`, `${HELPER_DIRECTORY}/observer`];
  const options = [
    ...['--ro-bind', helperPath, helper, '--setenv', 'SRT_ALLOW_NESTED_USERNS', '0'],
    // The helper maps uid 0 into a nested user namespace, which requires this capability.
    ...(process.geteuid?.() === 0 ? ['--cap-add', 'CAP_SETFCAP'] : []),
    ...(observerSocketPath ? ['--bind', observerSocketPath, socket, '--setenv', 'SRT_OBSERVE_SOCK', socket] : []),
  ];
  return { options, launcher: [helper] };
}

async function getUnfilteredArgs(bubblewrapPath: string): Promise<FilterArgs> {
  const library = await import('@anthropic-ai/sandbox-runtime/dist/sandbox/linux-sandbox-utils.js');
  if (!library.bwrapCanDisableUserns(bubblewrapPath)) throw new Error('Unix sockets need bubblewrap 0.8 or later');
  return { options: ['--disable-userns'], launcher: [] };
}

/** A short-lived process creates the namespaces. Open file descriptors keep them alive, so no process has to remain. */
export async function createNetworkNamespace(): Promise<NetworkNamespace> {
  const [bubblewrapPath, nsenterPath] = [findExecutable('bwrap'), findExecutable('nsenter')];
  if (!bubblewrapPath || !nsenterPath) throw new Error('bubblewrap or nsenter is not installed');
  const args = ['--dev-bind', '/', '/', '--unshare-user', '--unshare-net', '/bin/sh', '-c', 'echo $$; read -r _'];
  const child = spawn(bubblewrapPath, args, { cwd: '/', stdio: ['pipe', 'pipe', 'ignore'] });
  try {
    const [pidLine] = await Promise.race([once(child.stdout, 'data'), once(child, 'close').then(() => [])]);
    if (!pidLine) throw new Error('bubblewrap did not create a network namespace');
    const descriptors = ['user', 'net'].map((type) => openSync(`/proc/${Number(String(pidLine))}/ns/${type}`, 'r'));
    const [userPath, networkPath] = descriptors.map((descriptor) => `/proc/${process.pid}/fd/${descriptor}`);
    return {
      wrapCommand: ({ file, args }) => ({
        file: nsenterPath,
        args: [`--user=${userPath}`, `--net=${networkPath}`, '--preserve-credentials', file, ...args],
      }),
      close() {
        for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
      },
    };
  } finally {
    child.stdin.destroy();
  }
}
