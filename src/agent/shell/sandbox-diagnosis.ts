// Explains how the sandbox affected a command's result.
import { isPathInside } from '../../util/path-resolution.ts';
import { truncateLine } from '../../util/text.ts';
import { type Requirement, subtractCapabilities } from '../permissions/capabilities.ts';
import type { CommandAnalysis } from '../permissions/command-analysis.ts';
import type { PathClassifier } from '../permissions/path-classifier.ts';
import { detectMissingCapabilities } from '../permissions/sandbox-violations.ts';
import type { CommandRequest, StartedCommand } from './command-launcher.ts';
import type { MountTable } from './mounts.ts';

const PROCESS_PROGRAM = /^(ps|pgrep|pidof|top|jobs|kill|pkill|killall|lsof|fuser)$/;

export function findMissingCapabilities(
  paths: PathClassifier,
  started: StartedCommand,
  request: CommandRequest,
  output: string,
): Requirement[] {
  const { sandbox, capabilities, withheldVariables } = started;
  const { analysis, uncoveredPaths = [] } = request;
  if (!sandbox) return [];
  if (analysis.isReadOnly) {
    const isStillHidden = ({ type, target }: Requirement): boolean =>
      type !== 'read' || !sandbox.mounts.isVisible(target);
    return subtractCapabilities(analysis.hiddenInputs.filter(isStillHidden), capabilities);
  }
  return detectMissingCapabilities({
    ...sandbox,
    analysis,
    paths,
    capabilities,
    output,
    uncoveredPaths,
    withheldVariables,
    getPathAccess: (realPath) => sandbox.mounts.getPathAccess(realPath),
    deniedHosts: [...(sandbox.deniedHosts ?? [])],
    writes: sandbox.observer?.isComplete ? sandbox.observer.writes : undefined,
  });
}

/** Explains a result that looks complete but is not, because the sandbox hides files or processes. */
export function describeIsolation(
  paths: PathClassifier,
  analysis: CommandAnalysis,
  mounts: MountTable,
  listOtherCommands: () => { id: number; command: string }[],
): string[] {
  const notes: string[] = [];
  const visiblePaths = mounts.listPaths('read', 'write');
  const partialDirectory = analysis.referencedPaths.find(
    (file) =>
      paths.isOutsideWorkspace(file) &&
      !mounts.isVisible(file) &&
      visiblePaths.some((inner) => isPathInside(file, inner)),
  );
  if (partialDirectory) notes.push(`[In ${partialDirectory}, the sandbox shows only the workspace and tools]`);
  if (analysis.invocations.some(({ program = '' }) => PROCESS_PROGRAM.test(program))) {
    const rows = listOtherCommands().map(({ id, command }) => `\nid ${id} is running: ${truncateLine(command, 200)}`);
    notes.push(
      `[A sandboxed command sees only its own processes. BashOutput reads or kills a background command.${rows.join('')}]`,
    );
  }
  return notes;
}
