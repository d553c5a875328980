// The JSON that a lead and its remote workers exchange through the database. Each side validates what it reads.
import * as z from 'zod/mini';
import { PERMISSION_MODES } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { tryParseJson } from '../../util/json.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../../util/validation.ts';

const optionalStringSchema = z.optional(z.string());
const stringListSchema = z.array(z.string());
const optionalListSchema = z.optional(stringListSchema);
const amountSchema = z.number().check(z.nonnegative());
/** It becomes an argument of git, so nothing else may pass. */
const commitSchema = z.string().check(z.regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/));
/** A normalized path inside a checkout, with forward slashes. It is empty for the root. */
const checkoutPathSchema = z
  .string()
  .check(
    z.refine((text) => !/^\/|^[a-z]:|\\|\0|\/\/|(^|\/)\.\.?(\/|$)/i.test(text), 'expected a path inside the checkout'),
  );
const errorSchema = z.object({ code: optionalStringSchema, message: z.string() });

const agentSchema = z.object({
  type: z.string(),
  name: z.string(),
  model: optionalStringSchema,
  definition: z.optional(
    z.object({
      name: z.string(),
      description: z.string(),
      prompt: z.string(),
      tools: optionalListSchema,
      disallowedTools: optionalListSchema,
      provider: optionalStringSchema,
      model: optionalStringSchema,
      readOnly: z.boolean(),
      permissionMode: z.optional(z.enum(['ask', 'plan'])),
      skills: optionalListSchema,
      repositoryFile: optionalStringSchema,
    }),
  ),
});

const ruleSourceSchema = z.object({
  label: z.string(),
  deny: stringListSchema,
  ask: stringListSchema,
  workingDirectories: z.array(checkoutPathSchema),
});

export const jobSchema = z.object({
  taskId: z.string().check(z.regex(/^[\w-]+$/)),
  spec: z.object({
    subtask: z.object({ id: z.string(), task: z.string() }),
    agent: agentSchema,
    reviewer: z.optional(agentSchema),
    instructions: z.string(),
    message: z.string(),
    canSplitTask: z.literal(false),
  }),
  /** The files to start from. The bundle of `commit`, if there is one, needs the commit `prerequisite`. */
  source: z.object({ commit: commitSchema, prerequisite: z.optional(commitSchema) }),
  workingDirectory: checkoutPathSchema,
  caller: z.object({ author: z.string(), readOnly: z.boolean(), tools: optionalListSchema }),
  rules: z.object({ restrictions: z.array(ruleSourceSchema), allow: stringListSchema }),
  sandboxSettings: z.object({
    sandboxWritePaths: stringListSchema,
    sandboxVariables: stringListSchema,
    sandboxHosts: stringListSchema,
    sandboxUnixSockets: z.boolean(),
  }),
  memoryTools: z.array(
    z.object({
      name: z.string(),
      description: optionalStringSchema,
      inputSchema: z.looseObject({ type: z.literal('object') }),
      annotations: z.optional(z.object({ readOnlyHint: z.optional(z.boolean()) })),
    }),
  ),
});

const usageSchema = z.object({
  input_tokens: amountSchema,
  output_tokens: amountSchema,
  cache_read_input_tokens: amountSchema,
  cache_creation_input_tokens: amountSchema,
});

/** The agent events that a transcript and a subtask's progress need. */
export const transcriptEventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('user'), input: z.object({ text: z.string() }) }),
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({ type: z.literal('discard'), textLength: amountSchema }),
  z.object({
    type: z.literal('tool_start'),
    callId: z.string(),
    name: z.string(),
    input: z.unknown(),
    summary: z.string(),
  }),
  z.object({
    type: z.literal('tool_end'),
    callId: z.string(),
    text: z.string(),
    status: z.enum(['success', 'error', 'denied', 'stopped']),
    diff: optionalStringSchema,
  }),
  z.object({ type: z.literal('notice'), level: z.enum(['info', 'warning']), text: z.string() }),
  z.object({
    type: z.literal('usage'),
    model: z.string(),
    costUsd: z.nullable(amountSchema),
    contextTokens: amountSchema,
    contextWindow: amountSchema,
  }),
  z.object({
    type: z.literal('done'),
    outcome: z.object({
      status: z.enum(['completed', 'failed', 'cancelled', 'limit']),
      result: z.string(),
      code: optionalStringSchema,
      costUsd: z.nullable(amountSchema),
      usage: usageSchema,
      deniedCalls: z.optional(z.array(z.object({ tool: z.string(), input: z.unknown(), reason: z.string() }))),
    }),
  }),
]);

const conversationSchema = z.object({
  /** Counts the conversations of one attempt. */
  index: z.int().check(z.nonnegative()),
  role: z.enum(['work', 'review']),
  agentName: z.string(),
});

const resultMessageSchema = z.object({
  type: z.literal('result'),
  result: z.discriminatedUnion('status', [
    z.object({
      status: z.literal('completed'),
      text: z.string(),
      warning: z.optional(z.enum(['no_tool_calls', 'commands_denied', 'edits_denied', 'no_verdict', 'no_changes'])),
    }),
    z.extend(errorSchema, { status: z.literal('failed') }),
  ]),
  /** Set if the attempt was stopped before it could succeed or fail, so that it may be retried. */
  wasStopped: z.boolean(),
  /** The attempt changed the files of `startCommit` to those of `commit`, which has a bundle. */
  changes: z.optional(z.object({ startCommit: commitSchema, commit: commitSchema })),
});

export const workerMessageSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('event'), conversation: conversationSchema, event: transcriptEventSchema }),
  z.object({ type: z.literal('step'), step: z.string() }),
  z.object({
    type: z.literal('charge'),
    charge: z.object({
      provider: z.string(),
      model: z.string(),
      usage: usageSchema,
      costUsd: z.nullable(amountSchema),
      capUsd: amountSchema,
      estimated: z.boolean(),
    }),
  }),
  z.object({
    type: z.literal('approval'),
    conversation: conversationSchema,
    request: z.object({
      kind: z.enum(['command', 'edit', 'read', 'fetch', 'tool']),
      title: z.string(),
      detail: z.string(),
      reason: optionalStringSchema,
      requiresUser: z.optional(z.literal(true)),
    }),
  }),
  /** Requests a cap above `reachedCapUsd`. Until the response, the attempt uses no more than `usedUsd`. */
  z.object({ type: z.literal('budget'), reachedCapUsd: amountSchema, usedUsd: amountSchema }),
  /** Requests a bundle that needs nothing but one of `knownCommits`. */
  z.object({ type: z.literal('source'), knownCommits: z.array(commitSchema) }),
  z.object({ type: z.literal('memory'), name: z.string(), input: z.record(z.string(), z.unknown()) }),
  resultMessageSchema,
]);

/** For each message that is a request, the lead's response. */
export const RESPONSE_SCHEMAS = {
  approval: z.object({ isApproved: z.boolean(), reason: optionalStringSchema }),
  budget: z.object({ capUsd: amountSchema }),
  source: z.object({ commit: commitSchema }),
  memory: z.object({ json: z.string(), isError: z.boolean() }),
};

/** The response to a request that the lead could not fulfil. */
export const errorResponseSchema = z.object({ error: errorSchema });

export const permissionModeSchema = z.enum(PERMISSION_MODES);

export type RemoteJob = z.output<typeof jobSchema>;
export type TranscriptEvent = z.output<typeof transcriptEventSchema>;
export type RemoteConversation = z.output<typeof conversationSchema>;
export type WorkerMessage = z.output<typeof workerMessageSchema>;
export type ResultMessage = z.output<typeof resultMessageSchema>;
export type RequestType = keyof typeof RESPONSE_SCHEMAS;
export type WorkerRequest<Type extends RequestType = RequestType> = Extract<WorkerMessage, { type: Type }>;
export type LeadResponse<Type extends RequestType = RequestType> = z.output<(typeof RESPONSE_SCHEMAS)[Type]>;

export const isRequest = (message: WorkerMessage): message is WorkerRequest => message.type in RESPONSE_SCHEMAS;

/** Throws `invalid_remote_data` unless `text` is JSON that matches `schema`. `description` names it in the error. */
export function parseRemoteJson<Schema extends z.ZodMiniType>(
  schema: Schema,
  text: string,
  description: string,
): z.output<Schema> {
  const parsed = z.safeParse(schema, tryParseJson(text), ZOD_PARSE_OPTIONS);
  if (parsed.success) return parsed.data;
  const issues = formatZodIssues(parsed.error);
  throw new RoundhouseError('invalid_remote_data', `The database has an invalid ${description}: ${issues}`);
}
