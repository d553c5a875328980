import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { createTestNetwork } from '../../support/network-hosts.ts';
import { startPostgres } from '../../support/postgres.ts';
import { startClusterFixture } from './fixture.ts';

/** Starts one server and network for a test file. `startCluster` gives the current test a database of its own. */
export function useClusterInfrastructure() {
  const infrastructure = {};
  beforeAll(async () => {
    infrastructure.network = createTestNetwork();
    infrastructure.postgres = await startPostgres({ network: infrastructure.network });
  });
  afterAll(async () => {
    await infrastructure.postgres.close();
    infrastructure.network.close();
  });
  const startCluster = (script, options) =>
    startClusterFixture((close) => onTestFinished(close), infrastructure, script, options);
  return { infrastructure, startCluster };
}
