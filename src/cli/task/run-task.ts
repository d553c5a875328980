// Runs the one turn of `--task`.

import { parseInput, requiresModel } from '../../agent/definitions/built-in-commands.ts';
import { loadDefinitionCatalog, type PromptDefinition } from '../../agent/definitions/catalog.ts';
import type { AgentHost, RunResult } from '../../agent/host.ts';
import { createUsageError } from '../../util/errors.ts';
import { createCommandContext } from '../command-context.ts';
import { createTerminalApprover } from '../prompt.ts';
import { promptQuestions } from '../question-prompts.ts';
import { createShutdownSignal } from '../terminal.ts';
import type { TaskOptions } from './options.ts';
import { applyResumeOptions } from './resume.ts';
import { readTaskText } from './task-input.ts';
import { TerminalHost } from './terminal-host.ts';

export async function runTask(flags: TaskOptions, output: Pick<AgentHost, 'emit' | 'observer'>): Promise<RunResult> {
  const options = applyResumeOptions(flags, process.cwd());
  const text = await readTaskText(options);
  const loadCommands = (): PromptDefinition[] => loadDefinitionCatalog([process.cwd()]).commands;
  const input = parseInput(text, loadCommands);
  // With arguments it may be a sentence that starts with a route, as in "/help returns 500".
  if (input.type === 'host' && !input.argumentText) {
    throw createUsageError(`/${input.name} works only in a conversation. Run roundhouse without --task.`);
  }
  const context = await createCommandContext(process.cwd(), options);
  try {
    const host = new TerminalHost(options, context, {
      ...output,
      approve: createTerminalApprover(options.yes === true),
      askQuestions: process.stdin.isTTY && !options.yes ? promptQuestions : undefined,
    });
    const conversation = await host.openConversation({ isSingleTurn: true });
    try {
      // Fails on a missing API key before `send` stores the conversation.
      if (requiresModel(text, loadCommands)) await context.getProxy();
      return await conversation.send({ text }, createShutdownSignal());
    } finally {
      await Promise.allSettled([conversation.close(), host.close()]);
    }
  } finally {
    await context.close();
  }
}
