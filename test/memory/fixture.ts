import path from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { findProject } from '../../src/config/project.ts';
import { loadSettings } from '../../src/config/settings.ts';
import { createMemoryEntry } from '../../src/memory/entry.ts';
import { MemorySearcher } from '../../src/memory/search/searcher.ts';
import { MemoryService } from '../../src/memory/service.ts';
import { runCli } from '../support/cli.ts';
import { startMcp } from '../support/mcp-client.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

/** A project with an empty data directory, accessible in this process, through the CLI and through an MCP server. */
export function createMemoryFixture(cwd = createTempDirectory()) {
  const home = createTempDirectory();
  vi.stubEnv('ROUNDHOUSE_HOME', home);
  const env = { ROUNDHOUSE_HOME: home };
  const memory = new MemoryService(findProject(cwd));
  const searcher = new MemorySearcher(memory, loadSettings);
  onTestFinished(async () => {
    vi.useRealTimers();
    await searcher.close();
    memory.close();
  });
  const searchEntries = (pattern, options) => searcher.search({ pattern, limit: 10, ...options });
  return {
    cwd,
    home,
    memory,
    storeFile: memory.projectStoreFile,
    dataDirectory: path.dirname(memory.projectStoreFile),
    putValues: (valuesByKey, { namespace = 'default', ttl, author = 'coder' } = {}) =>
      memory.putEntries(
        Object.entries(valuesByKey).map(([key, value]) => createMemoryEntry({ namespace, key }, value, author, ttl)),
        author,
      ),
    getValue: (key, namespace = 'default') => memory.getEntry({ namespace, key })?.value,
    searchEntries,
    searchKeys: async (pattern, options) => (await searchEntries(pattern, options)).results.map(({ key }) => key),
    runMemoryCli: (args, options) => runCli(['memory', ...args], { cwd, env, ...options }),
    startServer(options, args) {
      const server = startMcp({ cwd, ...options, env: { ...env, ...options?.env } }, args);
      onTestFinished(() => server.close('SIGKILL'));
      return server;
    },
  };
}

/** Returns the integers from 0 to `count - 1`. */
export const createRange = (count) => Array.from({ length: count }, (_, index) => index);

/** Returns the path of a temporary `memory.json` that contains `content`. */
export const createJsonFile = (content) => path.join(createTempDirectory({ 'memory.json': content }), 'memory.json');
