import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { StatusIcon } from './controls.tsx';
import { type GridCell, layOutGraph } from './graph-layout.ts';
import type { PlanEntry } from './protocol.ts';

const NODE_WIDTH = 132;
const NODE_HEIGHT = 26;
const COLUMN_GAP = 40;
const ROW_GAP = 8;
const ARROW_LENGTH = 6;

const getLeft = (column: number): number => column * (NODE_WIDTH + COLUMN_GAP);
const getTop = (row: number): number => row * (NODE_HEIGHT + ROW_GAP);

/** Returns SVG path data: a curve across each gap between columns, and a straight line through each column. */
function createEdgePath(cells: GridCell[]): string {
  const getMiddle = (index: number): number => getTop(cells[index]?.row ?? 0) + NODE_HEIGHT / 2;
  const segments = cells.map(({ column }, index) => {
    const [left, middle] = [getLeft(column), getMiddle(index)];
    if (index === 0) return `M${left + NODE_WIDTH},${middle}`;
    const controlX = left - COLUMN_GAP / 2;
    const curve = `C${controlX},${getMiddle(index - 1)} ${controlX},${middle} ${left - ARROW_LENGTH},${middle}`;
    if (index < cells.length - 1) return `${curve}h${NODE_WIDTH + ARROW_LENGTH}`;
    return `${curve}h${ARROW_LENGTH}m-${ARROW_LENGTH},-4l${ARROW_LENGTH},4l-${ARROW_LENGTH},4`;
  });
  return segments.join('');
}

function focusCard(index: number): void {
  const card = document.querySelector<HTMLElement>(`.subtasks > :nth-child(${index + 1})`);
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: 'center' });
}

/** A click on a node focuses that subtask's card. */
export function DependencyGraph({ plan }: { plan: (PlanEntry & { status?: string })[] }): VNode {
  const [activeId, setActiveId] = useState<string>();
  const { nodes, edges, columnCount, rowCount } = layOutGraph(plan);
  const size = { width: getLeft(columnCount) - COLUMN_GAP, height: getTop(rowCount) - ROW_GAP };
  return (
    <section class={edges.length > 0 ? 'graph' : 'graph edgeless'} aria-label="Dependency graph">
      <svg {...size} aria-hidden="true">
        {edges.map(({ dependencyId, dependentId, cells }) => (
          <path
            class={activeId === dependencyId || activeId === dependentId ? 'active' : ''}
            d={createEdgePath(cells)}
          />
        ))}
      </svg>
      <ul onPointerLeave={() => setActiveId(undefined)}>
        {plan.map(({ id, dependsOn, status }, index) => {
          const { column, row } = nodes.get(id) as GridCell;
          const label = [id, status, dependsOn.length > 0 && `after ${dependsOn.join(', ')}`]
            .filter(Boolean)
            .join(', ');
          return (
            <li
              style={`left:${getLeft(column)}px;top:${getTop(row)}px;width:${NODE_WIDTH}px;height:${NODE_HEIGHT}px`}
              onPointerEnter={() => setActiveId(id)}
              onFocusIn={() => setActiveId(id)}
            >
              <Button variant="row" title={label} aria-label={label} onClick={() => focusCard(index)}>
                {status && <StatusIcon status={status} />}
                <span class="row-text">{id}</span>
              </Button>
            </li>
          );
        })}
      </ul>
    </section>
  );
}
