// The kinds of access that a tool call can request.
import type { Requirement } from './capabilities.ts';
import type { CommandAnalysis } from './command-analysis.ts';
import type { CommandPermissionRequest } from './command-permissions.ts';
import type { ResolvedPath } from './path-classifier.ts';

export type PermissionRequest =
  | { type: 'read-file'; file: ResolvedPath }
  /** Precedes `write-file`, because a tool loads the file to compute its new text. */
  | { type: 'open-for-write'; file: ResolvedPath; wasRead: boolean }
  | {
      type: 'write-file';
      file: ResolvedPath;
      oldText: string;
      newText: string;
      isDeletion?: boolean;
      movedFrom?: ResolvedPath;
    }
  | ({ type: 'run-command' } & CommandPermissionRequest)
  /** The sandbox blocked a command that lacked `requirements`. */
  | { type: 'retry-command'; analysis: CommandAnalysis; requirements: Requirement[] }
  /** A sandboxed command created these auto-executed files. */
  | { type: 'keep-created-files'; files: string[] }
  | { type: 'fetch-url'; url: URL; redirectedFrom?: URL; isSandboxServer?: boolean }
  | { type: 'call-mcp-tool'; server: string; tool: string; qualifiedName: string; isReadOnly: boolean; input: object }
  /** A call that requests no other access. It needs approval only if a rule or a hook asks for that. */
  | { type: 'call-tool'; tool: string; input: unknown }
  /** A swarm tool that changes a task which the current turn did not start. */
  | { type: 'control-swarm'; tool: string; input: object }
  /** `isShared`: the write reaches a team's database. */
  | { type: 'write-memory'; isDelete: boolean; isShared: boolean; namespace: unknown; key: unknown; value: unknown };
