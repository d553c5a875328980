// The settings schema and loader. `npm run manifest` generates package.json's settings and the reference from the schema.

import * as z from 'zod/mini';
import { RoundhouseError } from '../util/errors.ts';
import { isJsonObject } from '../util/json.ts';
import { readJsoncFile } from '../util/jsonc.ts';
import { getDataPath } from '../util/paths.ts';
import { findSimilarName } from '../util/spelling.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../util/validation.ts';
import { HTTP_PROTOCOLS } from './provider-presets.ts';
import { DEFAULT_EMBEDDING_MODEL, isBuiltInProvider, listProviders } from './providers.ts';

export const PERMISSION_MODES = ['default', 'ask', 'plan'] as const;
export type PermissionMode = (typeof PERMISSION_MODES)[number];

export const EFFORT_LEVELS = ['low', 'medium', 'high', 'xhigh', 'max'] as const;

/** Adds `defaultValue` to `schema`, and registers the `description` that the editor shows. */
function defineSetting<Schema extends z.ZodMiniType>(
  schema: Schema,
  defaultValue: z.core.util.NoUndefined<z.output<Schema>>,
  description: string,
): z.ZodMiniDefault<Schema> {
  const schemaWithDefault = z._default(schema, defaultValue);
  z.globalRegistry.add(schemaWithDefault, { description });
  return schemaWithDefault;
}

const headersSchema = z
  .record(z.string(), z.string().check(z.regex(/^[\t -~]*$/, 'expected printable ASCII text on one line')))
  .check(
    z.refine(
      (headers) => Object.keys(headers).every((name) => /^[\w!#$%&'*+.^`|~-]+$/.test(name)),
      'a header name cannot be empty, or contain spaces or colons',
    ),
    z.refine(
      (headers) =>
        !Object.keys(headers).some((name) => /^(content-length|transfer-encoding|accept-encoding)$/i.test(name)),
      'content-length, transfer-encoding and accept-encoding cannot be set',
    ),
  );

const customProviderSchema = z.strictObject({
  baseUrl: z.optional(z.url({ protocol: /^https?$/ })),
  protocol: z.optional(z.enum(HTTP_PROTOCOLS)),
  keyVariable: z.optional(z.string()),
  headers: z.optional(headersSchema),
  defaultModel: z.optional(z.string()),
  contextWindow: z.optional(z.int().check(z.positive())),
  maxOutputTokens: z.optional(z.int().check(z.positive())),
});

export type ProviderEntry = z.infer<typeof customProviderSchema>;

const baseUrlCheck = z.refine<Record<string, ProviderEntry>>(
  (providers) => Object.entries(providers).every(([id, { baseUrl }]) => baseUrl || isBuiltInProvider(id)),
  'each custom provider needs a baseUrl',
);

const absolutePathSchema = z
  .string()
  .check(z.regex(/^(~([\\/]|$)|[\\/]|[A-Za-z]:[\\/])/, 'expected an absolute path, or one that starts with ~/'));

const stringListSchema = z.optional(z.array(z.string()));
const usdSchema = z.number().check(z.nonnegative());
const priceSchema = z.strictObject({
  input: usdSchema,
  output: usdSchema,
  cacheRead: z.optional(usdSchema),
  cacheWrite: z.optional(usdSchema),
});

export const settingsSchema = z.strictObject({
  // Models
  provider: defineSetting(
    z.string(),
    '',
    'The provider for workspaces that have not chosen one. Empty: the first with a key, else the local model.',
  ),
  model: defineSetting(z.string(), '', "The model on that provider. Empty: the provider's default."),
  effort: defineSetting(
    z.enum(['', ...EFFORT_LEVELS]),
    '',
    "How much the model reasons. The nearest level that the model supports is used. Empty: the model's default.",
  ),
  smallModel: defineSetting(
    z.string(),
    '',
    "PROVIDER:MODEL for the search subagent, and for Claude Code's background requests. Your code is sent to it. Empty: the selected model.",
  ),
  providers: defineSetting(
    z.record(z.string().check(z.regex(/^[a-z][a-z0-9-]*$/)), customProviderSchema).check(baseUrlCheck),
    {},
    'Your own servers, and changes to built-in providers, by id, such as {"vllm": {"baseUrl": "http://127.0.0.1:8000/v1", "defaultModel": "qwen3"}}. An entry also takes keyVariable, protocol and headers.',
  ),
  requestTimeoutSeconds: defineSetting(
    z.number().check(z.positive()),
    600,
    'The inactivity timeout of a model request: it fails after this many seconds without data.',
  ),

  // Cost caps and retries
  maxCostPerRun: defineSetting(
    z.number().check(z.positive()),
    5,
    'The maximum cost of one run in USD, including its swarm.',
  ),
  maxCostPerDay: defineSetting(
    usdSchema,
    0,
    'The maximum cost per day in USD, across all windows, terminals and external clients. 0: no daily cap.',
  ),
  unpricedTokensPerUsd: defineSetting(
    z.int().check(z.nonnegative()),
    0,
    'How many tokens of a hosted model with no known price each dollar of a cap allows. 0: assume $15 per million input tokens and $75 per million output tokens.',
  ),
  prices: defineSetting(
    z.record(z.string(), priceSchema),
    {},
    'Price overrides in USD per million tokens, such as {"gemini:gemini-3.8-flash": {"input": 0, "output": 0}} for a free tier.',
  ),
  baselineModel: defineSetting(
    z.string(),
    'claude-sonnet-5-6',
    'The Claude model that the estimated saving is measured against.',
  ),
  requestsPerMinute: defineSetting(
    z.record(z.string(), z.int().check(z.positive())),
    {},
    'The maximum requests per minute for each provider, such as {"gemini": 10}. Without it, requests are throttled only after the provider reports a rate limit.',
  ),
  maxRetries: defineSetting(
    z.int().check(z.nonnegative()),
    4,
    'The maximum retries of a request after a rate limit or an outage. External clients, which retry by themselves, get at most two.',
  ),
  fallback: defineSetting(
    z.array(z.string()),
    [],
    'PROVIDER:MODEL entries to try in order when the provider is exhausted. Your code is sent to them.',
  ),

  // Agent
  permissionMode: defineSetting(
    z.enum(PERMISSION_MODES),
    'default',
    'default: edits in the workspace and sandboxed commands run without approval. ask: every read, edit and command needs approval. plan: read only.',
  ),
  permissions: defineSetting(
    z.strictObject({
      allow: stringListSchema,
      ask: stringListSchema,
      deny: stringListSchema,
      additionalDirectories: stringListSchema,
    }),
    {},
    'Permission rules in Claude Code\'s syntax, such as {"deny": ["Read(./private/**)"], "allow": ["Bash(npm test *)"]}. They add to those of .claude/settings.json.',
  ),
  sandboxReadPaths: defineSetting(
    z.array(absolutePathSchema),
    [],
    'Files and directories that commands and the file tools can read, such as "~/datasets". Secret files in a directory stay hidden.',
  ),
  sandboxWritePaths: defineSetting(
    z.array(absolutePathSchema),
    [],
    'Files and directories outside the workspace that commands can write, such as "~/.ccache". Undo does not cover them.',
  ),
  sandboxVariables: defineSetting(
    z.array(z.string().check(z.regex(/^[\w*]+$/, 'expected a variable name without a value, such as DATABASE_URL'))),
    [],
    'Additional environment variables that commands get, such as "DATABASE_URL" or "MYAPP_*". The model can read their values.',
  ),
  sandboxHosts: defineSetting(
    z.array(
      z
        .string()
        .check(
          z.regex(/^(\*\.)?[\w.-]+(:\d{1,5})?$/, 'expected HOST, HOST:PORT or *.DOMAIN, without a scheme or path'),
        ),
    ),
    [],
    'Hosts that commands can reach over HTTP and HTTPS, such as "*.npmjs.org", and local ports for any protocol, such as "localhost:5432".',
  ),
  sandboxUnixSockets: defineSetting(
    z.boolean(),
    false,
    'Whether commands can create Unix sockets, and connect to those in the paths that they can see.',
  ),
  mcpServers: defineSetting(
    z.record(z.string(), z.record(z.string(), z.unknown())),
    {},
    'Your MCP servers for all projects, in the format of .mcp.json, such as {"docs": {"url": "https://example.com/mcp"}}. They ask once in a project only if they can run its code, as npx can.',
  ),
  maxSteps: defineSetting(z.int().check(z.positive()), 200, 'The maximum number of model responses in one run.'),

  // Verification and escalation
  verifyCommand: defineSetting(
    z.string(),
    '',
    "The command that must pass before a run is completed, such as npm test. Set it per project, with the status-bar picker, roundhouse verify, or the workspace's settings (which need your approval). A user-level value applies to all other projects.",
  ),
  escalation: defineSetting(
    z.array(z.string()),
    [],
    'PROVIDER:MODEL entries that take over a task, in order, when the model fails verification, loops or stalls. Your code is sent to them.',
  ),
  planModel: defineSetting(
    z.string(),
    '',
    'PROVIDER:MODEL that studies each task read-only and writes the plan that the selected model carries out. Your code is sent to it.',
  ),
  clearOldToolCalls: defineSetting(
    z.boolean(),
    true,
    'Clear old tool calls and their results from the context when that lowers the cost. The model can read them again.',
  ),
  checkpointMaxAgeDays: defineSetting(
    z.number().check(z.positive()),
    30,
    "How many days a turn's changes can be undone or redone.",
  ),
  checkpointMaxSizeMb: defineSetting(
    z.number().check(z.positive()),
    200,
    "The disk space for a project's earlier file versions. Beyond it, the oldest turns can no longer be undone.",
  ),

  // Swarm
  swarmLeadModel: defineSetting(
    z.string(),
    '',
    "PROVIDER:MODEL that plans and reviews a swarm's work, while the selected model writes. Empty: the selected model.",
  ),
  swarmMaxSubtasks: defineSetting(
    z.int().check(z.positive()),
    100,
    'The maximum number of subtasks in one swarm task, including those that its workers create.',
  ),

  // Local inference
  localContextTokens: defineSetting(
    z.int().check(z.minimum(256)),
    8192,
    "The context window of a local ONNX model in tokens, up to the model's own limit. Memory use grows with it.",
  ),
  localIdleSeconds: defineSetting(
    z.number().check(z.positive(), z.maximum(86_400)),
    300,
    'How long an idle local model stays in memory.',
  ),
  embeddingModel: defineSetting(
    z.string().check(z.minLength(1)),
    DEFAULT_EMBEDDING_MODEL,
    'The embedding model for semantic memory search: a Hugging Face id or a directory, with ONNX weights.',
  ),
  rerankModel: defineSetting(
    z.string(),
    '',
    'A model that reranks the top results of a memory search, such as cross-encoder/ms-marco-MiniLM-L6-v2: slightly better results, at much higher latency. It is downloaded with the search models.',
  ),
});

export type Settings = z.output<typeof settingsSchema>;

export const getSettingsPath = (): string => getDataPath('settings.json');

/** In ascending precedence: the defaults, `settings.json` in the data directory, and `editorSettings`. */
export function loadSettings(editorSettings?: Record<string, unknown>): Settings {
  const file = getSettingsPath();
  const fileSettings = validateSettings(stripKeyPrefixes(readJsoncFile(file) ?? {}, file), file);
  const settings = editorSettings
    ? validateSettings({ ...fileSettings, ...editorSettings }, "The editor's Roundhouse settings")
    : fileSettings;
  // The editor's picker adds entries, which must not hide those of the file.
  settings.providers = { ...fileSettings.providers, ...settings.providers };
  rejectMisspelledRateLimits(settings);
  return { ...settings, permissions: mergePermissions(fileSettings.permissions, settings.permissions) };
}

/** The editor's rules add to those of the file, so that setting one cannot drop a deny rule. */
function mergePermissions(base: Settings['permissions'], added: Settings['permissions']): Settings['permissions'] {
  const names = Object.keys({ ...base, ...added }) as (keyof Settings['permissions'])[];
  return Object.fromEntries(names.map((name) => [name, [...new Set([...(base[name] ?? []), ...(added[name] ?? [])])]]));
}

/** A key that resembles no provider is allowed, because the provider may be defined only in the editor's settings. */
function rejectMisspelledRateLimits(settings: Settings): void {
  const providerIds = listProviders(settings).map(({ id }) => id);
  for (const key of Object.keys(settings.requestsPerMinute)) {
    const similarId = providerIds.includes(key) ? undefined : findSimilarName(key, providerIds);
    if (!similarId) continue;
    throw new RoundhouseError('invalid_settings', `requestsPerMinute: "${key}" is not a provider. Use "${similarId}".`);
  }
}

function validateSettings(values: unknown, sourceName: string): Settings {
  const result = settingsSchema.safeParse(values, ZOD_PARSE_OPTIONS);
  if (result.success) return result.data;
  const hints = Object.keys(isJsonObject(values) ? values : {}).flatMap((name) => {
    const similarName = findSimilarName(name, Object.keys(settingsSchema.shape));
    return similarName && !(name in settingsSchema.shape) ? `Did you mean "${similarName}"?` : [];
  });
  const hintSuffix = hints.length > 0 ? `. ${hints.join(' ')}` : '';
  throw new RoundhouseError('invalid_settings', `${sourceName}: ${formatZodIssues(result.error)}${hintSuffix}`);
}

/** Accepts keys copied from the editor's settings file, which start with `roundhouse.`. */
function stripKeyPrefixes(values: unknown, file: string): unknown {
  if (!isJsonObject(values)) return values;
  const repeatedName = Object.keys(values).find((name) => `roundhouse.${name}` in values);
  if (repeatedName) {
    const message = `${file}: "${repeatedName}" is given twice, also as "roundhouse.${repeatedName}". Keep one.`;
    throw new RoundhouseError('invalid_settings', message);
  }
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name.replace(/^roundhouse\./, ''), value]));
}
