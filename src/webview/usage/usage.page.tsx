// Entry point of the usage webview: renders the report that the extension host posts, as cards, charts and tables.
import '@vscode/codicons/dist/codicon.css';
import '../components/components.css';
import './usage.css';
import { type ComponentChildren, render, type VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { formatUsd } from '../../usage/format.ts';
import type { DailyCap, UsageReport } from '../../usage/report.ts';
import {
  createModelTable,
  createOriginTable,
  createRequestTable,
  createVerifiedTaskTable,
  getSummaryMetrics,
  getUsageFootnotes,
  isDailyCapNearlyReached,
  type SummaryMetric,
} from '../../usage/report-format.ts';
import { Button } from '../components/button.tsx';
import { DataTable } from '../components/data-table.tsx';
import { useHostMessage } from '../components/hooks.ts';
import { Notice } from '../components/notice.tsx';
import { ToggleGroup } from '../components/toggle-group.tsx';
import { CHART_METRICS, DayChart, ModelChart } from './charts.tsx';
import { USAGE_PERIOD_DAYS, type UsageHostMessage, type UsageViewMessage } from './protocol.ts';

/** VS Code stores this with the webview, so its fields and values are a stored format. */
interface StoredViewState {
  days: number;
  measure: 'Cost' | 'Tokens';
}

const vscodeApi = acquireVsCodeApi<UsageViewMessage, StoredViewState>();

function UsagePage(): VNode {
  const [viewState, setViewState] = useState<StoredViewState>(vscodeApi.getState() ?? { days: 30, measure: 'Cost' });
  const [message, setMessage] = useState<UsageHostMessage>();
  const report = message && 'report' in message ? message.report : undefined;
  const requestReport = (): void => vscodeApi.postMessage({ type: 'period', days: viewState.days });
  useHostMessage<UsageHostMessage>(setMessage);
  useLayoutEffect(() => {
    vscodeApi.setState(viewState);
    requestReport();
  }, [viewState]);
  return (
    <>
      <header>
        <h1>Usage</h1>
        <ToggleGroup
          label="Measure"
          values={['Cost', 'Tokens'] as const}
          value={viewState.measure}
          onChange={(measure) => setViewState({ ...viewState, measure })}
        />
        <ToggleGroup<number>
          label="Period"
          values={USAGE_PERIOD_DAYS}
          value={viewState.days}
          formatLabel={(days) => `${days} days`}
          onChange={(days) => setViewState({ ...viewState, days })}
        />
        {report?.dailyCap && (
          <Button variant="secondary" onClick={() => vscodeApi.postMessage({ type: 'raiseCap' })}>
            Raise Today's Cap
          </Button>
        )}
        <Button variant="secondary" onClick={() => vscodeApi.postMessage({ type: 'setCaps' })}>
          Set Caps
        </Button>
      </header>
      <main>
        {report && <SummaryCards report={report} />}
        {report && <ReportDetails report={report} measure={viewState.measure} />}
        {message && 'error' in message && (
          <Notice level="error" text={message.error}>
            <Button variant="primary" onClick={requestReport}>
              Try again
            </Button>
          </Notice>
        )}
      </main>
    </>
  );
}

function SummaryCards({ report }: { report: UsageReport }): VNode {
  return (
    <div class="cards">
      {getSummaryMetrics(report).map((metric, index) => (
        <MetricCard metric={metric}>{index === 0 && report.dailyCap && <CapMeter cap={report.dailyCap} />}</MetricCard>
      ))}
    </div>
  );
}

function MetricCard({ metric, children }: { metric: SummaryMetric; children: ComponentChildren }): VNode {
  // In a value such as "$1.25 + unknown", the part from the plus sign is set in smaller type.
  const [amount, suffix] = metric.value.split(/(?= \+ )/);
  return (
    <div class="card">
      <div class="label">{metric.label}</div>
      <div class="value">
        {amount}
        {suffix && <small>{suffix}</small>}
      </div>
      <div class="note">{metric.note}</div>
      {children}
    </div>
  );
}

function CapMeter({ cap }: { cap: DailyCap }): VNode {
  return (
    <div class="meter" role="img" title={`${formatUsd(cap.usedUsd)} of today's cap of ${formatUsd(cap.usd)} is used`}>
      <div
        class={`bar ${isDailyCapNearlyReached(cap) ? 'near-cap' : 'series-0'}`}
        style={{ width: `${Math.min(100, (100 * cap.usedUsd) / cap.usd)}%` }}
      />
    </div>
  );
}

function ReportDetails({ report, measure }: { report: UsageReport; measure: StoredViewState['measure'] }): VNode {
  if (report.total.requests === 0) {
    return <p class="empty">No requests in this period. Run an agent, and its cost appears here.</p>;
  }
  const taskTable = createVerifiedTaskTable(report);
  return (
    <>
      <Section title={`${measure} by day`}>
        <DayChart report={report} metric={CHART_METRICS[measure]} />
      </Section>
      <Section title={`${measure} by model`}>
        <ModelChart report={report} metric={CHART_METRICS[measure]} />
      </Section>
      {taskTable.rows.length > 0 && (
        <Section title="Cost per verified task">
          <DataTable {...taskTable} />
        </Section>
      )}
      <Section title="Totals">
        <DataTable {...createModelTable(report)} />
        <DataTable {...createOriginTable(report)} />
      </Section>
      <Section title="Latest requests">
        <DataTable {...createRequestTable(report)} />
      </Section>
      {getUsageFootnotes(report).map((note) => (
        <p class="note">{note}</p>
      ))}
    </>
  );
}

const Section = ({ title, children }: { title: string; children: ComponentChildren }): VNode => (
  <section>
    <h2>{title}</h2>
    {children}
  </section>
);

render(<UsagePage />, document.body);
