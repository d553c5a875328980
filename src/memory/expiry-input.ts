// Converts between an expiry time and the text that a user types for it.

import { createInvalidArgumentsError, MAX_TTL_SECONDS } from './entry.ts';

const UNIT_SECONDS: Record<string, number> = { m: 60, h: 3600, d: 86_400, w: 7 * 86_400 };
const DURATION = /^(\d+(?:\.\d+)?) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)$/i;
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d))?$/;

/** Returns `YYYY-MM-DD HH:MM` in the local time zone. */
export function formatLocalTime(timestampMs: number): string {
  const offsetMs = new Date(timestampMs).getTimezoneOffset() * 60_000;
  return new Date(timestampMs - offsetMs).toISOString().slice(0, 16).replace('T', ' ');
}

/** Parses a duration such as `12h`, or a local time as `formatLocalTime` prints it. Returns null for empty `text`. */
export function parseExpiryTime(text: string): number | null {
  if (text === '') return null;
  const now = Date.now();
  const [, amount, unit = ''] = DURATION.exec(text) ?? [];
  const [, date, time = '00:00'] = LOCAL_TIME.exec(text) ?? [];
  const expiresAt = amount
    ? now + Math.ceil(Number(amount) * (UNIT_SECONDS[unit.charAt(0).toLowerCase()] as number) * 1000)
    : Date.parse(date ? `${date}T${time}` : '');
  // `Date.parse` turns February 30 into a day in March.
  if (Number.isNaN(expiresAt) || (date && !formatLocalTime(expiresAt).startsWith(date))) {
    throw createInvalidArgumentsError('Give a duration such as 30m, 12h, 7d or 2w, or a time as YYYY-MM-DD HH:MM.');
  }
  if (expiresAt <= now || expiresAt > now + MAX_TTL_SECONDS * 1000) {
    throw createInvalidArgumentsError('The expiry must be in the future, by at most 100 years.');
  }
  return expiresAt;
}
