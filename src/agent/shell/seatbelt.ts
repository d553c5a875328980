// Wraps a command in Seatbelt, the sandbox of macOS.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { quoteForShell } from '../../util/text.ts';
import type { MountTable } from './mounts.ts';
import type { Shell, SpawnSpec } from './shell.ts';

export interface SeatbeltRules {
  mounts: MountTable;
  /** Whether the command shares the machine's network. Otherwise it has only a loopback interface. */
  hasNetwork?: boolean;
  hasUnixSockets?: boolean;
  /** macOS. The loopback ports of other programs that the command can connect to. */
  loopbackPorts?: number[];
  /** macOS. Globs for paths that cannot be created. */
  deniedWriteGlobs?: string[];
  /** macOS. A directory that no command can write, for replacements of system programs. */
  shimDirectory?: string;
}

/** Every other directory belongs to the system. */
const USER_DIRECTORIES = ['/Users', '/Volumes', '/private/tmp', '/private/var/folders', '/private/var/root'];
/** `/dev/stdout` and `/dev/stderr` are symlinks into `/dev/fd`, whose entries only duplicate an open descriptor. */
const WRITABLE_DEVICES = ['/dev/null', '/dev/zero', '/dev/stdout', '/dev/stderr', '/dev/fd', '/dev/dtracehelper'];
/** The rule that the library's `allowLocalBinding` adds. */
const ALLOW_LOOPBACK_RULE = '(allow network-outbound (remote ip "localhost:*"))';

/** Without a template, the `mktemp` of macOS ignores `$TMPDIR` and uses the user's directory in `/var/folders`. */
const MKTEMP_SHIM = `#!/bin/sh
flags= prefix= directory=
while getopts :dqut:p: option; do
  case $option in
    [dqu]) flags="$flags -$option" ;;
    t) prefix=$OPTARG ;;
    p) directory=$OPTARG ;;
    *) exec /usr/bin/mktemp "$@" ;;
  esac
done
[ -z "$prefix" ] && [ $OPTIND -le $# ] && exec /usr/bin/mktemp "$@"
shift $((OPTIND - 1))
exec /usr/bin/mktemp $flags "\${directory:-$TMPDIR}/\${prefix:-tmp}.XXXXXXXXXX" "$@"
`;

/** Returns a script that runs `script` with the shims first on the PATH. */
export function addShims(script: string, shimDirectory: string): string {
  const shimPath = path.join(shimDirectory, 'mktemp');
  if (!existsSync(shimPath)) {
    mkdirSync(shimDirectory, { recursive: true });
    writeFileSync(shimPath, MKTEMP_SHIM, { mode: 0o755 });
  }
  return `PATH=${quoteForShell(shimDirectory)}:$PATH; ${script}`;
}

/** Returns the TCP ports in the LISTEN state, or undefined if `netstat` listed no socket, as it does when denied. */
export function parseListeningPorts(netstatOutput: string): number[] | undefined {
  if (!/^(tcp|udp)/m.test(netstatOutput)) return undefined;
  const rows = netstatOutput.matchAll(/^tcp\S* +\d+ +\d+ +\S+\.(\d+) +\S+ +LISTEN/gm);
  return [...new Set(Array.from(rows, ([, port]) => Number(port)))];
}

async function listListeningPorts(): Promise<number[] | undefined> {
  const listing = promisify(execFile)('/usr/sbin/netstat', ['-an'], { maxBuffer: 2 ** 26 });
  return parseListeningPorts((await listing.catch(() => ({ stdout: '' }))).stdout);
}

/**
 * macOS has no network namespaces, so a command that tests its own server shares the machine's loopback interface. The
 * ports that were open before it started stay closed. The library's rules for `loopbackPorts` follow, and override these.
 */
function denyListeningPorts(commandLine: string, listeningPorts: number[]): string {
  if (!commandLine.includes(ALLOW_LOOPBACK_RULE)) throw new Error('the Seatbelt profile has no loopback rule');
  const filters = ['(remote udp "*:*")', ...listeningPorts.map((port) => `(remote ip "localhost:${port}")`)];
  return commandLine.replace(
    ALLOW_LOOPBACK_RULE,
    `${ALLOW_LOOPBACK_RULE}\n(deny network-outbound ${filters.join(' ')})`,
  );
}

/**
 * Calls the library's profile generator, which its index does not export. The public `SandboxManager` keeps one
 * configuration for the whole process. Seatbelt cannot substitute a file's content, so a masked file is denied.
 */
export async function wrapWithSeatbelt(
  shell: Shell,
  script: string,
  rules: SeatbeltRules,
  getListeningPorts = listListeningPorts,
): Promise<SpawnSpec> {
  const { mounts, hasNetwork, hasUnixSockets, loopbackPorts, deniedWriteGlobs = [], shimDirectory } = rules;
  const [macos, listeningPorts] = await Promise.all([
    import('@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js'),
    hasNetwork ? undefined : getListeningPorts(),
  ]);
  const writablePaths = mounts.listPaths('write', 'scratch');
  const isInWritableDirectory = (file: string): boolean => mounts.findMount(path.dirname(file))?.type === 'write';
  // A deny rule overrides every allow rule, so a path that contains a writable one gets no deny rule.
  const readOnlyPaths = mounts
    .listPaths('read', 'hidden', 'mask')
    .filter((file) => isInWritableDirectory(file) && !writablePaths.some((inner) => inner.startsWith(`${file}/`)));
  const commandLine = macos.wrapCommandWithSandboxMacOS({
    command: shimDirectory ? addShims(script, shimDirectory) : script,
    binShell: shell.file,
    needsNetworkRestriction: !hasNetwork,
    allowAllUnixSockets: hasUnixSockets,
    allowLocalBinding: listeningPorts !== undefined,
    allowLocalPorts: loopbackPorts,
    readConfig: {
      denyOnly: [],
      literalDenyOnly: [...USER_DIRECTORIES, ...mounts.listPaths('hidden', 'mask')],
      literalAllowWithinDeny: [
        ...mounts.listPaths('read'),
        ...writablePaths,
        ...(shimDirectory ? [shimDirectory] : []),
      ],
    },
    writeConfig: {
      allowOnly: [],
      literalAllowOnly: [...writablePaths, ...WRITABLE_DEVICES],
      denyWithinAllow: deniedWriteGlobs,
      literalDenyWithinAllow: readOnlyPaths,
      // Disables the library's deny list, which applies to `process.cwd()`.
      allowByDefault: true,
    },
  });
  const restrictedCommandLine = listeningPorts ? denyListeningPorts(commandLine, listeningPorts) : commandLine;
  return { file: shell.file, args: ['-c', `exec ${restrictedCommandLine}`] };
}
