// Validates the rows of a team's log, which are untrusted input.

import * as z from 'zod/mini';
import { isTeamNamespace } from '../../config/team-namespace.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../../util/validation.ts';
import { MAX_SOURCE_COUNT, type MemoryEntry, validateEntry } from '../entry.ts';
import { MAX_TIMESTAMP_MS, sourceSchema } from '../import-file.ts';
import { hashAddress, isInsideCheckout, type TeamPayloadJson } from '../outbox.ts';
import type { LoggedChange } from './team-log.ts';

const timestampSchema = z.int().check(z.minimum(-MAX_TIMESTAMP_MS), z.maximum(MAX_TIMESTAMP_MS));

const payloadSchema: z.ZodMiniType<TeamPayloadJson> = z.object({
  namespace: z.string(),
  key: z.string(),
  value: z.string(),
  storedAt: timestampSchema,
  expiresAt: z.nullable(timestampSchema),
  pinned: z.boolean(),
  sources: z.array(sourceSchema).check(z.maxLength(MAX_SOURCE_COUNT)),
});

/** Returns the entry of a `put`. Throws if `payload` is malformed, over a limit, or outside the team namespaces. */
export function parsePayload({ changeId, addressHash, author }: LoggedChange, payload: string): MemoryEntry {
  const parsed = payloadSchema.safeParse(JSON.parse(payload), ZOD_PARSE_OPTIONS);
  if (!parsed.success) throw new Error(formatZodIssues(parsed.error));
  const { pinned, ...fields } = parsed.data;
  const entry = { ...fields, isPinned: pinned, author, changeId };
  validateEntry(entry);
  if (!isTeamNamespace(entry.namespace)) throw new Error('The namespace does not start with "team/".');
  if (hashAddress(entry) !== addressHash) throw new Error('The namespace and key do not match address_hash.');
  if (!entry.sources.every(isInsideCheckout)) throw new Error('A source is outside the project.');
  return entry;
}
