// Stores the OAuth tokens and `${input:…}` values of MCP servers, in private files of the data directory.
import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import path from 'node:path';
import * as z from 'zod/mini';
import { createNewerFormatError } from '../../util/errors.ts';
import { rmSync } from '../../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../../util/files.ts';
import { getDataPath } from '../../util/paths.ts';

const FORMAT_VERSION = 1;

const oauthSessionSchema = z.object({
  /** The expanded URL of the MCP server. The tokens are sent to no other. */
  serverUrl: z.string(),
  accessToken: z.string(),
  refreshToken: z.optional(z.string()),
  /** The granted scopes, and those that the server has demanded since. */
  scope: z.optional(z.string()),
  /** What a refresh needs: the client's registration and the authorization server's metadata. */
  refreshParameters: z.record(z.string(), z.unknown()),
});
const credentialsSchema = z.object({
  oauth: z.optional(oauthSessionSchema),
  inputs: z.optional(z.record(z.string(), z.string())),
});

export type OAuthSession = z.output<typeof oauthSessionSchema>;
type ServerCredentials = z.output<typeof credentialsSchema>;

export const getCredentialDirectory = (): string => getDataPath('mcp-credentials');

/** The credentials of one entry. A changed entry, or the same entry in another file, has none of them. */
export class CredentialStore {
  readonly file: string;

  constructor({ file, name, entry }: { file: string; name: string; entry: object }) {
    const key = hash('sha256', JSON.stringify([file, name, entry]));
    // `isSecretFile` matches this file name.
    this.file = path.join(getCredentialDirectory(), key, 'credentials.json');
  }

  get hasCredentials(): boolean {
    return existsSync(this.file);
  }

  /** A corrupt file counts as empty, because a parser's message could quote a token. */
  readCredentials(): ServerCredentials {
    let content: { version?: number };
    try {
      content = JSON.parse(readTextIfExists(this.file) ?? '{}') ?? {};
    } catch (error) {
      if (error instanceof SyntaxError) return {};
      throw error;
    }
    if ((content.version ?? 0) > FORMAT_VERSION) throw createNewerFormatError(this.file);
    return credentialsSchema.safeParse(content).data ?? {};
  }

  updateCredentials(changes: ServerCredentials): void {
    const credentials = { ...this.readCredentials(), ...changes };
    if (!credentials.oauth && !credentials.inputs) this.deleteCredentials();
    else writePrivateFile(this.file, JSON.stringify({ version: FORMAT_VERSION, ...credentials }), { flush: true });
  }

  deleteCredentials(): void {
    rmSync(this.file, { force: true });
  }
}
