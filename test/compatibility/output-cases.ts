// The commands and MCP requests whose output is pinned. record.ts runs each case on 0.1.0, and outputs.test.ts on the
// current build, each time against a new copy of the fixture.

import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { DatabaseSync } from 'node:sqlite';
import { moveUsageShapesLast } from './expected-changes.ts';
import { createToolCall } from './fixture.ts';
import { listFiles, PLACEHOLDER_LOCATION, relocateText } from './relocate.ts';

/** Replaces the values of the fields `names`, which differ on each run, with their type. */
const maskFields = (value, ...names) =>
  JSON.parse(JSON.stringify(value), (name, field) => (names.includes(name) ? `<${typeof field}>` : field));

/** The field names and value types of a stored record, in alphabetical order. */
function getShape(value) {
  if (Array.isArray(value)) return value.map(getShape);
  if (value === null || typeof value !== 'object') return value === null ? null : typeof value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, name === 'type' ? value[name] : getShape(value[name])]));
}

function queryDatabase(file, sql, ...parameters) {
  const database = new DatabaseSync(file);
  try {
    return database.prepare(sql).all(...parameters);
  } finally {
    database.close();
  }
}

/** Runs each command line with `--json`. The result maps the command line to its exit code and output. */
async function runCommands(fixture, commands, options) {
  const outputs = {};
  for (const command of commands) {
    // A discard that changes the user's files asks first. 0.1.0 accepts the flag too.
    const confirmationArgs = command.startsWith('swarm discard') ? ['--yes'] : [];
    outputs[command] = await fixture.runJson([...command.split(' '), ...confirmationArgs], options);
  }
  return outputs;
}

/** Passes `callback` a JSON-RPC client of `roundhouse mcp`, whose responses are `{result}` or `{error}`. */
async function withMcpClient(fixture, callback) {
  const child = fixture.spawnCli(['mcp', '--yes']);
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  child.stderr.resume();
  let requestCount = 0;
  async function sendRequest(method, params) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++requestCount, method, params })}\n`);
    const { result, error } = JSON.parse((await lines.next()).value);
    // Parsed, so that prose inside the JSON text can be masked.
    for (const item of result?.content ?? result?.contents ?? []) {
      if (item.mimeType !== 'text/plain') item.text = JSON.parse(item.text);
    }
    return { result, error };
  }
  const callTool = (name, input) => sendRequest('tools/call', { name, arguments: input });
  const clientInfo = { name: 'compatibility-test', version: '1' };
  try {
    const initialized = await sendRequest('initialize', {
      protocolVersion: '2025-06-18',
      capabilities: {},
      clientInfo,
    });
    return await callback({ initialized, sendRequest, callTool });
  } finally {
    child.stdin.end();
    await closed;
  }
}

const getToolOutput = ({ result }) => result.content[0].text;

export const OUTPUT_CASES = {
  'memory list, get, history and search --json': (fixture) =>
    runCommands(fixture, [
      'memory list',
      'memory list -n default',
      'memory list -n global',
      'memory get deploy',
      'memory get freeze -n releases',
      'memory history',
      'memory search staging',
      'memory search zzz',
      'memory search de*',
      'memory search 支払い',
    ]),

  'memory export': async (fixture) => (await fixture.runCli(['memory', 'export'])).stdout,

  'usage --json': (fixture) => runCommands(fixture, ['usage --days 2 --requests 3']),

  '--list --json and --conversations --json': (fixture) => runCommands(fixture, ['--list', '--conversations']),

  async 'doctor --json'(fixture) {
    const output = await fixture.runJson(['doctor']);
    // Whether a sandbox is available depends on the machine.
    const maskSandbox = (finding) => (finding.name === 'Sandbox' ? maskFields(finding, 'status') : finding);
    return { ...output, json: { ...output.json, findings: output.json.findings.map(maskSandbox) } };
  },

  async '--task --json'(fixture) {
    const resumed = await fixture.runJson(['--resume', fixture.ids.editConversation, '--task', 'Continue']);
    fixture.queueResponses({ error: { status: 401 } });
    const failed = await fixture.runJson(['--resume', fixture.ids.editConversation, '--task', 'Continue']);
    return { resumed, failed, ...(await runCommands(fixture, ['--resume unknown', '--unknown-flag'])) };
  },

  'swarm status --json': (fixture) =>
    runCommands(fixture, [
      'swarm status',
      `swarm status ${fixture.ids.finishedTask}`,
      `swarm status ${fixture.ids.interruptedTask}`,
      'swarm status task-unknown',
    ]),

  async 'swarm accept, discard and resume --json'(fixture) {
    const { finishedTask, acceptedTask, interruptedTask, inPlaceTask } = fixture.ids;
    const commands = [`swarm accept ${finishedTask}`, `swarm discard ${acceptedTask}`];
    return {
      ...(await runCommands(fixture, commands)),
      ...(await runCommands(fixture, [`swarm discard ${inPlaceTask}`], { cwd: 'notes' })),
      ...(await runCommands(fixture, [`swarm resume ${interruptedTask}`])),
    };
  },

  'MCP initialize and tools/list': (fixture) =>
    withMcpClient(fixture, async ({ initialized, sendRequest }) => ({
      initialize: maskFields(initialized, 'version'),
      'tools/list': await sendRequest('tools/list'),
    })),

  'MCP resources': (fixture) =>
    withMcpClient(fixture, async ({ sendRequest }) => {
      const readResource = (uri) => sendRequest('resources/read', { uri: `roundhouse://${uri}` });
      return {
        templates: await sendRequest('resources/templates/list'),
        list: await sendRequest('resources/list'),
        namespace: await readResource('memory/default'),
        entry: await readResource('memory/default/api%2Fpayments'),
        missingEntry: await readResource('memory/default/missing'),
        invalidUri: await readResource('other'),
      };
    }),

  'MCP memory tools': (fixture) =>
    withMcpClient(fixture, async ({ callTool }) => ({
      retrieve: await callTool('memory_retrieve', { key: 'deploy' }),
      retrieveExpiring: await callTool('memory_retrieve', { key: 'freeze', namespace: 'releases' }),
      retrieveMissing: await callTool('memory_retrieve', { key: 'missing' }),
      search: await callTool('memory_search', { pattern: 'how to deploy', limit: 2, maxLength: 20 }),
      store: maskFields(await callTool('memory_store', { key: 'long', value: 'é'.repeat(20_001) }), 'timestamp'),
      storeExpiring: maskFields(await callTool('memory_store', { key: 'short', value: 'x', ttl: 60 }), 'timestamp'),
      retrievePage: maskFields(await callTool('memory_retrieve', { key: 'long', offset: 0 }), 'timestamp', 'value'),
      delete: await callTool('memory_delete', { key: 'deploy' }),
      deleteMissing: await callTool('memory_delete', { key: 'missing' }),
      invalidArguments: await callTool('memory_store', { key: 'no value' }),
      unknownTool: await callTool('memory_unknown', {}),
    })),

  'MCP swarm tools': (fixture) =>
    withMcpClient(fixture, async ({ callTool }) => {
      const stored = {
        status: await callTool('swarm_status', {}),
        verboseStatus: await callTool('swarm_status', { taskId: fixture.ids.finishedTask, verbose: true }),
        cancelPlanned: await callTool('task_cancel', { taskId: fixture.ids.plannedTask }),
        cancelUnknown: await callTool('task_cancel', { taskId: 'task-unknown' }),
      };
      const init = await callTool('swarm_init', { topology: 'star', maxAgents: 2 });
      const spawn = await callTool('agent_spawn', { type: 'coder', name: 'first', capabilities: ['tax'] });
      const subtasks = [{ id: 'only', task: 'Change nothing' }];
      const orchestrate = await callTool('task_orchestrate', { task: 'No change', subtasks });
      const { taskId } = getToolOutput(orchestrate);
      const finalStatus = await callTool('swarm_status', { taskId, wait: 50, verbose: true });
      const created = { init, spawn, orchestrate, finalStatus };
      return { ...stored, ...maskFields(created, 'swarmId', 'agentId', 'taskId', 'branch', 'base') };
    }),

  async 'files, SQL schemas and records written to an empty data directory'(fixture) {
    for (const name of ['projects', 'ledger.db', 'ledger.db-wal', 'ledger.db-shm', 'global-memory.db']) {
      rmSync(fixture.resolvePath('home', name), { recursive: true, force: true });
    }
    for (const namespace of ['default', 'global']) await fixture.runCli(['memory', 'add', 'k', 'v', '-n', namespace]);
    const thinking = 'A new file is needed.';
    fixture.queueResponses({ thinking, ...createToolCall('Write', { file_path: 'new.txt', content: 'New\n' }) });
    const { conversationId } = (await fixture.runJson(['--task', 'Create it'], { cwd: 'notes' })).json;
    fixture.queueResponses(createToolCall('Write', { file_path: 'first.txt', content: 'First\n' }));
    await fixture.runJson([
      'swarm',
      '--task',
      'Two files',
      '--plan',
      fixture.resolvePath('plan.json'),
      '--accept',
      '--yes',
    ]);

    const databaseFiles = listFiles(fixture.resolvePath('home')).filter((file) => file.endsWith('.db'));
    const readSchema = (file) => ({
      file,
      version: queryDatabase(file, 'PRAGMA user_version')[0].user_version,
      statements: queryDatabase(file, 'SELECT sql FROM sqlite_schema WHERE sql NOTNULL ORDER BY name').map(({ sql }) =>
        sql.replaceAll(/\s+/g, ' '),
      ),
    });
    const readRecordShapes = (table) =>
      queryDatabase(fixture.resolveDataPath('shop', 'swarms.db'), `SELECT record FROM ${table}`).map(({ record }) =>
        getShape(JSON.parse(record)),
      );
    const journal = readFileSync(fixture.resolveDataPath('notes', 'conversations', `${conversationId}.jsonl`), 'utf8');
    const snapshotFiles = listFiles(fixture.resolveDataPath('notes', 'checkpoints')).filter(
      (file) => path.basename(path.dirname(file)) === 'snapshots',
    );
    return {
      databases: databaseFiles.sort().map(readSchema),
      snapshots: snapshotFiles.sort().map((file) => ({ file, content: readFileSync(file, 'utf8') })),
      journal: moveUsageShapesLast(
        journal
          .trim()
          .split('\n')
          .map((line) => JSON.stringify(getShape(JSON.parse(line)))),
      ),
      ...Object.fromEntries(['swarms', 'agents', 'tasks', 'subtasks'].map((table) => [table, readRecordShapes(table)])),
    };
  },
};

/** Runs the case `name`, and returns its output with the fixture's paths replaced by the placeholders. */
export async function runOutputCase(name, fixture) {
  const output = await OUTPUT_CASES[name](fixture);
  return JSON.parse(relocateText(JSON.stringify(output), fixture.location, PLACEHOLDER_LOCATION));
}
