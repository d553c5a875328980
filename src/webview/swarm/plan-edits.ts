// The edits of a plan. Each returns a new plan whose ids are unique and whose dependencies exist and form no cycle.
import type { PlanEntry } from './protocol.ts';

export function addSubtask(plan: PlanEntry[]): PlanEntry[] {
  let number = plan.length + 1;
  while (plan.some(({ id }) => id === `subtask-${number}`)) number++;
  return [...plan, { id: `subtask-${number}`, task: '', dependsOn: [] }];
}

/** Its dependents inherit its dependencies, so that the order of the remaining subtasks does not change. */
export const removeSubtask = (plan: PlanEntry[], removed: PlanEntry): PlanEntry[] =>
  replaceDependency(
    plan.filter(({ id }) => id !== removed.id),
    removed.id,
    removed.dependsOn,
  );

/** `changes.id` must be unused, and `changes.dependsOn` must contain nothing from `findDependentIds`. */
export const updateSubtask = (plan: PlanEntry[], id: string, changes: Partial<PlanEntry>): PlanEntry[] =>
  replaceDependency(
    plan.map((entry) => (entry.id === id ? { ...entry, ...changes } : entry)),
    id,
    [changes.id ?? id],
  );

/** Returns the ids of the subtasks that depend on `id`, directly or transitively. */
export function findDependentIds(plan: PlanEntry[], id: string): Set<string> {
  const ids = new Set([id]);
  for (const dependencyId of ids) {
    for (const entry of plan) if (entry.dependsOn.includes(dependencyId)) ids.add(entry.id);
  }
  ids.delete(id);
  return ids;
}

const replaceDependency = (plan: PlanEntry[], oldId: string, newIds: string[]): PlanEntry[] =>
  plan.map((entry) => ({
    ...entry,
    dependsOn: [...new Set(entry.dependsOn.flatMap((id) => (id === oldId ? newIds : id)))],
  }));
