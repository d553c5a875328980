import type { ModelLimits } from './agent-run.ts';
import type { History } from './history.ts';
import type { SessionHooks } from './hooks/session-hooks.ts';
import type { AgentEventListener } from './host.ts';
import type { ContentBlock } from './messages.ts';
import type { OutputStore } from './output-store.ts';
import type { ToolDefinition } from './tools/tool-definition.ts';

/** Everything that makes up the context of an agent's requests. */
export interface AgentContext {
  history: History;
  emit: AgentEventListener;
  outputs: OutputStore;
  /** The hooks to run before and after a compaction. */
  readonly hooks?: SessionHooks;
  /** Whether old tool calls may be cleared from the history. */
  isClearingEnabled(): boolean;
  /** Returns the description of the workspace that starts the history. */
  getOrientation?(): Promise<ContentBlock[]>;
  getSystemPrompt(limits: ModelLimits): string;
  getDeclaredTools(limits: ModelLimits): ToolDefinition[];
  /** Returns the text that compaction keeps verbatim, such as the user's current request. */
  getPinnedText(): string;
  /** Called when tool results are truncated or removed from the history. */
  onResultsEvicted(): void;
  /** Called after a compaction, which also removes the notes and instructions that clearing keeps. */
  onHistoryCompacted?(): void;
}
