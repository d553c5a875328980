// `roundhouse doctor`: runs the set-up checks and prints their findings.

import type { Command } from 'commander';
import {
  createOkResult,
  createProblemResult,
  createWarningResult,
  type Finding,
  formatFindings,
  hasProblem,
  toDoctorReportJson,
} from '../../doctor/finding.ts';
import { checkModels } from '../../doctor/model-checks.ts';
import { checkSystem } from '../../doctor/system-checks.ts';
import type { RunningProxy } from '../../proxy/server.ts';
import { getErrorCode } from '../../util/errors.ts';
import { type CliConfiguration, loadCliConfiguration } from '../configuration.ts';
import { addModelOptions, createCommand, type ModelOptions, parseCommandOptions } from '../options.ts';
import { findProxyIfKeyless, startInProcessProxy } from '../proxy-host.ts';
import { formatCliError, printJson } from '../terminal.ts';

interface DoctorOptions extends ModelOptions {
  json?: boolean;
}

function createDoctorCommand(): Command {
  const command = createCommand('roundhouse doctor').description(
    'Checks settings, keys, providers, the sandbox and the stores, and gives a remediation for each failure. It contacts only the providers that you have configured, and incurs no cost. Exit code 1 means that a problem would stop a run.',
  );
  return addModelOptions(command, {
    provider: 'Check as if this provider were selected',
    model: 'Check as if this model were selected',
    maxCost: 'Check as if this were the cost cap of a run',
    fallback: 'Check as if this were a fallback model (repeatable)',
  }).option('--json', 'Print one JSON object');
}

export async function runDoctorCommand(argv: string[]): Promise<number> {
  const options = parseCommandOptions<DoctorOptions>(createDoctorCommand(), argv);
  const findings = await collectFindings(options);
  if (options.json) printJson(toDoctorReportJson(findings));
  else process.stdout.write(`${formatFindings(findings)}\n`);
  return hasProblem(findings) ? 1 : 0;
}

async function collectFindings(options: ModelOptions): Promise<Finding[]> {
  let configuration: CliConfiguration;
  try {
    configuration = await loadCliConfiguration(process.cwd(), options, true);
  } catch (error) {
    if (getErrorCode(error) === 'usage') throw error;
    return [{ name: 'Settings', ...createProblemResult(formatCliError(error)) }];
  }
  const { proxyConfig, project, dotenvWarning } = configuration;
  const systemFindings = checkSystem(proxyConfig.settings, project, [process.cwd()]);
  const dotenvFindings = dotenvWarning ? [{ name: '.env', ...createWarningResult(dotenvWarning) }] : [];
  return [...dotenvFindings, ...(await checkModelAccess(configuration)), ...(await systemFindings)];
}

async function checkModelAccess(configuration: CliConfiguration): Promise<Finding[]> {
  const runningProxy = await findProxyIfKeyless(configuration);
  if (runningProxy) {
    return [
      { name: 'Model', ...createOkResult(`With no key here, runs use this project's proxy at ${runningProxy.url}.`) },
    ];
  }
  let inProcessProxy: Promise<RunningProxy> | undefined;
  const findings = await checkModels(configuration.proxyConfig, () => {
    inProcessProxy ??= startInProcessProxy(configuration.proxyConfig);
    return inProcessProxy;
  });
  await (await inProcessProxy)?.close();
  return findings;
}
