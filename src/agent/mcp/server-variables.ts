// Expands the variables of an MCP server's entry, and prompts for its `${input:ID}` values.

import { homedir } from 'node:os';
import path from 'node:path';
import { parseEnv } from 'node:util';
import * as z from 'zod/mini';
import { omitDatabaseVariables } from '../../config/database.ts';
import { listPrivateKeyVariables } from '../../config/model-selection.ts';
import type { Settings } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { readInputText } from '../../util/input-limits.ts';
import { isJsonObject } from '../../util/json.ts';
import type { Question, QuestionHandler } from '../host.ts';
import { CredentialStore } from './credential-store.ts';
import type { ServerConfig, ServerEntry } from './server-config.ts';

const VARIABLE_REFERENCE = /\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}/g;
const INPUT_PREFIX = 'input:';

const inputSchema = z.object({
  id: z.string(),
  type: z.optional(z.enum(['promptString', 'pickString'])),
  description: z.optional(z.string()),
  default: z.optional(z.coerce.string()),
  password: z.optional(z.boolean()),
  options: z.optional(z.array(z.union([z.string(), z.object({ value: z.string(), label: z.optional(z.string()) })]))),
});

type InputDefinition = z.output<typeof inputSchema>;

/** Returns the inputs that the entry refers to. One that the file does not define is treated as a password. */
function listInputs({ entry, inputs }: ServerConfig): InputDefinition[] {
  const names = [...JSON.stringify(entry).matchAll(VARIABLE_REFERENCE)]
    .filter(([, name, defaultValue]) => name?.startsWith(INPUT_PREFIX) && defaultValue === undefined)
    .map(([, name = '']) => name.slice(INPUT_PREFIX.length));
  return [...new Set(names)].map((id) => {
    const definition = [inputs].flat().find((input) => isJsonObject(input) && input.id === id);
    const { data } = inputSchema.safeParse(definition ?? { id, password: true });
    if (data) return data;
    throw new Error(`The input "${id}" must be a valid promptString or pickString. No other type is supported.`);
  });
}

function toQuestion({ id, description, options = [], password, default: defaultValue }: InputDefinition): Question {
  return {
    text: description || id,
    options: options.map((option) =>
      typeof option === 'string' ? { label: option } : { label: option.value, description: option.label },
    ),
    allowsText: options.length === 0,
    isSecret: password,
    defaultAnswer: defaultValue === undefined ? undefined : [defaultValue],
  };
}

/** Prompts for the inputs that have no stored value, and stores the answers. */
export async function requestMissingInputs(
  config: ServerConfig,
  askQuestions: QuestionHandler,
  signal: AbortSignal,
): Promise<void> {
  const store = new CredentialStore(config);
  const { inputs: values = {} } = store.readCredentials();
  const missingInputs = listInputs(config).filter(({ id }) => !Object.hasOwn(values, id));
  if (missingInputs.length === 0) return;
  const title = `The MCP server "${config.name}" needs input`;
  const detail = `${config.file} asks for it. It is stored outside the project, and is not sent to the model.`;
  const answers = await askQuestions({ title, detail, questions: missingInputs.map(toQuestion) }, signal);
  if (!answers) return;
  const newValues = missingInputs.flatMap((input, index) => {
    const value = answers[index]?.[0] ?? input.default;
    return value === undefined ? [] : [[input.id, value]];
  });
  store.updateCredentials({ inputs: { ...values, ...Object.fromEntries(newValues) } });
}

/**
 * Expands `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${input:ID}` and VS Code's predefined variables, and loads
 * `envFile`. `secrets` has the values of the password inputs. Throws `input_required` if an input has no value.
 */
export function expandServerEntry(config: ServerConfig, settings: Settings): { entry: ServerEntry; secrets: string[] } {
  const { entry, directory } = config;
  const storedValues = new CredentialStore(config).readCredentials().inputs;
  const inputs = listInputs(config).map((input) => ({ ...input, value: storedValues?.[input.id] ?? input.default }));
  const secrets = inputs.flatMap(({ password, value }) => (password && value ? value : []));
  const variables: Record<string, string | undefined> = {
    CLAUDE_PROJECT_DIR: directory,
    ...omitProviderKeys(process.env, settings),
    ...Object.fromEntries(inputs.map(({ id, value }) => [INPUT_PREFIX + id, value])),
    workspaceFolder: directory,
    workspaceFolderBasename: path.basename(directory),
    userHome: homedir(),
    pathSeparator: path.sep,
    '/': path.sep,
  };
  const resolveVariable = (reference: string, name: string, defaultValue?: string): string => {
    const value = variables[name] ?? defaultValue;
    if (value !== undefined) return value;
    if (name.startsWith(INPUT_PREFIX)) throw new RoundhouseError('input_required', `${reference} has no value.`);
    throw new Error(
      `${reference} is not set, or is a provider key, proxy token or database URL, which no server receives.`,
    );
  };
  const expanded: ServerEntry = JSON.parse(JSON.stringify(entry), (_key, value) =>
    typeof value === 'string' ? value.replaceAll(VARIABLE_REFERENCE, resolveVariable) : value,
  );
  if (!('command' in expanded)) return { entry: expanded, secrets };
  const envText = expanded.envFile ? readInputText(path.resolve(directory, expanded.envFile)) : '';
  if (envText === undefined) throw new Error(`Its envFile, ${expanded.envFile}, does not exist.`);
  const env = { CLAUDE_PROJECT_DIR: directory, ...omitProviderKeys(parseEnv(envText), settings), ...expanded.env };
  return {
    entry: { ...expanded, env: omitDatabaseVariables(env), cwd: path.resolve(directory, expanded.cwd ?? '') },
    secrets,
  };
}

/** A server may receive a token for its own service, but never a model provider's key or the proxy's token. */
function omitProviderKeys(variables: NodeJS.ProcessEnv, settings: Settings): Record<string, string> {
  const keyVariables = listPrivateKeyVariables(settings);
  const keyNames = [...keyVariables, 'ROUNDHOUSE_TOKEN', 'ANTHROPIC_AUTH_TOKEN'];
  const keyValues = keyVariables.flatMap((name) => process.env[name]?.trim() || []);
  const entries = Object.entries(variables as Record<string, string>);
  return Object.fromEntries(entries.filter(([name, value]) => !keyNames.includes(name) && !keyValues.includes(value)));
}
