// Maps tool names and tool call ids between what clients accept and what providers accept.
import { hash } from 'node:crypto';

const CLIENT_CALL_ID = /^[\w-]+$/;
const WRAPPED_ID_PREFIX = 'toolu_wrapped_';

/** Returns the first `length` hexadecimal digits of the SHA-256 hash of `text`. */
export const getShortHash = (text: string, length: number): string => hash('sha256', text).slice(0, length);

export const isValidClientCallId = (id: string): boolean => CLIENT_CALL_ID.test(id);

/** Encodes a provider's call id in characters that Anthropic accepts. `toProviderCallId` is the inverse. */
export const toClientCallId = (id: string): string =>
  isValidClientCallId(id) ? id : WRAPPED_ID_PREFIX + Buffer.from(id).toString('base64url');

export const toProviderCallId = (id: string): string =>
  id.startsWith(WRAPPED_ID_PREFIX) ? Buffer.from(id.slice(WRAPPED_ID_PREFIX.length), 'base64url').toString() : id;

/** Gives each tool name that a provider rejects a deterministic alias, and maps aliases back. */
export class ToolNameMap {
  readonly #validName: RegExp;
  readonly #nameByAlias = new Map<string, string>();

  constructor(validName: RegExp) {
    this.#validName = validName;
  }

  toProviderName(name: string): string {
    if (this.#validName.test(name)) return name;
    const sanitized = name.replaceAll(/[^\w-]/g, '_').replace(/^(?=[\d-])/, '_');
    // The suffix is kept because it distinguishes the tools of one MCP server.
    const shortened = sanitized.length > 55 ? `${sanitized.slice(0, 20)}_${sanitized.slice(-34)}` : sanitized;
    const alias = `${shortened}_${getShortHash(name, 8)}`;
    this.#nameByAlias.set(alias, name);
    return alias;
  }

  toClientName(alias: string): string {
    return this.#nameByAlias.get(alias) ?? alias;
  }
}
