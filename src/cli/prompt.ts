// Interactive terminal prompts: approval requests and yes/no confirmations.

import { styleText } from 'node:util';
import PQueue from 'p-queue';
import { type ApprovalDecision, createDenial, DENIAL, decideUnattended } from '../agent/approval-decision.ts';
import type { ApprovalHandler, ApprovalRequest } from '../agent/host.ts';
import { escapeControlCharacters } from '../util/sanitize.ts';
import { truncateLine } from '../util/text.ts';
import { colorizeDiff } from './changed-files.ts';
import { terminalInput } from './terminal-input.ts';

const YES_PATTERN = /^y(es)?$/i;
const ALWAYS_PATTERN = /^a(lways)?$/i;
const NO_PATTERN = /^no?$/i;

const promptQueue = new PQueue({ concurrency: 1 });

export const isPromptOpen = (): boolean => promptQueue.pending > 0;

/** Runs one prompt at a time, and discards what was typed before it. Resolves to undefined if it cannot be shown. */
export function runPrompt<Result>(prompt: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined> {
  return promptQueue.add(async () => {
    if (signal?.aborted || !terminalInput.isAvailable) return undefined;
    return terminalInput.capture(async () => {
      await terminalInput.discardPendingInput();
      return signal?.aborted ? undefined : prompt();
    });
  });
}

/**
 * With `approveAll` it approves without prompting; without a TTY it denies. Unless `isAttended`, it denies a request to
 * exceed a cost cap, because the cap is the only bound on an unattended run.
 */
export function createTerminalApprover(approveAll: boolean, isAttended = false): ApprovalHandler {
  return async (request, signal) => {
    const needsUser = request.kind === 'spend' || request.requiresUser;
    if (request.kind === 'spend' && !isAttended) return DENIAL;
    if (approveAll && !(needsUser && isAttended)) return decideUnattended(request);
    if (terminalInput.isAvailable) return (await runPrompt(() => promptApproval(request, signal), signal)) ?? DENIAL;
    const summary = escapeControlCharacters(`${request.title} ${truncateLine(request.detail, 200)}`);
    const advice = needsUser ? '' : ' (--yes approves)';
    process.stderr.write(`Denied, as there is no terminal to prompt on${advice}: ${summary}\n`);
    return DENIAL;
  };
}

async function promptApproval(request: ApprovalRequest, signal: AbortSignal): Promise<ApprovalDecision> {
  const { title, reason, always, kind } = request;
  const detail = escapeControlCharacters(request.detail).trimEnd();
  const notes = [
    reason,
    always && `"a" allows ${always} in this project.`,
    kind !== 'repository' && kind !== 'spend' && 'Any other text denies, and is sent to the model as your reason.',
  ];
  const lines = [
    styleText('bold', escapeControlCharacters(title), { stream: process.stderr }),
    (kind === 'edit' ? colorizeDiff(detail, process.stderr) : detail).replaceAll(/^/gm, '  '),
    escapeControlCharacters(notes.filter(Boolean).join('\n')),
  ];
  process.stderr.write(`\n${lines.filter(Boolean).join('\n')}\n`);
  const prompt = always ? '[y]es, [a]lways, [N]o: ' : '[y]es, [N]o: ';
  const answer = (await terminalInput.readLine({ prompt, signal }))?.trim() ?? '';
  if (always && ALWAYS_PATTERN.test(answer)) return 'always';
  if (YES_PATTERN.test(answer)) return 'once';
  return NO_PATTERN.test(answer) || ALWAYS_PATTERN.test(answer) ? DENIAL : createDenial(answer);
}

/** Resolves to undefined on Escape, Ctrl+C or Ctrl+D, which cancel only this prompt, or when `abortSignal` aborts. */
export function promptText(prompt: string, abortSignal?: AbortSignal): Promise<string | undefined> {
  const controller = new AbortController();
  const signal = abortSignal ? AbortSignal.any([controller.signal, abortSignal]) : controller.signal;
  const listener = { onInterrupt: (): void => controller.abort() };
  return runPrompt(() => terminalInput.capture(() => terminalInput.readLine({ prompt, signal }), listener), signal);
}

/** Prompts with `question` and "[y/N]". */
export const promptConfirmation = async (question: string, signal?: AbortSignal): Promise<boolean> =>
  YES_PATTERN.test((await promptText(`${question} [y/N] `, signal))?.trim() ?? '');
