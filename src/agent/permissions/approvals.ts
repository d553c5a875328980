import PQueue from 'p-queue';
import { hasConsent, recordConsent } from '../../config/consent.ts';
import type { Project } from '../../config/project.ts';
import type { PermissionMode } from '../../config/settings.ts';
import { isApproval } from '../approval-decision.ts';
import type { AgentHost, ApprovalRequest } from '../host.ts';
import type { RemoteLimits } from './capabilities.ts';

/** The user, the permission mode or the agent's tool rules did not allow a tool call. The message is written for the model. */
export class PermissionDeniedError extends Error {
  /** The part of the message that instructs the model, and that the user is not shown. */
  readonly hint: string | undefined;

  constructor(message: string, hint?: string) {
    super(message);
    this.hint = hint;
  }
}

export interface StorableApprovalRequest extends ApprovalRequest {
  /** Names a stored approval in the user's list. Default: `always`. */
  description?: string;
}

export interface ApprovalOptions {
  project: Project;
  host: AgentHost;
  /** Set on a remote worker, whose lead answers the requests. */
  remoteLimits?: RemoteLimits;
  getPermissionMode(): PermissionMode;
}

/** The subject is hashed into a stored file name, so neither `always` nor the text of a rule can be reworded. */
const toConsentSubject = (rule: string): unknown => ['always', rule];

/** Prompts the user for approval, and stores each `always` decision as rules of the project. */
export class Approvals {
  readonly #options: ApprovalOptions;
  /** Prompts are serialized, because an `always` decision can make the next one unnecessary. */
  readonly #promptQueue = new PQueue({ concurrency: 1 });

  constructor(options: ApprovalOptions) {
    this.#options = options;
  }

  /** Stored rules do not apply in `ask` mode, or on a remote worker, whose lead has not approved them. */
  isRuleAllowed(rule: string): boolean {
    if (this.#options.remoteLimits) return false;
    return this.#options.getPermissionMode() !== 'ask' && hasConsent(this.#options.project, toConsentSubject(rule));
  }

  /** Prompts unless `rules` is non-empty and all of them are allowed. Throws `PermissionDeniedError` on a denial. */
  requireApproval(request: StorableApprovalRequest, rules: string[], signal: AbortSignal): Promise<void> {
    return this.#promptQueue.add(() => this.#promptUser(request, rules, signal));
  }

  async #promptUser(
    { always, description, ...request }: StorableApprovalRequest,
    rules: string[],
    signal: AbortSignal,
  ): Promise<void> {
    signal.throwIfAborted();
    if (rules.length > 0 && rules.every((rule) => this.isRuleAllowed(rule))) return;
    const { host, project, getPermissionMode } = this.#options;
    const offersAlways = always !== undefined && rules.length > 0 && getPermissionMode() !== 'ask';
    const decision = await host.approve(offersAlways ? { ...request, always } : request, signal);
    signal.throwIfAborted();
    if (!isApproval(decision)) {
      const question = [request.title, request.reason].filter(Boolean).join(' ');
      const userReason = decision.reason ? `\nThe user's reason: ${decision.reason}` : '';
      const hint = ' Do not retry it or work around it. Continue without it, or say what you need.';
      throw new PermissionDeniedError(
        `Refused: this needs the user's approval, which was not given (${question})${hint}${userReason}`,
        hint,
      );
    }
    if (decision !== 'always' || !offersAlways) return;
    for (const rule of rules) recordConsent(project, toConsentSubject(rule), description ?? always);
  }
}
