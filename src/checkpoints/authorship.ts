// Determines from a project's change logs whether an agent wrote the current version of a file, or removed it.
import path from 'node:path';
import { findProject, type Project } from '../config/project.ts';
import { resolveSymlinks } from '../util/path-resolution.ts';
import { BlobReader, EXECUTABLE_MODE, readFileContent } from './blobs.ts';
import { type ChangeStep, type FileVersion, listLogFiles } from './change-log-format.ts';
import { loadChangeLog } from './change-recovery.ts';

export interface HashedFile {
  /** Absolute. */
  path: string;
  /** The result of `hashContent` for the current content. */
  digest: string;
  /** Hashes the part of the content whose author matters. */
  hashContent(bytes: Buffer): string;
}

async function loadCallSteps(project: Project): Promise<ChangeStep[]> {
  const steps: ChangeStep[] = [];
  for (const { logId } of listLogFiles(project)) {
    for (const step of (await loadChangeLog(project, logId))?.callSteps ?? []) steps.push(step);
  }
  return steps.sort((left, right) => left.time - right.time);
}

/** Returns each of `files` that a recorded call deleted or made non-executable, and that is still so. */
export async function findAgentRemovedFiles<File extends { path: string }>(
  project: Project,
  files: File[],
): Promise<File[]> {
  const lastStepByPath = new Map((await loadCallSteps(project)).map((step) => [step.path, step]));
  return files.filter((file) => {
    const realPath = resolveSymlinks(file.path);
    const { before, after } = lastStepByPath.get(realPath) ?? {};
    const wasRemoved = before && (!after || (before.mode === EXECUTABLE_MODE && after.mode !== EXECUTABLE_MODE));
    return wasRemoved && readFileContent(realPath)?.mode === after?.mode;
  });
}

/** Returns each of `files` to which a recorded call gave its `digest`, unless it had that before the first call. */
export async function findAgentWrittenFiles<File extends HashedFile>(project: Project, files: File[]): Promise<File[]> {
  const steps = await loadCallSteps(project);
  const reader = new BlobReader(project, []);
  const agentFiles: File[] = [];
  for (const file of files) {
    const realPath = resolveSymlinks(file.path);
    const relativePath = path.relative(findProject(path.dirname(realPath)).checkout, realPath);
    // A change can reach this checkout from another worktree.
    const fileSteps = steps.filter(
      (step) => step.path === realPath || step.path === path.join(step.root, relativePath),
    );
    const hasDigest = async (root: string, version: FileVersion | undefined): Promise<boolean> => {
      const content = await reader.readContent(root, version);
      return content !== undefined && file.hashContent(content.bytes) === file.digest;
    };
    for (const { root, before, after } of fileSteps) {
      // A version that the store has lost counts as the agent's.
      if (await hasDigest(root, before).catch(() => false)) break;
      if (!(await hasDigest(root, after).catch(() => true))) continue;
      agentFiles.push(file);
      break;
    }
  }
  return agentFiles;
}
