import { type ApprovalDecision, DENIAL } from '../../agent/approval-decision.ts';
import type { PendingApproval } from '../../webview/protocol.ts';
import type { PanelApprovalHandler } from '../common/feature.ts';

/** Ids are unique in the window, so an answer cannot reach a request of another conversation. */
let lastId = 0;

/** The approval requests that wait for the user's decision. */
export class PendingApprovals {
  readonly #onChange: () => void;
  readonly #entries = new Map<number, { request: PendingApproval; resolve(decision: ApprovalDecision): void }>();

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Oldest first. */
  get requests(): PendingApproval[] {
    return [...this.#entries.values()].map(({ request }) => request);
  }

  /** Denies `request` if `signal` aborts first. */
  readonly requestApproval: PanelApprovalHandler = async (request, signal) => {
    if (signal.aborted) return DENIAL;
    const id = ++lastId;
    const { promise, resolve } = Promise.withResolvers<ApprovalDecision>();
    const denyOnAbort = (): void => resolve(DENIAL);
    signal.addEventListener('abort', denyOnAbort);
    this.#entries.set(id, { request: { ...request, id }, resolve });
    this.#onChange();
    const decision = await promise;
    signal.removeEventListener('abort', denyOnAbort);
    this.#entries.delete(id);
    this.#onChange();
    return decision;
  };

  /** Does nothing if `id` is not pending here. */
  resolveApproval(id: number, decision: ApprovalDecision): void {
    this.#entries.get(id)?.resolve(decision);
  }
}
