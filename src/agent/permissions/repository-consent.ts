// A repository is untrusted input, so a provider, MCP server, hook or allow rule that it names needs the user's consent.

import PQueue from 'p-queue';
import type { HashedFile } from '../../checkpoints/authorship.ts';
import { hasConsent, recordConsent } from '../../config/consent.ts';
import type { Project } from '../../config/project.ts';
import { isApproval } from '../approval-decision.ts';
import type { AgentHost } from '../host.ts';
import type { StorableApprovalRequest } from './approvals.ts';

export interface ConsentFile extends HashedFile {
  /** The path to display. */
  name: string;
}

interface ConsentRequest extends Omit<StorableApprovalRequest, 'kind'> {
  /** The warning to display if the user denies the request. */
  denialWarning: string;
  /** The files that the subject comes from. If an agent wrote one, only the user can approve it. */
  files?: ConsentFile[];
}

export interface ConsentQuestion {
  subject: unknown;
  request: ConsentRequest;
}

/** The consent decisions of one conversation. Only `always` decisions are stored, outside the repository. */
export class RepositoryConsent {
  readonly #project: Project;
  readonly #host: AgentHost;
  /** The decisions that are not stored. A stored one is read each time, because the user can revoke it. */
  readonly #decisions = new Map<string, boolean>();
  /** Concurrent requests for one subject share a prompt. */
  readonly #promptQueue = new PQueue({ concurrency: 1 });

  constructor(project: Project, host: AgentHost) {
    this.#project = project;
    this.#host = host;
  }

  /** Like `requestConsent`, but never prompts. */
  isApproved(subject: unknown): boolean {
    return this.#decisions.get(JSON.stringify(subject)) ?? hasConsent(this.#project, subject);
  }

  /** Returns whether `subject` may be used. It is any JSON value, and its hash is stored, so it cannot be reworded. */
  requestConsent(subject: unknown, request: ConsentRequest, signal: AbortSignal): Promise<boolean> {
    return this.#promptQueue.add(() => this.#decide(subject, request, signal));
  }

  /** Returns those of `files` whose current version an agent wrote, in this or an earlier run. */
  async listAgentWrittenFiles<File extends HashedFile>(files: File[]): Promise<File[]> {
    if (files.length === 0) return [];
    return (await import('../../checkpoints/authorship.ts')).findAgentWrittenFiles(this.#project, files);
  }

  async #requireUserForAgentFiles({ files = [], ...request }: ConsentRequest): Promise<ConsentRequest> {
    const names = (await this.listAgentWrittenFiles(files)).map(({ name }) => name).join(', ');
    if (!names) return request;
    return {
      ...request,
      requiresUser: true,
      reason: `An agent changed ${names}. ${request.reason ?? ''}`.trimEnd(),
      denialWarning: `${request.denialWarning} An agent changed ${names}, so only you can approve it.`,
    };
  }

  async #decide(subject: unknown, consentRequest: ConsentRequest, signal: AbortSignal): Promise<boolean> {
    const key = JSON.stringify(subject);
    if (this.isApproved(subject)) return true;
    if (this.#decisions.has(key)) return false;
    const { denialWarning, description, ...request } = await this.#requireUserForAgentFiles(consentRequest);
    const decision = await this.#host.approve({ kind: 'repository', ...request }, signal);
    signal.throwIfAborted();
    if (decision === 'always') recordConsent(this.#project, subject, description ?? request.always ?? request.title);
    else this.#decisions.set(key, isApproval(decision));
    if (!isApproval(decision)) this.#host.emit({ type: 'notice', level: 'warning', text: denialWarning });
    return isApproval(decision);
  }
}
