// A server that authenticates roles by client certificate, and whose own certificate names another host.
import { execFileSync } from 'node:child_process';
import { afterAll, expect, test } from 'vitest';
import { PostgresDatabase } from '../../src/db/postgres.ts';
import { startPostgres } from '../support/postgres.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const directory = createTempDirectory({
  'hba.conf': 'host all postgres 127.0.0.1/32 scram-sha-256\nhostssl all all 127.0.0.1/32 cert\n',
});

/** Writes `NAME.pem` and `NAME.key`. Without `issuer`, the certificate is self-signed. */
function createCertificate(name, commonName, issuer) {
  const keyArgs = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
  const issuerArgs = issuer ? ['-CA', `${issuer}.pem`, '-CAkey', `${issuer}.key`] : [];
  const args = ['req', '-x509', ...keyArgs, ...issuerArgs, '-subj', `/CN=${commonName}`, '-out', `${name}.pem`];
  execFileSync('openssl', args, { cwd: directory, stdio: 'pipe' });
}
createCertificate('ca', 'Team CA');
createCertificate('server', 'db.internal', 'ca');
createCertificate('alice', 'alice', 'ca');
createCertificate('untrusted', 'alice');

const server = await startPostgres({
  settings: {
    ssl: 'on',
    ssl_cert_file: `${directory}/server.pem`,
    ssl_key_file: `${directory}/server.key`,
    ssl_ca_file: `${directory}/ca.pem`,
    hba_file: `${directory}/hba.conf`,
  },
});
afterAll(() => server.close());

/** The file names in `query` are relative to `directory`. */
async function readLoginRole(query) {
  const absoluteQuery = query.replaceAll(/\w+\.(pem|key)/g, `${directory}/$&`);
  const database = new PostgresDatabase(`postgres://alice@127.0.0.1:${server.port}/postgres?${absoluteQuery}`);
  try {
    return (await database.query('SELECT session_user AS role')).rows[0].role;
  } finally {
    await database.close();
  }
}

const VERIFY_CA = 'sslmode=verify-ca&sslrootcert=ca.pem';
const CLIENT_CERTIFICATE = 'sslcert=alice.pem&sslkey=alice.key';

test('verify-ca with a client certificate logs in without a password', async () => {
  expect(await readLoginRole(`${VERIFY_CA}&${CLIENT_CERTIFICATE}`)).toBe('alice');
});

test.each([
  [`sslrootcert=ca.pem&${CLIENT_CERTIFICATE}`, 'has a certificate for another host name'],
  [`sslmode=verify-ca&sslrootcert=untrusted.pem&${CLIENT_CERTIFICATE}`, 'failed the TLS handshake'],
  [CLIENT_CERTIFICATE, 'failed the TLS handshake'],
  [VERIFY_CA, 'requires a valid client certificate'],
  [`${VERIFY_CA}&sslcert=untrusted.pem&sslkey=untrusted.key`, 'rejected the client certificate'],
  [`${VERIFY_CA}&sslcert=alice.pem&sslkey=untrusted.key`, 'sslcert and sslkey must be'],
  [`${VERIFY_CA}&sslcert=alice.pem`, 'sslcert and sslkey must be'],
])('?%s fails with "%s"', async (query, message) => {
  await expect(readLoginRole(query)).rejects.toThrow(message);
});
