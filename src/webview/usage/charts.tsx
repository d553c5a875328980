// The usage webview's two bar charts.
import type { VNode } from 'preact';
import { formatCost, formatCount, formatUsd } from '../../usage/format.ts';
import type { UsageReport, UsageTotals } from '../../usage/report.ts';

/** The quantity that a chart plots. */
interface ChartMetric {
  getValue(totals: UsageTotals): number;
  formatTick(value: number): string;
  formatTotals(totals: UsageTotals): string;
}

type DayUsage = UsageReport['days'][number];

/** The number of `series-N` classes in usage.css. Models beyond these share the class `series-other`. */
const SERIES_COLOR_COUNT = 5;
const MAX_DATE_LABELS = 7;

export const CHART_METRICS = {
  Cost: { getValue: ({ knownCostUsd }) => knownCostUsd, formatTick: formatUsd, formatTotals: formatCost },
  Tokens: {
    getValue: getTokenCount,
    formatTick: formatCount,
    formatTotals: (totals) => `${formatCount(getTokenCount(totals))} tokens`,
  },
} satisfies Record<string, ChartMetric>;

interface ChartProps {
  report: UsageReport;
  metric: ChartMetric;
}

/** A column for each day, stacked by model. */
export function DayChart({ report: { days, models }, metric }: ChartProps): VNode {
  const modelOrder = models.map(({ model }) => model);
  const axisMax = roundUpAxisMax(Math.max(...days.map(metric.getValue)));
  const labelInterval = Math.ceil(days.length / MAX_DATE_LABELS);
  return (
    <div class="chart">
      <div class="y-axis">
        {[axisMax, axisMax / 2, 0].map((value) => (
          <span>{metric.formatTick(value)}</span>
        ))}
      </div>
      <div class="plot">
        {days.map((day) => (
          <DayColumn day={day} modelOrder={modelOrder} metric={metric} axisMax={axisMax} />
        ))}
      </div>
      <div class="x-axis">
        {days.map(({ day }, index) => (
          <span>{(days.length - 1 - index) % labelInterval === 0 && formatShortDate(day)}</span>
        ))}
      </div>
    </div>
  );
}

/** A bar for each model. It is also the day chart's legend. */
export function ModelChart({ report: { models }, metric }: ChartProps): VNode {
  const maxValue = Math.max(...models.map(metric.getValue)) || 1;
  return (
    <div class="model-chart">
      {models.map((totals, index) => (
        <>
          <span class="model-name">
            <span class={`swatch ${getSeriesClass(index)}`} />
            {totals.model}
          </span>
          <div class="track">
            <div
              class={`bar ${getSeriesClass(index)}`}
              style={{ width: `${(100 * metric.getValue(totals)) / maxValue}%` }}
            />
          </div>
          <span class="numeric">{metric.formatTotals(totals)}</span>
        </>
      ))}
    </div>
  );
}

function DayColumn(props: { day: DayUsage; modelOrder: string[]; metric: ChartMetric; axisMax: number }): VNode {
  const { day, modelOrder, metric, axisMax } = props;
  const sortedModels = day.models.toSorted((a, b) => modelOrder.indexOf(a.model) - modelOrder.indexOf(b.model));
  const modelLines = sortedModels.map((totals) => `${totals.model}: ${metric.formatTotals(totals)}`);
  const title = [`${formatShortDate(day.day)}: ${metric.formatTotals(day)}`, ...modelLines].join('\n');
  return (
    <div class="column" role="img" title={title}>
      {sortedModels.map((totals) => (
        <div
          class={`segment ${getSeriesClass(modelOrder.indexOf(totals.model))}`}
          style={{ height: `${(100 * metric.getValue(totals)) / axisMax}%` }}
        />
      ))}
    </div>
  );
}

/** Rounds `value` up to a round number whose half, the middle tick, is round too. */
function roundUpAxisMax(value: number): number {
  if (value <= 0) return 1;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

function getTokenCount({ promptTokens, usage }: UsageTotals): number {
  return promptTokens + usage.output_tokens;
}

function getSeriesClass(modelIndex: number): string {
  return modelIndex < SERIES_COLOR_COUNT ? `series-${modelIndex}` : 'series-other';
}

function formatShortDate(isoDate: string): string {
  return new Date(`${isoDate}T12:00`).toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
}
