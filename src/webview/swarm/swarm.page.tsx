// Entry point of the swarm webview: one task's plan, its workers and the review of its changes.
import '@vscode/codicons/dist/codicon.css';
import '../components/components.css';
import '../components/approval.css';
import './swarm.css';
import { render, type VNode } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { useHostMessage } from '../components/hooks.ts';
import { announceStatus, LiveRegion } from '../components/live-region.tsx';
import { ActionButtons, ApprovalList, NoticeList, StatusIcon, TranscriptButtons } from './controls.tsx';
import { DependencyGraph } from './dependency-graph.tsx';
import { PlanEditor } from './plan-editor.tsx';
import type { ReviewState, SwarmHostMessage, SwarmPageState } from './protocol.ts';
import { vscode } from './vscode-api.ts';
import { WorkerCard } from './worker-card.tsx';

function SwarmPage(): VNode {
  const [message, setMessage] = useState<SwarmHostMessage>();
  useHostMessage(setMessage);
  useLayoutEffect(() => vscode.postMessage({ type: 'ready' }), []);
  return (
    <>
      {message && ('state' in message ? <TaskView state={message.state} /> : <NoticeList notices={[message.error]} />)}
      <LiveRegion />
    </>
  );
}

function revealFirstApproval(): void {
  const card = document.querySelector('.approval');
  card?.closest<HTMLElement>('.subtask')?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: 'center' });
}

function TaskView({ state }: { state: SwarmPageState }): VNode {
  const { taskId, task, status, summary, workers, approvals, draft, review } = state;
  useLayoutEffect(() => vscode.setState({ taskId }), [taskId]);
  useEffect(() => announceStatus(`Swarm: ${status}`), [status]);
  const waitingCount = approvals.length;
  return (
    <main class="swarm" data-status={status}>
      <h1>{task}</h1>
      <header>
        <p class="summary">
          <StatusIcon status={status} />
          {summary}
        </p>
        <div class="buttons">
          {waitingCount > 0 && (
            <Button variant="link" onClick={revealFirstApproval}>
              {waitingCount} waiting for approval
            </Button>
          )}
          <ActionButtons buttons={state.buttons} />
        </div>
      </header>
      <NoticeList notices={state.notices} />
      <ApprovalList approvals={approvals} />
      {review && <ReviewSection review={review} />}
      {draft ? (
        <PlanEditor draft={draft} />
      ) : (
        <section aria-label="Workers">
          {workers.length > 1 && <DependencyGraph plan={workers} />}
          <ul class="subtasks">
            {workers.map((worker) => (
              <WorkerCard key={worker.id} worker={worker} approvals={approvals} />
            ))}
          </ul>
        </section>
      )}
      <footer class="buttons">
        <TranscriptButtons subject="Swarm" transcripts={state.transcripts} />
      </footer>
    </main>
  );
}

const ReviewSection = ({ review }: { review: ReviewState }): VNode => (
  <section class="review" aria-label="Review">
    <h2>{review.title}</h2>
    <ul>
      {review.files.map(({ path, status }) => (
        <li key={path}>
          <Button variant="link" onClick={() => vscode.postMessage({ type: 'showDiff', path })}>
            {path}
          </Button>{' '}
          <span class="muted">{status}</span>
        </li>
      ))}
    </ul>
    <NoticeList notices={review.notices} />
    <div class="buttons">
      <ActionButtons buttons={review.buttons} />
    </div>
  </section>
);

render(<SwarmPage />, document.body);
