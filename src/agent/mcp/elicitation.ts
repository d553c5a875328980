// Carries approval requests over MCP elicitation, from a swarm worker in the server to the user at the client.
import { createDenial, isApproval } from '../approval-decision.ts';
import type { ApprovalHandler, ApprovalRequest } from '../host.ts';
import type { ElicitationRequest, ElicitationResult } from './protocol.ts';

const APPROVAL_META_KEY = 'roundhouse/approval';
const DENIAL_REASON_META_KEY = 'roundhouse/denialReason';

function toElicitationRequest(request: ApprovalRequest): ElicitationRequest {
  const { title, detail, reason, always } = request;
  const properties: ElicitationRequest['requestedSchema']['properties'] = always
    ? { always: { type: 'boolean', title: `Always allow ${always} in this project`, default: false } }
    : {};
  return {
    message: [title, detail, reason].filter(Boolean).join('\n\n'),
    requestedSchema: { type: 'object', properties },
    _meta: { [APPROVAL_META_KEY]: request },
  };
}

/** Server side. Any client can display the form, and a Roundhouse client reads the full request from `_meta`. */
export function createElicitationApprovalHandler(
  elicit: (request: ElicitationRequest, signal: AbortSignal) => Promise<ElicitationResult>,
): ApprovalHandler {
  return async (request, signal) => {
    // A disconnected client cannot approve.
    const result = await elicit(toElicitationRequest(request), signal).catch(() => undefined);
    if (result?.action !== 'accept') {
      const reason = result?._meta?.[DENIAL_REASON_META_KEY];
      return createDenial(typeof reason === 'string' ? reason : '');
    }
    return request.always && result.content?.always === true ? 'always' : 'once';
  };
}

/** Client side: passes an elicitation to `approve` and encodes the decision. */
export async function answerElicitation(
  { message, _meta: metadata }: Pick<ElicitationRequest, 'message' | '_meta'>,
  approve: ApprovalHandler,
  signal: AbortSignal,
): Promise<ElicitationResult> {
  const request = metadata?.[APPROVAL_META_KEY] as ApprovalRequest | undefined;
  const decision = await approve(request ?? { kind: 'tool', title: 'Allow this?', detail: message }, signal);
  if (!isApproval(decision)) return { action: 'decline', _meta: { [DENIAL_REASON_META_KEY]: decision.reason } };
  return { action: 'accept', content: decision === 'always' ? { always: true } : {} };
}
