// `roundhouse proxy`: serves the proxy until a stop signal arrives.

import { once } from 'node:events';
import type { Command } from 'commander';
import { formatModelRef } from '../../config/providers.ts';
import { STOP_SIGNALS } from '../../util/process.ts';
import { loadCliConfiguration } from '../configuration.ts';
import {
  addModelOptions,
  createCommand,
  type ModelOptions,
  parseCommandOptions,
  parseIntegerOption,
} from '../options.ts';
import { checkApiKeys, withSharedProxy } from '../proxy-host.ts';
import { printJson } from '../terminal.ts';

interface ProxyOptions extends ModelOptions {
  port?: number;
}

function createProxyCommand(): Command {
  const command = createCommand('roundhouse proxy')
    .description(
      'Serves the Anthropic Messages, OpenAI chat completions and Responses APIs on loopback, for any provider. The first line on stdout is {"url","token"}. A claude-* model name is routed to the selected model; PROVIDER:MODEL routes one request.',
    )
    .option('-P, --port <number>', 'The port (default: a free one)', (text) =>
      parseIntegerOption('--port', text, 0, 65_535),
    )
    .addHelpText('after', '\nROUNDHOUSE_TOKEN sets the token, which is otherwise random.');
  return addModelOptions(command, { maxCost: 'The cost cap for all clients while this proxy runs' });
}

export async function runProxyCommand(argv: string[]): Promise<number> {
  const options = parseCommandOptions<ProxyOptions>(createProxyCommand(), argv);
  const configuration = await loadCliConfiguration(process.cwd(), options, true);
  checkApiKeys(configuration);
  const stopSignal = Promise.race(STOP_SIGNALS.map((signalName) => once(process, signalName)));
  const { port = 0, maxCost } = options;
  await withSharedProxy(configuration, { port, isCapped: maxCost !== undefined }, ({ url, token }) => {
    printJson({ url, token });
    process.stderr.write(
      `Serving ${formatModelRef(configuration.proxyConfig.selection)} at ${url}. Ctrl+C stops it.\n`,
    );
    return stopSignal;
  });
  return 0;
}
