// Limits what the lead of a remote worker can approve. The lead is another person's process, which may run with `--yes`.
import { isPathInside, normalizeFileName, resolveSymlinks } from '../../util/path-resolution.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';
import { PermissionDeniedError } from './approvals.ts';
import { type Capability, describeCapabilities, getConfiguredCapabilities, type RemoteLimits } from './capabilities.ts';
import type { PathClassifier } from './path-classifier.ts';
import { matchesWildcard } from './patterns.ts';

/** It has the environment of the worker's process, with its API keys. */
const PROCESS_DIRECTORY = '/proc';

/** Whether a capability exposes a secret of the worker's machine, or can make code run there outside the sandbox. */
function isHostAccess({ type, target }: Capability, worktree: string, paths: PathClassifier): boolean {
  if (type !== 'read' && type !== 'write') return type === 'variable' || type === 'sockets';
  if (paths.isTemporary(target)) return false;
  const segments = getRelativePathInside(worktree, target)?.split('/');
  // The worker runs git outside the sandbox, also in a submodule, and git's configuration can name programs.
  if (segments) return type === 'write' && segments.map(normalizeFileName).includes('.git');
  const includesProcesses = isPathInside(PROCESS_DIRECTORY, target) || isPathInside(target, PROCESS_DIRECTORY);
  return type === 'write' || includesProcesses || paths.getReadRisk(paths.resolvePath(target)) === 'secret';
}

/** A configured directory does not cover the secret files in it. */
function isCoveredBy(configured: Capability, { type, target }: Capability, paths: PathClassifier): boolean {
  if (configured.type !== type) return false;
  if (type !== 'read' && type !== 'write') return matchesWildcard(configured.target, target);
  const realPath = resolveSymlinks(configured.target);
  return (
    realPath === target || (isPathInside(realPath, target) && paths.getReadRisk(paths.resolvePath(target)) !== 'secret')
  );
}

/** Throws `PermissionDeniedError` if one of `capabilities` is host access that the worker's own settings do not grant. */
export function assertLeadCanApprove(
  capabilities: Capability[],
  { worktree, settings }: RemoteLimits,
  paths: PathClassifier,
): void {
  const configuredCapabilities = getConfiguredCapabilities(settings, paths);
  const deniedCapabilities = capabilities.filter(
    (capability) =>
      isHostAccess(capability, worktree, paths) &&
      !configuredCapabilities.some((configured) => isCoveredBy(configured, capability, paths)),
  );
  if (deniedCapabilities.length === 0) return;
  throw new PermissionDeniedError(
    `Refused: a remote worker's lead cannot approve a request to ${describeCapabilities(deniedCapabilities)}. The worker's own sandbox settings must allow it. Scratch files go in $TMPDIR.`,
  );
}
