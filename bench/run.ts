import { globSync } from 'node:fs';
import { cpus } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { removeDeveloperVariables } from '../test/support/developer-variables.ts';
import { createTempDirectory, removeTempDirectories } from '../test/support/temporary-directory.ts';

const { values, positionals } = parseArgs({
  options: {
    locomo: { type: 'string' },
    peps: { type: 'string' },
    pytest: { type: 'string' },
    trace: { type: 'string' },
    baseline: { type: 'string' },
    repository: { type: 'string' },
    entries: { type: 'string' },
  },
  allowPositionals: true,
});
const benchmarkNames = globSync('*.bench.ts', { cwd: import.meta.dirname }).map((file) =>
  path.basename(file, '.bench.ts'),
);
const unknownNames = positionals.filter((name) => !benchmarkNames.includes(name));
if (unknownNames.length > 0) {
  console.error(`No benchmark is named ${unknownNames.join(', ')}. Choose from: ${benchmarkNames.join(', ')}.`);
  process.exit(2);
}

removeDeveloperVariables(process.env);
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}`);
try {
  for (const name of positionals.length > 0 ? positionals : benchmarkNames.sort()) {
    process.env.ROUNDHOUSE_HOME = createTempDirectory();
    console.log(`\n## ${name}\n`);
    const { runBenchmark } = await import(`./${name}.bench.ts`);
    await runBenchmark(values);
  }
} finally {
  removeTempDirectories();
}
