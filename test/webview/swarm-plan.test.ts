import fc from 'fast-check';
import { expect, test } from 'vitest';
import { layOutGraph } from '../../src/webview/swarm/graph-layout.ts';
import { addSubtask, findDependentIds, removeSubtask, updateSubtask } from '../../src/webview/swarm/plan-edits.ts';

const createEntry = (id, ...dependsOn) => ({ id, task: `Do ${id}`, dependsOn });
const CHAIN = [createEntry('a'), createEntry('b', 'a'), createEntry('c', 'b')];

test('removing b from a → b → c makes c depend on a', () => {
  expect(removeSubtask(CHAIN, CHAIN[1])).toEqual([createEntry('a'), createEntry('c', 'a')]);
});

test('renaming a subtask renames the dependencies on it', () => {
  expect(updateSubtask(CHAIN, 'a', { id: 'z' }).map(({ dependsOn }) => dependsOn)).toEqual([[], ['z'], ['b']]);
});

test('the dependents of a in a → b → c are b and c', () => {
  expect([...findDependentIds(CHAIN, 'a')]).toEqual(['b', 'c']);
});

test('a new subtask skips an id that is in use', () => {
  expect(addSubtask([createEntry('subtask-2')]).at(-1).id).toBe('subtask-3');
});

test('in any acyclic plan, nodes do not overlap, and edges advance one column at a time and cross no node', () => {
  const toKey = ({ column, row }) => `${column},${row}`;
  const planArbitrary = fc
    .array(fc.array(fc.nat(), { maxLength: 3 }), { minLength: 1, maxLength: 20 })
    .map((lists) =>
      lists
        .map((list, index) =>
          createEntry(`n${index}`, ...new Set(index > 0 ? list.map((value) => `n${value % index}`) : [])),
        )
        .reverse(),
    );
  const property = fc.property(planArbitrary, (plan) => {
    const { nodes, edges } = layOutGraph(plan);
    const nodeKeys = new Set([...nodes.values()].map(toKey));
    expect(nodeKeys.size).toBe(plan.length);
    for (const { dependencyId, dependentId, cells } of edges) {
      expect([cells[0], cells.at(-1)]).toEqual([nodes.get(dependencyId), nodes.get(dependentId)]);
      expect(cells.map(({ column }, index) => column - index)).toEqual(cells.map(() => cells[0].column));
      expect(cells.slice(1, -1).filter((cell) => nodeKeys.has(toKey(cell)))).toEqual([]);
    }
  });
  fc.assert(property, { seed: 1 });
});
