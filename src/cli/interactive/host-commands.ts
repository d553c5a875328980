// The terminal's implementation of the built-in slash commands.

import type { Conversation } from '../../agent/conversation.ts';
import { formatConversationCost } from '../../agent/conversation-cost.ts';
import { findConversationModel } from '../../agent/conversation-model.ts';
import { listConversations, readConversationEvents } from '../../agent/conversation-store.ts';
import type { CommandSummary, HostCommandHandlers } from '../../agent/definitions/built-in-commands.ts';
import type { AgentHost } from '../../agent/host.ts';
import type { RevertDirection } from '../../checkpoints/change-log-format.ts';
import {
  assertProviderConfigured,
  findProvider,
  formatModelRef,
  listProviders,
  parseModelRef,
  resolveModelTier,
  splitModelRef,
} from '../../config/providers.ts';
import { PERMISSION_MODES, type PermissionMode, type Settings } from '../../config/settings.ts';
import { requestProxyJson, resolveUsableModel } from '../../proxy-client/client.ts';
import { type ModelInfo, PROXY_ROUTES } from '../../proxy-client/protocol.ts';
import { createUsageError } from '../../util/errors.ts';
import { alignColumns, truncateLine, truncateMiddle } from '../../util/text.ts';
import type { CommandContext } from '../command-context.ts';
import { type ChangeScope, printChanges, revertLatestChanges } from '../commands/changes.ts';
import { ensureLocalModel } from '../local-model.ts';
import { runServerAction } from '../mcp-servers.ts';
import { parseChoiceOption } from '../options.ts';
import { promptText } from '../prompt.ts';
import { formatLocalTime, printToStdout } from '../terminal.ts';

const MAX_LISTED_CHOICES = 20;
const MAX_EXCHANGE_LENGTH = 1000;
const KEY_ROWS = [
  ['Escape', 'Stop the agent'],
  ['Up, Down', 'Recall an earlier message'],
  ['Tab', 'Complete a /command or an @file'],
  ['\\ Enter, Alt+Enter', 'Continue on a new line'],
  ['Ctrl+D', 'Exit'],
];

/** What the commands act on. */
export interface CommandTarget {
  readonly context: CommandContext;
  readonly conversation: Conversation;
  readonly agentHost: AgentHost;
  /** `PROVIDER:MODEL`. */
  readonly model: string;
  permissionMode: PermissionMode;
  listCommands(): CommandSummary[];
  setModel(model: string): void;
  /** Without `stored`, starts a new conversation. */
  switchConversation(stored?: { id: string; model: string | undefined }): Promise<void>;
}

export function createCommandHandlers(target: CommandTarget, signal: AbortSignal): HostCommandHandlers {
  const { project } = target.context;
  const scope: ChangeScope = { project, conversationId: target.conversation.id };
  function revertTurn(direction: RevertDirection, argumentText: string): Promise<number> {
    const option = parseChoiceOption('option', argumentText || undefined, ['--with-conflicts']);
    return revertLatestChanges(scope, direction, { withConflicts: option !== undefined });
  }
  return {
    async clear() {
      await target.switchConversation();
      printToStdout('Started a new conversation.');
    },
    cost: () => printToStdout(formatConversationCost(readConversationEvents(project, target.conversation.id))),
    diff: () => printChanges(scope),
    help() {
      const rows = target.listCommands().map(({ name, description }) => [`/${name}`, truncateLine(description, 100)]);
      printToStdout(`${alignColumns(rows)}\n\n${alignColumns(KEY_ROWS)}`);
    },
    async mcp(argumentText) {
      const { McpServerControl } = await import('../../agent/mcp/server-control.ts');
      const getSettings = (): Settings => target.context.settings;
      const control = new McpServerControl({ project, roots: [process.cwd()], getSettings, host: target.agentHost });
      printToStdout(await runServerAction(control, argumentText.match(/\S+/g) ?? [], signal));
    },
    mode(name) {
      const mode = parseChoiceOption('permission mode', name || undefined, PERMISSION_MODES);
      if (mode) target.permissionMode = mode;
      printToStdout(`Mode: ${target.permissionMode}`);
    },
    model: (name) => changeModel(target, name, signal),
    redo: (argumentText) => revertTurn('redo', argumentText),
    resume: (query) => resumeConversation(target, query),
    undo: (argumentText) => revertTurn('undo', argumentText),
  };
}

async function changeModel(target: CommandTarget, argumentText: string, signal: AbortSignal): Promise<void> {
  const name = argumentText || (await promptModel(target, signal));
  if (!name) return;
  const { context } = target;
  const providers = listProviders(context.settings);
  const provider = findProvider(providers, splitModelRef(target.model).provider);
  // A name without a provider stays on the conversation's.
  const modelRef = parseModelRef(providers, name) ??
    parseModelRef(providers, `${name}:`) ?? { provider: provider.id, model: resolveModelTier(provider, name) };
  const model = await resolveUsableModel(await context.getProxy(), formatModelRef(modelRef), signal);
  if (modelRef.provider === 'onnx') await ensureLocalModel(modelRef.model, { isPreapproved: false, canPrompt: true });
  target.setModel(model);
}

async function promptModel({ context, model }: CommandTarget, signal: AbortSignal): Promise<string | undefined> {
  printToStdout(`Model: ${model}`);
  const request = { path: PROXY_ROUTES.models, query: { provider: splitModelRef(model).provider }, signal };
  const names = (await requestProxyJson<ModelInfo[]>(await context.getProxy(), request)).map(formatModelRef);
  printChoices(names.map((name) => [name]));
  const answer = (await promptText('Number or PROVIDER:MODEL (Enter keeps it): '))?.trim() ?? '';
  if (/^\d+$/.test(answer)) return selectChoice(names, answer);
  // A message or slash command that was typed at this prompt would otherwise become the model.
  if (/^\/[\w:-]+$|\s/.test(answer)) throw createUsageError(`"${answer}" is not a model name. The model is unchanged.`);
  return answer;
}

/** `query` is the start of an id, or part of a title. */
async function resumeConversation(target: CommandTarget, query: string): Promise<void> {
  const { project, settings } = target.context;
  const matches = listConversations(project).filter(
    ({ id, title }) =>
      id !== target.conversation.id && (id.startsWith(query) || title.toLowerCase().includes(query.toLowerCase())),
  );
  let [summary] = matches;
  if (!summary) throw createUsageError(`This project has no other conversation${query && ` that matches "${query}"`}.`);
  if (!query || matches.length > 1) {
    printChoices(matches.map(({ updatedAt, title }) => [formatLocalTime(updatedAt), title]));
    const answer = (await promptText('Number (Enter cancels): '))?.trim();
    if (!answer) return;
    summary = selectChoice(matches, answer);
  }
  const model = findConversationModel(readConversationEvents(project, summary.id));
  if (model) assertProviderConfigured(listProviders(settings), model);
  await target.switchConversation({ id: summary.id, model });
  printLastExchange(target);
}

export function printLastExchange({ context, conversation }: CommandTarget): void {
  const events = readConversationEvents(context.project, conversation.id);
  const turnEvents = events.slice(events.findLastIndex((event) => event.type === 'user' && !event.isFollowUp));
  for (const event of turnEvents) {
    if (event.type === 'user') printToStdout(`❯ ${truncateMiddle(event.input.text, MAX_EXCHANGE_LENGTH)}`);
    if (event.type === 'done') printToStdout(truncateMiddle(event.outcome.result, MAX_EXCHANGE_LENGTH));
  }
}

function printChoices(rows: string[][]): void {
  const numberedRows = rows.slice(0, MAX_LISTED_CHOICES).map((row, index) => [`  ${index + 1}.`, ...row]);
  if (rows.length > 0) printToStdout(alignColumns(numberedRows));
  if (rows.length > MAX_LISTED_CHOICES) printToStdout(`  … and ${rows.length - MAX_LISTED_CHOICES} more`);
}

function selectChoice<Choice>(choices: Choice[], answer: string): Choice {
  const choice = choices.slice(0, MAX_LISTED_CHOICES)[Number(answer) - 1];
  if (choice !== undefined) return choice;
  throw createUsageError(`"${answer}" is not a number from the list.`);
}
