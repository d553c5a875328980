import { chmodSync } from 'node:fs';
import path from 'node:path';
import { quoteForShell } from '../../src/util/text.ts';
import { createTempDirectory } from './temporary-directory.ts';

/** Returns a script with the name of `executablePath`, which runs it with no network access except to the proxy. */
export function createIsolatedExecutable(executablePath) {
  const name = path.basename(executablePath);
  const command = [process.execPath, path.join(import.meta.dirname, 'loopback-only.mjs'), executablePath];
  const directory = createTempDirectory({ [name]: `#!/bin/sh\nexec ${command.map(quoteForShell).join(' ')} "$@"\n` });
  chmodSync(path.join(directory, name), 0o755);
  return path.join(directory, name);
}
