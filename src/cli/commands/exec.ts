// `roundhouse exec`: runs an Anthropic or OpenAI client as a child process, with its environment pointed at the proxy.

import { once } from 'node:events';
import { constants } from 'node:os';
import path from 'node:path';
import type { Command } from 'commander';
import { spawn } from 'cross-spawn';
import { getDatabaseUrl } from '../../config/database.ts';
import type { Provider } from '../../config/providers.ts';
import { createClaudeCodeMcpConfigJson, getClientEnvironment } from '../../proxy-client/client-setup.ts';
import { createCodexArguments } from '../../proxy-client/codex-setup.ts';
import { type ProxyEndpoint, SELECTED_MODEL_ALIAS } from '../../proxy-client/protocol.ts';
import { createUsageError, getErrorCode, getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { configureLogger, isLogLevelEnabled } from '../../util/logger.ts';
import { loadCliConfiguration } from '../configuration.ts';
import { addModelOptions, createCommand, type ModelOptions, parseCommandOptions } from '../options.ts';
import { ensureModelAvailable, findProxyIfKeyless, withSharedProxy } from '../proxy-host.ts';

interface ExecOptions extends ModelOptions {
  openai?: boolean;
}

// The exit codes that a POSIX shell uses.
const EXIT_NOT_EXECUTABLE = 126;
const EXIT_NOT_FOUND = 127;

function createExecCommand(): Command {
  const command = createCommand('roundhouse exec')
    .usage('[options] -- <command> [arguments...]')
    .description(
      "Runs claude, codex or any Anthropic client on the selected model, and exits with its exit code. The client gets the proxy's URL and token, and none of your keys. Claude Code and Codex also get Roundhouse's memory and swarm tools.",
    )
    .option('--openai', 'Also set OPENAI_BASE_URL and OPENAI_API_KEY, for an OpenAI client');
  return addModelOptions(command, {
    yes: "Approve the project's .env, and the download of a local model",
    maxCost: 'The cost cap for the command',
  });
}

export async function runExecCommand(argv: string[]): Promise<number> {
  const [optionArguments, [program, ...args]] = splitArguments(argv);
  // Without a program, the error below is more helpful than commander's error about excess arguments.
  const options = parseCommandOptions<ExecOptions>(createExecCommand().allowExcessArguments(!program), optionArguments);
  if (!program) throw createUsageError('Name the command to run after "--", as in: roundhouse exec -- claude');
  const configuration = await loadCliConfiguration(process.cwd(), options, true);
  const runWithProxy = async (proxy: ProxyEndpoint): Promise<number> => {
    const runProgram = (): Promise<number> => runClient(program, args, proxy, configuration.providers, options);
    if (!getDatabaseUrl()) return runProgram();
    return (await import('../memory/team-actions.ts')).runClientWithTeamSync(configuration.project, runProgram);
  };

  const isCapped = options.maxCost !== undefined;
  const runningProxy = await findProxyIfKeyless(configuration);
  if (runningProxy) {
    if (configuration.model === SELECTED_MODEL_ALIAS && !isCapped && !options.fallback)
      return runWithProxy(runningProxy);
    throw new RoundhouseError(
      'missing_key',
      "There is no key here, and the project's running proxy cannot give one client its own model, cap or fallback. Set the provider's key, or omit those options.",
    );
  }

  const available = await ensureModelAvailable(configuration, { isPreapproved: options.yes ?? false, canPrompt: true });
  // Warnings on stderr would corrupt the display of a full-screen client.
  if (process.stderr.isTTY && !isLogLevelEnabled('info')) configureLogger('error');
  return withSharedProxy(available, { isCapped }, runWithProxy);
}

/** The options of `exec` end at `--`, which may be omitted if there are none. */
function splitArguments(argv: string[]): [optionArguments: string[], childCommand: string[]] {
  if (!argv[0]?.startsWith('-')) return [[], argv];
  const separatorIndex = argv.indexOf('--');
  return separatorIndex < 0 ? [argv, []] : [argv.slice(0, separatorIndex), argv.slice(separatorIndex + 1)];
}

async function createClientArguments(clientName: string, proxy: ProxyEndpoint): Promise<string[]> {
  if (clientName === 'codex') return createCodexArguments(proxy, process.cwd());
  return clientName === 'claude' ? [`--mcp-config=${createClaudeCodeMcpConfigJson(process.cwd())}`] : [];
}

/** Resolves to the exit code of `program`. */
async function runClient(
  program: string,
  args: string[],
  proxy: ProxyEndpoint,
  providers: Provider[],
  { openai }: ExecOptions,
): Promise<number> {
  const clientName = path.parse(program).name.toLowerCase();
  const variables = {
    ...process.env,
    ...getClientEnvironment(proxy, providers),
    // Many clients read only this variable, but Claude Code warns if it has two credentials.
    ANTHROPIC_API_KEY: clientName === 'claude' ? null : proxy.token,
    ...(openai && { OPENAI_BASE_URL: `${proxy.url}/v1`, OPENAI_API_KEY: proxy.token }),
  };
  const env = Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value ?? undefined]));
  const child = spawn(program, [...(await createClientArguments(clientName, proxy)), ...args], {
    env,
    stdio: 'inherit',
  });
  // A terminal already sends SIGINT to the child, which would treat a second one as a request to quit.
  process.on('SIGINT', () => process.stdin.isTTY || child.kill('SIGINT'));
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  try {
    const [exitCode, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return exitCode ?? 128 + constants.signals[signal];
  } catch (error) {
    const isNotFound = getErrorCode(error) === 'ENOENT';
    const cause = isNotFound ? 'there is no such program on the PATH' : getErrorMessage(error);
    process.stderr.write(`roundhouse: Cannot run "${program}": ${cause}.\n`);
    return isNotFound ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
  }
}
