// The Bash and BashOutput tools.
import * as z from 'zod/mini';
import { parseRequestedCapability } from '../permissions/capabilities.ts';
import type { CommandRunner } from '../shell/command-runner.ts';
import type { Shell } from '../shell/shell.ts';
import { type CommandResult, runCommandSteps } from './command-steps.ts';
import { defineTool, nonBlankString, optionalBoolean, optionalNumber, type ToolDefinition } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';
import type { WorkingDirectoryTracker } from './working-directory.ts';

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 3_600_000;

/** A command ran and exited with a non-zero code. */
export class CommandFailedError extends Error {
  readonly exitCode: number;
  readonly output: string;

  constructor({ exitCode, output }: CommandResult) {
    super(`Exit code ${exitCode}\n${output}`.trimEnd());
    this.exitCode = exitCode;
    this.output = output;
  }
}

const clampTimeout = (timeoutMs: number): number => Math.min(Math.max(timeoutMs, 0), MAX_TIMEOUT_MS);

export const createBashTool = (
  getRunner: () => Promise<CommandRunner>,
  shell: Shell,
  directories: WorkingDirectoryTracker,
): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.bash, {
    description: `Run a command in a fresh shell at the workspace root, without stdin. Scratch files go in $${shell.name === 'PowerShell' ? 'env:' : ''}TMPDIR. timeout is in ms (default 120000). If the sandbox blocks it, ask the user with allow (read:PATH, write:PATH, host:NAME, variable:NAME, network, sockets), or else unsandboxed.`,
    schema: z.object({
      command: nonBlankString,
      workdir: z.optional(z.string()),
      timeout: optionalNumber,
      run_in_background: optionalBoolean,
      allow: z.optional(z.array(z.string())),
      unsandboxed: optionalBoolean,
      dangerouslyDisableSandbox: optionalBoolean,
    }),
    undeclaredParameters: ['dangerouslyDisableSandbox'],
    async prepare({ timeout = 0, run_in_background: runInBackground, ...input }, context) {
      const [runner, { probeSandbox }] = await Promise.all([getRunner(), import('../shell/sandbox-probe.ts')]);
      const analysis = directories.analyzeCommand(runner, input, context);
      const hasSandbox = (await probeSandbox()).available;
      const requestsUnsandboxed = input.unsandboxed ?? input.dangerouslyDisableSandbox ?? false;
      const requestedCapabilities = [...(input.allow ?? []), ...(requestsUnsandboxed ? ['unsandboxed'] : [])].map(
        (text) => parseRequestedCapability(text, context.paths),
      );
      const timeoutMs = clampTimeout(timeout) || DEFAULT_TIMEOUT_MS;
      return {
        permissionRequests: [{ type: 'run-command', analysis, hasSandbox, requestedCapabilities }],
        async run(call) {
          const result = await runCommandSteps(runner, { timeoutMs, runInBackground }, call);
          if (result.exitCode !== 0) throw new CommandFailedError(result);
          directories.recordCommand(analysis, context);
          return result.output || '(no output)';
        },
      };
    },
  });

export const createBashOutputTool = (getRunner: () => Promise<CommandRunner>): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.bashOutput, {
    description: 'Get new output of a background command, waiting up to timeout ms for its end; or kill it.',
    schema: z.object({ id: z.coerce.number(), timeout: optionalNumber, kill: optionalBoolean }),
    prepare: ({ id, timeout = 0, kill = false }) => ({
      run: async (call) => (await getRunner()).readBackgroundOutput(id, { waitMs: clampTimeout(timeout), kill }, call),
    }),
  });
