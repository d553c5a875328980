import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { combineCalls, createCliFixture } from '../cli-fixture.ts';
import { createFindCall, startOAuthTracker } from './fixture.ts';

async function createOAuthFixture(script = [], oauth = undefined) {
  const tracker = await startOAuthTracker();
  const cli = await createCliFixture(script, { settings: { mcpServers: { tracker: { url: tracker.url, oauth } } } });
  return {
    ...cli,
    ...tracker,
    /** `visitPage` plays the browser. */
    async signIn(visitPage = fetch) {
      const { output, exited } = cli.startCommand(['mcp', 'login', 'tracker']);
      await expect.poll(() => output.stderr, { timeout: 20_000 }).toMatch(/^http.*\n/m);
      const pageUrl = new URL(/^http.*/m.exec(output.stderr)[0]);
      await visitPage(pageUrl);
      return { ...(await exited), pageUrl };
    },
    getStatus: async () => (await cli.runJson(['mcp', 'list'])).json.servers[0].status,
    listCredentialFiles: () => globSync(path.join(cli.dataDirectory, 'mcp-credentials/*/credentials.json')),
  };
}

test('after mcp login, calls carry a token that reaches no model, command, log or conversation file', async () => {
  const fixture = await createOAuthFixture(({ step, toolNames }) => {
    if (step > 0 || !toolNames.includes('mcp__tracker__find_ticket')) return 'Done.';
    const [file] = fixture.listCredentialFiles();
    return combineCalls(
      createFindCall('whoami'),
      createToolCallResponse('Grep', { pattern: 'accessToken', path: fixture.dataDirectory }),
      createToolCallResponse('Bash', { command: 'env' }),
      createToolCallResponse('Read', { file_path: file }),
    );
  });
  const { runCommand, provider, requests, dataDirectory } = fixture;
  expect((await runCommand(['-t', 'Go'])).stderr).toContain('Sign in with "roundhouse mcp login tracker"');
  expect(provider.clientsStore.clients.size).toBe(0);

  const login = await fixture.signIn();
  expect(login).toMatchObject({ code: 0, stdout: expect.stringContaining('connected, 2 tools') });
  expect(login.pageUrl.searchParams.get('code_challenge_method')).toBe('S256');
  const [credentialFile] = fixture.listCredentialFiles();
  if (process.platform !== 'win32') expect(statSync(credentialFile).mode & 0o777).toBe(0o600);

  const run = await runCommand(['-t', 'Go', '--yes', '--verbose']);
  expect(fixture.getToolResults()[0].text).toBe('token [redacted]');
  expect(fixture.getToolResults()[3].text).toContain('cannot be read');
  const storedTexts = globSync(path.join(dataDirectory, '**/*'))
    .filter((file) => file !== credentialFile && statSync(file).isFile())
    .map((file) => readFileSync(file, 'latin1'));
  const visibleText = JSON.stringify([login, run, requests.map(({ json }) => json), storedTexts]);
  expect(provider.issuedTokens.map((token) => visibleText.includes(token))).toEqual([false, false]);

  await runCommand(['mcp', 'logout', 'tracker']);
  expect([fixture.listCredentialFiles(), await fixture.getStatus()]).toEqual([[], 'needs_sign_in']);
});

test('three processes refresh an expired token once, and a revoked refresh token needs a new sign-in', async () => {
  const { signIn, provider, getStatus } = await createOAuthFixture();
  await signIn();
  provider.tokens.clear();
  expect(await Promise.all([getStatus(), getStatus(), getStatus()])).toEqual(['connected', 'connected', 'connected']);
  expect(provider.issuedTokens).toHaveLength(4);
  provider.tokens.clear();
  provider.refreshTokens.clear();
  expect(await getStatus()).toBe('needs_sign_in');
});

test('after insufficient_scope, the next sign-in requests the new scope too', async () => {
  const { signIn, requiredScopes, getStatus } = await createOAuthFixture();
  await signIn();
  requiredScopes[0] = 'write';
  expect(await getStatus()).toBe('needs_sign_in');
  const { code, pageUrl } = await signIn();
  expect([code, pageUrl.searchParams.get('scope')]).toEqual([0, 'read write']);
});

test('ignores a redirect with another state, and reports a denial by the authorization server', async () => {
  const { signIn, listCredentialFiles } = await createOAuthFixture();
  const { code, stderr } = await signIn(async ({ searchParams }) => {
    const redirectUrl = searchParams.get('redirect_uri');
    expect((await fetch(`${redirectUrl}?code=abc&state=other`)).status).toBe(400);
    await fetch(`${redirectUrl}?error=access_denied&state=${searchParams.get('state')}`);
  });
  expect([code, listCredentialFiles()]).toEqual([1, []]);
  expect(stderr).toContain('access_denied');
});

test('uses oauth.clientId and oauth.scopes instead of registering a client', async () => {
  const { signIn, provider } = await createOAuthFixture([], { clientId: 'fixed', scopes: 'read admin' });
  const { code, pageUrl } = await signIn(async (url) => {
    expect(provider.clientsStore.clients.size).toBe(0);
    await provider.clientsStore.registerClient({
      client_id: 'fixed',
      redirect_uris: [url.searchParams.get('redirect_uri')],
    });
    await fetch(url);
  });
  expect([code, pageUrl.searchParams.get('scope')]).toEqual([0, 'read admin']);
});
