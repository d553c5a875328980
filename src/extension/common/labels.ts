// Text formatting for quick pick items and tree items.

/** In descending order of duration. */
const TIME_UNITS = [
  { unit: 'day', durationMs: 86_400_000 },
  { unit: 'hour', durationMs: 3_600_000 },
  { unit: 'minute', durationMs: 60_000 },
] as const;

let relativeTimeFormat: Intl.RelativeTimeFormat | undefined;

/** Escapes each `$(name)` in `text`, which a quick pick would render as an icon. */
export function escapeCodicons(text: string): string {
  return text.replaceAll(/\$\((?=[\w~-]+\))/g, '\\$&');
}

/** Formats a past timestamp in the narrow style, rounded down: "3h ago". */
export function formatAge(timestamp: number): string {
  const elapsedMs = Date.now() - timestamp;
  const match = TIME_UNITS.find(({ durationMs }) => elapsedMs >= durationMs);
  if (!match) return 'now';
  const unitCount = Math.floor(elapsedMs / match.durationMs);
  return new Intl.RelativeTimeFormat('en', { style: 'narrow' }).format(-unitCount, match.unit);
}

/** Formats a past or future timestamp, rounded to the nearest unit: "in 2 hours", "3 days ago". */
export function formatRelativeTime(timestamp: number): string {
  const offsetMs = timestamp - Date.now();
  const match = TIME_UNITS.find(({ durationMs }) => Math.abs(offsetMs) >= durationMs);
  if (!match) return offsetMs > 0 ? 'within a minute' : 'just now';
  relativeTimeFormat ??= new Intl.RelativeTimeFormat('en');
  return relativeTimeFormat.format(Math.round(offsetMs / match.durationMs), match.unit);
}
