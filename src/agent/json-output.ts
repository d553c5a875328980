// The shapes that `--json` prints for runs, agents and conversations. Field names and order are public interface.
import type { ConversationSummary } from './conversation-store.ts';
import type { AgentDefinition } from './definitions/agent-definition.ts';
import type { RunResult } from './host.ts';
import { listVerificationNotes } from './verification-format.ts';

export interface RunResultJson {
  status: 'completed' | 'failed' | 'cancelled' | 'limit';
  result: string;
  code?: string;
  costUsd: number | null;
  usage: {
    input_tokens: number;
    output_tokens: number;
    cache_read_input_tokens: number;
    cache_creation_input_tokens: number;
  };
  /** Null if the run failed before a conversation was created. */
  conversationId: string | null;
  /** Both counts are 0 for a binary file. */
  changedFiles: { path: string; added: number; removed: number }[];
  deniedCalls: { tool: string; input: unknown; reason: string }[];
  /** `PROVIDER:MODEL` of the last response, or null if there was none. */
  model: string | null;
  verification: { status: 'passed' | 'failed' | 'none'; command?: string };
  /** Present if the check failed before the run, or the agent changed the tests or ignored a failing run of them. */
  verificationNotes?: string[];
  /** Present if more than one model took part. */
  attempts?: { model: string; outcome: string; costUsd: number | null }[];
}

interface AgentDefinitionJson {
  name: string;
  description: string;
  tools?: string[];
  disallowedTools?: string[];
  provider?: string;
  model?: string;
  readOnly: boolean;
  repositoryFile?: string;
}

interface ConversationSummaryJson {
  id: string;
  updatedAt: number;
  title: string;
  agent: string;
}

export function toRunResultJson(
  runResult: Omit<RunResult, 'conversationId'> & { conversationId: string | null },
): RunResultJson {
  const { status, result, code, costUsd, usage, conversationId } = runResult;
  const deniedCalls = (runResult.deniedCalls ?? []).map(({ tool, input, reason }) => ({ tool, input, reason }));
  const changedFiles = (runResult.changedFiles ?? []).map(({ path, lineCounts }) => ({
    path,
    added: lineCounts?.added ?? 0,
    removed: lineCounts?.removed ?? 0,
  }));
  return {
    status,
    result,
    code,
    costUsd,
    usage,
    conversationId,
    changedFiles,
    deniedCalls,
    ...toVerificationJson(runResult),
  };
}

function toVerificationJson({
  model,
  verification = { status: 'none' },
  attempts,
}: Pick<RunResult, 'model' | 'verification' | 'attempts'>): Pick<
  RunResultJson,
  'model' | 'verification' | 'verificationNotes' | 'attempts'
> {
  const notes = listVerificationNotes(verification);
  return {
    model: model ?? null,
    verification: { status: verification.status, command: verification.command },
    verificationNotes: notes.length > 0 ? notes : undefined,
    attempts: attempts?.map(({ model, outcome, costUsd }) => ({ model, outcome, costUsd })),
  };
}

export function toAgentDefinitionJson(agent: AgentDefinition): AgentDefinitionJson {
  const { name, description, tools, disallowedTools, provider, model, readOnly, repositoryFile } = agent;
  return { name, description, tools, disallowedTools, provider, model, readOnly, repositoryFile };
}

export function toConversationSummaryJson(summary: ConversationSummary): ConversationSummaryJson {
  const { id, updatedAt, title, agent } = summary;
  return { id, updatedAt, title, agent };
}
