// The interactive terminal, driven in tmux.

import { execFileSync } from 'node:child_process';
import { existsSync, globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { quoteForShell } from '../../src/util/text.ts';
import { createCliFixture, FIX_SUM, HANGING_RESPONSE, READ_SUM } from '../agent/cli-fixture.ts';
import { createTrackerEntry } from '../agent/mcp/fixture.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { cliPath } from '../support/cli.ts';
import { createDeferredResponse, createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockWriteCall, startSwarmFixture } from '../swarm/fixture.ts';

const APPROVAL_PROMPT = '[N]o:';

/** Starts `roundhouse` in a tmux server of its own. With `hasJobControl`, it is a job of an interactive shell. */
async function startTerminal({ cwd, env }, args = [], { hasJobControl = false, firstPrompt = /❯$/ } = {}) {
  const socket = path.join(createTempDirectory(), 'tmux');
  const runTmux = (...tmuxArgs) =>
    execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', socket, ...tmuxArgs], {
      env: { ...process.env, ...env, LANG: 'C.UTF-8' },
      encoding: 'utf8',
    });
  const command = [process.execPath, cliPath, ...args].map(quoteForShell).join(' ');
  const shellCommand = hasJobControl ? 'HISTFILE= bash --norc' : `${command}; echo "exit code $?"; sleep 600`;
  runTmux('new-session', '-d', '-x', '120', '-y', '200', '-c', cwd, shellCommand);
  if (hasJobControl) runTmux('send-keys', '-l', `${command}\r`);
  onTestFinished(() => runTmux('kill-server'));
  const getScreen = () => runTmux('capture-pane', '-p', '-J').replaceAll(/ +$/gm, '').trimEnd();
  const waitForScreen = (pattern) => expect.poll(getScreen, { timeout: 30_000 }).toMatch(pattern);
  const terminal = {
    getScreen,
    waitForScreen,
    pressKeys: (...keys) => runTmux('send-keys', ...keys),
    type: (text) => runTmux('send-keys', '-l', '--', text),
    paste: (text) => runTmux('set-buffer', text, ';', 'paste-buffer', '-p'),
    /** Types `text` and Enter, and waits until the screen matches `pattern`. */
    async submit(text, pattern) {
      terminal.type(`${text}\r`);
      await waitForScreen(pattern);
    },
  };
  await waitForScreen(firstPrompt);
  return terminal;
}

/** Responds with `responses` in order, and then with "Done.". */
const createFixture = (responses, options) =>
  createCliFixture((request) => {
    const response = responses.shift() ?? 'Done.';
    return typeof response === 'function' ? response(request) : response;
  }, options);

test('keeps the history across turns, and prints how to continue on Ctrl+D', async () => {
  const fixture = await createFixture(['First answer.', 'Second answer.']);
  const terminal = await startTerminal(fixture);

  await terminal.submit('First question', /First answer\.\n.*tokens in.*\n\n❯$/);
  await terminal.submit('Second question', /Second answer\.\n.*\n\n❯$/);
  await terminal.submit('/cost', /Cost: \$0\.\d+ for 2 turns\./);
  terminal.pressKeys('C-d');

  await terminal.waitForScreen(/Continue with: roundhouse --resume [\w-]+\nexit code 0/);
  expect(fixture.requests).toHaveLength(2);
  expect(fixture.requests[1].userTexts.join()).toMatch(/First question.*Second question/s);
});

test('edits a line, and recalls it in a later process', async () => {
  const fixture = await createFixture([]);
  const first = await startTerminal(fixture);
  first.type('wrld');
  first.pressKeys('Left', 'Left', 'Left', 'o', 'C-a');
  await first.submit('hello ', /Done\./);

  const second = await startTerminal(fixture);
  second.pressKeys('Up');

  await second.waitForScreen(/❯ hello world$/);
  expect(fixture.requests[0].lastText).toMatch(/hello world$/);
});

test('does not store a message with a credential in the input history', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);
  await terminal.submit('/help', /\/resume/);
  await terminal.submit('use postgres://app:hunter2secret@db/app', /Done\./);

  const [file] = globSync('projects/*/input-history.jsonl', { cwd: fixture.dataDirectory });
  expect(readFileSync(path.join(fixture.dataDirectory, file), 'utf8')).toBe('"/help"\n');
});

test('sends pasted lines and continued lines as one message', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);

  terminal.paste('one\n\t/two\n@three');
  await terminal.submit(' four\\', /four\\/);
  await terminal.submit('five', /Done\./);

  expect(fixture.requests).toHaveLength(1);
  expect(fixture.requests[0].lastText).toMatch(/one\n\t\/two\n@three four\nfive$/);
});

test('Alt+Enter continues the message on a new line', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);

  terminal.pressKeys('one', 'M-Enter');
  await terminal.submit('two', /Done\./);

  expect(fixture.requests.map(({ lastText }) => lastText)).toEqual([expect.stringMatching(/one\ntwo$/)]);
});

test('Ctrl+Z suspends during a turn and at the prompt, and fg continues both', async () => {
  const deferredResponse = createDeferredResponse('First answer.');
  const terminal = await startTerminal(await createFixture([deferredResponse]), [], { hasJobControl: true });
  terminal.type('First\r');
  await deferredResponse.requested;

  terminal.pressKeys('C-z');
  await terminal.waitForScreen(/\[1\]\+ +Stopped/);
  deferredResponse.release();
  await terminal.submit('fg', /First answer\..*❯$/s);

  terminal.pressKeys('draft', 'C-z');
  await terminal.waitForScreen(/First answer\..*\[1\]\+ +Stopped/s);
  await terminal.submit('fg', /❯ draft$/);
});

test('completes a command and a file with Tab, and attaches the file', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);

  terminal.type('/hel');
  await terminal.waitForScreen(/❯ \/hel$/);
  terminal.pressKeys('Tab');
  await terminal.waitForScreen(/❯ \/help$/);
  terminal.pressKeys('C-u');
  terminal.type('Explain @su');
  await terminal.waitForScreen(/❯ Explain @su$/);
  terminal.pressKeys('Tab');
  await terminal.waitForScreen(/@sum\.js$/);
  await terminal.submit('', /Done\./);

  expect(fixture.requests[0].userTexts.join()).toContain('a - b');
});

test.for(['Escape', 'C-c'])('%s stops the turn, and the conversation continues', async (key) => {
  const fixture = await createFixture([HANGING_RESPONSE, 'Still here.']);
  const terminal = await startTerminal(fixture);
  terminal.type('Wait\r');
  await expect.poll(() => fixture.requests.length, { timeout: 30_000 }).toBe(1);

  terminal.pressKeys(key);

  await terminal.waitForScreen(/Stopped\.\n\n❯$/);
  await terminal.submit('Again', /Still here\./);
});

test('Escape moves a line typed during the turn to the history instead of sending it', async () => {
  const fixture = await createFixture([HANGING_RESPONSE]);
  const terminal = await startTerminal(fixture);
  terminal.type('First\rSecond\r');
  await expect.poll(() => fixture.requests.length, { timeout: 30_000 }).toBe(1);

  terminal.pressKeys('Escape');
  await terminal.waitForScreen(/Stopped\.\n\n❯$/);
  terminal.pressKeys('Up');

  await terminal.waitForScreen(/❯ Second$/);
  expect(fixture.requests).toHaveLength(1);
});

test('a line typed during a turn is the next message', async () => {
  const deferredResponse = createDeferredResponse('First answer.');
  const fixture = await createFixture([deferredResponse, 'Second answer.']);
  const terminal = await startTerminal(fixture);
  terminal.type('First\r');
  await deferredResponse.requested;

  terminal.type('Second\r');
  deferredResponse.release();

  await terminal.waitForScreen(/First answer\.\n.*\n\n❯ Second\nSecond answer\./);
});

test('an approval shows the diff, ignores earlier input, and sends the reason for a denial', async () => {
  const deferredResponse = createDeferredResponse(createToolCallResponse('Write', { file_path: 'a', content: 'x\n' }));
  const fixture = await createFixture([deferredResponse]);
  const terminal = await startTerminal(fixture);
  await terminal.submit('/mode ask', /Mode: ask\n\nask ❯$/);
  terminal.type('Write it\r');
  await deferredResponse.requested;
  terminal.type('y\r');
  deferredResponse.release();

  await terminal.waitForScreen(/ {2}\+x\n.*\n\[y\]es, \[N\]o:$/);
  await terminal.submit('call it b', /Done\.\n.*\n\nask ❯$/);

  expect(fixture.getToolResults()[0].text).toContain("The user's reason: call it b");
  expect(existsSync(path.join(fixture.cwd, 'a'))).toBe(false);
  expect(fixture.requests).toHaveLength(2);
});

test('Escape at an approval stops the turn', async () => {
  const fixture = await createFixture([READ_SUM]);
  const terminal = await startTerminal(fixture, ['--permission-mode', 'ask']);
  await terminal.submit('Read it', APPROVAL_PROMPT);

  terminal.pressKeys('Escape');

  await terminal.waitForScreen(/Stopped\./);
  expect(fixture.requests).toHaveLength(1);
});

test("/diff, /undo and /redo act on this conversation's turn, not on a later one of another", async () => {
  const writeNotes = createToolCallResponse('Write', { file_path: 'notes.txt', content: 'x' });
  const fixture = await createFixture([READ_SUM, FIX_SUM, 'Fixed.', 'Fixed.']);
  const terminal = await startTerminal(fixture);
  await terminal.submit('Fix it', /1 file changed \(see \/diff and \/undo\).*❯$/s);
  const other = await createFixture([writeNotes]);
  await fixture.runCommand(['--task', 'Take notes'], { env: other.fakeProvider.env });

  await terminal.submit('/diff', /\+export const sum = \(a, b\) => a \+ b;/);
  await terminal.submit('/undo', /M sum\.js {2}\+1 -1\n.*\[y\/N\]$/);
  await terminal.submit('y', /1 file undone\. \/redo reverses this\./);
  expect([fixture.readFile('sum.js'), fixture.readFile('notes.txt')]).toEqual([expect.stringContaining('a - b'), 'x']);
  await terminal.submit('/redo', /1 file redone/);

  expect(fixture.readFile('sum.js')).toContain('a + b');
});

test('/model changes the model, and keeps it for a provider without a key', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);

  await terminal.submit('/model haiku', /Model: anthropic:claude-haiku/);
  await terminal.submit('/model gemini', /GEMINI_API_KEY/);
  await terminal.submit('Hello', /Done\./);
  await terminal.submit('/model', /1\. +anthropic:claude.*Enter keeps it\):$/s);
  await terminal.submit('/help', /"\/help" is not a model name/);

  expect(fixture.requests[0].body.model).toMatch(/^claude-haiku/);
});

test('/clear starts a new conversation, and /resume continues the earlier one', async () => {
  const fixture = await createFixture(['About apples.', 'About pears.']);
  const terminal = await startTerminal(fixture);
  await terminal.submit('Apples?', /About apples\..*❯$/s);
  await terminal.submit('/clear', /Started a new conversation/);
  await terminal.submit('Pears?', /About pears\..*❯$/s);

  await terminal.submit('/resume', /1\. .*Apples\?\nNumber \(Enter cancels\):$/);
  await terminal.submit('1', /❯ Apples\?\nAbout apples\.\n\n❯$/);
  await terminal.submit('More', /Done\./);

  const topics = fixture.requests.map(({ userTexts }) => userTexts.join().match(/Apples|Pears/g));
  expect(topics).toEqual([['Apples'], ['Pears'], ['Apples']]);
});

test('--continue opens the latest conversation and sends nothing by itself', async () => {
  const fixture = await createFixture(['About apples.']);
  await fixture.runCommand(['--task', 'Apples?']);

  const terminal = await startTerminal(fixture, ['--continue']);
  await terminal.submit('/context', /The context holds/);

  expect(terminal.getScreen()).toContain('❯ Apples?\nAbout apples.');
  expect(fixture.requests).toHaveLength(1);
});

test('a mistyped command is not sent to the model', async () => {
  const fixture = await createFixture([]);
  const terminal = await startTerminal(fixture);

  await terminal.submit('/udno', /There is no command \/udno\. Did you mean \/undo\?/);

  expect(fixture.requests).toEqual([]);
});

test("answers the agent's question by number", async () => {
  const options = ['SQLite', 'PostgreSQL'].map((label) => ({ label, description: `Use ${label}` }));
  const questions = [{ question: 'Which database?', header: 'Database', options, multiSelect: false }];
  const fixture = await createFixture([createToolCallResponse('AskUserQuestion', { questions })]);
  const terminal = await startTerminal(fixture);

  await terminal.submit('Add storage', /2\. PostgreSQL: Use PostgreSQL\nNumber or your own answer:$/);
  await terminal.submit('2', /Done\./);

  expect(fixture.getToolResults()[0].text).toContain('PostgreSQL');
});

test('approving a plan leaves plan mode, and the agent edits in the same turn', async () => {
  const fixture = await createFixture([createToolCallResponse('ExitPlanMode', { plan: 'Add.' }), READ_SUM, FIX_SUM]);
  const terminal = await startTerminal(fixture, ['--permission-mode', 'plan']);

  await terminal.submit('Fix it', /Add\.\n\nCarry out this plan\?.*\[N\]o:$/s);
  await terminal.submit('y', /1 file changed.*\n❯$/s);

  expect(fixture.readFile('sum.js')).toContain('a + b');
});

test('with no key, offers the running local servers and uses the chosen one', async () => {
  const servers = await Promise.all(['ollama', 'lmstudio'].map((id) => startFakeProvider(id, () => `From ${id}.`)));
  for (const server of servers) onTestFinished(server.close);
  const env = { ...servers[0].env, ...servers[1].env, ROUNDHOUSE_NO_DISCOVERY: '' };
  const terminal = await startTerminal({ cwd: createTempDirectory(), env }, [], {
    firstPrompt: /2\. LM Studio: qwen3:8b\n.*\[1\]:$/,
  });
  await terminal.submit('2', /Using LM Studio.*❯$/s);
  await terminal.submit('Hello', /From lmstudio\./);
});

test('/mcp lists the servers, reconnects one, and rejects an unknown name', async () => {
  const mcpServers = { tracker: createTrackerEntry(), missing: { command: 'no-such-program' } };
  const fixture = await createFixture([], { settings: { mcpServers } });
  const terminal = await startTerminal(fixture);
  await terminal.submit('/mcp', /tracker +connected.*\nmissing +failed.*\n {2}.*no-such-program[\s\S]*❯$/);
  await terminal.submit('/mcp reconnect tracker', /reconnect tracker\ntracker +connected.*\n\n❯$/);
  await terminal.submit('/mcp login other', /No MCP server is named "other"/);
  expect(fixture.requests).toEqual([]);
});

test('a swarm prints no progress while an approval prompt is open, and prints it after the answer', async () => {
  const otherResponse = createDeferredResponse();
  const script = {
    plan: JSON.stringify(createPlan('tasks', 'other')),
    tasks: [mockWriteCall('.vscode/tasks.json', '{}\n')],
    other: [otherResponse],
  };
  const swarm = await startSwarmFixture(onTestFinished, script, { server: false });
  const terminal = await startTerminal({ cwd: swarm.directory, env: swarm.env }, ['swarm', '--task', 'Add tasks'], {
    firstPrompt: /2\. other: Do other\nStart this plan\? \[y\/N\]$/,
  });
  await terminal.submit('y', /\[N\]o:$/);

  otherResponse.release();
  const [taskId] = /task-\w{8}/.exec(terminal.getScreen());
  await expect.poll(async () => (await swarm.runSwarmCli('status', taskId)).stdout).toContain('other: completed');
  expect(terminal.getScreen()).toMatch(/\[N\]o:$/);
  await terminal.submit('y', /\[other\] completed.*exit code 0/s);
});
