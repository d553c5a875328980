// The interface that every tool implements. A tool declares the access that a call needs; `ToolExecutor` authorizes it.
import type { ImageBlockParam, TextBlockParam } from '@anthropic-ai/sdk/resources/messages';
import * as z from 'zod/mini';
import type { WritePredicate } from '../../checkpoints/change-set.ts';
import type { Coverage } from '../../checkpoints/coverage.ts';
import type { Project } from '../../config/project.ts';
import { isJsonObject, type JsonObject } from '../../util/json.ts';
import { formatFileList } from '../../util/text.ts';
import { ZOD_PARSE_OPTIONS } from '../../util/validation.ts';
import type { EditorBuffers } from '../host.ts';
import type { OutputStore } from '../output-store.ts';
import type { PathClassifier, ResolvedPath } from '../permissions/path-classifier.ts';
import type { PermissionGrant } from '../permissions/permission-policy.ts';
import type { PermissionRequest } from '../permissions/permission-request.ts';
import type { FileReadTracker } from './read-tracker.ts';
import type { ToolMetadata } from './tool-metadata.ts';

export type ToolResult = string | (TextBlockParam | ImageBlockParam)[];

export interface ToolDefinition<Input = unknown> extends ToolMetadata {
  description: string;
  inputSchema: { type: 'object'; [keyword: string]: unknown };
  /** `inputSchema` with the undeclared parameters. Undefined for an MCP tool, whose server decides what it accepts. */
  acceptedSchema?: JsonObject;
  /** Returns other tools that the caller must be allowed to use, because the call does their work. */
  getRequiredTools?(input: Input): string[];
  /** Validates the input. The message of a thrown error is returned to the model. */
  parseInput(input: unknown): Input;
  /**
   * Plans a call, without side effects. It may read the files of `getAffectedPaths`, which the executor has already
   * authorized, and no others.
   */
  prepare(input: Input, context: ToolContext): ToolInvocation | Promise<ToolInvocation>;
}

/** A validated call that is ready to be authorized and run. */
export interface ToolInvocation {
  /** The access that `run` needs. The executor authorizes each request and creates a checkpoint before any change. */
  permissionRequests?: PermissionRequest[];
  /** Setup that changes no file. It runs after authorization, concurrently with the checkpoint. */
  beforeRun?(): Promise<void>;
  /** The message of a thrown error is returned to the model as an error result. */
  run(call: AuthorizedToolCall): Promise<ToolResult>;
}

export interface ToolCall {
  id: string;
  signal: AbortSignal;
  /** Receives live output for the user. The model sees only the result. */
  onOutput(text: string): void;
  /** Receives the unified diff of the files that the call changed, for the user. */
  onDiff?(unifiedDiff: string): void;
  /** Receives each part of the result's text that instructs the model, and that the user is not shown. */
  onHint?(text: string): void;
}

export interface AuthorizedToolCall extends ToolCall {
  grant: PermissionGrant;
  /** What the checkpoint of a writing command does not include. Undefined if the call has no such checkpoint. */
  readonly coverage?: Coverage;
  /** Reports the writes of a process, which tells them from those of another conversation's command. */
  addWritePredicate(hasWritten: WritePredicate): void;
  /** Asks the executor for access that is known only at run time, such as the target of a redirect. */
  requestPermission(request: PermissionRequest): Promise<PermissionGrant>;
}

/** The workspace as one tool call sees it. */
export interface ToolContext {
  project: Project;
  paths: PathClassifier;
  editor?: EditorBuffers;
  readTracker: FileReadTracker;
  /** Keeps the full text of a result that a tool truncates. */
  outputs?: OutputStore;
  /** Resolves each path once per call, so that a symlink changed after authorization cannot redirect the call. */
  resolvePath(filePath: string): ResolvedPath;
  /** Appends `[text]` to the call's result or error, to tell the model how the call was interpreted. */
  addNote(text: string): void;
}

/** The tools that a caller may use. */
export interface ToolSet {
  /** Includes the tools that are not allowed. */
  listKnownTools(): ToolDefinition[];
  /** Waits for the tools of servers that are still starting. */
  waitForTools?(signal: AbortSignal): Promise<void>;
  /** Returns undefined if the tool is unknown or not allowed. */
  findTool(name: string): ToolMetadata | undefined;
  /** Throws an error for the model if the tool is unknown or not allowed. */
  resolveTool(name: string, signal: AbortSignal): ToolDefinition | Promise<ToolDefinition>;
}

export function createToolSet(tools: ToolDefinition[]): ToolSet {
  const findTool = (name: string): ToolDefinition | undefined => tools.find((tool) => tool.name === name);
  return {
    listKnownTools: () => tools,
    findTool,
    resolveTool(name) {
      const tool = findTool(name);
      if (tool) return tool;
      const names = formatFileList(
        tools.map((known) => known.name),
        40,
      );
      throw new Error(`${name} is not available to this agent. Its tools are: ${names || 'none'}.`);
    },
  };
}

export const optionalNumber = z.optional(z.coerce.number());
export const optionalBoolean = z.optional(z.boolean());
export const nonBlankString = z.string().check(z.refine((text) => text.trim() !== '', 'It must not be empty.'));

/** A lone surrogate would be written as another character, or match half of a character in the file. */
export const wellFormedString = z
  .string()
  .check(z.refine((text) => text.isWellFormed(), 'It contains half of a surrogate pair.'));

/** Removes the properties at `paths`, such as `timeout`, or `edits.insert_line` in the items of an array. */
function omitProperties(schema: JsonObject, paths: string[], prefix = ''): JsonObject {
  if (isJsonObject(schema.items)) return { ...schema, items: omitProperties(schema.items, paths, prefix) };
  if (!isJsonObject(schema.properties)) return schema;
  const properties = Object.entries(schema.properties)
    .filter(([name]) => !paths.includes(prefix + name))
    .map(([name, property]) => [name, omitProperties(property as JsonObject, paths, `${prefix}${name}.`)]);
  return { ...schema, properties: Object.fromEntries(properties) };
}

/** Defines a tool whose JSON schema and input type derive from a zod schema. */
export function defineTool<Schema extends z.ZodMiniObject>(
  metadata: ToolMetadata,
  definition: {
    description: string;
    schema: Schema;
    /** Parameters that models often send. They are accepted but not declared, which saves tokens in each request. */
    undeclaredParameters?: string[];
    getRequiredTools?(input: z.output<Schema>): string[];
    prepare: ToolDefinition<z.output<Schema>>['prepare'];
  },
): ToolDefinition<z.output<Schema>> {
  const { description, schema, undeclaredParameters = [], getRequiredTools, prepare } = definition;
  const { $schema: _dialect, ...acceptedSchema } = z.toJSONSchema(schema, { io: 'input' });
  return {
    ...metadata,
    description,
    inputSchema: { ...omitProperties(acceptedSchema, undeclaredParameters), type: 'object' },
    acceptedSchema,
    getRequiredTools,
    parseInput(input) {
      const parsed = schema.safeParse(input, ZOD_PARSE_OPTIONS);
      if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
      return parsed.data;
    },
    prepare,
  };
}
