// Reads the MCP servers of the user (`~/.claude.json`, the settings) and of the project (`.mcp.json`, `.vscode/mcp.json`).
import { homedir } from 'node:os';
import path from 'node:path';
import type { JSONPath } from 'jsonc-parser';
import * as z from 'zod/mini';
import { findProject } from '../../config/project.ts';
import type { Settings } from '../../config/settings.ts';
import { decodeUtf8Strict } from '../../util/encoding.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { readBytesIfExists } from '../../util/files.ts';
import { isJsonObject, type JsonObject } from '../../util/json.ts';
import { findJsonLineNumber, readJsoncFile } from '../../util/jsonc.ts';
import {
  createInvalidFileError,
  type DefinitionSource,
  getProjectSources,
  readSourceFile,
} from '../definitions/sources.ts';
import type { ClaudeSettings } from '../settings/claude-settings.ts';
import { formatUnsupportedFields } from '../settings/unsupported.ts';

const CONFIG_FILE_NAMES = ['.vscode/mcp.json', '.mcp.json'];
const SETTING_NAME = 'The mcpServers setting';
const IGNORED_TOP_LEVEL_KEYS = ['inputs', '$schema'];
/** Fields that are read outside the entry schemas, or have no effect in any client. */
const OTHER_ENTRY_FIELD = /^(type|disabled|name|description|gallery|version|(\/\/|[_$]comment).*)$/;
/** The agent is already connected to the Roundhouse server, which has these names. */
const RESERVED_SERVER_NAMES = ['roundhouse', 'claude-flow-sdk'];
/** Completes the error message "the server NAME needs …". */
const FIELD_REQUIREMENTS: Record<string, string> = {
  command: 'a "command" or a "url"',
  args: '"args" to be an array of strings',
  env: '"env" to map names to strings',
  headers: '"headers" to map names to strings',
  url: '"url" to be an http or https URL',
  oauth: '"oauth" to have a port number as "callbackPort", and strings in its other fields',
};

const scalarAsString = z.pipe(z.union([z.string(), z.number(), z.boolean()]), z.transform(String));
const optionalString = z.optional(z.string());
const optionalStringRecord = z.optional(z.record(z.string(), scalarAsString));
const trimmedString = z.string().check(z.trim(), z.minLength(1));
const oauthSchema = z.object({
  clientId: optionalString,
  clientSecret: optionalString,
  callbackPort: z.optional(z.coerce.number().check(z.int(), z.minimum(1), z.maximum(65_535))),
  scopes: z.optional(z.union([z.string(), z.array(z.string())])),
});
// A parsed entry is hashed into a stored consent, so these fields and their order cannot change.
const stdioEntrySchema = z.object({
  command: trimmedString,
  args: z.optional(z.array(scalarAsString)),
  env: optionalStringRecord,
  envFile: optionalString,
  cwd: optionalString,
});
const httpEntrySchema = z.object({
  url: trimmedString.check(z.regex(/^(https?:\/\/|\$\{)/i)),
  type: optionalString,
  headers: optionalStringRecord,
  oauth: z.optional(oauthSchema),
});

export type HttpServerEntry = z.output<typeof httpEntrySchema>;
export type ServerEntry = z.output<typeof stdioEntrySchema> | HttpServerEntry;

export interface ServerOrigin {
  name: string;
  /** A path, or the name of the setting. */
  file: string;
  /** A project's server is repository input, and needs the user's consent. */
  scope: 'user' | 'project';
}

export interface ServerConfig extends ServerOrigin {
  /** Its variables are not expanded. */
  entry: ServerEntry;
  /** The directory that the entry's relative paths start from. */
  directory: string;
  /** The unvalidated `inputs` of the file, which define its `${input:ID}` variables. */
  inputs: unknown;
  /** Set for a server that the user configured for every project. */
  isGlobal?: boolean;
  /** The user's server of the same name. It applies if this one is not approved. */
  userConfig?: ServerConfig;
}

/** A disabled entry or, with `error`, an invalid entry or file. */
interface InactiveServer extends ServerOrigin {
  error?: string;
}

export interface ServerCatalog {
  configs: ServerConfig[];
  inactiveServers: InactiveServer[];
  /** One message for each file that has unsupported fields. */
  warnings: string[];
}

/** An object that maps server names to entries. */
interface ServerSection extends Pick<ServerConfig, 'file' | 'scope' | 'directory' | 'isGlobal'> {
  servers: unknown;
  jsonPath: JSONPath;
  inputs?: unknown;
}

const isServerConfig = (server: ServerConfig | InactiveServer): server is ServerConfig => 'entry' in server;
const toObject = (value: unknown): JsonObject => (isJsonObject(value) ? value : {});

/**
 * In ascending precedence, as in Claude Code: the user's servers, the project's, and the user's for this project. An
 * inactive entry replaces the others of its name too.
 */
export function readServerCatalog(
  roots: string[],
  settings: Pick<Settings, 'mcpServers'>,
  claudeSettings: ClaudeSettings,
): ServerCatalog {
  const invalidFiles: InactiveServer[] = [];
  function readOrReport<Result>(file: string, scope: ServerOrigin['scope'], read: () => Result): Result | undefined {
    try {
      return read();
    } catch (error) {
      invalidFiles.push({ name: path.basename(file), file, scope, error: getErrorMessage(error) });
      return undefined;
    }
  }

  const [root = homedir()] = roots;
  const sources = getProjectSources(roots);
  const userFile = path.join(process.env.CLAUDE_CONFIG_DIR || homedir(), '.claude.json');
  const userContent = readOrReport(userFile, 'user', () => readUserFile(userFile)) ?? {};
  const projects = toObject(userContent.projects);
  const projectKeys = findProjectKeys(projects, root, sources);
  const userSection = { file: userFile, scope: 'user', directory: root } as const;
  const sections: ServerSection[] = [
    { ...userSection, servers: userContent.mcpServers, jsonPath: ['mcpServers'], isGlobal: true },
    { ...userSection, file: SETTING_NAME, servers: settings.mcpServers, jsonPath: [], isGlobal: true },
    ...sources.flatMap((source) =>
      CONFIG_FILE_NAMES.map((name) => path.join(source.directory, name)).flatMap(
        (file) => readOrReport(file, 'project', () => readProjectFile(file, source)) ?? [],
      ),
    ),
    ...projectKeys.map((key) => ({
      ...userSection,
      servers: toObject(projects[key]).mcpServers,
      jsonPath: ['projects', key, 'mcpServers'],
    })),
  ];

  const preferences = [
    ...projectKeys.map((key) => toObject(projects[key])),
    ...claudeSettings.files.map(({ values }) => values),
  ];
  const isListed = (field: string, name: string): boolean =>
    preferences.some((values) => [values[field]].flat().includes(name));
  const servers = new Map<string, ServerConfig | InactiveServer>();
  const unsupportedFields = new Map<string, string[]>();
  for (const section of sections) {
    const { file, scope } = section;
    const entries = readOrReport(file, scope, () => listEntries(section)) ?? [];
    for (const [name, rawEntry] of entries) {
      const previous = servers.get(name);
      const previousConfig = previous && isServerConfig(previous) ? previous : undefined;
      const userConfig = previousConfig?.scope === 'user' ? previousConfig : previousConfig?.userConfig;
      const isRejected = scope === 'project' && isListed('disabledMcpjsonServers', name);
      if (isRejected && userConfig) continue;
      const isDisabled = /^(true|yes)$/i.test(String(rawEntry.disabled)) || isListed('disabledMcpServers', name);
      const server = isDisabled || isRejected ? { name, file, scope } : parseServer(name, rawEntry, section);
      servers.set(name, isServerConfig(server) && scope === 'project' ? { ...server, userConfig } : server);
      const fields = isServerConfig(server) ? findUnsupportedFields(rawEntry, server) : [];
      if (fields.length > 0) unsupportedFields.set(file, [...(unsupportedFields.get(file) ?? []), ...fields]);
    }
  }
  const allServers = [...servers.values()];
  const inactiveServers = [...allServers.filter((server) => !isServerConfig(server)), ...invalidFiles];
  const warnings = [...unsupportedFields].map(([file, fields]) => formatUnsupportedFields(file, fields));
  return { configs: allServers.filter(isServerConfig), inactiveServers, warnings };
}

/** Claude Code keeps megabytes of state in this file, so the slow parser runs only if `JSON.parse` rejects it. */
function readUserFile(file: string): JsonObject {
  const bytes = readBytesIfExists(file);
  try {
    return bytes ? toObject(JSON.parse(decodeUtf8Strict(bytes, file))) : {};
  } catch {
    return toObject(readJsoncFile(file));
  }
}

/** Returns the keys of `projects` in `~/.claude.json` that name the repository or a directory of `sources`. */
function findProjectKeys(projects: JsonObject, root: string, sources: DefinitionSource[]): string[] {
  const keys = Object.keys(projects);
  if (keys.length === 0) return [];
  const directories = new Set([findProject(root).root, ...sources.map(({ directory }) => directory)]);
  return [...directories].flatMap((directory) =>
    keys.filter((key) => path.isAbsolute(key) && path.relative(key, directory) === ''),
  );
}

function readProjectFile(file: string, source: DefinitionSource): ServerSection | undefined {
  // `readSourceFile` checks that the file may be read.
  if (readSourceFile(file, source) === undefined) return undefined;
  const content = readJsoncFile(file) ?? {};
  if (!isJsonObject(content)) throw createInvalidFileError(file, 1, 'it must be a JSON object with "mcpServers".');
  const key = 'mcpServers' in content ? 'mcpServers' : 'servers';
  const misplacedKey =
    key in content ? undefined : Object.keys(content).find((name) => !IGNORED_TOP_LEVEL_KEYS.includes(name));
  if (misplacedKey) {
    const message = `servers belong under "mcpServers" or "servers", but it has "${misplacedKey}".`;
    throw createInvalidFileError(file, 1, message);
  }
  const { directory } = source;
  return { file, scope: 'project', directory, servers: content[key], jsonPath: [key], inputs: content.inputs };
}

/** A null field counts as absent, as it does in VS Code. */
function listEntries(section: ServerSection): [name: string, rawEntry: JsonObject][] {
  const servers = section.servers ?? {};
  if (!isJsonObject(servers)) throw new Error(formatProblem(section, [], 'the servers must map names to entries.'));
  return Object.entries(servers)
    .filter(([name]) => !RESERVED_SERVER_NAMES.includes(name) && !name.startsWith('//'))
    .map(([name, entry]) => [name, toObject(JSON.parse(JSON.stringify(entry), (_key, value) => value ?? undefined))]);
}

function parseServer(name: string, rawEntry: JsonObject, section: ServerSection): ServerConfig | InactiveServer {
  const { file, scope, directory, inputs, isGlobal } = section;
  const { data: entry, error } = (rawEntry.url && !rawEntry.command ? httpEntrySchema : stdioEntrySchema).safeParse(
    rawEntry,
  );
  if (entry) return { name, file, scope, entry, directory, inputs, isGlobal };
  const fieldPath = (error.issues[0]?.path ?? []) as JSONPath;
  const [field = 'command'] = fieldPath;
  const requirement = FIELD_REQUIREMENTS[field] ?? `"${field}" to be a string`;
  return {
    name,
    file,
    scope,
    error: formatProblem(section, [name, ...fieldPath], `the server "${name}" needs ${requirement}.`),
  };
}

function findUnsupportedFields(rawEntry: JsonObject, { name, entry }: ServerConfig): string[] {
  const isSet = (value: unknown): boolean => JSON.stringify(value) !== '{}' && JSON.stringify(value) !== '[]';
  const fields = Object.keys(rawEntry).filter(
    (field) => !(field in entry) && !OTHER_ENTRY_FIELD.test(field) && isSet(rawEntry[field]),
  );
  const oauthFields = Object.keys(toObject(rawEntry.oauth)).filter((field) => !(field in oauthSchema.shape));
  return [...fields, ...oauthFields.map((field) => `oauth.${field}`)].map((field) => `${name}.${field}`);
}

/** Prefixes `message` with the file, and the line of `jsonPath` within the section. */
function formatProblem({ file, jsonPath: sectionPath }: ServerSection, jsonPath: JSONPath, message: string): string {
  if (file === SETTING_NAME) return `${file}: ${message}`;
  const lineNumber = findJsonLineNumber(file, [...sectionPath, ...jsonPath]);
  return createInvalidFileError(file, lineNumber, message).message;
}
