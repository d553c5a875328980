import { expect, onTestFinished, test, vi } from 'vitest';
import { findProject } from '../../src/config/project.ts';
import { SwarmService } from '../../src/swarm/service.ts';
import { createPlan, PROVIDER_ERROR } from './fixture.ts';
import { startTestSwarm } from './support.ts';

/** Plans the subtasks a, b and c with the command line, and opens the service that the editor uses. */
async function startDraft() {
  const swarm = await startTestSwarm({ plan: JSON.stringify(createPlan('a', 'b', 'c')) }, { server: false });
  const { taskId } = JSON.parse((await swarm.runSwarmCli('--task', 'Job', '--plan-only', '--json')).stdout);
  vi.stubEnv('ROUNDHOUSE_HOME', swarm.dataDirectory);
  const service = new SwarmService(findProject(swarm.directory));
  onTestFinished(() => {
    service.close();
    vi.unstubAllEnvs();
  });
  return { swarm, service, taskId };
}

test('an edited draft runs its new subtasks, each on its own model, and can then no longer be edited', async () => {
  const { swarm, service, taskId } = await startDraft();
  service.updatePlan(
    taskId,
    createPlan({ id: 'b', dependsOn: ['d'] }, { id: 'd', requestedModel: 'openrouter:acme/x' }),
  );
  expect(await swarm.runSwarmCli('resume', taskId, '--yes')).toMatchObject({ code: 0 });
  expect(swarm.getStartedRoles()).toEqual(['plan', 'd', 'b']);
  expect(swarm.getRequests('d')[0].model).toBe('acme/x');
  expect(swarm.getRequests('b')[0].model).toBe(swarm.getRequests('plan')[0].model);
  expect(() => service.updatePlan(taskId, createPlan('a'))).toThrow('can no longer be edited');
});

test('a draft with no subtask, an empty text or an unknown agent does not start, and stays a draft', async () => {
  const { swarm, service, taskId } = await startDraft();
  for (const [plan, message] of [
    [[], 'no subtasks'],
    [createPlan({ id: 'a', task: ' ' }), 'empty task'],
    [createPlan({ id: 'a', agent: 'nobody' }), 'unknown agent'],
  ]) {
    service.updatePlan(taskId, plan);
    expect((await swarm.runSwarmCli('resume', taskId)).stderr).toContain(message);
    expect(service.getTask(taskId).isDraft).toBe(true);
  }
  expect(swarm.getStartedRoles()).toEqual(['plan']);
});

test('resume after failed planning prints the plan before it runs it', async () => {
  const script = { plan: PROVIDER_ERROR };
  const swarm = await startTestSwarm(script, { server: false });
  const { taskId } = JSON.parse((await swarm.runSwarmCli('--task', 'Job', '--json')).stdout);
  script.plan = JSON.stringify(createPlan('a'));
  expect((await swarm.runSwarmCli('resume', taskId)).stderr).toMatch(/1\. a: Do a[\s\S]*\[a\] completed/);
});
