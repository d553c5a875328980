import type { VNode } from 'preact';
import { Spinner } from '../components/icon.tsx';
import type { TurnActivityState } from '../protocol.ts';

const formatSeconds = (seconds: number): string =>
  seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;

/** The one row that shows what a running turn is doing. `activity` is null before the turn's first event. */
export function ActivityRow({ activity }: { activity: TurnActivityState | null }): VNode {
  const { label = 'Working', elapsedSeconds = 0, delay } = activity ?? {};
  return (
    <div class="working">
      <Spinner />
      <p>
        {`${label}… `}
        {elapsedSeconds > 0 && <span class="numeric">{formatSeconds(elapsedSeconds)}</span>}
      </p>
      <p class="delay" role="status">
        {delay && `${delay.text}${delay.count > 1 ? ` (${delay.count} times)` : ''}`}
      </p>
    </div>
  );
}
