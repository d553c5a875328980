// Continues, with the current build, the work that 0.1.0 left in a data directory.

import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { importLegacyConversations } from '../../src/agent/project-changes.ts';
import { readChangeLog } from '../../src/checkpoints/change-log.ts';
import { findProject } from '../../src/config/project.ts';
import { undoCheckpointRange } from '../checkpoints/fixture.ts';
import { createToolCall, openFixture } from './fixture.ts';

const PLAN_MODE_ON = '<system-reminder>Plan mode is on';
const PLAN_MODE_OFF = '<system-reminder>Plan mode is off';

let fixture: Awaited<ReturnType<typeof openFixture>>;

beforeEach(async ({ skip }) => {
  skip(process.platform === 'win32', 'The fixture contains POSIX paths.');
  fixture = await openFixture();
  vi.stubEnv('ROUNDHOUSE_HOME', fixture.env.ROUNDHOUSE_HOME);
});

afterEach(async () => {
  if (!fixture) return;
  vi.unstubAllEnvs();
  await fixture.close();
  expect(fixture.anthropic.rejections).toEqual([]);
});

const getLastRequest = () => fixture.anthropic.requests.at(-1);
const getJournalFile = (conversationId) => fixture.resolveDataPath('shop', 'conversations', `${conversationId}.jsonl`);

/** Parses the file directly, so that the expected values do not depend on the code under test. */
const readJournalEntries = (conversationId) =>
  readFileSync(getJournalFile(conversationId), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const countInLastRequest = (text) => getLastRequest().json.split(text).length - 1;

async function runSuccessfully(args, options) {
  const result = await fixture.runCli(args, options);
  expect(result).toMatchObject({ exitCode: 0 });
  return result;
}

describe('conversations', () => {
  test('--resume sends the stored history and appends to the same file', async () => {
    const { editConversation } = fixture.ids;
    const storedJournal = readFileSync(getJournalFile(editConversation), 'utf8');
    const storedBlocks = readJournalEntries(editConversation)
      .flatMap((entry) => entry.message?.content ?? [])
      .filter(({ type }) => type !== 'thinking');
    fixture.queueResponses('Nothing else.');

    const { stdout } = await runSuccessfully(['--resume', editConversation, '--task', 'Anything else?']);

    expect(stdout).toBe('Nothing else.\n');
    const sentBlocks = getLastRequest().body.messages.flatMap(({ content }) => content);
    expect(sentBlocks.slice(0, storedBlocks.length)).toMatchObject(storedBlocks);
    expect(getLastRequest().lastText).toContain('Anything else?');
    const journal = readFileSync(getJournalFile(editConversation), 'utf8');
    expect(journal.slice(0, storedJournal.length)).toBe(storedJournal);
    expect(journal.slice(storedJournal.length)).toContain('Nothing else.');
  });

  test('--continue selects the latest conversation, and sends its denied call as an error result', async () => {
    const { json } = await fixture.runJson(['--continue']);
    expect(json).toMatchObject({ status: 'completed', conversationId: fixture.ids.deniedConversation });
    const blocks = getLastRequest().body.messages.flatMap(({ content }) => content);
    expect(blocks.filter(({ type }) => type === 'tool_result')).toMatchObject([
      { is_error: true, content: expect.stringMatching(/^Refused: /) },
    ]);
  });

  test('--continue stays on the stored provider and model, although PROVIDER names another', async () => {
    const { model } = readJournalEntries(fixture.ids.deniedConversation).find(
      ({ event }) => event?.type === 'usage',
    ).event;
    const { stderr } = await runSuccessfully(['--continue'], { env: { PROVIDER: 'onnx' } });
    expect(`anthropic:${getLastRequest().model}`).toBe(model);
    expect(stderr).toContain(`Model: ${model}`);
  });

  test('resuming a plan-mode conversation in default mode tells the model that plan mode is off', async () => {
    await runSuccessfully(['--resume', fixture.ids.planConversation, '--task', 'Do it']);
    expect(countInLastRequest(PLAN_MODE_ON)).toBe(1);
    expect(countInLastRequest(PLAN_MODE_OFF)).toBe(1);
  });

  test('resuming a plan-mode conversation in plan mode adds no second plan-mode reminder', async () => {
    await runSuccessfully(['--resume', fixture.ids.planConversation, '--permission-mode', 'plan', '--task', 'More']);
    expect(countInLastRequest(PLAN_MODE_ON)).toBe(1);
    expect(countInLastRequest(PLAN_MODE_OFF)).toBe(0);
  });
});

describe('checkpoints and reviews', () => {
  test("restoring a stored turn's checkpoints reverts its changes and keeps a later edit", async () => {
    const entries = readJournalEntries(fixture.ids.editConversation);
    const { root, before, after } = entries.find(({ event }) => event?.type === 'changes').event;
    writeFileSync(fixture.resolvePath('shop/CHANGES.txt'), 'Edited later.\n');

    const result = await undoCheckpointRange({ root, before, after });

    expect(result).toMatchObject({ restored: ['sum.js', 'sum.test.js'], notRestored: [{ path: 'CHANGES.txt' }] });
    expect(fixture.readFile('shop/sum.js')).toBe('export const sum = (a, b) => a - b;\n');
    expect(readdirSync(root)).not.toContain('sum.test.js');
    expect(fixture.readFile('shop/CHANGES.txt')).toBe('Edited later.\n');
  });

  test('a stored review is imported with its decisions, and is not modified', async () => {
    const project = findProject(fixture.resolvePath('shop'));
    const logId = `${fixture.ids.editConversation}-1`;
    const reviewFile = fixture.resolveDataPath('shop', 'reviews', `${logId}-changes.json`);
    const storedReview = readFileSync(reviewFile, 'utf8');

    await importLegacyConversations(project);

    const files = readChangeLog(project, logId).files.map((file) => ({ ...file, path: path.basename(file.path) }));
    expect(files).toMatchObject([
      { path: 'CHANGES.txt', isUndone: false, steps: [{ isAmbiguous: true }], failure: { isConflict: true } },
      { path: 'sum.js', isUndone: false, isKept: false, lineCounts: { added: 1, removed: 1 } },
      { path: 'sum.test.js', isUndone: false, isKept: true },
      { path: 'tracker.mjs', isUndone: true },
    ]);
    expect(readFileSync(reviewFile, 'utf8')).toBe(storedReview);
  });

  test('undo and redo act on a stored turn, and leave the file that the user changed too', async () => {
    const userText = fixture.readFile('shop/CHANGES.txt');
    const logId = `${fixture.ids.editConversation}-1`;

    const { stderr } = await fixture.runCli(['undo', '--yes', logId], { cwd: 'shop' });

    expect(stderr).toContain('Not undone: CHANGES.txt');
    expect(fixture.readFile('shop/sum.js')).toBe('export const sum = (a, b) => a - b;\n');
    expect(fixture.readFile('shop/CHANGES.txt')).toBe(userText);
    await runSuccessfully(['redo'], { cwd: 'shop' });
    expect(fixture.readFile('shop/sum.js')).toBe('export const sum = (a, b) => a + b;\n');
  });
});

describe('approvals', () => {
  const deleteApprovals = () => rmSync(fixture.resolveDataPath('shop', 'consent'), { recursive: true });

  /** Runs four tool calls that each need an approval, with no terminal to prompt on. Returns their results. */
  async function runRestrictedCalls() {
    fixture.queueResponses(
      createToolCall('Read', { file_path: fixture.resolvePath('library/guide.txt') }),
      createToolCall('Bash', { command: 'git tag replayed', unsandboxed: true }),
      createToolCall('WebFetch', { url: `http://${fixture.location.webHost}/shipping` }),
      createToolCall('mcp__tracker__close_ticket', {}),
    );
    await runSuccessfully(['--task', 'Use every approval']);
    return getLastRequest().toolResults.map(({ text }) => text);
  }

  test('stored approvals allow a read, a command, a fetch, an MCP server and its tool without a prompt', async () => {
    const [readResult, , fetchResult, toolResult] = await runRestrictedCalls();
    expect(readResult).toContain('Prices are in cents.');
    expect(fixture.runGit('tag')).toBe('recorded\nreplayed');
    expect(fetchResult).toBe('Shipping takes three days.');
    expect(toolResult).toBe('Ticket closed.');
  });

  test('without the stored approvals, the same calls are denied', async () => {
    deleteApprovals();
    const [readResult, , fetchResult] = await runRestrictedCalls();
    expect(readResult).not.toContain('Prices are in cents.');
    expect(fixture.runGit('tag')).toBe('recorded');
    expect(fetchResult).not.toContain('Shipping');
    expect(getLastRequest().toolNames).not.toContain('mcp__tracker__close_ticket');
  });

  test("a repository agent's provider is used with the stored approval, and not without it", async () => {
    const args = ['--agent', 'translator', '--task', 'Translate'];
    await runSuccessfully(args);
    deleteApprovals();
    await runSuccessfully(args);
    expect(fixture.openrouter.requests.map(({ model }) => model)).toEqual(['vendor/unpriced']);
    expect(fixture.anthropic.requests).toHaveLength(1);
  });

  test('a .env variable is used with the stored approval, and not without it', async () => {
    await runSuccessfully(['--task', 'Hello'], { cwd: 'shop/service' });
    deleteApprovals();
    await runSuccessfully(['--task', 'Hello'], { cwd: 'shop/service' });
    expect(fixture.anthropic.requests.map(({ model }) => model)).toEqual(['claude-haiku-5-5', 'claude-sonnet-5-6']);
  });
});

describe('swarms', () => {
  test('accepting the finished task applies its branch, and discarding it afterwards reverts that', async () => {
    await runSuccessfully(['swarm', 'accept', fixture.ids.finishedTask]);
    expect(fixture.readFile('shop/finished-1.txt')).toBe('finished 1\n');
    expect(fixture.readFile('shop/finished-2.txt')).toBe('finished 2\n');
    expect(fixture.runGit('branch')).not.toContain(fixture.ids.finishedTask);

    await runSuccessfully(['swarm', 'discard', fixture.ids.finishedTask, '--yes']);
    expect(readdirSync(fixture.resolvePath('shop'))).not.toContain('finished-1.txt');
  });

  test('resuming the interrupted task saves its worktree to a branch and runs only the unfinished subtask', async () => {
    const { interruptedTask } = fixture.ids;
    fixture.queueResponses(createToolCall('Write', { file_path: 'interrupted-2.txt', content: 'resumed\n' }));

    await runSuccessfully(['swarm', 'resume', interruptedTask]);

    expect(fixture.anthropic.requests).toHaveLength(2);
    expect(getLastRequest().userTexts[0]).toContain('Write the second file');
    expect(fixture.runGit('show', `roundhouse-swarm/${interruptedTask}-subtask-2-1:partial.txt`)).toBe('partial');
    expect(fixture.runGit('worktree', 'list').split('\n')).toHaveLength(1);

    await runSuccessfully(['swarm', 'accept', interruptedTask]);
    expect(fixture.readFile('shop/interrupted-1.txt')).toBe('interrupted 1\n');
    expect(fixture.readFile('shop/interrupted-2.txt')).toBe('resumed\n');
  });

  test('resuming the planned task runs both of its subtasks', async () => {
    const { json } = await fixture.runJson(['swarm', 'resume', fixture.ids.plannedTask]);
    expect(json).toMatchObject({ status: 'completed', subtasks: [{ status: 'completed' }, { status: 'completed' }] });
  });

  test('discarding a task that ran outside git restores its stored checkpoint', async () => {
    await runSuccessfully(['swarm', 'discard', fixture.ids.inPlaceTask, '--yes'], { cwd: 'notes' });
    expect(readdirSync(fixture.resolvePath('notes'))).toEqual(['todo.txt']);
  });

  test("swarm log prints a worker's stored transcript", async () => {
    const { stdout } = await runSuccessfully(['swarm', 'log', fixture.ids.finishedTask, 'second']);
    expect(stdout).toContain('finished-2.txt');
    expect(stdout).toContain('Wrote 2.');
  });
});

describe('memory', () => {
  function readVectorRows() {
    const database = new DatabaseSync(fixture.resolveDataPath('shop', 'memory.db'));
    try {
      return database
        .prepare("SELECT * FROM vectors WHERE entry IN (SELECT id FROM entries WHERE key = 'sound')")
        .all();
    } finally {
      database.close();
    }
  }

  test('a query that shares no word with an entry finds it by its stored vector', async () => {
    const storedRows = readVectorRows();
    const { stdout, stderr } = await runSuccessfully(['memory', 'search', 'zzz', '--json']);
    expect(JSON.parse(stdout)).toMatchObject([{ key: 'sound' }]);
    expect(stderr).toBe('');
    expect(storedRows).toHaveLength(1);
    expect(readVectorRows()).toEqual(storedRows);
  });

  test.for([
    ['promote release', 'deploy'],
    ['subtracting', 'sum'],
    ['cafe', 'api/payments'],
    ['支払', 'api/payments'],
  ])('without the model, the stored keyword index maps "%s" to %s', async ([pattern, expectedKey]) => {
    rmSync(fixture.resolvePath('home/models'), { recursive: true });
    const { json } = await fixture.runJson(['memory', 'search', pattern, '-n', 'default']);
    expect(json.map(({ key }) => key)).toEqual([expectedKey]);
  });

  test.for([
    ['deploy', 'Deploy by hand.'],
    ['obsolete', 'The old server is in the basement.'],
  ])('undo of %s restores the value in the stored history', async ([key, expectedValue]) => {
    await runSuccessfully(['memory', 'undo', key]);
    expect((await runSuccessfully(['memory', 'get', key])).stdout).toBe(expectedValue);
  });

  test('importing the export into an empty data directory and exporting again gives its unexpired lines', async () => {
    const options = { env: { ROUNDHOUSE_HOME: fixture.resolvePath('empty-home') } };
    await runSuccessfully(['memory', 'import', fixture.resolvePath('memory-export.json')], options);
    const { stdout } = await runSuccessfully(['memory', 'export'], options);
    expect(stdout).toBe(fixture.readFile('memory-export.json').replace(/^.*"key":"expired".*\n/m, ''));
  });

  test('a stored entry can be pinned, and deleting its namespace and undoing that changes nothing else', async () => {
    const exportLines = async () => (await runSuccessfully(['memory', 'export'])).stdout.split(/,?\n/).sort();
    const originalLines = await exportLines();
    await runSuccessfully(['memory', 'pin', 'sound']);
    expect((await fixture.runJson(['memory', 'get', 'sound'])).json.pinned).toBe(true);
    await runSuccessfully(['memory', 'undo', 'sound']);
    await runSuccessfully(['memory', 'delete', '--all', '--yes']);
    await runSuccessfully(['memory', 'undo']);
    expect(await exportLines()).toEqual(originalLines);
  });

  test('memory recover copies the entries of a stored project into another one', async () => {
    await runSuccessfully(['memory', 'recover', fixture.resolvePath('shop')], { cwd: 'notes' });
    const { stdout } = await runSuccessfully(['memory', 'get', 'sound'], { cwd: 'notes' });
    expect(stdout).toBe('Fizzy buzzing pizzazz');
  });
});

test('a new request is added to the totals in the stored ledger', async () => {
  const readTotal = async () => (await fixture.runJson(['usage'])).json.total;
  const storedTotal = await readTotal();
  const { json: run } = await fixture.runJson(['--task', 'Hello']);
  const total = await readTotal();
  expect(total.requests).toBe(storedTotal.requests + 1);
  expect(total.knownCostUsd).toBeCloseTo(storedTotal.knownCostUsd + run.costUsd, 9);
});
