// Reads API keys and model-selection variables from a project's `.env` file, subject to the user's approval.

import { statSync } from 'node:fs';
import path from 'node:path';
import { parseEnv } from 'node:util';
import { getErrorMessage } from '../util/errors.ts';
import { readInputText } from '../util/input-limits.ts';
import { log } from '../util/logger.ts';
import { hasConsent, recordConsent } from './consent.ts';
import { type Project, walkUpDirectories } from './project.ts';
import { type ApiKeys, omitSharedKeys, type Provider, splitModelRef } from './providers.ts';

const ROUTING_VARIABLES = ['PROVIDER', 'COMPLETION_MODEL', 'USE_OPENROUTER', 'USE_GEMINI', 'USE_ONNX'];

/** Skips directories named `.env`, which are often Python virtual environments. */
const findNearestDotenv = (directory: string): string | undefined =>
  [...walkUpDirectories(path.resolve(directory))]
    .map((ancestor) => path.join(ancestor, '.env'))
    .find((file) => statSync(file, { throwIfNoEntry: false })?.isFile());

/**
 * The file may belong to another program. So a read error is only a warning, and decoding is lenient: a Latin-1 byte
 * in an unrelated line must not hide the keys.
 */
function parseDotenvFile(file: string): NodeJS.Dict<string> {
  try {
    const text = readInputText(file) ?? '';
    // After "NAME= ", `parseEnv` takes the next line as the value, which could send one provider's key to another.
    const lines = text.split(/[\r\n]/).map((line) => line.trimEnd());
    if (!text.includes('\0')) return parseEnv(lines.join('\n'));
    log.warn(`${file} was not loaded, because it is not UTF-8. Save it as UTF-8.`);
  } catch (error) {
    log.warn(`${file} was not loaded: ${getErrorMessage(error)}`);
  }
  return {};
}

/**
 * Returns the supported variables of the nearest `.env` at or above `directory`, except keys for providers in
 * `userKeys`. The file is untrusted input, so each value requires one approval, which is stored. `requestApproval`
 * receives variable names, never values. A shared key variable, such as `OPENAI_API_KEY`, usually belongs to the
 * project's own code, so it is read only if `namedProviderIds` or the file names its provider.
 */
export async function readDotenv(
  project: Project,
  directory: string,
  providers: Provider[],
  requestApproval: (file: string, names: string[]) => Promise<boolean>,
  userKeys: ApiKeys,
  namedProviderIds: ReadonlySet<string> = new Set(),
): Promise<NodeJS.ProcessEnv> {
  const file = findNearestDotenv(directory);
  if (!file) return {};
  const values = parseDotenvFile(file);
  // PROVIDER is a generic name that applications also use for their own purposes.
  const providerId = values.PROVIDER?.trim().toLowerCase();
  const provider = providers.find(({ id }) => id === providerId);
  const isUnknownProvider = providerId && !provider;
  const lacksSharedKey =
    provider?.keyVariables[0] &&
    provider.keyVariables.every((name) => provider.sharedKeyVariables?.includes(name) && !values[name]?.trim()) &&
    !userKeys[provider.id];
  if (isUnknownProvider || lacksSharedKey) delete values.PROVIDER;
  const fileProviderIds = [providerId, splitModelRef(values.COMPLETION_MODEL ?? '').provider];
  const selectingKeys = omitSharedKeys(providers, userKeys);
  const keyVariables = providers.flatMap(({ id, keyVariables, sharedKeyVariables = [] }) => {
    const readsSharedKeys = !userKeys[id] && (namedProviderIds.has(id) || fileProviderIds.includes(id));
    return keyVariables.filter((name) => (sharedKeyVariables.includes(name) ? readsSharedKeys : !selectingKeys[id]));
  });
  const definedNames = [...new Set([...keyVariables, ...ROUTING_VARIABLES])].filter((name) => values[name]?.trim());
  if (isUnknownProvider && definedNames.length > 0) {
    log.warn(`PROVIDER in ${file} is ignored, as it is not a known provider id.`);
  }
  // Stored approvals are hashes of this exact array.
  const getConsentSubject = (name: string): unknown => ['dotenv', name, values[name]];
  const unapprovedNames = definedNames.filter((name) => !hasConsent(project, getConsentSubject(name)));
  const isApproved = unapprovedNames.length > 0 && (await requestApproval(file, unapprovedNames));
  if (isApproved)
    for (const name of unapprovedNames) recordConsent(project, getConsentSubject(name), `${name} from ${file}`);
  const approvedNames = definedNames.filter((name) => isApproved || !unapprovedNames.includes(name));
  return Object.fromEntries(approvedNames.map((name) => [name, values[name]]));
}
