import type { StoredSwarmTabState, SwarmPageMessage } from './protocol.ts';

export const vscode = acquireVsCodeApi<SwarmPageMessage, StoredSwarmTabState>();
