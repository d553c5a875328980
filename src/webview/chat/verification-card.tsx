// The cards of a verified turn: a change of model, and the result, each with the cost of the attempts.
import type { VNode } from 'preact';
import type { Attempt } from '../../agent/host.ts';
import { createAttemptRows, listVerificationNotes, VERIFICATION_LABELS } from '../../agent/verification-format.ts';
import { Button } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import type { HandoffItem, VerificationItem } from '../protocol.ts';
import { formatModelName } from './model-name.ts';
import { postAction } from './vscode-api.ts';

const ICON_BY_STATUS = { passed: 'pass-filled', failed: 'error', none: 'unverified' };

export function VerificationCard({ item: { verification, attempts } }: { item: VerificationItem }): VNode {
  const { status, command, suggestedCommand } = verification;
  return (
    <div class={`verification ${status}`}>
      <div class="verification-heading">
        <Icon name={ICON_BY_STATUS[status]} />
        <strong>{VERIFICATION_LABELS[status]}</strong>
        {command && <code>{command}</code>}
      </div>
      {listVerificationNotes(verification).map((note) => (
        <p>{note}</p>
      ))}
      {attempts.length > 0 && <AttemptTable attempts={attempts} />}
      {suggestedCommand && (
        <Button variant="secondary" onClick={() => postAction('setVerifyCommand')}>
          {`Verify future runs with ${suggestedCommand}`}
        </Button>
      )}
    </div>
  );
}

export function HandoffCard({ item: { attempt, nextModel, notes } }: { item: HandoffItem }): VNode {
  const isEscalation = attempt.outcome === 'escalated';
  return (
    <div class={`handoff ${attempt.outcome}`}>
      <div class="verification-heading">
        <Icon name={isEscalation ? 'arrow-circle-up' : 'arrow-circle-right'} />
        <strong
          title={nextModel}
        >{`${isEscalation ? 'Escalated' : 'Plan handed'} to ${formatModelName(nextModel)}`}</strong>
      </div>
      {notes.map((note) => (
        <p>{note}</p>
      ))}
      <AttemptTable attempts={[attempt]} />
    </div>
  );
}

function AttemptTable({ attempts }: { attempts: Attempt[] }): VNode {
  return (
    <table aria-label="Attempts">
      {createAttemptRows(attempts).map(([model = '', outcome, cost]) => (
        <tr>
          <td title={model}>{formatModelName(model)}</td>
          <td>{outcome}</td>
          <td>{cost}</td>
        </tr>
      ))}
    </table>
  );
}
