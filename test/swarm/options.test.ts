import { describe, expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import {
  createPlan,
  createScriptHandler,
  getSubtaskStatuses,
  mockReadCall,
  mockRoundhouseCall,
  mockWriteCall,
  PROVIDER_ERROR,
} from './fixture.ts';
import { createBarrierResponse, startTestSwarm, useSharedSwarm, waitForStrayEvents } from './support.ts';

const ORCHESTRATE_TOOL = 'mcp__roundhouse__task_orchestrate';

/** Fixture options for a test that changes or inspects the state of the whole server or repository. */
const DEDICATED_SERVER = {};

const createSubtaskIds = (count) => Array.from({ length: count }, (_, index) => `s${index}`);

/** Returns the model of each role's first request. */
const getFirstModels = (swarm, ...roles) => roles.map((role) => swarm.getRequests(role)[0].model);

const getModels = (requests) => requests.map(({ model }) => model);

const acquireSwarm = useSharedSwarm();

/**
 * Calls `swarm_init` with `swarmOptions`, and `agent_spawn` for each of `agents`. The server is shared between tests,
 * unless `fixtureOptions` is given.
 */
async function startInitializedSwarm(script, swarmOptions, agents = [], fixtureOptions = undefined) {
  const swarm = await (fixtureOptions ? startTestSwarm(script, fixtureOptions) : acquireSwarm(script));
  await swarm.callToolOrThrow('swarm_init', { topology: 'star', ...swarmOptions });
  for (const agent of agents) await swarm.callToolOrThrow('agent_spawn', { type: 'coder', ...agent });
  return swarm;
}

describe('topology', () => {
  test.each([
    { topology: 'star', findings: [], reviewRoles: [], orchestrateTools: [] },
    { topology: 'mesh', findings: ['The cache is stale.'], reviewRoles: [], orchestrateTools: [] },
    { topology: 'ring', findings: [], reviewRoles: ['review', 'review'], orchestrateTools: [] },
    { topology: 'hierarchical', findings: [], reviewRoles: [], orchestrateTools: [ORCHESTRATE_TOOL] },
  ])(
    '$topology gives a worker the findings $findings, the reviews $reviewRoles and the tools $orchestrateTools',
    async ({ topology, findings, reviewRoles, orchestrateTools }) => {
      const swarm = await startInitializedSwarm({ a: 'The cache is stale.', review: 'VERDICT: APPROVE' }, { topology });
      expect((await swarm.runTask(createPlan('a', 'b'), { strategy: 'sequential' })).status).toBe('completed');
      const [request] = swarm.getRequests('b');
      const requestBody = JSON.stringify(request.body);
      expect([...new Set(requestBody.match(/The cache is stale\./g))]).toEqual(findings);
      expect(swarm.getStartedRoles().filter((role) => role === 'review')).toEqual(reviewRoles);
      expect(request.toolNames.filter((name) => name === ORCHESTRATE_TOOL)).toEqual(orchestrateTools);
      expect(requestBody).toContain('The whole job');
      expect(requestBody).not.toContain('Do a');
    },
  );

  test('a finding that a mesh worker stores in the namespace from its system prompt reaches the next worker', async () => {
    const storeFinding = ({ system }) => {
      const [, namespace] = /namespace "([^"]+)"/.exec(system);
      return mockRoundhouseCall('memory_store', { namespace, key: 'port', value: 'It is 8042.' });
    };
    const swarm = await startInitializedSwarm({ a: [storeFinding] }, { topology: 'mesh' }, [], DEDICATED_SERVER);
    const { namespace } = await swarm.runTask(createPlan('a', 'b'), { strategy: 'sequential' });
    expect(swarm.getRequests('b')[0].userTexts[0]).toMatch(/It is 8042[\s\S]*Do b$/);
    expect((await swarm.callToolOrThrow('memory_retrieve', { namespace, key: 'result/b' })).value).toBe('b is done.');
  });

  test("a worker's source is hashed in its worktree, so the entry is stale in a checkout without that file", async () => {
    const storeCall = mockRoundhouseCall('memory_store', { key: 'port', value: 'It is 8042.', sources: ['new.txt:1'] });
    const swarm = await startInitializedSwarm(
      { a: [mockWriteCall('new.txt', '8042\n'), storeCall] },
      {},
      [],
      DEDICATED_SERVER,
    );
    await swarm.runTask(createPlan('a'));
    const entry = await swarm.callToolOrThrow('memory_retrieve', { key: 'port' });
    expect(entry).toMatchObject({ sources: ['new.txt:1'], stale: true });
  });

  test('in a ring, the next agent reviews read-only, and the author revises rejected changes before the merge', async () => {
    const script = {
      a: [mockWriteCall('a.txt', 'bad\n'), 'Wrote it.', mockWriteCall('a.txt', 'good\n')],
      review: ({ userTexts }) =>
        userTexts[0].includes('+good') ? 'VERDICT: APPROVE' : 'It is bad.\n**VERDICT: REJECT**',
    };
    const agents = [{ model: 'x/one' }, { model: 'x/two', name: 'second' }];
    const swarm = await startInitializedSwarm(script, { topology: 'ring' }, agents);
    const task = await swarm.runTask(createPlan('a'));
    expect(task.subtasks[0].result).toContain('Approved by second');
    expect(getFirstModels(swarm, 'a', 'review')).toEqual(['x/one', 'x/two']);
    expect(swarm.getRequests('review')[0].toolNames).not.toContain('Write');
    expect(swarm.getRequests('a').at(-1).lastText).toContain('It is bad.');
    expect(swarm.runGit('show', `${task.branch}:a.txt`)).toBe('good');
  });

  test('in a ring, changes that are rejected three times are kept on a separate branch and not merged', async () => {
    const script = { a: [mockWriteCall('a.txt')], review: 'VERDICT: REJECT' };
    const swarm = await startInitializedSwarm(script, { topology: 'ring', maxAgents: 1 });
    const task = await swarm.runTask(createPlan('a'));
    expect(task.status).toBe('failed');
    expect(swarm.getRequests('review')).toHaveLength(3);
    expect(swarm.listBranchFiles(task.branch)).not.toContain('a.txt');
    expect(swarm.listBranchFiles(task.subtasks[0].keptBranches[0])).toContain('a.txt');
  });

  test("a child task starts from its parent worker's files and merges into them, even with maxAgents 1", async () => {
    const script = {
      a: [
        mockWriteCall('a.txt'),
        mockRoundhouseCall('task_orchestrate', { task: 'Child task', subtasks: createPlan('x', 'y') }),
        mockRoundhouseCall('swarm_status', { wait: 60 }),
        mockReadCall('x.txt'),
      ],
      x: [mockReadCall('a.txt'), mockWriteCall('x.txt')],
      y: [mockWriteCall('y.txt')],
    };
    const swarm = await startInitializedSwarm(script, { topology: 'hierarchical', maxAgents: 1 }, [], DEDICATED_SERVER);
    const task = await swarm.runTask(createPlan('a'));
    expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md', 'a.txt', 'x.txt', 'y.txt']);
    expect([...swarm.getToolResults('a'), ...swarm.getToolResults('x')].filter(({ isError }) => isError)).toEqual([]);
    expect(swarm.runGit('branch', '--list', 'roundhouse*')).toBe(task.branch);
  });

  test('a failed child task fails the subtask that started it', async () => {
    const a = [mockRoundhouseCall('task_orchestrate', { task: 'Child task', subtasks: createPlan('x') })];
    const swarm = await startInitializedSwarm({ a, x: PROVIDER_ERROR }, { topology: 'hierarchical' });
    const task = await swarm.runTask(createPlan('a'));
    expect(task).toMatchObject({ status: 'failed', error: expect.stringContaining('Simulated provider error') });
  });
});

describe('swarm strategy', () => {
  const AGENTS = [
    { model: 'x/plain' },
    { model: 'x/sql', capabilities: ['SQL'] },
    { type: 'tester', model: 'x/tester' },
  ];
  const SUBTASKS = [
    { id: 'a', task: 'Write tests for the parser. Do a' },
    { id: 'b', task: 'Rename the flag. Do b' },
    { id: 'c', task: 'Speed up the sql query. Do c' },
  ];

  test.each([
    ['balanced', ['x/plain', 'x/sql', 'x/tester']],
    ['specialized', ['x/tester', 'x/plain', 'x/sql']],
    ['adaptive', ['x/tester', 'x/plain', 'x/sql']],
  ])('%s assigns a test, a generic and an SQL subtask to %j', async (strategy, expectedModels) => {
    const swarm = await startInitializedSwarm({}, { strategy }, AGENTS);
    await swarm.runTask(SUBTASKS, { strategy: 'sequential' });
    expect(getFirstModels(swarm, 'a', 'b', 'c')).toEqual(expectedModels);
  });

  test.each([
    ['balanced', { a: 'failed', b: 'skipped' }, ['x/weak']],
    ['specialized', { a: 'failed', b: 'skipped' }, ['x/weak']],
    ['adaptive', { a: 'completed', b: 'completed' }, ['x/weak', 'x/strong']],
  ])(
    'with %s, a failure of the first agent gives %j after trying %j',
    async (strategy, expectedStatuses, expectedModels) => {
      const script = { a: ({ model }) => (model === 'x/weak' ? PROVIDER_ERROR : 'Done.') };
      const swarm = await startInitializedSwarm(script, { strategy }, [{ model: 'x/weak' }, { model: 'x/strong' }]);
      const task = await swarm.runTask(createPlan('a', { id: 'b', dependsOn: ['a'] }));
      expect(getSubtaskStatuses(task)).toEqual(expectedStatuses);
      expect(getModels(swarm.getRequests('a'))).toEqual(expectedModels);
    },
  );

  test.each([1, 8])('adaptive retries a failing subtask exactly once with maxAgents %i', async (maxAgents) => {
    const swarm = await startInitializedSwarm({ a: PROVIDER_ERROR }, { strategy: 'adaptive', maxAgents });
    expect((await swarm.runTask(createPlan('a'))).status).toBe('failed');
    expect(swarm.getStartedRoles()).toEqual(['a', 'a']);
  });

  test("a subtask's agent field selects an agent by name, type or capability", async () => {
    const swarm = await startInitializedSwarm({}, {}, [...AGENTS, { name: 'Ada', model: 'x/ada' }]);
    await swarm.runTask(createPlan({ id: 'a', agent: 'ada' }, { id: 'b', agent: 'tester' }, { id: 'c', agent: 'sql' }));
    expect(getFirstModels(swarm, 'a', 'b', 'c')).toEqual(['x/ada', 'x/tester', 'x/sql']);
  });

  test('agent_spawn beyond maxAgents fails with swarm_full', async () => {
    const swarm = await startInitializedSwarm({}, { maxAgents: 1 }, [{}]);
    expect((await swarm.callTool('agent_spawn', { type: 'coder' })).code).toBe('swarm_full');
  });
});

describe('task strategy', () => {
  test.each([
    [{ strategy: 'sequential' }, {}, 1],
    [{ strategy: 'parallel' }, {}, 6],
    [{ strategy: 'adaptive' }, {}, 6],
    [{ strategy: 'parallel', maxAgents: 2 }, {}, 2],
    [{ strategy: 'parallel', maxAgents: 5 }, { maxAgents: 3 }, 3],
  ])(
    'a task with %j in a swarm with %j runs %i of 6 subtasks concurrently',
    async (taskOptions, swarmOptions, expectedCount) => {
      const barrier = createBarrierResponse(expectedCount, 6);
      const swarm = await startInitializedSwarm({ default: barrier }, swarmOptions);
      expect((await swarm.runTask(createPlan(...createSubtaskIds(6)), taskOptions)).status).toBe('completed');
      expect(barrier.peakConcurrency).toBe(expectedCount);
      expect((await swarm.callToolOrThrow('swarm_status', {})).agents).toHaveLength(expectedCount);
    },
  );

  test.each([
    ['parallel', 4],
    ['adaptive', 2],
  ])('after 4 concurrent subtasks get HTTP 429, %s runs %i concurrently', async (strategy, expectedCount) => {
    const waitAtBarrier = createBarrierResponse(4, 4);
    const firstBatchIds = createSubtaskIds(4);
    const rateLimitedIds = new Set();
    const rateLimitFirstBatch = async (_, role) => {
      if (!firstBatchIds.includes(role)) return neverRespond();
      if (rateLimitedIds.has(role)) return 'Done.';
      rateLimitedIds.add(role);
      await waitAtBarrier();
      return { error: { status: 429, retryAfter: 2 } };
    };
    const swarm = await startInitializedSwarm({ default: rateLimitFirstBatch }, { maxAgents: 4 }, [], DEDICATED_SERVER);
    const taskId = await swarm.startTask(createPlan(...createSubtaskIds(8)), { strategy });
    const listStatuses = async () => (await swarm.getTask(taskId)).subtasks.map(({ status }) => status);
    await expect.poll(async () => (await listStatuses()).slice(0, 4)).toEqual(Array(4).fill('completed'));
    await waitForStrayEvents();
    expect((await listStatuses()).filter((status) => status === 'running')).toHaveLength(expectedCount);
  });

  test('queued tasks start in priority order, and a dependent subtask keeps the priority of its task', async () => {
    const firstResponse = createDeferredResponse();
    const swarm = await startInitializedSwarm({ first: firstResponse }, { maxAgents: 1 });
    await swarm.startTask(createPlan('first'), { priority: 'low' });
    for (const priority of ['low', 'medium', 'critical', 'high']) {
      await swarm.startTask(createPlan(priority, { id: `${priority}-2`, dependsOn: [priority] }), { priority });
    }
    firstResponse.release();
    await swarm.callToolOrThrow('swarm_status', { wait: 60 });
    const expectedOrder = ['critical', 'high', 'medium', 'low'].flatMap((id) => [id, `${id}-2`]);
    expect(swarm.getStartedRoles()).toEqual(['first', ...expectedOrder]);
  });
});

describe('model selection', () => {
  const LEAD_SCRIPT = { plan: JSON.stringify(createPlan('a', 'b', 'c')), review: 'VERDICT: APPROVE' };

  test('a spawned coordinator and reviewer use their model, and replicas of a spawned coder use its model', async () => {
    const leadProvider = await startFakeProvider('anthropic', createScriptHandler(LEAD_SCRIPT));
    onTestFinished(leadProvider.close);
    const leadModel = { provider: 'anthropic', model: 'claude-opus-5-6' };
    const agents = [
      { type: 'coordinator', ...leadModel },
      { type: 'reviewer', ...leadModel },
      { provider: 'openrouter', model: 'x/cheap' },
    ];
    const script = { default: createBarrierResponse(3, 3) };
    const swarm = await startInitializedSwarm(script, { topology: 'ring' }, agents, { env: leadProvider.env });
    expect((await swarm.runTask(undefined)).status).toBe('completed');
    expect(getModels(swarm.fake.requests)).toEqual(Array(3).fill('x/cheap'));
    expect(getModels(leadProvider.requests)).toEqual(Array(4).fill('claude-opus-5-6'));
  });

  test('without spawned agents, swarmLeadModel plans and reviews while --model runs the subtasks', async () => {
    const options = { settings: { swarmLeadModel: 'openrouter:x/strong' }, args: ['--model', 'x/cheap'] };
    const swarm = await startInitializedSwarm(LEAD_SCRIPT, { topology: 'ring' }, [], options);
    await swarm.runTask(undefined);
    expect(getFirstModels(swarm, 'plan', 'review', 'a')).toEqual(['x/strong', 'x/strong', 'x/cheap']);
  });

  test('every agent uses --provider and --model, even if an Anthropic key is also set', async () => {
    const unusedProvider = await startFakeProvider('anthropic');
    onTestFinished(unusedProvider.close);
    const options = { env: unusedProvider.env, args: ['--provider', 'openrouter', '--model', 'x/selected'] };
    const script = { ...LEAD_SCRIPT, a: [mockRoundhouseCall('task_orchestrate', { task: 'Child task' })] };
    const swarm = await startInitializedSwarm(script, { topology: 'hierarchical' }, [{ type: 'tester' }], options);
    expect((await swarm.runTask(undefined)).status).toBe('completed');
    expect([...new Set(getModels(swarm.fake.requests))]).toEqual(['x/selected']);
    expect(unusedProvider.requests).toEqual([]);
  });
});
