// Translates errors from the PostgreSQL driver and server into typed errors that name the cause.

import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import type { PostgresTarget } from './postgres-url.ts';

/** Connection exceptions, too many connections, shutdown or start-up, and an idle transaction that the server ended. */
const UNAVAILABLE_SQL_STATE = /^(08(?!P01)|53300|57P0[1235]|25P03)/;
/** The TLS alerts with which a server rejects a client certificate. */
const CLIENT_CERTIFICATE_ALERT_CODE = /^ERR_SSL_.*ALERT_.*(UNKNOWN_CA|CERTIFICATE)/;
const TLS_ERROR_CODE = /^(ERR_(OSSL|SSL|TLS)_|UNABLE_TO_|EPROTO$|INVALID_(CA|PURPOSE)$)|CERT/;
/** The driver's own errors have no code. */
const DRIVER_NO_TLS_MESSAGE = /does not support SSL/;
const DRIVER_TLS_MESSAGE = /\bSSL connection/;
const DRIVER_AUTHENTICATION_MESSAGE = /^SASL:/;

/** It has no `cause`, because the driver attaches its client, with the connection parameters, to some errors. */
class PostgresError extends RoundhouseError {
  readonly sqlState: string | undefined;

  constructor(code: string, message: string, sqlState?: string) {
    super(code, message);
    this.sqlState = sqlState;
  }
}

/** Returns the five-character SQLSTATE if the server reported the error. */
export const getSqlState = (error: unknown): string | undefined =>
  error instanceof PostgresError ? error.sqlState : undefined;

/** Returns true if the same operation may succeed later, with no change to the URL or the server's configuration. */
export const isTransientDatabaseError = (error: unknown): boolean => getErrorCode(error) === 'database_unreachable';

export function translatePostgresError(error: unknown, target: PostgresTarget): RoundhouseError {
  const { label, user, parameterSeparator } = target;
  if (error instanceof RoundhouseError) return error;
  const code = getErrorCode(error) ?? '';
  const sqlState = error instanceof Error && 'severity' in error ? code : undefined;
  // The AggregateError for a host with several addresses has a code and an empty message.
  const detail = getErrorMessage(error).replace(/\.$/, '') || code;
  const createError = (errorCode: string, description: string): RoundhouseError =>
    new PostgresError(errorCode, `The team database at ${label} ${description}`, sqlState);

  if (sqlState === '28P01' || DRIVER_AUTHENTICATION_MESSAGE.test(detail)) {
    return createError('database_authentication_failed', `rejected the role "${user}" or its password. Check the URL.`);
  }
  if (sqlState === '28000') return createError('database_authentication_failed', `rejected the login: ${detail}.`);
  if (CLIENT_CERTIFICATE_ALERT_CODE.test(code)) {
    return createError('database_tls_failed', `rejected the client certificate (${code}). Check sslcert in the URL.`);
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const remediation = 'Use the name in its certificate, or set sslmode=verify-ca and sslrootcert in the URL.';
    return createError('database_tls_failed', `has a certificate for another host name. ${remediation}`);
  }
  if (sqlState === '3D000') return createError('database_missing', 'does not exist. Create it, or correct the URL.');
  if (sqlState === '42501') {
    const remediation = 'Make it a member of the role that owns the database.';
    return createError(
      'database_privilege_missing',
      `denied the role "${user}" a privilege: ${detail}. ${remediation}`,
    );
  }
  if (!sqlState && DRIVER_NO_TLS_MESSAGE.test(detail)) {
    const remediation = `If you trust the network, append "${parameterSeparator}sslmode=disable" to the URL to connect unencrypted.`;
    return createError('database_tls_failed', `does not support TLS. ${remediation}`);
  }
  if (!sqlState && (TLS_ERROR_CODE.test(code) || DRIVER_TLS_MESSAGE.test(detail))) {
    const remediation = `To trust a private certificate authority, append "${parameterSeparator}sslrootcert=/path/ca.pem" to the URL. If you trust the network, "${parameterSeparator}sslmode=no-verify" skips verification.`;
    return createError('database_tls_failed', `failed the TLS handshake: ${detail}. ${remediation}`);
  }
  const isUnreachable = sqlState ? UNAVAILABLE_SQL_STATE.test(sqlState) : !(error instanceof TypeError);
  return isUnreachable
    ? createError('database_unreachable', `is unreachable: ${detail}.`)
    : createError('database_query_failed', `rejected a statement: ${detail}.`);
}
