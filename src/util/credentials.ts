// Recognizes credentials in variable names, values and configuration files, and removes them.

const SECRET_WORD =
  /(^|_)(key|keys|pass|pw|pwd|pat|auth|authorization|cookie|dsn|salt|bearer|jwt|extra_?header)(_|$)|secret|token(?!izer)|passw|passphrase|credential(?!_helper)|apikey|accesskey|privatekey|licensekey|webhook/;
/** The user name of an SSH URL is not a credential, but in an HTTP URL it is often the token. */
const URL_USER_INFO = /(?<=https?:\/\/)[^\s/'"<>]+@|(?<=:\/\/)[^\s/:@'"<>]*:[^\s/'"<>]+@/gi;
/** `NAME=VALUE` inside a value, as in a query string, a connection string or a `-D` option. */
const INLINE_ASSIGNMENT = /(?<![\w.-])([\w.-]+)=[^\s&;'"\\]+/g;
const WELL_KNOWN_TOKEN =
  /\b(gh[pousr]_|github_pat_|glpat-|sk[-_]|xox[a-z]-|npm_|pypi-|hf_|AKIA|AIza|eyJ)(?=[\w-]{0,80}\d)[\w.-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY/g;
const CONFIG_LINE = /^[ \t]*(?:export )?["']?([^\s="']+?)["']?[ \t]*(?:=|:[ \t])[ \t]*(\S(?:.*\\\r?\n)*.*)$/gm;
const XML_ELEMENT = /<([\w.-]+)>([^<]+)<\/\1>/g;
const XML_HTTP_HEADERS = /<httpHeaders>[\s\S]*?<\/httpHeaders>/g;
const BOOLEAN_VALUE = /^["']?(true|false)["',]*\s*$/i;

/** Returns true for a name such as `DB_PASS`, `_authToken` or `signing.password`. */
export const isSecretName = (name: string): boolean =>
  SECRET_WORD.test(
    name
      .replaceAll(/(?<=[a-z])(?=[A-Z])|[^A-Za-z]/g, '_')
      .toLowerCase()
      .replace(/signing_?key$/, ''),
  );

/** Removes the credentials inside one value, and passes each to `onCredential`. */
function removeInlineCredentials(text: string, onCredential: (credential: string) => string): string {
  return text
    .replaceAll(URL_USER_INFO, onCredential)
    .replaceAll(WELL_KNOWN_TOKEN, onCredential)
    .replaceAll(INLINE_ASSIGNMENT, (assignment, name: string) => {
      const value = assignment.slice(name.length + 1);
      return isSecretName(name) && !BOOLEAN_VALUE.test(value) ? `${name}=${onCredential(value)}` : assignment;
    });
}

/** Returns true if `value` contains a URL with a password, a well-known token, or an assignment to a secret name. */
export const containsCredential = (value: string): boolean => removeInlineCredentials(value, () => '') !== value;

/** Stricter than `WELL_KNOWN_TOKEN`, which also matches names such as `npm_config_cache_v2_directory`. */
const API_KEY_FORMATS = [
  /\bsk-(?:ant|or|proj|svcacct|admin)-[\w-]{16,999}/,
  /\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|npm_|hf_|gsk_|xai-)[A-Za-z0-9]{20}[\w-]{0,999}/,
  /\b(?:glpat-[\w-]{20,999}|xox[a-z]-\d[\w-]{16,999}|pypi-AgE[\w-]{16,999}|AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}\b)/,
  /\beyJ[\w-]{10,999}\.eyJ[\w-]{10,9999}\.[\w-]{20,999}/,
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\n){0,9}[\w+/=:, \\\r\n-]{40,9999}/,
];
const API_KEY = new RegExp(API_KEY_FORMATS.map(({ source }) => source).join('|'), 'g');
/** A long random value that is introduced as a credential, for vendors whose keys have no prefix. */
const LABELLED_KEY =
  /((?:api[_ -]?key|access[_ -]?key|secret(?:[_ -]?key)?|token|password)["']?(?: ?[=:] ?| is )["']?|bearer )(?=[A-Za-z0-9+/]{0,40}\d)[A-Za-z0-9+/]{24,999}/gi;

/** Replaces the API keys, access tokens and private keys in prose. Placeholders and variable names are kept. */
export const redactApiKeys = (text: string): string =>
  text.replaceAll(API_KEY, '[redacted]').replaceAll(LABELLED_KEY, '$1[redacted]');

export const containsApiKey = (text: string): boolean => redactApiKeys(text) !== text;

/** A string member without spaces or variable references, as in `"DB_PASSWORD": "hunter2"`. */
const JSON_LITERAL_MEMBER = /"([\w.-]{1,99})"\s{0,9}:\s{0,9}"(?:Bearer |Basic )?([^"\s$]{1,9999})"/g;
const SWITCH_OR_PATH = /^(\d{1,6}|true|false|~?\.{0,2}\/.*)$/i;
const URL_PASSWORD = /:\/\/[^\s/:@"]{0,99}:[^\s/@"$]{1,999}@/;

/** Returns true if JSON `text` has an API key, a URL with a password, or a literal value for a secret variable or header. */
export const containsJsonCredential = (text: string): boolean =>
  containsApiKey(text) ||
  URL_PASSWORD.test(text) ||
  [...text.matchAll(JSON_LITERAL_MEMBER)].some(
    ([, name = '', value = '']) =>
      /^([A-Z\d_]+|[Aa]uthorization|\w+-[\w-]+)$/.test(name) && isSecretName(name) && !SWITCH_OR_PATH.test(value),
  );

/** Removes the credentials from a configuration file in INI, TOML, YAML, properties or XML syntax. */
export function redactConfig(text: string): { text: string; credentials: string[] } {
  const credentials: string[] = [];
  const removeCredential = (credential: string): string => {
    credentials.push(credential.trim());
    return '';
  };
  const removeIfSecret = (match: string, name: string, value: string): string => {
    // An inline shell function, as in git's `credential.helper`, prints a password.
    const isSecret = isSecretName(name) || /password=/.test(value);
    const opensBlock = /^[[{]\s*$|^('''|""")/.test(value);
    return isSecret && !opensBlock && !BOOLEAN_VALUE.test(value) ? removeCredential(value) : match;
  };
  const withoutEntries = text
    .replaceAll(XML_HTTP_HEADERS, removeCredential)
    .replaceAll(XML_ELEMENT, removeIfSecret)
    .replaceAll(CONFIG_LINE, removeIfSecret);
  return { text: removeInlineCredentials(withoutEntries, removeCredential), credentials };
}
