// The card that asks the user to approve a tool call or further spending.
import type { VNode } from 'preact';
import { type ApprovalDecision, createDenial } from '../../agent/approval-decision.ts';
import { revealControlCharacters } from '../../util/sanitize.ts';
import type { PendingApproval } from '../protocol.ts';
import { DiffView } from './diff-view.tsx';
import { DecisionButton, RequestCard } from './request-card.tsx';
import { TextInput } from './text-input.tsx';
import { useUnsentInput } from './unsent-input.ts';

interface ApprovalCardProps {
  request: PendingApproval;
  /** Only one card of a page may have the keyboard shortcuts. */
  hasShortcuts?: boolean;
  onAnswer(decision: ApprovalDecision): void;
}

export function ApprovalCard({ request, hasShortcuts, onAnswer }: ApprovalCardProps): VNode {
  const { id, kind, title, reason, always, confirmLabel, cancelLabel } = request;
  const [denialReason, setDenialReason] = useUnsentInput(`denial ${id}`, '');
  const isSpend = kind === 'spend';
  const isToolCall = !isSpend && kind !== 'repository' && !confirmLabel;
  const detail = revealControlCharacters(request.detail);
  const [allowLabel, denyLabel] = isSpend
    ? ['Continue', 'Stop here']
    : [confirmLabel ?? 'Allow once', cancelLabel ?? (confirmLabel ? 'Cancel' : 'Deny')];
  const getShortcut = (letter: string): string | undefined => (hasShortcuts ? letter : undefined);
  const denyRequest = (): void => onAnswer(createDenial(denialReason));
  return (
    <RequestCard
      class={kind}
      icon={isSpend ? 'credit-card' : 'shield'}
      title={title}
      announcement={`Approval needed. ${title} ${request.detail}`}
    >
      {detail && (kind === 'edit' ? <DiffView unifiedDiff={detail} /> : <pre>{detail}</pre>)}
      {reason && <p class="muted">{reason}</p>}
      <div class="buttons">
        <DecisionButton variant="primary" shortcut={getShortcut('Y')} onClick={() => onAnswer('once')}>
          {allowLabel}
        </DecisionButton>
        {always && (
          <DecisionButton variant="secondary" shortcut={getShortcut('A')} onClick={() => onAnswer('always')}>
            Always allow
          </DecisionButton>
        )}
        <DecisionButton variant="secondary" shortcut={getShortcut('N')} onClick={denyRequest}>
          {denyLabel}
        </DecisionButton>
      </div>
      {isToolCall && (
        <TextInput
          label="Reason for denying"
          placeholder="Deny, and tell the agent why"
          value={denialReason}
          onInput={setDenialReason}
          onSubmit={denyRequest}
        />
      )}
      {always && <p class="muted">{`“Always” allows ${revealControlCharacters(always)}, in this project.`}</p>}
    </RequestCard>
  );
}
