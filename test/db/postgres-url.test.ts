import { expect, test } from 'vitest';
import { parsePostgresUrl } from '../../src/db/postgres-url.ts';

test('decodes each component, and labels the target without credentials', () => {
  expect(parsePostgresUrl('postgresql://a%40b:p%2F%23@ss@[::1]:6543/my%20team?channel_binding=require')).toEqual({
    host: '::1',
    port: 6543,
    database: 'my team',
    user: 'a@b',
    password: 'p/#@ss',
    tls: false,
    label: '[::1]:6543/my team',
    parameterSeparator: '&',
  });
});

test.each([
  'postgres://u:a+b@/db?host=/run/pg',
  'postgres://u:a+b@:5432/db?host=/run/pg',
  'postgres://u:a+b@?host=/run/pg&dbname=db',
  'postgres:///db?host=/run/pg&user=u&password=a+b',
  'postgres://u:a+b@%2Frun%2Fpg/db',
])('parses %s as a Unix socket', (url) => {
  expect(parsePostgresUrl(url)).toMatchObject({ label: '/run/pg:5432/db', user: 'u', password: 'a+b', tls: false });
});

test.each([
  ['localhost/db', false],
  ['127.0.0.2/db', false],
  ['localhost/db?sslmode=require', true],
  ['127.example.com/db', true],
  ['localhost.example.com/db', true],
  ['localhost/db?host=10.0.0.5', true],
  ['10.0.0.5/db?sslmode=allow', true],
  ['10.0.0.5/db?sslrootcert=system', true],
  ['10.0.0.5/db?sslmode=disable', false],
  ['10.0.0.5/db?sslmode=require&sslmode=disable', false],
])('postgres://%s requires a verified certificate: %s', (rest, isVerified) => {
  expect(parsePostgresUrl(`postgres://${rest}`).tls).toEqual(
    isVerified && expect.objectContaining({ rejectUnauthorized: true }),
  );
});

test.each([
  ['mysql://u:hunter2@host/db', 'Expected postgres://'],
  ['host=db password=hunter2', 'Expected postgres://'],
  ['postgres://u:12/hunter2@host', 'percent-encoded'],
  ['postgres://u:12#hunter2@host/db', 'percent-encoded'],
  ['postgres://u:hunter2%zz@host/db', 'percent-encoded'],
  ['postgres://u:12?hunter2@host/db', 'query parameter other than'],
  ['postgres://u:hunter2@host:0/db', 'port'],
  ['postgres://u:hunter2@one,two/db', 'one host'],
  ['postgres:///db', '"?host=/var/run/postgresql"'],
  ['postgres://u:hunter2@/db?port=5433', '"&host=/var/run/postgresql"'],
  ['postgres://u:a@/hunter2@host/db', 'percent-encoded'],
  ['postgres://host/db&password=hunter2', 'separated by "&"'],
  ['postgres://host/db?user=u?password=hunter2', 'separated by "&"'],
  ['postgres://u:hunter2@host/db?sslmode=on', 'sslmode must be'],
  ['postgres://u:hunter2@host/db?sslmode=verify-ca', 'requires sslrootcert'],
  ['postgres://u:hunter2@host/db?sslrootcert=ca.pem', 'absolute path'],
  ['postgres://u:hunter2@host/db?sslrootcert=/absent.pem', 'ENOENT'],
])('rejects %s with "%s", and without the password', (url, cause) => {
  expect(() => parsePostgresUrl(url)).toThrow(cause);
  expect(() => parsePostgresUrl(url)).toThrow(
    expect.objectContaining({ code: 'database_url_invalid', message: expect.not.stringContaining('hunter2') }),
  );
});
