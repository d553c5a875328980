import path from 'node:path';
import { build } from 'esbuild';
import { buildAll } from '../../esbuild.mjs';
import { createWarmCodeCache } from './code-cache.ts';
import { createTempDirectory, removeTempDirectories } from './temporary-directory.ts';

/** Bundles the MCP server that tests spawn, which then starts in a third of the time. Returns the bundle's path. */
async function buildTrackerServer() {
  const outfile = path.join(createTempDirectory(), 'tracker-server.mjs');
  const entryPoints = [path.join(import.meta.dirname, '../agent/mcp/tracker-server.ts')];
  await build({ entryPoints, outfile, bundle: true, platform: 'node', format: 'esm' });
  return outfile;
}

/** Every worker and child process inherits the variables that this sets. */
export async function setup() {
  // The Wine runner has built the project with the native esbuild, and the warm-up task needs a shell that Wine lacks.
  const isWine = Boolean(process.env.ROUNDHOUSE_TEST_WINE_LOG);
  if (!isWine) await buildAll();
  process.env.ROUNDHOUSE_TEST_TRACKER_SERVER = await buildTrackerServer();
  // Otherwise each test's new data directory has a cold code cache.
  process.env.NODE_COMPILE_CACHE = isWine ? createTempDirectory() : await createWarmCodeCache();
  return removeTempDirectories;
}
