// Separate from workspace-folders.ts, because project discovery needs code that activation must not load.
import { findProject, type Project } from '../../config/project.ts';
import { getWorkspaceRoots, type WorkspaceRoots } from './workspace-folders.ts';

export interface EditorWorkspace {
  project: Project;
  roots: WorkspaceRoots;
}

/** Returns the workspace roots and the project of the first one. Throws if no workspace folder is open. */
export function getEditorWorkspace(): EditorWorkspace {
  const roots = getWorkspaceRoots();
  return { project: findProject(roots[0]), roots };
}
