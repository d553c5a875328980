// Detects files that contain secrets, by name.
import { normalizeFileName } from './path-resolution.ts';
import { splitWords } from './text.ts';

/** Globs for the names of secret files. `*` is the only wildcard, so ripgrep and `isSecretFile` match the same names. */
export const SECRET_FILE_PATTERNS = splitWords(`
  .env .env.* .env-* *.env .envrc .dev.vars .netrc _netrc .npmrc .pypirc .pgpass .my.cnf
  .git-credentials .htpasswd .vault-token id_rsa id_dsa id_ecdsa id_ed25519
  *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
  credentials.json .credentials.json client_secret*.json service-account*.json
  secrets.json secrets.yaml secrets.yml secrets.toml *.tfstate *.tfstate.backup`);

/** Directories that contain only credentials, at any location. */
export const SECRET_DIRECTORY_NAMES = ['.ssh', '.aws', '.gnupg'];

const TEMPLATE_NAME = /(^|[._-])(example|sample|template|dist|defaults)(\.|$)|^cacert\.pem$|\.d\.ts$/i;
const SECRET_NAME = new RegExp(
  `^(${SECRET_FILE_PATTERNS.join('|').replaceAll('.', '\\.').replaceAll('*', '.*')})$`,
  'is',
);

/** Returns true if the path of `file` marks it as secret, as for `.env` or a private key. The content is not read. */
export function isSecretFile(file: string): boolean {
  const segments = file.split(/[\\/]/).map(normalizeFileName);
  const fileName = segments.pop() ?? '';
  if (segments.some((directory) => SECRET_DIRECTORY_NAMES.includes(directory))) return true;
  return SECRET_NAME.test(fileName) && !TEMPLATE_NAME.test(fileName);
}
