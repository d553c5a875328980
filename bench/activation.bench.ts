// Time to load and activate the extension, in a new extension host for each window reload. The editor's own figure
// ("Developer: Show Running Extensions") also counts the extensions that load in the same batch.
import { cpSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { projectRoot } from '../test/support/cli.ts';
import { startEditor } from '../test/support/editor.ts';
import { listDescendants } from '../test/support/processes.ts';
import { createTempDirectory, createTempRepository } from '../test/support/temporary-directory.ts';
import { getMedian, printTable } from './report.ts';

const RELOAD_COUNT = 11;
const TIMER_SOURCE = `const loadStart = performance.now();
const { activate } = require('./dist/extension.cjs');
const loadMs = performance.now() - loadStart;
exports.activate = (context) => {
  const start = performance.now();
  activate(context);
  require('node:fs').writeFileSync(__dirname + '/ms', String(loadMs + performance.now() - start));
};`;

function createInstrumentedCopy() {
  const manifest = JSON.parse(readFileSync(path.join(projectRoot, 'package.json'), 'utf8'));
  const directory = createTempDirectory({
    'package.json': JSON.stringify({ ...manifest, main: './timer.cjs' }),
    'timer.cjs': TIMER_SOURCE,
  });
  for (const part of ['dist', 'media'])
    cpSync(path.join(projectRoot, part), path.join(directory, part), { recursive: true });
  return directory;
}

export async function runBenchmark() {
  const extensionDirectory = createInstrumentedCopy();
  const editor = await startEditor({ workspace: createTempRepository({ 'index.js': '' }), extensionDirectory });
  try {
    const [measuredMs, reportedMs] = [[], []];
    while (measuredMs.length < RELOAD_COUNT) {
      await editor.reload();
      measuredMs.push(Number(readFileSync(path.join(extensionDirectory, 'ms'), 'utf8')));
      await editor.runCommand('Developer: Show Running Extensions');
      const row = editor.page.locator('.runtime-extensions-editor .monaco-list-row', { hasText: /^\s*roundhouse/i });
      reportedMs.push(Number((await row.locator('.activation-time').innerText()).match(/(\d+)ms/)[1]));
    }
    printTable([
      {
        'load and activate, ms (target 50)': getMedian(measuredMs),
        slowest: Math.max(...measuredMs),
        "the editor's figure, ms": getMedian(reportedMs),
        'children started': listDescendants(editor.server.pid).filter(({ command }) => /-child\.js/.test(command))
          .length,
      },
    ]);
  } finally {
    await editor.close();
  }
}
