import { expect, test } from 'vitest';
import { extractPlan } from '../../src/swarm/plan.ts';

const PLAN_JSON = '{"subtasks": [{"id": "a", "task": "Use {braces}"}, {"id": "b", "task": "B", "dependsOn": ["a"]}]}';

test.each([
  PLAN_JSON,
  `I read {"name": "app"} first.\n\`\`\`json\n${PLAN_JSON}\n\`\`\`\nThat is all [1].`,
  `Not [{"id": "x", "task": "X"}] but ${PLAN_JSON}`,
  '[{"id": "a", "description": "Use {braces}"}, {"id": "b", "task": "B", "depends_on": "a",},]',
  `${PLAN_JSON}\nIt leaves the list [{"name": "app"}] alone.`,
])('extractPlan returns subtasks a and b for %j', (response) => {
  expect(extractPlan(response)).toMatchObject([
    { id: 'a', task: 'Use {braces}' },
    { id: 'b', dependsOn: ['a'] },
  ]);
});

test('extractPlan returns undefined for every truncated prefix of a plan', () => {
  for (let length = 0; length < PLAN_JSON.length; length++) {
    const prefix = PLAN_JSON.slice(0, length);
    expect(extractPlan(prefix), prefix).toBeUndefined();
  }
});
