// Reads the part of the panel's state that depends on the project.

import { listConversations } from '../../agent/conversation-store.ts';
import { listCommands } from '../../agent/definitions/built-in-commands.ts';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import type { WindowState } from '../../webview/protocol.ts';
import { formatAge } from '../common/labels.ts';
import { createRemediation } from '../common/remediations.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError, getWorkspaceRoots, WORKSPACE_ERRORS } from '../common/workspace-folders.ts';

const RECENT_CONVERSATION_COUNT = 4;

/** Returns the project's workspace error, or its conversations and definitions. */
export function readProjectState(): Partial<WindowState> {
  const code = findWorkspaceError();
  if (code) {
    return {
      blocker: {
        code,
        text: WORKSPACE_ERRORS[code].message,
        remediation: createRemediation(code === 'no_folder' ? 'openFolder' : 'manageTrust'),
      },
    };
  }
  const recent = listConversations(getEditorWorkspace().project)
    .slice(0, RECENT_CONVERSATION_COUNT)
    .map(({ id, title, updatedAt }) => ({ id, title, age: formatAge(updatedAt) }));
  return { blocker: null, recent, ...readDefinitionState() };
}

export function readDefinitionState(): Pick<WindowState, 'commands' | 'problems'> {
  const { commands, problems } = loadDefinitionCatalog(getWorkspaceRoots());
  return { problems, commands: listCommands(commands) };
}
