// What a conversation shows, kept in step with its file, to which a terminal, another window or a swarm may append.
import { statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { findConversationModel } from '../../agent/conversation-model.ts';
import { findConversation, findConversationFile, readConversationEvents } from '../../agent/conversation-store.ts';
import { isFileLocked } from '../../db/file-lock.ts';
import type { TranscriptItem, TranscriptPatch } from '../../webview/protocol.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError } from '../common/workspace-folders.ts';
import { type ConversationFileStatus, ConversationViewModel } from './view-model.ts';

export interface SessionContent {
  viewModel: ConversationViewModel;
  /** The status of the conversation file when `viewModel` last matched it. Undefined if there is no file. */
  fileStatus?: ConversationFileStatus;
  title?: string;
  agent?: string;
  /** The `PROVIDER:MODEL` that the file records. */
  model?: string;
}

/** Testing the lock takes it briefly, which could fail another process's turn. `previous` avoids needless tests. */
export function readFileStatus(
  conversationId: string,
  previous?: ConversationFileStatus,
): ConversationFileStatus | undefined {
  if (findWorkspaceError()) return undefined;
  const file = findConversationFile(getEditorWorkspace().project, conversationId);
  if (!file) return undefined;
  const modifiedAt = statSync(file).mtimeMs;
  if (previous?.modifiedAt === modifiedAt && !previous.isLocked) return previous;
  return { modifiedAt, isLocked: isFileLocked(`${file}.lock`) };
}

/** A conversation without a file is empty. Throws if the file is damaged. */
export function loadSessionContent(
  conversationId: string,
  isWorker: boolean,
  onTranscriptChange: () => void,
): SessionContent {
  const viewModel = new ConversationViewModel(() => conversationId, onTranscriptChange);
  const fileStatus = readFileStatus(conversationId);
  if (!fileStatus) return { viewModel };
  const { project } = getEditorWorkspace();
  const { title, agent } = findConversation(project, conversationId);
  const events = readConversationEvents(project, conversationId);
  viewModel.replayEvents(events, fileStatus, isWorker);
  viewModel.transcript.drainPatches();
  return { viewModel, fileStatus, title, agent, model: findConversationModel(events) };
}

/** Returns the patches that turn `oldItems` into `newItems`, or undefined if items were removed. */
export function diffTranscripts(oldItems: TranscriptItem[], newItems: TranscriptItem[]): TranscriptPatch[] | undefined {
  if (newItems.length < oldItems.length) return undefined;
  return newItems.flatMap((item, index) => (isDeepStrictEqual(item, oldItems[index]) ? [] : { index, item }));
}
