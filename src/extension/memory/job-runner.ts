// Runs memory jobs in a worker. On a large store they take seconds, which would block the thread that all extensions share.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { resolveEntryPoint } from '../../util/paths.ts';
import type { MemoryJob, MemoryJobResult, MemoryJobScope } from './memory-job.entry.ts';

export async function runJobInWorker(memory: MemoryJobScope, job: MemoryJob): Promise<MemoryJobResult> {
  const workerData = { job, project: memory.project, teamTarget: memory.teamTarget };
  const [result] = await once(new Worker(resolveEntryPoint('memory-job'), { workerData }), 'message');
  return result;
}
