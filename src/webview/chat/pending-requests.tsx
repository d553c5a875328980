// The approval, questions or plan that wait for the user, below the transcript.
import type { VNode } from 'preact';
import { ApprovalCard } from '../components/approval-card.tsx';
import type { PanelState, WebviewPayload } from '../protocol.ts';
import { PlanCard } from './plan-card.tsx';
import { QuestionCard } from './question-card.tsx';
import { postToExtension } from './vscode-api.ts';

interface PendingRequestsProps extends Pick<PanelState, 'approvals' | 'prompt'> {
  onAnswer(): void;
}

/** Shows only the oldest approval, so that no button moves while the user is about to click it. */
export function PendingRequests({ approvals, prompt, onAnswer }: PendingRequestsProps): VNode {
  const [approval] = approvals;

  function postAnswer(payload: WebviewPayload): void {
    postToExtension(payload);
    onAnswer();
  }

  // With a card of each kind, a shortcut would be ambiguous, so neither has one.
  const hasShortcuts = !(approval && prompt);
  return (
    <div class="approvals">
      {prompt?.kind === 'plan' && (
        <PlanCard
          key={`prompt ${prompt.id}`}
          prompt={prompt}
          hasShortcuts={hasShortcuts}
          onAnswer={(answer) => postAnswer({ type: 'answerPlan', id: prompt.id, answer })}
        />
      )}
      {prompt?.kind === 'questions' && (
        <QuestionCard
          key={`prompt ${prompt.id}`}
          prompt={prompt}
          hasShortcuts={hasShortcuts}
          onAnswer={(answers) => postAnswer({ type: 'answerQuestions', id: prompt.id, answers })}
        />
      )}
      {approval && (
        <ApprovalCard
          key={approval.id}
          request={approval}
          hasShortcuts={hasShortcuts}
          onAnswer={(decision) => postAnswer({ type: 'answer', id: approval.id, decision })}
        />
      )}
      {approvals.length > 1 && <p class="muted">{approvals.length - 1} more waiting</p>}
    </div>
  );
}
