// Runs the steps of an authorized command in order, and offers the user each capability that a step lacked.
import { PermissionDeniedError } from '../permissions/approvals.ts';
import { describeCapabilities, formatCapability } from '../permissions/capabilities.ts';
import type { CommandStep } from '../permissions/command-permissions.ts';
import type { CommandRunner } from '../shell/command-runner.ts';
import type { AuthorizedToolCall } from './tool-definition.ts';

export interface CommandResult {
  exitCode: number;
  output: string;
}

interface StepOptions {
  timeoutMs: number;
  runInBackground?: boolean;
  /** The earlier `cd` parts that succeeded. Each step has a shell of its own, which repeats them. */
  directoryChanges?: string[];
}

const MAX_RETRY_COUNT = 3;

const joinOutputs = (...outputs: string[]): string => outputs.filter(Boolean).join('\n');

const appendNote = <Result extends CommandResult>(result: Result, note: string): Result => ({
  ...result,
  output: joinOutputs(result.output, `[${note}]`),
});

export async function runCommandSteps(
  runner: CommandRunner,
  options: StepOptions,
  call: AuthorizedToolCall,
): Promise<CommandResult> {
  const { steps = [] } = call.grant;
  const directoryChanges: string[] = [];
  let { timeoutMs } = options;
  let result: CommandResult = { exitCode: 0, output: '' };
  for (const step of steps) {
    if (step.operator === (result.exitCode === 0 ? '||' : '&&')) continue;
    const runInBackground = options.runInBackground && step === steps.at(-1);
    const run = await runStep(runner, step, { timeoutMs, runInBackground, directoryChanges }, call);
    result = { exitCode: run.exitCode, output: joinOutputs(result.output, run.output) };
    if (run.timedOut) break;
    if (run.exitCode === 0 && step.analysis.isDirectoryChange) directoryChanges.push(step.analysis.command);
    timeoutMs = Math.max(timeoutMs - run.durationMs, 1);
  }
  return result;
}

async function runStep(
  runner: CommandRunner,
  { analysis, capabilities: grantedCapabilities }: CommandStep,
  options: StepOptions,
  call: AuthorizedToolCall,
): ReturnType<CommandRunner['run']> {
  const { grant, signal, onOutput, requestPermission } = call;
  const approveCreatedPaths = async (files: string[]): Promise<void> => {
    await requestPermission({ type: 'keep-created-files', files });
  };
  function toHint(text: string): string {
    call.onHint?.(text);
    return text;
  }
  const appendHint = <Result extends CommandResult>(result: Result, text: string): Result => ({
    ...result,
    output: joinOutputs(result.output, toHint(`[${text}]`)),
  });
  const capabilities = [...grantedCapabilities];
  const isWritable = grant.sandboxMode !== 'read-only' && !analysis.isReadOnly;
  for (let retryCount = 0; ; retryCount++) {
    const request = { ...options, analysis, capabilities, isWritable, uncoveredPaths: call.coverage?.uncoveredPaths };
    let run = await runner.run(request, {
      signal,
      onOutput,
      approveCreatedPaths,
      toHint,
      onStart: isWritable ? call.addWritePredicate : undefined,
    });
    if (retryCount > 0 && isWritable) {
      const added = describeCapabilities(capabilities.slice(grantedCapabilities.length));
      run = appendNote(run, `The sandbox blocked this, so it ran again with permission to ${added}`);
    }
    const requirements = run.missingCapabilities;
    if (grant.retryDeniedReason && (requirements.length > 0 || run.mayBeBlocked))
      return appendNote(run, grant.retryDeniedReason);
    if (requirements.length === 0) {
      return run.mayBeBlocked
        ? appendHint(run, 'This ran in the sandbox. If that blocked it, set allow or unsandboxed')
        : run;
    }
    const hint = `To ask for it, set allow to ${JSON.stringify(requirements.map(formatCapability))}`;
    const canRetry = analysis.isReadOnly ? !options.runInBackground : run.exitCode !== 0;
    if (!canRetry || run.timedOut || retryCount === MAX_RETRY_COUNT) {
      return appendNote(run, `${requirements.map(({ reason }) => reason).join(' ')}${toHint(` ${hint}`)}`);
    }
    try {
      await requestPermission({ type: 'retry-command', analysis, requirements });
    } catch (error) {
      if (error instanceof PermissionDeniedError) return appendHint(run, error.message);
      throw error;
    }
    await run.stop();
    capabilities.push(...requirements);
  }
}
