// The pending approval requests of this window's swarms. A request is on its task's page, and also in the conversation
// panel for as long as that page is not visible.
import type { ApprovalDecision } from '../../agent/approval-decision.ts';
import type { PendingApproval } from '../../webview/protocol.ts';
import { PendingApprovals } from '../chat/pending-approvals.ts';
import type { PanelApprovalHandler } from '../common/feature.ts';
import { showError } from '../common/notifications.ts';

interface SwarmApprovalsOptions {
  requestInPanel: PanelApprovalHandler;
  isPageVisible(taskId: string): boolean;
  onChange(): void;
}

export class SwarmApprovals {
  readonly #options: SwarmApprovalsOptions;
  readonly #pending = new PendingApprovals(() => {
    this.updatePanelRequests();
    this.#options.onChange();
  });
  /** By request id. Aborting one withdraws the request from the panel. */
  readonly #panelControllers = new Map<number, AbortController>();
  readonly requestApproval: PanelApprovalHandler = this.#pending.requestApproval;

  constructor(options: SwarmApprovalsOptions) {
    this.#options = options;
  }

  /** Oldest first. */
  listRequests(taskId: string): PendingApproval[] {
    return this.#pending.requests.filter(({ swarmSource }) => swarmSource?.taskId === taskId);
  }

  resolveApproval(id: number, decision: ApprovalDecision): void {
    this.#pending.resolveApproval(id, decision);
  }

  /** Call when the visibility of a page changes. */
  updatePanelRequests(): void {
    const { requestInPanel, isPageVisible } = this.#options;
    const requests = this.#pending.requests.filter(({ swarmSource }) => !isPageVisible(swarmSource?.taskId ?? ''));
    for (const [id, controller] of this.#panelControllers) {
      if (requests.some((request) => request.id === id)) continue;
      controller.abort();
      this.#panelControllers.delete(id);
    }
    for (const request of requests.filter(({ id }) => !this.#panelControllers.has(id))) {
      const controller = new AbortController();
      this.#panelControllers.set(request.id, controller);
      requestInPanel(request, controller.signal).then((decision) => {
        if (!controller.signal.aborted) this.resolveApproval(request.id, decision);
      }, showError);
    }
  }
}
