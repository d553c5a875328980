// Usage: npm run test:live [-- PROVIDER...]
// Checks each configured provider with real requests. It is no Vitest project, so no other test command can start it.
import { escapeControlCharacters } from '../../src/util/sanitize.ts';
import { removeTempDirectories } from '../support/temporary-directory.ts';
import { COST_CAP_USD, runChecks } from './checks.ts';
import { listTargets } from './targets.ts';

const targets = listTargets();
const providerIds = targets.map(({ provider }) => provider.id);
const requestedIds = process.argv.slice(2);
const unknownId = requestedIds.find((id) => !providerIds.includes(id));
if (unknownId !== undefined) {
  console.error(`Unknown provider "${unknownId}". Choose from: ${providerIds.join(', ')}.`);
  process.exit(2);
}

process.on('exit', removeTempDirectories);
process.on('SIGINT', () => process.exit(130));
console.log(`The cost cap is $${COST_CAP_USD} for each provider.`);
const counts = { passed: 0, failed: 0, skipped: 0 };
for (const target of targets) {
  const { id } = target.provider;
  if (requestedIds.length > 0 && !requestedIds.includes(id)) continue;
  // A provider that was requested by name must run.
  if (target.skipReason) {
    const isRequested = requestedIds.includes(id);
    console.log(`${isRequested ? 'FAIL' : 'SKIP'} ${id}: ${target.skipReason}`);
    counts[isRequested ? 'failed' : 'skipped']++;
    continue;
  }
  let hasFailed = false;
  for await (const { name, hasPassed, detail } of runChecks(target)) {
    console.log(escapeControlCharacters(`${hasPassed ? 'PASS' : 'FAIL'} ${id}:${target.model} ${name}: ${detail}`));
    hasFailed ||= !hasPassed;
  }
  counts[hasFailed ? 'failed' : 'passed']++;
}
console.log(`Providers: ${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped.`);
process.exitCode = counts.failed > 0 ? 1 : 0;
