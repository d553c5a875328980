#!/usr/bin/env node
// The `roundhouse` executable: checks the Node version, then loads the bundle of main.ts through the code cache.

import { fileURLToPath } from 'node:url';
import { loadCachedBundle } from './code-cache.ts';
import type * as Commands from './main.ts';

const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
if (major < 22 || (major === 22 && minor < 19)) {
  process.stderr.write(`roundhouse: Node 22.19 or later is needed, and this is ${process.versions.node}.\n`);
  process.exit(1);
}

const bundle = loadCachedBundle<typeof Commands>(fileURLToPath(new URL('commands.cjs', import.meta.url)));
process.exitCode = await bundle.exports.main(process.argv.slice(2));
bundle.saveCache();
