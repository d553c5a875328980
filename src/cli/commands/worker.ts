// `roundhouse worker`: runs the remote subtasks of the project's swarms until it is stopped.

import { hostname } from 'node:os';
import type { Command } from 'commander';
import { probeSandbox } from '../../agent/shell/sandbox-probe.ts';
import { requireDatabaseUrl } from '../../config/database.ts';
import { formatModelRef } from '../../config/providers.ts';
import { requestProxyJson } from '../../proxy-client/client.ts';
import { type ModelInfo, PROXY_ROUTES } from '../../proxy-client/protocol.ts';
import { MAX_AGENTS_LIMIT } from '../../swarm/state/options.ts';
import { createUsageError, RoundhouseError } from '../../util/errors.ts';
import { createCommandContext } from '../command-context.ts';
import {
  addModelOptions,
  createCommand,
  type ModelOptions,
  parseCommandOptions,
  parseIntegerOption,
  parseShellCommandOption,
} from '../options.ts';
import { createShutdownSignal, printStyledLine } from '../terminal.ts';

const DEFAULT_CONCURRENCY = 4;
/** A shorter key is the placeholder of a local server, and would match ordinary text. */
const MIN_SECRET_LENGTH = 12;

interface WorkerOptions extends ModelOptions {
  concurrency?: number;
  setup?: string;
  name?: string;
}

function createWorkerCommand(): Command {
  const command = createCommand('roundhouse worker')
    .description(
      'Runs the subtasks of "roundhouse swarm --remote" for the project of this clone, with this machine\'s keys. It needs ROUNDHOUSE_DATABASE_URL. Anyone who can write to that database can run code here, in the sandbox.',
    )
    .option('--concurrency <count>', `The number of subtasks at once (default: ${DEFAULT_CONCURRENCY})`, (text) =>
      parseIntegerOption('--concurrency', text, 1, MAX_AGENTS_LIMIT),
    )
    .option('--setup <command>', 'Runs in each worktree before its subtask, such as "npm ci"', (text) =>
      parseShellCommandOption('--setup', text),
    )
    .option('--name <name>', 'The name that leads see (default: the host name)');
  return addModelOptions(command, { maxCost: 'The cost cap for one subtask' });
}

export async function runWorkerCommand(argv: string[]): Promise<number> {
  const options = parseCommandOptions<WorkerOptions>(createWorkerCommand(), argv);
  const databaseUrl = requireDatabaseUrl();
  const { project, settings, model, apiKeys, getProxy, close } = await createCommandContext(process.cwd(), options);
  try {
    if (!project.isRepository) throw createUsageError('Start the worker in a git clone of the project.');
    const [sandbox, proxy, { runWorker }] = await Promise.all([
      probeSandbox(),
      getProxy(),
      import('../../swarm/remote/worker.ts'),
    ]);
    if (!sandbox.available) {
      const message = `A worker runs commands only in the sandbox. ${sandbox.remediation}`;
      if (options.setup) throw new RoundhouseError('sandbox_unavailable', `--setup cannot run. ${message}`);
      printStyledLine(`This worker's agents can edit files, but cannot run commands. ${message}`, 'yellow');
    }
    const modelInfo = await requestProxyJson<ModelInfo>(proxy, { path: PROXY_ROUTES.model, query: { model } });
    await runWorker(
      project,
      {
        name: options.name?.trim() || hostname(),
        model: formatModelRef(modelInfo),
        slotCount: options.concurrency ?? DEFAULT_CONCURRENCY,
      },
      {
        settings,
        model,
        getProxy,
        setupCommand: options.setup,
        hasSandbox: sandbox.available,
        secrets: [...apiKeys, databaseUrl].filter(({ length }) => length >= MIN_SECRET_LENGTH),
        printStatus: printStyledLine,
      },
      createShutdownSignal(),
    );
    return 0;
  } finally {
    await close();
  }
}
