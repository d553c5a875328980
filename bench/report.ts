// Timing helpers, and the table in which benchmarks print their results.

export const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Returns the duration of `operation`, in milliseconds. */
export async function measureMs(operation) {
  const start = performance.now();
  await operation();
  return performance.now() - start;
}

/** Returns the median duration of `operation`, in milliseconds, run on each input in sequence. */
export async function measureMedianMs(inputs, operation) {
  const durations = [];
  for (const input of inputs) durations.push(await measureMs(() => operation(input)));
  return getMedian(durations);
}

const formatNumber = (value) => (value >= 100 ? Math.round(value) : Number(value.toPrecision(3))).toLocaleString('en');

/** Prints objects with the same keys as a Markdown table. */
export function printTable(rows) {
  const columns = Object.keys(rows[0]);
  const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);
  printRow(columns);
  printRow(columns.map(() => '---'));
  for (const row of rows) {
    printRow(columns.map((name) => (typeof row[name] === 'number' ? formatNumber(row[name]) : row[name])));
  }
  console.log();
}
