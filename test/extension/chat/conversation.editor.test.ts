import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeEach, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { listDescendants } from '../../support/processes.ts';
import {
  createDeferredResponse,
  createStreamingResponse,
  createToolCallResponse,
  startScriptedModel,
} from '../../support/scripted-model.ts';
import { createTempRepository, writeFiles } from '../../support/temporary-directory.ts';

const MODEL = 'anthropic/claude-sonnet-5.6';
const workspaceRoot = createTempRepository({
  'src/cart.txt': 'first line\nsecond line\nthird line\n',
  'notes/price list.md': 'Apples cost 3.\n',
  '.claude/commands/greet.md': '---\ndescription: Greets someone\n---\nSay hello to $ARGUMENTS.\n',
});
const model = await startScriptedModel();
const editor = await startEditor({ workspace: workspaceRoot, env: model.env, settings: { 'roundhouse.model': MODEL } });
let panel = await openPanel(editor);

beforeEach(() => panel.startNewConversation());
afterEach(async () => {
  await editor.page.keyboard.press('Escape');
  await editor.runCommand('Roundhouse: Stop');
  await panel.waitUntilIdle();
  expect(model.rejections).toEqual([]);
});
afterAll(() => Promise.all([editor.close(), model.close()]));

const runInTerminal = (...args) =>
  runCli([...args, '--model', MODEL], { cwd: workspaceRoot, env: { ...model.env, ROUNDHOUSE_HOME: editor.home } });

async function reloadWindow() {
  await editor.reload();
  panel = await openPanel(editor);
}

test('a streamed response renders as Markdown with collapsed thinking, a copy button and file links', async () => {
  const streamedResponse = createStreamingResponse();
  model.queueResponses(streamedResponse);
  await panel.send('Explain the cart');
  await streamedResponse.writeThinking('Weighing the options.');
  await streamedResponse.writeText('## Plan\n\nIt is **simple**, see `src/cart.txt:2`.\n\n```js\nconst total');
  await panel.find('.prose strong', 'simple').waitFor();
  await panel.find('.prose pre .hljs-keyword', 'const').waitFor();
  expect(await panel.find('.thought').isVisible()).toBe(false);
  await streamedResponse.writeText(' = 3;\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n');
  await streamedResponse.end();
  await panel.waitUntilIdle();
  expect(await panel.find('.prose td').allInnerTexts()).toEqual(['1', '2']);

  await panel.find('.thinking summary').press('Enter');
  expect(await panel.find('.thought').innerText()).toBe('Weighing the options.');
  await panel.getButton('Copy code').click();
  await expect.poll(() => editor.page.evaluate(() => navigator.clipboard.readText())).toBe('const total = 3;\n');
  await panel.find('.prose a', 'src/cart.txt:2').click();
  await editor.page.locator('.statusbar-item', { hasText: 'Ln 2, Col 1' }).waitFor();
});

test('a 300-line code block streams without loss, and is highlighted when it closes', async () => {
  const lines = 'const total = 3;\n'.repeat(100);
  const streamedResponse = createStreamingResponse();
  model.queueResponses(streamedResponse);
  await panel.send('Write a lot');
  const code = panel.find('.prose pre code');
  await streamedResponse.writeText(`\`\`\`js\n${lines}`);
  for (const count of [1, 2, 3]) {
    await expect.poll(() => code.textContent()).toBe(lines.repeat(count));
    await streamedResponse.writeText(count < 3 ? lines : '`');
  }
  await code.filter({ hasText: '`' }).waitFor();
  await streamedResponse.writeText('``\nThe end.');
  await streamedResponse.end();
  await panel.find('.prose p', 'The end.').waitFor();
  expect(await code.locator('.hljs-keyword').count()).toBe(300);
});

test('the to-do summary updates after each TodoWrite call', async () => {
  const createTodoCall = (...statuses) =>
    createToolCallResponse('TodoWrite', {
      todos: statuses.map((status, index) => ({ content: `Step ${index + 1}`, status })),
    });
  const secondResponse = createDeferredResponse(createTodoCall('completed', 'completed'));
  model.queueResponses(createTodoCall('completed', 'in_progress'), secondResponse);
  await panel.send('Do two things');
  await panel.find('.todos summary', /1 of 2 done.*Step 2/).waitFor();
  secondResponse.release();
  await panel.find('.todos summary', '2 of 2 done').waitFor();
});

test('a message sent during a turn is queued, then delivered in order', async () => {
  const firstResponse = createDeferredResponse('First answer.');
  model.queueResponses(firstResponse, 'Second answer.');
  await panel.send('Start');
  await firstResponse.requested;
  await panel.send('And then this');
  await panel.find('.queue li', 'And then this').waitFor();
  firstResponse.release();
  await panel.waitForText('Second answer.');
  expect(model.getLastRequest().lastText).toContain('And then this');
  expect(await panel.find('.user-text, .prose').allInnerTexts()).toEqual([
    'Start',
    'First answer.',
    'And then this',
    'Second answer.',
  ]);
  expect(await panel.find('.queue li').count()).toBe(0);
});

test.for(['button', 'Escape'])(
  'Stop by %s closes the upstream connection and restores the queued message to the input box',
  async (trigger) => {
    const streamedResponse = createStreamingResponse();
    model.queueResponses(streamedResponse);
    await panel.send('Start');
    await streamedResponse.writeText('Half an ans');
    await panel.waitForText('Half an ans');
    await panel.send('Never sent');
    await panel.find('.queue li').waitFor();
    await (trigger === 'button' ? panel.getButton('Stop').click() : panel.input.press('Escape'));
    await panel.waitForText('Stopped.');
    await expect.poll(streamedResponse.isClosed).toBe(true);
    await expect.poll(() => panel.input.inputValue()).toBe('Never sent');
    await panel.input.clear();
  },
);

test('the usage line shows the summed cost of all turns and the latest context size', async () => {
  model.queueResponses(
    { text: 'One.', usage: { input: 20_000, cost: 0.25 } },
    { text: 'Two.', usage: { input: 41_000, cost: 0.5 } },
  );
  await panel.runTurn('First');
  await panel.runTurn('Second');
  await expect.poll(() => panel.find('.usage').innerText()).toMatch(/\$0\.75\s+41K of 164K tokens/);
});

test('a selection is attached to one message only, and to none after it is dismissed', async () => {
  const selectLine = async (number) => {
    await editor.openFile('src/cart.txt');
    await editor.page.locator('.editor-instance .line-numbers', { hasText: String(number) }).click();
    await panel.find('.composer .chip', `cart.txt:${number}`).waitFor();
  };
  await selectLine(2);
  await panel.runTurn('What is this?');
  expect(model.getLastRequest().lastText).toMatch(/cart\.txt" lines="2-2">\nsecond line\n/);
  await panel.runTurn('Thanks');
  expect(model.getLastRequest().lastText).not.toContain('second line');
  await selectLine(3);
  await panel.getButton('Leave out the selection').click();
  await panel.runTurn('Something else');
  expect(model.getLastRequest().lastText).not.toContain('third line');
});

test('Run Agent on Selection prompts for the task and starts a conversation with the selected lines', async () => {
  await editor.openFile('src/cart.txt');
  await editor.page.locator('.editor-instance .line-numbers', { hasText: '1' }).click();
  model.queueResponses('Translated.');
  await editor.runCommand('Roundhouse: Run Agent on Selection');
  await editor.submitInput('Translate it');
  await panel.waitForText('Translated.');
  expect(model.getLastRequest().lastText).toMatch(/first line[\s\S]*Translate it/);
  expect(await panel.find('.user .chip').innerText()).toBe('cart.txt:1');
});

test('Enter completes an @ mention, and the message includes that file but not @types/node', async () => {
  await panel.input.pressSequentially('With @types/node, read @pricel');
  await panel.find('#suggestions [aria-selected=true]', 'price list.md').waitFor();
  await panel.input.press('Enter');
  expect(await panel.input.inputValue()).toBe('With @types/node, read @"notes/price list.md" ');
  model.queueResponses('Read it.');
  await panel.input.press('Enter');
  await panel.waitForText('Read it.');
  expect(model.getLastRequest().lastText).toContain('Apples cost 3.');
  expect(await panel.find('.user .chip').allInnerTexts()).toEqual(['price list.md']);
});

test('a pasted 4000x1000 image is sent scaled to 2000x500', async () => {
  await panel.input.click();
  await editor.page.evaluate(async () => {
    const canvas = new OffscreenCanvas(4000, 1000);
    canvas.getContext('2d').fillRect(0, 0, 2000, 1000);
    await navigator.clipboard.write([new ClipboardItem({ 'image/png': await canvas.convertToBlob() })]);
  });
  await panel.input.press('Control+V');
  await panel.find('.composer .thumbnail').waitFor();
  await panel.runTurn('What is in it?');
  const { image_url } = model
    .getLastRequest()
    .body.messages.at(-1)
    .content.find(({ type }) => type === 'image_url');
  const png = Buffer.from(image_url.url.replace('data:image/png;base64,', ''), 'base64');
  expect({ width: png.readUInt32BE(16), height: png.readUInt32BE(20) }).toEqual({ width: 2000, height: 500 });
});

test('slash command suggestions include a newly created file, and a command expands its arguments', async () => {
  await editor.openFile('src/cart.txt');
  writeFiles(workspaceRoot, { '.claude/commands/grumble.md': 'Complain.' });
  await panel.input.click();
  await panel.input.pressSequentially('/gr');
  await expect.poll(() => panel.find('#suggestions .file-name').allInnerTexts()).toEqual(['/greet', '/grumble']);
  await panel.input.press('Tab');
  await panel.runTurn(`${await panel.input.inputValue()}the team`);
  expect(model.getLastRequest().lastText).toContain('Say hello to the team.');
});

test('the selected agent and permission mode apply to the next turn, and survive a reload', async () => {
  const selectOption = async (picker, label) => {
    await panel.find(picker).click();
    await editor.pickItem(new RegExp(label));
    await panel.find(picker, label).waitFor();
  };
  await selectOption('.chooseMode', 'Plan');
  await panel.runTurn('Think about it');
  expect(model.getLastRequest().lastText).toContain('Plan mode is on');
  await selectOption('.chooseAgent', 'reviewer');
  await reloadWindow();
  await panel.find('.chooseMode', 'Plan').waitFor();
  await panel.runTurn('Review it');
  expect(model.getLastRequest().toolNames).toContain('Read');
  expect(model.getLastRequest().toolNames).not.toContain('Edit');
  expect(model.getLastRequest().userTexts[0]).toContain('Think about it');
  await selectOption('.chooseAgent', 'coder');
  await selectOption('.chooseMode', 'Auto');
});

test('HTML from the model, a tool or the user renders as text and loads no resource', async () => {
  const requestedUrls = [];
  const server = createServer((request, response) => response.end(String(requestedUrls.push(request.url))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const html = `<img src="${url}/img" onerror="document.body.dataset.ran=1"><script src="${url}/js"></script><iframe src="${url}/frame"></iframe>`;
  const markdown = [
    html,
    `![picture](${url}/picture) ![ref][r]\n\n[r]: ${url}/reference`,
    '[a](javascript:document.body.dataset.ran=1) [b](command:workbench.action.closeSidebar) [c](vscode://x/y)',
    `\`\`\`"><img/src=${url}/language>\n${html}\n\`\`\``,
    `\`\`\`html\n${html}\n\`\`\``,
  ].join('\n\n');
  writeFiles(workspaceRoot, { 'page.html': html });
  const calls = [
    { name: 'Read', input: { file_path: 'page.html' } },
    { name: 'Read', input: { file_path: html } },
    { name: 'TodoWrite', input: { todos: [{ content: html, status: 'in_progress' }] } },
  ];
  model.queueResponses({ thinking: html, text: markdown, calls }, { error: { status: 400, message: html } });
  await panel.runTurn(html);
  for (const collapsedToggle of await panel.find('.tool [aria-expanded=false]').elementHandles())
    await collapsedToggle.click();

  for (const selector of ['.user', '.thought', '.prose', '.tool-output', '.todos', '.notice.error']) {
    expect(await panel.find(selector, '<img src=').count(), selector).toBeGreaterThan(0);
  }
  expect(await panel.find(':is(main, footer) :is(img, script, iframe), body[data-ran]').count()).toBe(0);
  const links = await panel.find('main a').evaluateAll((anchors) => anchors.map((link) => link.getAttribute('href')));
  expect(links.filter((href) => !href.startsWith(url))).toEqual([]);
  // The content security policy blocks the request even if sanitizing fails.
  const canLoadImage = (src) =>
    Object.assign(new Image(), { src })
      .decode()
      .then(
        () => true,
        () => false,
      );
  expect(await panel.frame.evaluate(canLoadImage, `${url}/policy`)).toBe(false);
  expect(requestedUrls).toEqual([]);
  server.close();
});

test('a failed turn shows the provider\'s error, and "Try again" continues it', async () => {
  model.queueResponses({ error: { status: 400, message: 'The model is unavailable.' } }, 'Available again.');
  await panel.runTurn('Hello');
  await panel.find('.notice.error', 'The model is unavailable.').waitFor();
  await panel.getButton('Try again').click();
  await panel.waitForText('Available again.');
  expect(model.getLastRequest().userTexts.join()).toContain('Hello');
});

test('a turn completes after its proxy and MCP server are killed', async () => {
  const streamedResponse = createStreamingResponse();
  model.queueResponses(
    streamedResponse,
    createToolCallResponse('mcp__roundhouse__memory_store', { key: 'k', value: 'v' }),
    'Recovered.',
  );
  await panel.send('Start');
  await streamedResponse.writeText('Before the crash');
  await panel.waitForText('Before the crash');
  const children = listDescendants(editor.server.pid).filter(({ command }) => /(proxy|mcp)-child\.js/.test(command));
  expect(children).toHaveLength(2);
  for (const { pid } of children) process.kill(pid, 'SIGKILL');
  await panel.waitForText('Recovered.');
  expect(await panel.find('.transcript').innerText()).not.toContain('Before the crash');
  expect(model.getLastToolResult()).toContain('Memory stored successfully');
});

test('a reload during a turn preserves the transcript, the queued message and the draft', async () => {
  const interruptedResponse = createDeferredResponse('Lost.');
  model.queueResponses('The first answer.', interruptedResponse, 'Resumed.');
  await panel.runTurn('Remember 42');
  await panel.send('A long job');
  await interruptedResponse.requested;
  await panel.send('A follow-up');
  await panel.find('.queue li').waitFor();
  await panel.input.fill('half a thought');
  await reloadWindow();
  await panel.waitForText('The first answer.');
  await panel.find('.notice', 'interrupted').waitFor();
  await expect.poll(() => panel.input.inputValue()).toBe('A follow-up\nhalf a thought');
  await panel.runTurn('Continue');
  expect(model.getLastRequest().userTexts.join()).toMatch(/Remember 42.*A long job.*Continue/s);
});

test('the command line and the panel continue the same conversation', async () => {
  model.queueResponses('Panel one.', 'Terminal two.', 'Panel three.', 'Begun in the terminal.');
  await panel.runTurn('The word is plum');
  expect(await runInTerminal('--continue', '--task', 'Which word?')).toMatchObject({ code: 0 });
  expect(model.getLastRequest().userTexts[0]).toContain('The word is plum');
  await panel.send('Once more');
  await panel.waitForText('Panel three.');
  expect(await panel.find('.prose').allInnerTexts()).toEqual(['Panel one.', 'Terminal two.', 'Panel three.']);

  await panel.waitUntilIdle();
  await runInTerminal('--task', 'A shell task');
  await editor.runCommand('Roundhouse: Resume Conversation');
  await editor.pickItem('A shell task');
  await panel.waitForText('Begun in the terminal.');
  await panel.startNewConversation();
  await panel.find('.welcome .row', 'The word is plum').click();
  await panel.waitForText('Terminal two.');
});

test("a message sent during a terminal's turn returns to the input box, and that turn appears when it ends", async () => {
  const terminalResponse = createDeferredResponse('From the terminal.');
  model.queueResponses('From the panel.', terminalResponse);
  await panel.runTurn('First');
  const terminalRun = runInTerminal('--continue', '--task', 'Second');
  await terminalResponse.requested;
  await panel.send('Third');
  await panel.find('.notice', 'running in another window or terminal').waitFor();
  await expect.poll(() => panel.input.inputValue()).toBe('Third');
  terminalResponse.release();
  await terminalRun;
  await panel.waitForText('From the terminal.');
  expect(await panel.find('.user-text, .notice').allInnerTexts()).toEqual(['First', 'Second']);
  await panel.input.clear();
});

test('at the run cap, "Continue" raises the cap and "Stop here" ends the run', async () => {
  const expensiveResponse = { ...createToolCallResponse('TodoWrite', { todos: [] }), usage: { cost: 3 } };
  model.queueResponses(expensiveResponse, expensiveResponse, expensiveResponse, 'Never reached.');
  await panel.send('Spend a lot');
  await panel.approval.getByText('Spend up to $5.00 more?').waitFor();
  await panel.answerApproval('Continue');
  await panel.find('.usage', '$9.00').waitFor();
  await panel.answerApproval('Stop here');
  await panel.find('.notice.warning', /cap/).waitFor();
  expect(await panel.find('.transcript').innerText()).not.toContain('Never reached.');
});
