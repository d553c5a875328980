// What the lead prints about a failure on a worker's machine.
import { expect, test } from 'vitest';
import { neverRespond } from '../../support/scripted-model.ts';
import { createPlan } from '../fixture.ts';
import { useClusterInfrastructure } from './support.ts';

const { startCluster } = useClusterInfrastructure();

test("a rejected key for a model that the lead names is reported as the worker's", async () => {
  const cluster = await startCluster({}, { server: false });
  await cluster.startWorker('build-box', { env: { OPENROUTER_API_KEY: 'sk-or-revoked-key' } });
  const { stdout } = await cluster.startLead(createPlan('a'), '--agent', 'coder=openrouter:vendor/named').exited;
  expect(JSON.parse(stdout).error).toMatch(/The worker build-box uses its own keys\. .*Check OPENROUTER_API_KEY/);
});

test('the lead names a killed worker when it queues the subtask again', async () => {
  const cluster = await startCluster({ a: neverRespond }, { server: false });
  const worker = await cluster.startWorker('build-box');
  const lead = cluster.startLead(createPlan('a'));
  await lead.waitForStderr('Running on build-box');
  await worker.kill();
  // Without its row, the worker counts as offline before its timeout.
  await cluster.queryDatabase('DELETE FROM roundhouse.swarm_workers');
  await lead.waitForStderr('queued again');
  expect(lead.output.stderr).toContain('The worker build-box went offline, so the subtask "a" is queued again.');
});
