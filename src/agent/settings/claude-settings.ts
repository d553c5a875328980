// Finds and validates Claude Code's settings files: the user's, the project's, the local one and the managed ones.

import { isUtf8 } from 'node:buffer';
import { lstatSync, readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import * as z from 'zod/mini';
import { findProject } from '../../config/project.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { lstatIfExists } from '../../util/files.ts';
import type { JsonObject } from '../../util/json.ts';
import { findJsonLineNumber, readJsoncFile } from '../../util/jsonc.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import { getClaudeConfigDirectory, getManagedSettingsDirectory } from '../../util/paths.ts';
import { findSimilarName } from '../../util/spelling.ts';
import { ZOD_PARSE_OPTIONS } from '../../util/validation.ts';
import { isKnownRule } from '../definitions/restrictions.ts';
import { createInvalidFileError, type DefinitionSource, getProjectSources } from '../definitions/sources.ts';
import { type FieldPath, type FieldValidator, type HookConfig, parseHooks } from '../hooks/hook-config.ts';
import { isEffectiveAllowRule } from '../permissions/permission-rules.ts';
import { findRuleError, parseRule, RULE_BEHAVIORS, type RuleBehavior } from '../permissions/rule-syntax.ts';
import { formatUnsupportedFields } from './unsupported.ts';

const MAX_FILE_BYTES = 1_000_000;
const SUPPORTED_FIELDS = ['$schema', 'permissions', 'env', 'hooks', 'disableAllHooks', 'disabledMcpjsonServers'];
const PERMISSION_FIELDS = [...RULE_BEHAVIORS, 'additionalDirectories'];
/** A field name that is meant to restrict, and would restrict nothing. */
const RESTRICTION_SYNONYM = /^(ask|deny|denied|deny_?list|disallow(ed)?(_?tools)?|block(ed)?|permissions?\..*)$/i;

interface SettingsLocation {
  path: string;
  /** A `project` or `local` file is repository input. */
  scope: 'user' | 'project' | 'local' | 'managed';
  /** The directory that a `/path` rule starts at. */
  directory: string;
}

export interface ClaudeSettingsFile extends SettingsLocation, Record<RuleBehavior, string[]> {
  /** The whole file. */
  values: JsonObject;
  additionalDirectories: string[];
  env: Record<string, string>;
  hooks: HookConfig[];
  disableAllHooks: boolean | undefined;
}

export const isRepositoryFile = ({ scope }: ClaudeSettingsFile): boolean => scope === 'project' || scope === 'local';

export interface ClaudeSettings {
  /** In ascending precedence. */
  files: ClaudeSettingsFile[];
  /** One message for each file that did not load. */
  problems: string[];
  /** One message for each file that has unsupported fields. */
  warnings: string[];
}

/** Never throws for a file's content. A caller that runs an agent must stop if there are `problems`. */
export function loadClaudeSettings(roots: string[], sources = getProjectSources(roots)): ClaudeSettings {
  const settings: ClaudeSettings = { files: [], problems: [], warnings: [] };
  const locations = listLocations(sources);
  try {
    locations.push(...listManagedLocations(roots[0] ?? process.cwd()));
  } catch (error) {
    settings.problems.push(getErrorMessage(error));
  }
  for (const location of locations) {
    try {
      if (!lstatIfExists(location.path)) continue;
      const unsupportedFields: string[] = [];
      settings.files.push(readSettingsFile(location, createValidator(location.path, unsupportedFields)));
      if (unsupportedFields.length > 0)
        settings.warnings.push(formatUnsupportedFields(location.path, unsupportedFields));
    } catch (error) {
      settings.problems.push(getErrorMessage(error));
    }
  }
  return settings;
}

/** Claude Code keeps the local file of a linked worktree in the main worktree. */
function listLocations(sources: DefinitionSource[]): SettingsLocation[] {
  const userDirectory = resolveSymlinks(getClaudeConfigDirectory());
  const userPath = path.join(userDirectory, 'settings.json');
  const projectLocations = sources.flatMap(({ directory, checkout }): SettingsLocation[] => {
    const localDirectories = new Set([directory === checkout ? findProject(directory).root : directory, directory]);
    return [
      { path: path.join(directory, '.claude/settings.json'), scope: 'project', directory },
      ...[...localDirectories].map(
        (parent) => ({ path: path.join(parent, '.claude/settings.local.json'), scope: 'local', directory }) as const,
      ),
    ];
  });
  return [
    { path: userPath, scope: 'user', directory: userDirectory },
    ...projectLocations.filter((location) => location.path !== userPath),
  ];
}

function listManagedLocations(root: string): SettingsLocation[] {
  const mainFile = path.join(getManagedSettingsDirectory(), 'managed-settings.json');
  const dropInDirectory = path.join(getManagedSettingsDirectory(), 'managed-settings.d');
  const dropInFiles = (lstatIfExists(dropInDirectory) ? readdirSync(dropInDirectory).sort() : [])
    .filter((name) => /^[^.].*\.json$/.test(name))
    .map((name) => path.join(dropInDirectory, name));
  return [mainFile, ...dropInFiles].map((file) => ({ path: file, scope: 'managed', directory: root }));
}

function createValidator(file: string, unsupportedFields: string[]): FieldValidator {
  const createError = (fieldPath: FieldPath, message: string): Error =>
    createInvalidFileError(
      file,
      findJsonLineNumber(file, fieldPath),
      `${fieldPath.join('.') || 'the file'}: ${message}`,
    );
  return {
    createError,
    addUnsupported: (description) => void unsupportedFields.push(description),
    parse(schema, value, fieldPath) {
      const result = schema.safeParse(value, ZOD_PARSE_OPTIONS);
      if (result.success) return result.data;
      const [issue] = result.error.issues;
      throw createError([...fieldPath, ...((issue?.path ?? []) as FieldPath)], `${issue?.message}.`);
    },
  };
}

function readJsonValues(file: string): unknown {
  try {
    return readJsoncFile(file) ?? {};
  } catch (error) {
    const lines = readFileSync(file, 'latin1').split(/\r\n?|\n/);
    const lineIndex = lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1')));
    throw lineIndex < 0
      ? error
      : createInvalidFileError(file, lineIndex + 1, 'it is not UTF-8 text. Save it as UTF-8.');
  }
}

function readSettingsFile(location: SettingsLocation, validator: FieldValidator): ClaudeSettingsFile {
  const stats = statSync(location.path, { throwIfNoEntry: false }) ?? lstatSync(location.path);
  if (!stats.isFile() || stats.size > MAX_FILE_BYTES) {
    throw createInvalidFileError(location.path, 1, 'it must be a regular file of at most 1 MB.');
  }
  const objectSchema = z.record(z.string(), z.unknown());
  const values = validator.parse(objectSchema, readJsonValues(location.path), []);
  const permissions = validator.parse(objectSchema, values.permissions ?? {}, ['permissions']);
  checkFieldNames(values, [], SUPPORTED_FIELDS, validator);
  checkFieldNames(permissions, ['permissions'], PERMISSION_FIELDS, validator);
  const readList = (name: string): string[] =>
    validator.parse(z.array(z.string()), permissions[name] ?? [], ['permissions', name]);
  const readRules = (behavior: RuleBehavior): string[] =>
    readList(behavior).filter((rule, index) => isUsableRule(rule, behavior, index, validator));
  const envSchema = z.record(
    z.string().check(z.regex(/^[^=\0]+$/)),
    z.union([z.string().check(z.regex(/^[^\0]*$/)), z.number(), z.boolean()], 'expected a string'),
  );
  const env = Object.entries(validator.parse(envSchema, values.env ?? {}, ['env']));
  return {
    ...location,
    values,
    deny: readRules('deny'),
    ask: readRules('ask'),
    allow: readRules('allow'),
    additionalDirectories: readList('additionalDirectories'),
    env: Object.fromEntries(env.map(([name, value]) => [name, String(value)])),
    hooks: values.hooks ? parseHooks(values.hooks, validator) : [],
    disableAllHooks: validator.parse(z.optional(z.boolean()), values.disableAllHooks, ['disableAllHooks']),
  };
}

/** A misspelled or misplaced restriction is an error. Any other unknown field is reported as unsupported. */
function checkFieldNames(values: JsonObject, parent: string[], knownFields: string[], validator: FieldValidator): void {
  for (const name of Object.keys(values)) {
    if (knownFields.includes(name) || name.startsWith('//')) continue;
    const fieldPath = [...parent, name];
    const similarName = findSimilarName(name, knownFields);
    if (similarName) throw validator.createError(fieldPath, `it is not a field. Use "${similarName}".`);
    if (RESTRICTION_SYNONYM.test(name)) {
      throw validator.createError(fieldPath, 'it restricts nothing. Use "deny" or "ask" inside "permissions".');
    }
    if (parent.length > 0 && name === 'hooks') throw validator.createError(fieldPath, 'move it to the top level.');
    validator.addUnsupported(fieldPath.join('.'));
  }
}

/** An invalid allow rule only allows less, so it is skipped. An invalid restriction is an error. */
function isUsableRule(text: string, behavior: RuleBehavior, index: number, validator: FieldValidator): boolean {
  const error = findRuleError(text);
  if (error && behavior !== 'allow') throw validator.createError(['permissions', behavior, index], error);
  const rule = error ? undefined : parseRule(text);
  const isUsable =
    rule !== undefined &&
    isKnownRule(rule.toolName) &&
    !/^powershell$/i.test(rule.toolName) &&
    (behavior !== 'allow' || isEffectiveAllowRule(rule));
  if (!isUsable) validator.addUnsupported(`the ${behavior} rule ${text}`);
  return isUsable;
}
