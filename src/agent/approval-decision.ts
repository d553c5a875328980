// The user's answer to an approval request.

interface Denial {
  isDenied: true;
  /** The user's explanation, which is passed to the model. */
  reason?: string;
}

export type ApprovalDecision = 'once' | 'always' | Denial;

export const DENIAL: Denial = { isDenied: true };

/** A blank `reason` is omitted. */
export const createDenial = (reason: string): Denial => (reason.trim() ? { ...DENIAL, reason: reason.trim() } : DENIAL);

export const isApproval = (decision: ApprovalDecision): decision is 'once' | 'always' =>
  decision === 'once' || decision === 'always';

/** The decision of `--yes`. It approves what the model asks for by name, but no ask rule, and no offer to widen the sandbox or to skip a checkpoint. */
export const decideUnattended = ({ requiresUser }: { requiresUser?: true }): ApprovalDecision =>
  requiresUser
    ? createDenial(
        '--yes does not answer this question. If the sandbox hides something that the task needs, request it by name with allow.',
      )
    : 'once';
