// A project, a scripted fake provider and `roundhouse mcp` servers for swarm tests. The benchmark uses it too, so it
// does not import vitest.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { startFakeProvider } from '../fakes/provider.ts';
import { cliPath, runCli } from '../support/cli.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';

const TASK_TIMEOUT_SECONDS = 600;

export const PROVIDER_ERROR = { error: { status: 400, message: 'Simulated provider error.' } };

export const mockWriteCall = (file_path, content = `${file_path}\n`) =>
  createToolCallResponse('Write', { file_path, content });
export const mockEditCall = (file_path, old_string, new_string) =>
  createToolCallResponse('Edit', { file_path, old_string, new_string });
export const mockReadCall = (file_path) => createToolCallResponse('Read', { file_path });
export const mockBashCall = (command) => createToolCallResponse('Bash', { command });
export const mockRoundhouseCall = (name, input) => createToolCallResponse(`mcp__roundhouse__${name}`, input);

/** Creates subtasks whose text is `Do ID`. Each entry is an id, or an object with an `id` and other subtask fields. */
export const createPlan = (...entries) =>
  entries
    .map((entry) => (typeof entry === 'string' ? { id: entry } : entry))
    .map((entry) => ({ task: `Do ${entry.id}`, ...entry }));

/** Maps each subtask's id to its status. */
export const getSubtaskStatuses = (task) => Object.fromEntries(task.subtasks.map(({ id, status }) => [id, status]));

/** Returns the role that sent a model request: a subtask's id, `plan`, `review`, `merge`, `repair`, or `main` for a foreground agent. */
function getRequestRole({ userTexts: [firstMessage] }) {
  if (firstMessage.includes('Plan this task:')) return 'plan';
  if (firstMessage.includes("Review another agent's work")) return 'review';
  if (firstMessage.includes('Resolve a merge conflict')) return 'merge';
  if (firstMessage.includes('Repair the merged work')) return 'repair';
  return /Do ([\w-]+)$/.exec(firstMessage)?.[1] ?? 'main';
}

/**
 * Creates a fake provider's handler. `script` maps each role, or `default`, to one response or an array with one for each
 * step. A response may be a function of the request and the role. A missing response is the text "ROLE is done."
 */
export const createScriptHandler = (script) => async (request) => {
  const role = getRequestRole(request);
  const responses = script[role] ?? script.default ?? [];
  const response = Array.isArray(responses) ? responses[request.step] : responses;
  return (await (typeof response === 'function' ? response(request, role) : response)) ?? `${role} is done.`;
};

/** Spawns `roundhouse mcp` and connects the SDK's client to it. `elicit` answers its approval requests. */
async function startMcpServer({ directory, env, args, elicit }) {
  const capabilities = elicit ? { elicitation: { form: {} } } : {};
  const client = new Client({ name: 'test', version: '1' }, { capabilities });
  if (elicit) client.setRequestHandler(ElicitRequestSchema, ({ params }) => elicit(params));
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [cliPath, 'mcp', ...args],
    cwd: directory,
    env: { ...process.env, ...env },
  });
  await client.connect(transport);
  // Waits until the process is reaped: a killed process appears dead while its other threads still hold its locks.
  const exited = new Promise((resolve) => transport._process.once('exit', resolve));
  const callTool = async (name, input, options = {}) => {
    const requestOptions = { timeout: TASK_TIMEOUT_SECONDS * 1000, ...options };
    const result = await client.callTool({ name, arguments: input }, undefined, requestOptions);
    return JSON.parse(result.content[0].text);
  };
  const callToolOrThrow = async (name, input, options) => {
    const result = await callTool(name, input, options);
    if (!result.success) throw new Error(result.message);
    return result;
  };
  const getTask = async (taskId, wait) =>
    (await callToolOrThrow('swarm_status', { taskId, wait, verbose: true })).tasks[0];
  const startTask = async (subtasks, options) =>
    (await callToolOrThrow('task_orchestrate', { task: 'The whole job', subtasks, ...options })).taskId;
  const waitForTask = (taskId) => getTask(taskId, TASK_TIMEOUT_SECONDS);
  return {
    client,
    pid: transport.pid,
    exited,
    callTool,
    callToolOrThrow,
    getTask,
    startTask,
    waitForTask,
    runTask: async (subtasks, options) => waitForTask(await startTask(subtasks, options)),
    close: () => client.close(),
  };
}

/** Starts a fake provider and, unless `options.server` is false, an MCP server. `onCleanup` gets each close function. */
export async function startSwarmFixture(onCleanup, script = {}, options = {}) {
  const { files = { 'README.md': 'Hello\n' }, provider = 'openrouter', settings = {}, args = ['--yes'] } = options;
  const directory = options.directory ?? createTempRepository(files);
  const fake = await startFakeProvider(provider, createScriptHandler(script));
  onCleanup(fake.close);
  const dataDirectory = createTempDirectory({ 'settings.json': JSON.stringify(settings) });
  const env = { ...fake.env, ROUNDHOUSE_HOME: dataDirectory, ...options.env };
  const startServer = async () => {
    const server = await startMcpServer({ directory, env, args, elicit: options.elicit });
    onCleanup(server.close);
    return server;
  };
  const getRequests = (role) => fake.requests.filter((request) => getRequestRole(request) === role);
  const runGit = (...gitArgs) => runGitSync(directory, ...gitArgs);
  return {
    ...(options.server === false ? {} : await startServer()),
    directory,
    dataDirectory,
    env,
    fake,
    startServer,
    getRequests,
    /** Returns the role of each conversation, in the order of their first requests. */
    getStartedRoles: () => fake.requests.filter(({ step }) => step === 0).map(getRequestRole),
    getToolResults: (role) => getRequests(role).at(-1).toolResults,
    runCli: (cliArgs) => runCli(cliArgs, { cwd: directory, env }),
    runSwarmCli: (...cliArgs) => runCli(['swarm', ...cliArgs], { cwd: directory, env }),
    runGit,
    readFile: (file) => readFileSync(path.join(directory, file), 'utf8'),
    listBranchFiles: (branch) => runGit('ls-tree', '-r', '--name-only', branch).split('\n'),
    /** Counts the linked worktrees, without the main one. */
    countWorktrees: () => runGit('worktree', 'list').split('\n').length - 1,
  };
}
