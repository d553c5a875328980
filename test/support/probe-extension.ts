import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { vi } from 'vitest';
import { projectRoot } from './cli.ts';
import { createTempDirectory } from './temporary-directory.ts';

const MANIFEST = {
  name: 'probe',
  publisher: 'test',
  version: '0.0.0',
  engines: { vscode: '^1.106.0' },
  main: 'extension.cjs',
  activationEvents: ['onStartupFinished'],
  contributes: { languageModelChatProviders: [{ vendor: 'probe', displayName: 'Probe' }] },
};

const SOURCE = `
const fs = require('node:fs');
exports.activate = () => setInterval(async () => {
  const name = fs.readdirSync(__dirname).find((file) => file.endsWith('.job.cjs'));
  if (!name) return;
  const job = require('./' + name);
  fs.rmSync(__dirname + '/' + name);
  const outcome = await (async () => job(require('vscode')))().then((value) => ({ value }), (error) => ({ error: error.message }));
  fs.writeFileSync(__dirname + '/outcome', JSON.stringify(outcome));
  fs.renameSync(__dirname + '/outcome', __dirname + '/' + name + '.json');
}, 50);
`;

/**
 * Creates a second extension, to call the editor API as a third party would. Pass `directory` to `startEditor` as
 * `extensionDirectory`. `run((vscode, argument) => …, argument)` serializes and runs a function, which must not be a closure.
 */
export function createProbeExtension() {
  const directory = createTempDirectory({
    'probe/package.json': JSON.stringify(MANIFEST),
    'probe/extension.cjs': SOURCE,
  });
  // The editor accepts one development directory, which may contain several extensions.
  symlinkSync(projectRoot, path.join(directory, 'roundhouse'));
  let jobCount = 0;
  async function runInProbe(callback, argument) {
    const file = path.join(directory, 'probe', `${++jobCount}.job.cjs`);
    writeFileSync(`${file}.part`, `module.exports = (vscode) => (${callback})(vscode, ${JSON.stringify(argument)});`);
    renameSync(`${file}.part`, file);
    await vi.waitUntil(() => existsSync(`${file}.json`), { timeout: 60_000 });
    const { value, error } = JSON.parse(readFileSync(`${file}.json`, 'utf8'));
    if (error !== undefined) throw new Error(error);
    return value;
  }
  return { directory, run: runInProbe };
}
