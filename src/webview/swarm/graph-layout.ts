// A layered layout of a plan's dependency graph. Each subtask is in the column after its deepest dependency.
import type { PlanEntry } from './protocol.ts';

export interface GridCell {
  column: number;
  row: number;
}

export interface GraphLayout {
  /** By subtask id. */
  nodes: Map<string, GridCell>;
  /** `cells` has one cell per column, from the dependency's to the dependent's. No node is in those between. */
  edges: { dependencyId: string; dependentId: string; cells: GridCell[] }[];
  columnCount: number;
  rowCount: number;
}

/** `plan` must have no cycle and no unknown dependency. */
export function layOutGraph(plan: Pick<PlanEntry, 'id' | 'dependsOn'>[]): GraphLayout {
  const dependencies = new Map(plan.map(({ id, dependsOn }) => [id, dependsOn]));
  const depths = new Map<string, number>();
  function getDepth(id: string): number {
    const depth = depths.get(id) ?? Math.max(-1, ...(dependencies.get(id) ?? []).map(getDepth)) + 1;
    depths.set(id, depth);
    return depth;
  }
  // A subtask also reserves a cell in each column that its outgoing edges cross.
  const lastColumns = new Map(plan.map(({ id }) => [id, getDepth(id)]));
  for (const { id, dependsOn } of plan) {
    for (const dependencyId of dependsOn) {
      lastColumns.set(dependencyId, Math.max(lastColumns.get(dependencyId) ?? 0, getDepth(id) - 1));
    }
  }
  const columnCount = Math.max(-1, ...depths.values()) + 1;
  const rowsByColumn: Map<string, number>[] = [];
  const getCell = (id: string, column: number): GridCell => ({ column, row: rowsByColumn[column]?.get(id) ?? 0 });
  for (let column = 0; column < columnCount; column++) {
    // Each goes to the first free row at or after the mean row of its predecessors, which avoids most crossings.
    const candidates = plan
      .filter(({ id }) => getDepth(id) <= column && column <= (lastColumns.get(id) ?? 0))
      .map(({ id, dependsOn }) => {
        const rows = (getDepth(id) === column ? dependsOn : [id]).map((other) => getCell(other, column - 1).row);
        return { id, meanRow: rows.reduce((sum, row) => sum + row, 0) / Math.max(1, rows.length) };
      })
      .sort((left, right) => left.meanRow - right.meanRow);
    const rows = new Map<string, number>();
    let previousRow = -1;
    for (const { id, meanRow } of candidates) {
      previousRow = Math.max(previousRow + 1, Math.floor(meanRow));
      rows.set(id, previousRow);
    }
    rowsByColumn.push(rows);
  }
  const edges = plan.flatMap(({ id, dependsOn }) =>
    dependsOn.map((dependencyId) => {
      const firstColumn = getDepth(dependencyId);
      const length = getDepth(id) - firstColumn;
      const cells = Array.from({ length }, (_, index) => getCell(dependencyId, firstColumn + index));
      return { dependencyId, dependentId: id, cells: [...cells, getCell(id, getDepth(id))] };
    }),
  );
  const nodes = new Map(plan.map(({ id }) => [id, getCell(id, getDepth(id))]));
  const rowCount = Math.max(-1, ...rowsByColumn.flatMap((rows) => [...rows.values()])) + 1;
  return { nodes, edges, columnCount, rowCount };
}
