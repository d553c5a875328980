import { afterAll, vi } from 'vitest';
import { removeDeveloperVariables } from './developer-variables.ts';

// A worker process runs many test files. Each starts with new project modules and the worker's initial environment.
vi.resetModules();
vi.useRealTimers();
vi.unstubAllGlobals();
vi.unstubAllEnvs();
globalThis.initialEnvironment ??= { ...process.env };
for (const name of Object.keys(process.env)) {
  if (!(name in globalThis.initialEnvironment)) delete process.env[name];
}
Object.assign(process.env, globalThis.initialEnvironment);

// Imported after the reset, so that the test file shares this instance and its list of directories.
const { createTempDirectory, removeTempDirectories } = await import('./temporary-directory.ts');

// No test may see the developer's keys or touch their data directory.
removeDeveloperVariables(process.env);
process.env.ROUNDHOUSE_HOME = createTempDirectory();
// Nor may it probe the default ports of the developer's Ollama or LM Studio.
process.env.ROUNDHOUSE_NO_DISCOVERY = '1';
// Nor may it run the developer's hooks. A fixture with a home directory of its own resets this variable.
process.env.CLAUDE_CONFIG_DIR = createTempDirectory();

afterAll(removeTempDirectories);

if (process.env.ROUNDHOUSE_TEST_WINE_LOG) await import('./wine/skip-limitations.ts');
