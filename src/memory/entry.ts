// The memory entry model: its types, size limits and validation.

import { isDeepStrictEqual } from 'node:util';
import { RoundhouseError } from '../util/errors.ts';

export const DEFAULT_NAMESPACE = 'default';
/** The only namespace that all projects share. */
export const GLOBAL_NAMESPACE = 'global';
/** The `author` of entries written in the editor or on the command line. */
export const USER_AUTHOR = 'user';

export const MAX_ENTRY_BYTES = { namespace: 256, key: 1024, value: 4 * 1024 * 1024 } as const;
export const MAX_SOURCE_COUNT = 32;
export const MAX_TTL_SECONDS = 100 * 365 * 86_400;

/** The primary key of an entry. */
export interface EntryAddress {
  namespace: string;
  key: string;
}

/** Identifies consecutive lines by their content, without storing it. */
export interface LinesFingerprint {
  lineCount: number;
  /** The sum of the lines' CRC-32 values. It can be updated in constant time as a window slides over a file. */
  checksum: number;
  hash: string;
}

/** A file, or a range of its lines, as it was when an entry cited it. Stored and exported as it is. */
export interface EntrySource extends LinesFingerprint {
  /** Relative to the checkout, with forward slashes. */
  path: string;
  /** The root of the citing project. Only in the global namespace, which other projects read. */
  projectRoot?: string;
  /** 1-based. Absent if the whole file is cited. */
  firstLine?: number;
  /** How often the cited lines occurred in the file. Absent if they occurred once. */
  occurrenceCount?: number;
  /** For repeated lines: the cited lines with enough preceding or following lines to be unique. */
  contexts?: (LinesFingerprint & { precedingLineCount: number })[];
}

/** The result of comparing an entry's sources with the files. */
export interface SourceStatus {
  isStale: boolean;
  /** Each as `PATH` or `PATH:LINE[-LINE]`. Lines that moved have their current numbers. */
  sources: string[];
}

/** `storedAt` and `expiresAt` are Unix timestamps in milliseconds. */
export interface MemoryEntry extends EntryAddress {
  value: string;
  author: string;
  storedAt: number;
  expiresAt: number | null;
  isPinned: boolean;
  sources: EntrySource[];
  /** The id of this version in a team's log, if it was sent to or received from one. `author` is then the role. */
  changeId?: string;
}

/** An entry in a listing, whose `value` is only a prefix of the stored value. */
export interface MemoryEntryPreview extends MemoryEntry {
  /** The size of the complete value, in bytes. */
  size: number;
}

/** The operation that replaced a version. `undo` marks a version that an undo replaced. */
export type ChangeAction = 'overwrite' | 'delete' | 'undo';

/** A previous version of an entry, retained for undo. */
export interface MemoryChange extends MemoryEntry {
  id: number;
  action: ChangeAction;
  changedBy: string;
  changedAt: number;
}

/** A bulk change, such as an import, that is undone as a whole. */
export interface MemoryOperation {
  id: number;
  /** A noun phrase, such as "import of notes.json". */
  description: string;
  startedAt: number;
  entryCount: number;
}

export interface NamespaceSummary {
  name: string;
  entryCount: number;
}

export interface MemorySearchResult extends EntryAddress {
  value: string;
  score: number;
  /** Whether `value` is an excerpt of the stored value. */
  isTruncated: boolean;
  isPinned: boolean;
  teamAuthor?: string;
  sourceStatus?: SourceStatus;
}

export type ImportOutcome = 'added' | 'replaced' | 'unchanged' | 'expired' | 'superseded';

/** The entry count for each outcome. `global` counts the added and replaced entries of the global namespace. */
export type ImportSummary = Record<ImportOutcome | 'global', number> & { operationId: number };

/** `versionCount` counts history rows and expired entries. */
export interface PurgeSummary {
  entryCount: number;
  versionCount: number;
}

export interface TeamSyncState {
  status: 'connecting' | 'synced' | 'offline';
  /** Present if the status is `offline`. It never contains the database URL. */
  errorMessage?: string;
  role?: string;
  /** The number of local changes that the database has not confirmed. */
  pendingCount: number;
  /** The number of entries in team namespaces that are uploaded only with consent. */
  unsharedCount: number;
}

/** Returns undefined unless the entry was sent to or received from a team's database. */
export const getTeamAuthor = ({ changeId, author }: Pick<MemoryEntry, 'changeId' | 'author'>): string | undefined =>
  changeId === undefined ? undefined : author;

export const createInvalidArgumentsError = (message: string): RoundhouseError =>
  new RoundhouseError('invalid_arguments', message);

function validateText(field: keyof typeof MAX_ENTRY_BYTES, text: string): void {
  const byteCount = Buffer.byteLength(text);
  const maxBytes = MAX_ENTRY_BYTES[field];
  if (byteCount > maxBytes) {
    throw new RoundhouseError('too_large', `The ${field} is ${byteCount} bytes, and the limit is ${maxBytes}.`);
  }
  if (!text.isWellFormed()) throw createInvalidArgumentsError(`The ${field} contains a lone UTF-16 surrogate.`);
}

export function validateAddressPart(field: keyof EntryAddress, text: string): void {
  validateText(field, text);
  if (text.trim() === '') throw createInvalidArgumentsError(`The ${field} is empty.`);
  if (text.includes('\0')) throw createInvalidArgumentsError(`The ${field} contains a NUL character.`);
}

export function validateAddress({ namespace, key }: EntryAddress): void {
  validateAddressPart('namespace', namespace);
  validateAddressPart('key', key);
}

export function validateEntry(entry: MemoryEntry): void {
  validateAddress(entry);
  validateText('value', entry.value);
}

/** Returns null, for no expiry, if `ttlSeconds` is undefined. */
export function computeExpiryTime(now: number, ttlSeconds?: number): number | null {
  if (ttlSeconds === undefined) return null;
  if (ttlSeconds > 0 && ttlSeconds <= MAX_TTL_SECONDS) return now + Math.ceil(ttlSeconds * 1000);
  throw createInvalidArgumentsError(
    'The ttl must be a number of seconds greater than 0 and at most 100 years. Omit it for an entry that never expires.',
  );
}

/** Creates an unpinned entry without sources, with the current time. Without `ttlSeconds` it never expires. */
export function createMemoryEntry(
  { namespace, key }: EntryAddress,
  value: string,
  author: string,
  ttlSeconds?: number,
): MemoryEntry {
  const storedAt = Date.now();
  const expiresAt = computeExpiryTime(storedAt, ttlSeconds);
  return { namespace, key, value, author, storedAt, expiresAt, isPinned: false, sources: [] };
}

/** Compares everything but the address, the author and `storedAt`. */
export const hasSameContent = (a: MemoryEntry, b: MemoryEntry): boolean =>
  a.value === b.value &&
  a.expiresAt === b.expiresAt &&
  a.isPinned === b.isPinned &&
  isDeepStrictEqual(a.sources, b.sources);
