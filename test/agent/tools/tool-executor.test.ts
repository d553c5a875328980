import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod/mini';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { PermissionDeniedError } from '../../../src/agent/permissions/approvals.ts';
import { createToolSet, defineTool } from '../../../src/agent/tools/tool-definition.ts';
import { runStandaloneCommand, ToolExecutor } from '../../../src/agent/tools/tool-executor.ts';
import { BUILT_IN_TOOLS } from '../../../src/agent/tools/tool-metadata.ts';
import { findProject } from '../../../src/config/project.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

const { signal } = new AbortController();

/** `stages` records each approval prompt and checkpoint, in order. */
function createOptions(permissionMode, decision) {
  const root = createTempDirectory();
  const stages = [];
  const recordApproval = async () => {
    stages.push('approve');
    return decision;
  };
  const options = {
    project: findProject(root),
    roots: [root],
    host: { approve: recordApproval, emit() {} },
    getSettings: () => loadSettings(),
    getPermissionMode: () => permissionMode,
    beforeChange: async () => void stages.push('checkpoint'),
  };
  return { options, root, stages };
}

/** Executes a write tool that has no permission logic of its own, and adds its `prepare` and `run` to `stages`. */
function executeStubWrite({ options, stages }, input) {
  const tool = defineTool(BUILT_IN_TOOLS.write, {
    description: 'A stub.',
    schema: z.object({ file_path: z.string(), content: z.optional(z.string()) }),
    prepare({ file_path, content = 'default' }, { resolvePath }) {
      stages.push('prepare');
      return {
        permissionRequests: [{ type: 'write-file', file: resolvePath(file_path), oldText: '', newText: content }],
        async run() {
          stages.push('run');
          return content;
        },
      };
    },
  });
  const executor = new ToolExecutor(options);
  onTestFinished(() => executor.close());
  return executor.execute({ name: tool.name, input, signal }, createToolSet([tool]));
}

test('omits null parameters, then prepares, asks, creates a checkpoint and runs, in that order', async () => {
  const fixture = createOptions('ask', 'once');
  expect(await executeStubWrite(fixture, { file_path: 'a.txt', content: null })).toBe('default');
  expect(fixture.stages).toEqual(['prepare', 'approve', 'checkpoint', 'run']);
});

test.each([
  ['ask', ['prepare', 'approve']],
  ['plan', []],
])('denies a write in %s mode after only the stages %j', async (permissionMode, expectedStages) => {
  const fixture = createOptions(permissionMode, DENIAL);
  await expect(executeStubWrite(fixture, { file_path: 'a.txt' })).rejects.toBeInstanceOf(PermissionDeniedError);
  expect(fixture.stages).toEqual(expectedStages);
});

test('rejects invalid input before any other stage', async () => {
  const fixture = createOptions('ask', 'once');
  await expect(executeStubWrite(fixture, { file_path: 1 })).rejects.toThrow(/expected string.*file_path/s);
  expect(fixture.stages).toEqual([]);
});

test('runStandaloneCommand returns the exit code and output of a failing command', async () => {
  const { options } = createOptions('default', 'once');
  const request = { command: 'echo failed; exit 3', timeoutMs: 30_000, signal };
  expect(await runStandaloneCommand(options, request)).toEqual({ exitCode: 3, output: 'failed' });
});

test('runStandaloneCommand throws and runs nothing if the user denies the command', async () => {
  const { options, root } = createOptions('ask', DENIAL);
  const request = { command: 'touch created', timeoutMs: 30_000, signal };
  await expect(runStandaloneCommand(options, request)).rejects.toBeInstanceOf(PermissionDeniedError);
  expect(readdirSync(root)).toEqual([]);
});
