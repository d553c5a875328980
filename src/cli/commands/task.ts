// The default command: runs one agent turn or an interactive conversation, or prints the agents, conversations or version.

import manifest from '../../../package.json' with { type: 'json' };
import type { RunResult } from '../../agent/host.ts';
import { type RunResultJson, toRunResultJson } from '../../agent/json-output.ts';
import { createEmptyUsage } from '../../proxy-client/tokens.ts';
import { getErrorCode } from '../../util/errors.ts';
import { EventStream } from '../task/event-stream.ts';
import { parseOutputOptions, parseTaskOptions, type TaskOptions } from '../task/options.ts';
import { RunPrinter } from '../task/run-printer.ts';
import { formatCliError, printJson } from '../terminal.ts';

const EXIT_CODES: Record<RunResult['status'], number> = { completed: 0, failed: 1, limit: 1, cancelled: 130 };

export async function runTaskCommand(argv: string[]): Promise<number> {
  const { json, outputFormat } = parseOutputOptions(argv);
  const isEventFormat = outputFormat === 'json' || outputFormat === 'stream-json';
  const eventStream = isEventFormat ? new EventStream({ printsResultOnly: outputFormat === 'json' }) : undefined;
  function printResult(result: RunResultJson): void {
    if (eventStream) eventStream.printResult(result);
    else if (json) printJson(result);
  }
  try {
    return await executeTaskCommand(parseTaskOptions(argv), eventStream, printResult);
  } catch (error) {
    const failure = { status: 'failed', result: formatCliError(error), code: getErrorCode(error) } as const;
    printResult(toRunResultJson({ ...failure, costUsd: 0, usage: createEmptyUsage(), conversationId: null }));
    throw error;
  }
}

async function executeTaskCommand(
  options: TaskOptions,
  eventStream: EventStream | undefined,
  printResult: (result: RunResultJson) => void,
): Promise<number> {
  if (options.version) {
    process.stdout.write(`${manifest.version}\n`);
    return 0;
  }
  if (options.list || options.conversations) {
    const { printAgents, printConversations } = await import('../task/listings.ts');
    (options.list ? printAgents : printConversations)(process.cwd(), options.json === true);
    return 0;
  }
  const json = options.json || eventStream !== undefined;
  if (options.task === undefined && !json && process.stdin.isTTY && process.stdout.isTTY) {
    return (await import('../interactive/interactive-session.ts')).runInteractiveSession(options);
  }
  const { runTask } = await import('../task/run-task.ts');
  const printer = new RunPrinter({ ...options, json });
  const runResult = await runTask(options, {
    observer: eventStream,
    emit(event) {
      printer.printEvent(event);
      eventStream?.onEvent(event);
    },
  });
  printer.printResult(runResult);
  printResult(toRunResultJson(runResult));
  return runResult.code === 'usage' ? 2 : EXIT_CODES[runResult.status];
}
