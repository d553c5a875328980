import PQueue from 'p-queue';
import type { AgentHost } from './host.ts';

type HostPrompts = Pick<AgentHost, 'askQuestions' | 'reviewPlan' | 'setPermissionMode' | 'openUrl'>;

/** Returns the optional methods of `host`, with at most one prompt open at a time. A prompt rejects when its signal aborts. */
export function serializePrompts(host: AgentHost): HostPrompts {
  const queue = new PQueue({ concurrency: 1 });
  const serialize =
    <Request, Result>(prompt: (request: Request, signal: AbortSignal) => Promise<Result>) =>
    (request: Request, signal: AbortSignal): Promise<Result> =>
      queue.add(() => prompt.call(host, request, signal), { signal });
  return {
    askQuestions: host.askQuestions && serialize(host.askQuestions),
    reviewPlan: host.reviewPlan && serialize(host.reviewPlan),
    setPermissionMode: host.setPermissionMode?.bind(host),
    openUrl: host.openUrl?.bind(host),
  };
}
