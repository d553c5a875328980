// The icons, buttons and notices that the sections of the swarm page share.
import type { VNode } from 'preact';
import { ApprovalCard } from '../components/approval-card.tsx';
import { Button } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import { Notice } from '../components/notice.tsx';
import type { PendingApproval } from '../protocol.ts';
import { type PageButton, type PageNotice, STATUS_ICONS, type TranscriptLink } from './protocol.ts';
import { vscode } from './vscode-api.ts';

export function StatusIcon({ status }: { status: string }): VNode {
  const [icon = 'circle-large-outline', color] = STATUS_ICONS[status] ?? [];
  return (
    <span class="status-icon" style={{ color: color && `var(--vscode-${color.replace('.', '-')})` }}>
      <Icon name={icon.replace('~', ' codicon-modifier-')} />
    </span>
  );
}

/** Without `subtaskId`, the actions apply to the whole task. */
export const ActionButtons = ({ buttons = [], subtaskId }: { buttons?: PageButton[]; subtaskId?: string }): VNode => (
  <>
    {buttons.map(({ label, action, isPrimary }) => (
      <Button
        key={action}
        variant={isPrimary ? 'primary' : 'secondary'}
        onClick={() => vscode.postMessage({ type: 'runAction', action, subtaskId })}
      >
        {label}
      </Button>
    ))}
  </>
);

export const NoticeList = ({ notices }: { notices: PageNotice[] }): VNode => (
  <>
    {notices.map(({ level, text, buttons }) => (
      <Notice level={level} text={text}>
        <ActionButtons buttons={buttons} />
      </Notice>
    ))}
  </>
);

/** `subject` is prepended to the title of the transcript's tab. */
export const TranscriptButtons = ({
  subject,
  transcripts,
}: {
  subject: string;
  transcripts: TranscriptLink[];
}): VNode => (
  <>
    {transcripts.map(({ title, conversationId }) => (
      <Button
        key={conversationId}
        variant="link"
        onClick={() =>
          vscode.postMessage({ type: 'showTranscript', transcript: { title: `${subject}: ${title}`, conversationId } })
        }
      >
        Transcript: {title}
      </Button>
    ))}
  </>
);

/** Renders the requests of `subtaskId`, or of the whole task. They have no shortcuts, because they may be out of view. */
export const ApprovalList = ({ approvals, subtaskId }: { approvals: PendingApproval[]; subtaskId?: string }): VNode => (
  <>
    {approvals
      .filter(({ swarmSource }) => swarmSource?.subtaskId === subtaskId)
      .map((request) => (
        <ApprovalCard
          key={request.id}
          request={request}
          onAnswer={(decision) => vscode.postMessage({ type: 'answerApproval', id: request.id, decision })}
        />
      ))}
  </>
);
