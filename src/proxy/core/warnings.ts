import { createBoundedCache } from '../../util/bounded-cache.ts';
import { log } from '../../util/logger.ts';

const MAX_REMEMBERED_WARNINGS = 500;
const runOnce = createBoundedCache<void>(MAX_REMEMBERED_WARNINGS);

/** Logs a translation warning once per process: every turn resends the history, and would repeat the warning. */
export function warnOnce(message: string): void {
  runOnce(message, () => log.warn(message));
}
