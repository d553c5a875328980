import { timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { ApiError } from './core/api-error.ts';

// Any port is accepted, because a remote editor window forwards the proxy's port under another number.
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/** Throws HTTP 403 for a non-loopback Host or a browser's request, and HTTP 401 unless the request has `token`. */
export function authenticateRequest(headers: IncomingHttpHeaders, token: Buffer): void {
  if (!LOOPBACK_HOST.test(headers.host ?? '')) {
    throw new ApiError(403, 'The Host header must be 127.0.0.1 or localhost.');
  }
  if (headers.origin !== undefined) throw new ApiError(403, 'Requests from web pages (with an Origin) are rejected.');
  const bearerToken = headers.authorization?.replace(/^bearer +/i, '');
  if (matchesToken(headers['x-api-key'], token) || matchesToken(bearerToken, token)) return;
  throw new ApiError(401, "Send the Roundhouse proxy's token as x-api-key or as a Bearer token.");
}

function matchesToken(candidate: string | string[] | undefined, token: Buffer): boolean {
  if (typeof candidate !== 'string') return false;
  const bytes = Buffer.from(candidate);
  return bytes.length === token.length && timingSafeEqual(bytes, token);
}
