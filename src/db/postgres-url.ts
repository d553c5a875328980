// Parses a PostgreSQL URL into connection parameters. No error message quotes the URL, which can contain a password.

import { readFileSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { userInfo } from 'node:os';
import path from 'node:path';
import { type ConnectionOptions, createSecureContext } from 'node:tls';
import { getErrorCode, RoundhouseError } from '../util/errors.ts';
import { expandTilde } from '../util/paths.ts';

export interface PostgresTarget {
  /** A host name, an IP address, or the directory of a Unix socket. */
  host: string;
  port: number;
  database: string;
  user: string;
  password: string;
  tls: ConnectionOptions | false;
  /** `HOST:PORT/DATABASE`, for messages. */
  label: string;
  /** The character that must precede a parameter that is appended to the URL, for messages. */
  parameterSeparator: '?' | '&';
}

type UrlParameters = ReadonlyMap<string, string>;

const DEFAULT_PORT = '5432';
const SUPPORTED_PARAMETERS = 'sslmode sslrootcert sslcert sslkey host port user password dbname'.split(' ');
/** Hosting services add these to the URLs that they issue. */
const IGNORED_PARAMETERS = ['application_name', 'channel_binding', 'connect_timeout'];
const SSL_MODES = ['verify-full', 'verify-ca', 'require', 'prefer', 'allow', 'no-verify', 'disable'];
/** A Unix socket's URL has no host after its credentials or before its port, which `URL.parse` rejects. */
const EMPTY_HOST_PATTERN = /^\w+:\/\/([^/?#]*@)?(?=(:\d*)?([/?]|$))/;
const FORMAT_ADVICE =
  'Expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with characters such as / ? # % in the password percent-encoded';

const createUrlError = (cause: string): RoundhouseError =>
  new RoundhouseError('database_url_invalid', `The team database URL is invalid. ${cause}.`);

export function parsePostgresUrl(text: string): PostgresTarget {
  const url = /^postgres(ql)?:\/\//i.test(text) ? URL.parse(text.replace(EMPTY_HOST_PATTERN, '$&placeholder')) : null;
  // An unescaped "/" or "#" in the password moves the rest of it into the path or the fragment.
  if (!url || url.hash || /[@/]/.test(url.pathname.slice(1))) throw createUrlError(FORMAT_ADVICE);
  // As in libpq, "+" is not a space, and the last value of a repeated parameter applies.
  const parameters = new Map(new URLSearchParams(url.search.replaceAll('+', '%2B')));
  const parameterSeparator = text.includes('?') ? '&' : '?';
  if ([...parameters.keys()].some((name) => ![...SUPPORTED_PARAMETERS, ...IGNORED_PARAMETERS].includes(name))) {
    throw createUrlError(`It has a query parameter other than ${SUPPORTED_PARAMETERS.join(', ')}`);
  }
  const getComponent = (parameter: string, encoded: string): string =>
    parameters.get(parameter) || decodeComponent(encoded);

  const host = getComponent('host', EMPTY_HOST_PATTERN.test(text) ? '' : url.hostname).replace(/^\[(.*)\]$/, '$1');
  if (!host) {
    const example = `${parameterSeparator}host=/var/run/postgresql`;
    throw createUrlError(`It has no host. For a Unix socket, append its directory, as in "${example}"`);
  }
  if (host.includes(',')) throw createUrlError('It must name exactly one host');
  const port = Number(getComponent('port', url.port) || DEFAULT_PORT);
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw createUrlError('The port must be from 1 to 65535');
  const user = getComponent('user', url.username) || userInfo().username;
  const database = getComponent('dbname', url.pathname.slice(1)) || user;
  const password = getComponent('password', url.password);
  const label = `${host.includes(':') ? `[${host}]` : host}:${port}/${database}`;
  // After a wrong separator, a component that messages quote would contain the password parameter.
  if (`${user}@${label}`.includes('=')) throw createUrlError('Parameters start after "?", and are separated by "&"');
  return { host, port, database, user, password, tls: getTlsOptions(host, parameters), label, parameterSeparator };
}

function decodeComponent(encoded: string): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    throw createUrlError(FORMAT_ADVICE);
  }
}

const isLocalHost = (host: string): boolean =>
  /^(localhost$|::1$|\/)/i.test(host) || (isIPv4(host) && host.startsWith('127.'));

/** Unlike in libpq, only `disable` and `no-verify` permit a connection to an unauthenticated remote server. */
function getTlsOptions(host: string, parameters: UrlParameters): ConnectionOptions | false {
  const mode = parameters.get('sslmode') ?? 'prefer';
  if (!SSL_MODES.includes(mode)) throw createUrlError(`sslmode must be one of ${SSL_MODES.join(', ')}`);
  if (mode === 'disable' || host.startsWith('/')) return false;
  const hasCertificates = parameters.has('sslrootcert') || parameters.has('sslcert');
  if (['prefer', 'allow'].includes(mode) && isLocalHost(host) && !hasCertificates) return false;
  const ca = parameters.get('sslrootcert') === 'system' ? undefined : readParameterFile(parameters, 'sslrootcert');
  if (mode === 'verify-ca' && !ca) throw createUrlError('sslmode=verify-ca requires sslrootcert');
  const [cert, key] = ['sslcert', 'sslkey'].map((name) => readParameterFile(parameters, name));
  if ((cert || key) && !isValidClientCertificate(cert, key)) {
    throw createUrlError('sslcert and sslkey must be PEM files of a certificate and its unencrypted private key');
  }
  return {
    // Without `host`, Node compares the certificate of a server that is addressed by IP with "localhost".
    host,
    ca,
    cert,
    key,
    rejectUnauthorized: mode !== 'no-verify',
    ...(mode === 'verify-ca' && { checkServerIdentity: () => undefined }),
  };
}

function readParameterFile(parameters: UrlParameters, name: string): string | undefined {
  const file = expandTilde(parameters.get(name) ?? '');
  if (!file) return undefined;
  // A relative path would name a file in the repository, which could then supply the certificate authority.
  if (!path.isAbsolute(file)) throw createUrlError(`${name} must be an absolute path`);
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw createUrlError(`The ${name} file ${file} cannot be read (${getErrorCode(error)})`);
  }
}

function isValidClientCertificate(cert: string | undefined, key: string | undefined): boolean {
  try {
    createSecureContext({ cert, key });
    return Boolean(cert && key);
  } catch {
    return false;
  }
}
