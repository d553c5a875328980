import type { VNode } from 'preact';

interface DataTableProps {
  columns: string[];
  rows: string[][];
  /** The columns after these are numeric, and right-aligned. */
  textColumnCount: number;
}

export function DataTable({ columns, rows, textColumnCount }: DataTableProps): VNode {
  const getCellClass = (index: number): string | undefined => (index < textColumnCount ? undefined : 'numeric');
  return (
    <div class="data-table">
      <table>
        <thead>
          <tr>
            {columns.map((name, index) => (
              <th class={getCellClass(index)}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((cells) => (
            <tr>
              {cells.map((cell, index) => (
                <td class={getCellClass(index)}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
