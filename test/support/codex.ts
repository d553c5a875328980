import path from 'node:path';
import { createIsolatedExecutable } from './network-isolation.ts';
import { installNpmTool } from './tool-cache.ts';

/** Returns a script that runs the real Codex, which is installed on first use, with no network except the proxy. */
export const getCodexPath = () =>
  createIsolatedExecutable(path.join(installNpmTool('@openai/codex@0.177.4'), 'node_modules/.bin/codex'));
