import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { DemoInMemoryAuthProvider } from '@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js';
import { InvalidGrantError, InvalidTokenError } from '@modelcontextprotocol/sdk/server/auth/errors.js';
import { requireBearerAuth } from '@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js';
import { mcpAuthRouter } from '@modelcontextprotocol/sdk/server/auth/router.js';
import { createMcpExpressApp } from '@modelcontextprotocol/sdk/server/express.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { onTestFinished } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTrackerServer } from './tracker-server.ts';

export const SERVER_SCRIPT = process.env.ROUNDHOUSE_TEST_TRACKER_SERVER;
export const formatVariable = (name) => `\${${name}}`;
export const createTrackerEntry = (env) => ({ command: process.execPath, args: [SERVER_SCRIPT], env });
export const createMcpConfig = (mcpServers) => ({ '.mcp.json': JSON.stringify({ mcpServers }, null, 2) });
export const createFindCall = (text = 'bug') => createToolCallResponse('mcp__tracker__find_ticket', { text });

export async function listenOnLoopback(http, registerCleanup = onTestFinished) {
  await once(http.listen(0, '127.0.0.1'), 'listening');
  registerCleanup(() => http.close().closeAllConnections());
  return `http://127.0.0.1:${http.address().port}`;
}

/** The SDK's example provider, with refresh tokens that are valid once. */
class RotatingAuthProvider extends DemoInMemoryAuthProvider {
  refreshTokens = new Map();
  issuedTokens = [];

  async exchangeAuthorizationCode(...args) {
    return this.#addRefreshToken(await super.exchangeAuthorizationCode(...args));
  }

  async exchangeRefreshToken(_client, refreshToken) {
    const grant = this.refreshTokens.get(refreshToken);
    if (!this.refreshTokens.delete(refreshToken)) throw new InvalidGrantError('Unknown refresh token');
    const token = randomUUID();
    this.tokens.set(token, { ...grant, token });
    return this.#addRefreshToken({ access_token: token, token_type: 'bearer' });
  }

  verifyAccessToken(token) {
    return super.verifyAccessToken(token).catch(() => Promise.reject(new InvalidTokenError('Unknown token')));
  }

  #addRefreshToken(tokens) {
    const refreshToken = randomUUID();
    this.refreshTokens.set(refreshToken, this.tokens.get(tokens.access_token));
    this.issuedTokens.push(tokens.access_token, refreshToken);
    return { ...tokens, refresh_token: refreshToken };
  }
}

/** Serves the tracker behind the SDK's authorization server, which approves every request. `requiredScopes` can be changed. */
export async function startOAuthTracker(registerCleanup) {
  const app = createMcpExpressApp();
  const origin = await listenOnLoopback(createServer(app), registerCleanup);
  const url = `${origin}/mcp`;
  const provider = new RotatingAuthProvider((resource) => resource?.href === url);
  const requiredScopes = ['read'];
  const resourceMetadataUrl = `${origin}/.well-known/oauth-protected-resource/mcp`;
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl: new URL(url) }));
  app.all(
    '/mcp',
    requireBearerAuth({ verifier: provider, requiredScopes, resourceMetadataUrl }),
    async (request, response) => {
      if (request.method !== 'POST') return response.sendStatus(405);
      const transport = new StreamableHTTPServerTransport({});
      await createTrackerServer().connect(transport);
      await transport.handleRequest(request, response, request.body);
    },
  );
  return { url, provider, requiredScopes };
}
