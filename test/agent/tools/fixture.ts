import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { ToolExecutor } from '../../../src/agent/tools/tool-executor.ts';
import { findProject } from '../../../src/config/project.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { listProcesses } from '../../support/processes.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

/**
 * Creates the workspace tools on a temporary directory that contains `files`. Each approval request is appended to
 * `approvalRequests` and answered with `decision`, which is a value or a function of the request. A test can reassign
 * `decision` and `mode` between calls.
 */
export function createToolFixture(
  files = {},
  { decision = DENIAL, mode = 'default', editor, root = createTempDirectory(files), ...options } = {},
) {
  const state = { root, decision, mode, approvalRequests: [], streamedOutput: [], checkpointCount: 0 };
  const handleApproval = async (request) => {
    state.approvalRequests.push(request);
    return typeof state.decision === 'function' ? state.decision(request) : state.decision;
  };
  const executor = new ToolExecutor({
    project: findProject(root),
    roots: [root],
    host: { approve: handleApproval, emit() {}, editor },
    getSettings: () => loadSettings(),
    getPermissionMode: () => state.mode,
    beforeChange: async () => void state.checkpointCount++,
    ...options,
  });
  onTestFinished(() => executor.close());
  const callTool = (name, input, signal = new AbortController().signal) =>
    executor.execute({ id: 'call', name, input, signal, onOutput: (text) => state.streamedOutput.push(text) });
  return Object.assign(state, {
    executor,
    callTool,
    callRead: (file_path, range) => callTool('Read', { file_path, ...range }),
    callEdit: (file_path, old_string, new_string, replace_all) =>
      callTool('Edit', { file_path, old_string, new_string, replace_all }),
    callWrite: (file_path, content) => callTool('Write', { file_path, content }),
    callBash: (command, parameters) => callTool('Bash', { command, ...parameters }),
    resolvePath: (name) => path.join(root, name),
    readFile: (name, encoding = 'utf8') => readFileSync(path.join(root, name), encoding),
  });
}

/** Returns the message of the error that `promise` rejects with. Throws if it resolves. */
export const getRejectionMessage = (promise) =>
  promise.then(
    (result) => Promise.reject(new Error(`Expected a rejection, but the result was: ${result}`)),
    (error) => error.message,
  );

/** Returns a command that no other test runs, so that its process can be identified by its command line. */
export const createUniqueSleepCommand = () => `sleep 300.${randomInt(1e9)}`;

export const findProcessesByCommand = (command) => listProcesses().filter((row) => row.command.trim() === command);

/** Starts an HTTP server on loopback for the current test. `requests` collects the URL of each request. */
export async function startWebServer(handler) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    handler(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
