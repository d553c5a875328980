// Runs `npm ci` if node_modules is missing or stale. It must work without dependencies, on any Node version.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const getModifiedTime = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (getModifiedTime('node_modules/.package-lock.json') < getModifiedTime('package-lock.json')) {
  const { status } = spawnSync('npm ci', { shell: true, stdio: ['ignore', 2, 2] });
  process.exit(status ?? 1);
}
