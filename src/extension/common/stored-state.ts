// Everything that the extension persists through VS Code. These keys, field names and URI schemes are a stored format:
// earlier versions wrote them, so they must not be renamed.
import type * as vscode from 'vscode';

/** The SecretStorage key of a provider's API key is this prefix followed by the provider id. */
export const API_KEY_SECRET_PREFIX = 'key.';

export const DATABASE_URL_SECRET = 'databaseUrl';

/** The global state key of the `maxCostPerDay` that this profile last published to the ledger. */
export const PUBLISHED_CAP_KEY = 'publishedDailyCap';

/** VS Code restores open editors by URI. */
export const URI_SCHEMES = {
  memoryEntry: 'roundhouse-memory',
  swarmTranscript: 'roundhouse-swarm',
  swarmFile: 'roundhouse-swarm-file',
  turnFile: 'roundhouse-turn',
} as const;

/** The view type of a conversation's editor tab. VS Code restores the tab with a `StoredTabState`. */
export const CONVERSATION_TAB_TYPE = 'roundhouse.conversation';

/** The view type of a swarm task's editor tab. VS Code restores the tab with a `StoredSwarmTabState`. */
export const SWARM_TAB_TYPE = 'roundhouse.swarmTask';

/** The page stores this. */
export interface StoredTabState {
  conversationId?: string;
}

export interface StoredModelSelection {
  provider: string;
  model: string;
}

type StoredPermissionMode = 'default' | 'ask' | 'plan';

/** `chosen` overrides the `permissionMode` setting for as long as the setting equals `insteadOf`. */
export interface StoredModeChoice {
  chosen: StoredPermissionMode;
  insteadOf: StoredPermissionMode;
}

export interface StoredMemoryWrite {
  namespace: string;
  key: string;
  storedAt: number;
}

/** What the editor knows about a conversation, beyond its file. */
export interface StoredSession {
  agent?: string;
  mode?: StoredModeChoice;
  /** The `PROVIDER:MODEL` that the user picked, until a turn records it in the conversation. */
  pickedModel?: string;
  /** The text in the input box. */
  draft?: string;
  /** The text of the messages that the agent has not consumed yet. */
  queued?: string[];
  /** Set during a run, so that the conversation is listed after a reload or crash. */
  isRunning?: true;
  /** The memory writes of the conversation that the user has undone. */
  undoneMemoryWrites?: StoredMemoryWrite[];
}

/** Version 0.1.0 stored the sidebar conversation's `agent` and `queued` here, instead of in `sessions`. */
export interface StoredChatState extends Pick<StoredSession, 'agent' | 'queued'> {
  /** The conversation in the sidebar. */
  conversationId?: string;
  /** The mode that the user chose last, which new conversations start in. */
  mode?: StoredModeChoice;
  /** By conversation id, least recently changed first. */
  sessions?: Record<string, StoredSession>;
}

/** The fields that the extension reads from an entry of the proxy's model list, which is stored as received. */
export interface StoredModelInfo extends StoredModelSelection {
  contextWindow?: number;
  maxOutputTokens?: number;
  tools?: boolean;
  images?: boolean;
}

interface WorkspaceStateSchema {
  model: StoredModelSelection;
  'chat.v1': StoredChatState;
}

const MODEL_CACHE_KEY = 'clients.models.v1';
const DEFAULT_PROVIDER_KEY = 'defaultProvider';

export function readWorkspaceState<Key extends keyof WorkspaceStateSchema>(
  extension: vscode.ExtensionContext,
  key: Key,
): WorkspaceStateSchema[Key] | undefined {
  return extension.workspaceState.get(key);
}

export function writeWorkspaceState<Key extends keyof WorkspaceStateSchema>(
  extension: vscode.ExtensionContext,
  key: Key,
  value: WorkspaceStateSchema[Key],
): Thenable<void> {
  return extension.workspaceState.update(key, value);
}

/** Reads the providers' model lists from global state, which all windows share. */
export function readCachedModels(extension: vscode.ExtensionContext): StoredModelInfo[] {
  return extension.globalState.get(MODEL_CACHE_KEY, []);
}

export function writeCachedModels(extension: vscode.ExtensionContext, models: StoredModelInfo[]): Thenable<void> {
  return extension.globalState.update(MODEL_CACHE_KEY, models);
}

/** The provider of every workspace that has not chosen one, as long as it has a key. */
export function readDefaultProvider(extension: vscode.ExtensionContext): string | undefined {
  return extension.globalState.get(DEFAULT_PROVIDER_KEY);
}

export function writeDefaultProvider(
  extension: vscode.ExtensionContext,
  providerId: string | undefined,
): Thenable<void> {
  return extension.globalState.update(DEFAULT_PROVIDER_KEY, providerId);
}
