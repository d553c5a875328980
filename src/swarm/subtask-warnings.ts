// Detects a worker that reported success although it did nothing, or was not allowed to do its work.
import type { AgentEvent } from '../agent/host.ts';
import { BUILT_IN_TOOLS, getToolMetadata, type ToolKind } from '../agent/tools/tool-metadata.ts';
import type { SubtaskWarning } from './state/task.ts';

/** Tracks which kinds of a worker's tool calls were denied. Memory and swarm calls are not commands. */
export class ToolCallTracker {
  readonly #kindsByCallId = new Map<string, ToolKind>();
  readonly #deniedKinds = new Set<ToolKind | undefined>();
  readonly #allowedKinds = new Set<ToolKind | undefined>();

  readonly recordEvent = (event: AgentEvent): void => {
    if (event.type === 'tool_start') {
      const { kind } = getToolMetadata(event.name);
      this.#kindsByCallId.set(
        event.callId,
        kind === 'write' || event.name === BUILT_IN_TOOLS.bash.name ? kind : 'read',
      );
    }
    if (event.type !== 'tool_end') return;
    (event.status === 'denied' ? this.#deniedKinds : this.#allowedKinds).add(this.#kindsByCallId.get(event.callId));
  };

  getWarning(): SubtaskWarning | undefined {
    const isAlwaysDenied = (kind: ToolKind): boolean => this.#deniedKinds.has(kind) && !this.#allowedKinds.has(kind);
    if (this.#kindsByCallId.size === 0) return 'no_tool_calls';
    if (isAlwaysDenied('execute')) return 'commands_denied';
    return isAlwaysDenied('write') ? 'edits_denied' : undefined;
  }
}
