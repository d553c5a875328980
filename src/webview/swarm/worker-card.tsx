import type { VNode } from 'preact';
import { Icon } from '../components/icon.tsx';
import type { PendingApproval } from '../protocol.ts';
import { ActionButtons, ApprovalList, StatusIcon, TranscriptButtons } from './controls.tsx';
import type { WorkerState } from './protocol.ts';

/** `approvals` are all of the task's pending requests. */
export function WorkerCard({ worker, approvals }: { worker: WorkerState; approvals: PendingApproval[] }): VNode {
  const { id, task, status, activity, cost, assignment, dependsOn, result, notes, children } = worker;
  const details = [assignment, dependsOn.length > 0 && `after ${dependsOn.join(', ')}`].filter(Boolean).join(' · ');
  return (
    <li class="subtask" aria-label={id} data-status={status} tabIndex={-1}>
      <div class="subtask-heading">
        <StatusIcon status={status} />
        <h2>{id}</h2>
        <span class="activity">{activity}</span>
        <span class="numeric">{cost}</span>
      </div>
      <ExpandableText text={task} />
      {result && <ExpandableText text={`${status === 'failed' ? 'Error' : 'Result'}: ${result}`} />}
      {notes.map((note) => (
        <p class="muted">{note}</p>
      ))}
      <ApprovalList approvals={approvals} subtaskId={id} />
      <div class="buttons">
        <span class="muted assignment">{details}</span>
        <TranscriptButtons subject={id} transcripts={worker.transcripts} />
        <ActionButtons buttons={worker.buttons} subtaskId={id} />
      </div>
      {children.length > 0 && (
        <ul class="child-subtasks">
          {children.map((child) => (
            <WorkerCard worker={child} approvals={[]} />
          ))}
        </ul>
      )}
    </li>
  );
}

/** Shows one line of `text` until it is expanded. */
const ExpandableText = ({ text }: { text: string }): VNode => (
  <details class="expandable">
    <summary>
      <Icon name="chevron-right" />
      <span>{text}</span>
    </summary>
  </details>
);
