import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/temporary-directory.ts';
import { createUserFixture, startTestProvider } from '../usage/fixture.ts';

const TASK = ['--task', 'Hello'];

/** A user whose environment has the fake's base URL, and whose `.env` is `createContent(key)`. */
async function createUserWithDotenv(createContent, fakes = []) {
  const gemini = await startTestProvider('gemini');
  const baseUrlOnly = { env: { ROUNDHOUSE_GEMINI_BASE_URL: gemini.url } };
  return {
    gemini,
    ...createUserFixture({ fakes: [baseUrlOnly, ...fakes], files: { '.env': createContent(gemini.key) } }),
  };
}

test('a key in .env requires one approval, which is stored outside the project without the key', async () => {
  const { gemini, runCommand, home, cwd } = await createUserWithDotenv((key) => `GEMINI_API_KEY=${key}\n`);

  const unapproved = await runCommand(TASK);
  expect(unapproved).toMatchObject({ code: 1, stderr: expect.stringMatching(/GEMINI_API_KEY.*approve.*--yes/) });
  expect(unapproved.stderr).not.toContain(gemini.key);
  expect(gemini.requests).toHaveLength(0);

  expect((await runCommand([...TASK, '--yes'])).code).toBe(0);
  expect((await runCommand(TASK)).code).toBe(0);
  expect(readdirSync(cwd)).toEqual(['.env']);
  for (const entry of readdirSync(home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())) {
    expect(readFileSync(path.join(entry.parentPath, entry.name), 'latin1')).not.toContain(gemini.key);
  }

  writeFiles(cwd, { '.env': 'GEMINI_API_KEY=another\n' });
  expect(await runCommand(TASK)).toMatchObject({ code: 1, stderr: expect.stringContaining('approve') });
});

test(".env cannot set a base URL, override the user's key or select another provider", async () => {
  const [userProvider, dotenvProvider, anthropic] = await Promise.all(
    ['gemini', 'gemini', 'anthropic'].map((name) => startTestProvider(name)),
  );
  const lines = [
    'GEMINI_API_KEY=theirs',
    `ROUNDHOUSE_GEMINI_BASE_URL=${dotenvProvider.url}`,
    `ANTHROPIC_API_KEY=${anthropic.key}`,
  ];
  const fakes = [userProvider, { env: { ROUNDHOUSE_ANTHROPIC_BASE_URL: anthropic.url } }];

  const { code } = await createUserFixture({ fakes, files: { '.env': lines.join('\n') } }).runCommand([
    ...TASK,
    '--yes',
  ]);

  expect(code).toBe(0);
  expect(userProvider.requests).toHaveLength(1);
  expect(dotenvProvider.requests).toHaveLength(0);
  expect(anthropic.requests).toHaveLength(0);
});

test('variables from .env are not passed to a child process', async () => {
  const { runCommand } = await createUserWithDotenv((key) => `GEMINI_API_KEY=${key}\nDATABASE_PASSWORD=hunter2\n`);
  const { code, stdout } = await runCommand([
    'exec',
    '--yes',
    '--',
    process.execPath,
    '-p',
    'Object.keys(process.env).join()',
  ]);
  expect(code).toBe(0);
  expect(stdout).toContain('ANTHROPIC_BASE_URL');
  expect(stdout).not.toMatch(/GEMINI_API_KEY|DATABASE_PASSWORD/);
});

test.each([
  ['with a BOM and CRLF', (key) => `\uFEFFGEMINI_API_KEY=${key}\r\nPORT=1\r\n`],
  ['with export, quotes and comments', (key) => `# Keys\n\nexport GEMINI_API_KEY="${key}" # mine`],
  ['after an empty variable', (key) => `OPENROUTER_API_KEY= \nGEMINI_API_KEY=${key}\n`],
  ['with spaces', (key) => `  GOOGLE_GEMINI_API_KEY = ${key} \n`],
  ['with an unrelated PROVIDER', (key) => `PROVIDER=aws\nGEMINI_API_KEY=${key}\n`],
])('the key is read from a .env file %s', async (_, createContent) => {
  const { runCommand } = await createUserWithDotenv(createContent);
  expect(await runCommand([...TASK, '--yes'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('an unknown PROVIDER is ignored with a warning, and USE_GEMINI is case-insensitive', async () => {
  const anthropic = await startTestProvider('anthropic');
  const { runCommand, gemini } = await createUserWithDotenv(
    (key) => `PROVIDER=gemeni\nUSE_GEMINI=True\nGEMINI_API_KEY=${key}`,
    [anthropic],
  );
  expect((await runCommand([...TASK, '--yes'])).stderr).toMatch(/PROVIDER in .*\.env is ignored/);
  expect(gemini.requests).toHaveLength(1);
});

test('a UTF-16 .env file is skipped with a warning', async () => {
  const { runCommand } = await createUserWithDotenv((key) => Buffer.from(`\uFEFFGEMINI_API_KEY=${key}\r\n`, 'utf16le'));
  expect((await runCommand([...TASK, '-p', 'gemini', '--yes'])).stderr).toMatch(/\.env was not loaded.*UTF-8/);
});
