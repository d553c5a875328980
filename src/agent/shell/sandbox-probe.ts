// Checks whether the operating system's sandbox works on this machine, by running a command in it.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { getErrorMessage } from '../../util/errors.ts';
import { truncateLine } from '../../util/text.ts';
import { listToolPaths } from '../permissions/tool-paths.ts';
import { createNetworkNamespace, type NetworkNamespace, wrapWithSandbox } from './sandbox-runtime.ts';
import { findShell } from './shell.ts';
import { createSystemMounts } from './visible-mounts.ts';

/** `remediation` tells the user why there is no sandbox and how to get one. */
type SandboxAvailability = { available: true; sharesLoopback: boolean } | { available: false; remediation: string };

const PROBE_TIMEOUT_MS = 20_000;
const FAILURE_CACHE_TTL_MS = 60_000;
const LINUX_REMEDIATION =
  'Install the bubblewrap package. On Ubuntu 24.04 and later, also give bwrap an AppArmor profile that allows user namespaces.';

let cachedAvailability: Promise<SandboxAvailability> | undefined;
let expiryTimer: NodeJS.Timeout | undefined;

function clearCachedAvailability(): void {
  cachedAvailability = undefined;
}

/**
 * A success is cached for the lifetime of the process. A failure is cached for a minute, or until a call with `refresh`,
 * because the user can install what was missing.
 */
export function probeSandbox({ refresh = false } = {}): Promise<SandboxAvailability> {
  if (refresh) clearCachedAvailability();
  cachedAvailability ??= checkAvailability().then((availability) => {
    clearTimeout(expiryTimer);
    if (!availability.available) expiryTimer = setTimeout(clearCachedAvailability, FAILURE_CACHE_TTL_MS).unref();
    return availability;
  });
  return cachedAvailability;
}

async function checkAvailability(): Promise<SandboxAvailability> {
  if (process.platform !== 'linux' && process.platform !== 'darwin') {
    const remediation = 'There is no sandbox for this system. On Windows, open the workspace in WSL 2.';
    return { available: false, remediation };
  }
  try {
    const sharesLoopback = await canShareNetworkNamespace();
    if (!sharesLoopback) await runProbeCommand();
    return { available: true, sharesLoopback };
  } catch (error) {
    const cause = truncateLine((error as { stderr?: string }).stderr || getErrorMessage(error), 200);
    const instructions = process.platform === 'linux' ? LINUX_REMEDIATION : '';
    return { available: false, remediation: `The sandbox does not start (${cause}). ${instructions}`.trim() };
  }
}

async function canShareNetworkNamespace(): Promise<boolean> {
  try {
    const networkNamespace = await createNetworkNamespace();
    await runProbeCommand(networkNamespace).finally(networkNamespace.close);
    return true;
  } catch {
    return false;
  }
}

async function runProbeCommand(networkNamespace?: NetworkNamespace): Promise<void> {
  const shell = findShell();
  const mounts = createSystemMounts();
  if (!mounts.isVisible(mounts.resolveAndLink(shell.file))) {
    mounts.add(
      'read',
      [shell.file, ...listToolPaths([])].map((file) => mounts.resolveAndLink(file)),
    );
  }
  const { file, args } = await wrapWithSandbox(shell, 'true', { mounts, networkNamespace });
  await promisify(execFile)(file, args, { cwd: '/', timeout: PROBE_TIMEOUT_MS });
}
