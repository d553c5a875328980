// Loads a CommonJS bundle through a V8 code cache that is saved after a run. Node's own compile cache is saved before
// the module runs, so it lacks every lazily compiled function, and a short task takes 40% longer with it.

import { existsSync, readFileSync, statSync } from 'node:fs';
import { createRequire, enableCompileCache } from 'node:module';
import path from 'node:path';
import { Script } from 'node:vm';
import { readDirectoryEntries, writePrivateFile } from '../util/files.ts';
import { getDataDirectory, getDataPath } from '../util/paths.ts';
import { onBeforeV8FlagChange } from '../util/v8-flags.ts';

/** Saving takes about 20 ms, which a run of this length does not notice. */
const MIN_REFRESH_UPTIME_SECONDS = 1;
/** A server may never exit normally, so a missing cache is also saved once the process has started. */
const FIRST_SAVE_DELAY_MS = 200;
const MIN_REFRESH_GROWTH = 1.02;

interface CachedBundle<Exports> {
  exports: Exports;
  /** Adds the functions that have run so far to the cache. Never throws. */
  saveCache(): void;
}

/** `file` must be ASCII. */
export function loadCachedBundle<Exports>(file: string): CachedBundle<Exports> {
  // The cache is executable code, so its default location is one that the agent's tools and commands cannot write.
  const directory = process.env.NODE_COMPILE_CACHE || getDataPath('cache');
  const cacheFile = path.join(directory, `code-cache-${process.versions.modules}.bin`);
  // The libraries that the bundle loads on demand use Node's cache.
  if (existsSync(directory)) enableCompileCache(path.join(directory, 'code-cache-libraries'));
  // V8 checks its own version and flags, but only the length of the source.
  const { ino, size, ctimeMs } = statSync(file);
  const header = Buffer.from(`${process.arch} ${ino} ${size} ${ctimeMs}\n`);
  const cachedData = readCache(cacheFile, header);

  const source = `(function(module,exports,require,__filename){${readFileSync(file, 'latin1')}\n})`;
  const script = new Script(source, { filename: file, cachedData });
  const cachedByteCount = script.cachedDataRejected ? 0 : (cachedData?.length ?? 0);
  let hasChangedFlags = false;
  const module = { exports: {} as Exports };
  script.runInThisContext()(module, module.exports, createRequire(file), file);

  function saveCache(): void {
    if (cachedByteCount > 0 && process.uptime() < MIN_REFRESH_UPTIME_SECONDS) return;
    if (hasChangedFlags) return;
    if (!existsSync(directory) && !hasStoredData()) return;
    const data = script.createCachedData();
    if (data.length > cachedByteCount * MIN_REFRESH_GROWTH) writeCache(cacheFile, Buffer.concat([header, data]));
  }
  onBeforeV8FlagChange(() => {
    saveCache();
    hasChangedFlags = true;
  });
  if (cachedByteCount === 0) setTimeout(saveCache, FIRST_SAVE_DELAY_MS).unref();
  return { exports: module.exports, saveCache };
}

/** A command that stores nothing, on a machine that has stored nothing, leaves no file. */
const hasStoredData = (): boolean => readDirectoryEntries(getDataDirectory()).length > 0;

function readCache(cacheFile: string, header: Buffer): Buffer | undefined {
  try {
    const content = readFileSync(cacheFile);
    return header.equals(content.subarray(0, header.length)) ? content.subarray(header.length) : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(cacheFile: string, content: Buffer): void {
  try {
    // V8 verifies no checksum, so the file must be complete on disk before it has its name.
    writePrivateFile(cacheFile, content, { flush: true });
  } catch {
    // A read-only or full disk only makes the next start slower.
  }
}
