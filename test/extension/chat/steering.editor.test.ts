// Plans, questions, edits of earlier and queued messages, and the activity row.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, afterEach, beforeEach, expect, test } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, openPanel } from '../../support/panel.ts';
import {
  createDeferredResponse,
  createDroppedStream,
  createToolCallResponse,
  startScriptedModel,
} from '../../support/scripted-model.ts';
import { storeConversation } from '../../support/stored-conversation.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const MODEL = 'anthropic/claude-sonnet-5.6';
const CHEAPER_MODEL = 'deepseek/deepseek-v4.1-flash';
const PLAN = '## Plan\n\n1. Write **notes.txt**';
const workspaceRoot = createTempRepository({ 'notes.txt': 'one\n', 'my lines.txt': 'alpha\nbeta\ngamma\ndelta\n' });
const notesFile = path.join(workspaceRoot, 'notes.txt');
const model = await startScriptedModel();
const editor = await startEditor({
  workspace: workspaceRoot,
  env: { ...model.env, ROUNDHOUSE_HOME: process.env.ROUNDHOUSE_HOME },
  settings: { 'roundhouse.model': MODEL, 'roundhouse.prices': { [MODEL]: { input: 3, output: 15 } } },
});
let panel = await openPanel(editor);

beforeEach(async () => {
  writeFileSync(notesFile, 'one\n');
  await panel.startNewConversation();
});
afterEach(async ({ task }) => {
  if (task.result.state === 'fail') await editor.runCommand('Roundhouse: Stop');
  await panel.waitUntilIdle();
  expect(model.rejections).toEqual([]);
});
afterAll(() => Promise.all([editor.close(), model.close()]));

const createPlanCall = (plan = PLAN) => createToolCallResponse('ExitPlanMode', { plan });
const createNotesEdit = (oldText, newText) =>
  createToolCallResponse('Edit', { file_path: 'notes.txt', old_string: oldText, new_string: newText });
const readNotes = () => readFileSync(notesFile, 'utf8');
const getField = (name) => panel.frame.getByRole('textbox', { name, exact: true });

async function selectMode(label) {
  await panel.send(`/mode ${label.toLowerCase()}`);
  await panel.find('.chooseMode', label).waitFor();
}

async function reloadWindow() {
  await editor.reload();
  panel = await openPanel(editor);
}

async function editMessage(oldText, newText) {
  await panel.find('.user', oldText).getByRole('button', { name: 'Edit and run again' }).press('Enter');
  await getField('Edited text').fill(newText);
  await getField('Edited text').press('Enter');
}

test('feedback keeps plan mode on, and an edited plan is then carried out on the cheaper model in one click', async () => {
  await selectMode('Plan');
  model.queueResponses(createPlanCall('A first idea'), createPlanCall(), createNotesEdit('one', 'two'), 'Carried out.');
  await panel.send('Plan it');
  await getField('Feedback on the plan').fill('Use the notes');
  await getField('Feedback on the plan').press('Enter');
  await panel.find('.plan strong', 'notes.txt').waitFor();
  expect(model.getLastToolResult()).toContain('Their feedback: Use the notes');
  await panel.getButton('Edit plan').click();
  await getField('Plan').fill('1. Write two');
  await panel.answerApproval(/Carry out on deepseek-v4.1-flash \(\d+% cheaper\)/);
  await panel.waitForText('Carried out.');
  expect(readNotes()).toBe('two\n');
  expect(model.getLastRequest().model).toBe(CHEAPER_MODEL);
  expect(model.getLastRequest().json).toContain('1. Write two');
  await panel.find('.chooseMode', 'Auto').waitFor();
  await panel.find('.chooseModel', 'deepseek').waitFor();
});

test('a plan given as plain text is offered after a reload too, and returns to the mode that the card shows', async () => {
  await selectMode('Plan');
  model.queueResponses(PLAN, createNotesEdit('one', 'two'), 'Carried out.');
  await panel.runTurn('Plan it');
  await panel.find('.plan').waitFor();
  await reloadWindow();
  await panel.getButton('Ask').click();
  await panel.pressApprovalShortcut('Alt+y');
  await panel.find('.approval:not(.plan)').waitFor();
  expect(model.getLastRequest()).toMatchObject({
    model: MODEL,
    lastText: expect.stringContaining('Carry out the plan.'),
  });
  await panel.find('.chooseMode', 'Ask').waitFor();
  await editor.runCommand('Roundhouse: Stop');
  await panel.waitForText('Stopped.');
  expect(readNotes()).toBe('one\n');
});

test('a message sent during a plan is its feedback, and "On another model" uses the picked model', async () => {
  await selectMode('Plan');
  model.queueResponses(createPlanCall('A first idea'), createPlanCall(), 'Carried out.');
  await panel.send('Plan it');
  await panel.find('.plan').waitFor();
  await panel.send('Mention the notes');
  await panel.find('.plan strong', 'notes.txt').waitFor();
  expect(model.getLastRequest().lastText).toContain('Mention the notes');
  await panel.answerApproval('On another model');
  await editor.pickItem('OpenRouter');
  await editor.page.getByText('context · tools').first().waitFor();
  await editor.pickItem(CHEAPER_MODEL);
  await panel.waitForText('Carried out.');
  expect(model.getLastRequest().model).toBe(CHEAPER_MODEL);
});

test('an answer from Auto mode is not offered as a plan after a switch to Plan mode', async () => {
  await selectMode('Auto');
  await panel.runTurn('Hello');
  await selectMode('Plan');
  expect(await panel.find('.plan').count()).toBe(0);
  await selectMode('Auto');
});

test('questions take no focus, and the model gets the chosen options and the typed answer', async () => {
  const options = ['Red', 'Green', 'Blue'].map((label) => ({ label, description: `<b>${label}</b> paint` }));
  const questions = [
    { question: 'Which colours?', options, multiSelect: true },
    { question: 'Which size?', options: [{ label: 'Small' }, { label: 'Large' }] },
  ];
  model.queueResponses(createToolCallResponse('AskUserQuestion', { questions }), 'Painted.');
  await panel.send('Paint');
  await panel.find('.questions', '<b>Red</b> paint').waitFor();
  await editor.page.keyboard.type('typing ');
  expect(await panel.input.inputValue()).toBe('typing ');
  await panel.input.clear();
  for (const name of ['Blue', 'Red']) await panel.frame.getByRole('checkbox', { name }).check();
  expect(await panel.getButton('Answer').isDisabled()).toBe(true);
  await panel.frame.getByRole('radio', { name: 'Small' }).check();
  await getField('Another answer').last().fill('Medium');
  await panel.answerApproval('Answer');
  await panel.waitForText('Painted.');
  expect(model.getLastToolResult()).toMatch(/colours\?\n.*: Red; Blue\n\nWhich size\?\n.*: Medium$/);
  await panel.getToolCard('Red; Blue').waitFor();
});

test('an edited message with "Roll Back Files" restores the files, and keeps the cost and Redo after a reload', async () => {
  const createPaidAnswer = (text) => ({ text, usage: { cost: 1 } });
  model.queueResponses(createPaidAnswer('Noted.'), createNotesEdit('one', 'two'), createPaidAnswer('Wrote two.'));
  await panel.runTurn('Remember plum');
  await panel.runTurn('Write two');
  await panel.changes.waitFor();
  await editMessage('Write two', 'Write three');
  await answerDialog(editor, 'Cancel');
  expect(readNotes()).toBe('two\n');

  model.queueResponses(createPaidAnswer('Nothing written.'));
  await panel.getButton('Run again').click();
  expect(await answerDialog(editor, 'Roll Back Files')).toContain('notes.txt');
  await panel.waitForText('Nothing written.');
  expect(readNotes()).toBe('one\n');
  expect(model.getLastRequest().json).toMatch(/Remember plum.*Noted.*Write three/s);
  expect(model.getLastRequest().json).not.toMatch(/Write two|Wrote two|undid/);

  await panel.waitUntilIdle();
  await reloadWindow();
  await panel.waitForText('Nothing written.');
  expect(await panel.find('.user-text').allInnerTexts()).toEqual(['Remember plum', 'Write three']);
  expect(await panel.find('.cost').innerText()).toMatch(/^\$3\.0/);
  await panel.getButton('Redo').click();
  await expect.poll(readNotes).toBe('two\n');
});

test('an edited message with "Keep Files" leaves the files, and tells the model which ones changed', async () => {
  model.queueResponses(createNotesEdit('one', 'two'), 'Wrote two.', 'Looked again.');
  await panel.runTurn('Write two');
  await panel.changes.waitFor();
  await editMessage('Write two', 'Look again');
  await answerDialog(editor, 'Keep Files');
  await panel.waitForText('Looked again.');
  expect(readNotes()).toBe('two\n');
  expect(model.getLastRequest().json).toContain('kept their changes in: notes.txt');
  expect(await panel.find('.user-text, .prose').allInnerTexts()).toEqual(['Look again', 'Looked again.']);
});

test('of 2,000 messages only those in view are rendered, and the second turn can be scrolled to and edited', async () => {
  storeConversation(workspaceRoot, 'Long', 2000);
  await editor.runCommand('Roundhouse: Resume Conversation');
  await editor.pickItem('Long');
  await panel.waitForText('Long, request 499');
  await panel.find('.scroller').evaluate((scroller) => scroller.scrollTo(0, 0));
  await panel.waitForText('Long, request 0');
  expect(await panel.find('.user').count()).toBeLessThan(50);
  await editMessage(/request 1(?!\d)/, 'Another request');
  await panel.waitForText('Done.');
  expect(await panel.find('.user-text').allInnerTexts()).toEqual(['Long, request 0', 'Another request']);
});

test('a removed queued message is never sent, and an edited one is sent with its new text', async () => {
  const response = createDeferredResponse('First.');
  model.queueResponses(response, 'Second.');
  await panel.send('Start');
  await response.requested;
  for (const text of ['Drop this', 'Keep this', 'Change this']) await panel.send(text);
  await panel.find('.queue li', 'Drop this').getByRole('button', { name: 'Remove' }).click();
  await panel.find('.queue li', 'Change this').getByRole('button', { name: 'Edit' }).click();
  await expect.poll(() => panel.input.inputValue()).toBe('Change this');
  await panel.send('Changed');
  await expect.poll(() => panel.find('.queue .row-text').allInnerTexts()).toEqual(['Keep this', 'Changed']);
  response.release();
  await panel.waitForText('Second.');
  expect(await panel.find('.user-text').allInnerTexts()).toEqual(['Start', 'Keep this', 'Changed']);
  expect(model.getLastRequest().json).not.toMatch(/Drop this|Change this/);
});

test('dropped streams and a silent provider share one row with the cause and the time, and leave one answer', async () => {
  const response = createDeferredResponse('Half an answer, and the rest.');
  const droppedStream = createDroppedStream('Half an answer', 'A thought');
  model.queueResponses(droppedStream, droppedStream, response);
  await panel.send('Start');
  await panel.find('.working', /Waiting for OpenRouter… \d+ s.*was interrupted.*\(2 times\)/).waitFor();
  await editor.screenshot('panel-waiting');
  response.release();
  await panel.waitUntilIdle();
  expect(await panel.find('.prose, .thinking, .notice, .working').allInnerTexts()).toEqual([
    'Half an answer, and the rest.',
  ]);
});

test('a line range typed after a completed mention sends only those lines', async () => {
  await panel.input.pressSequentially('@myli');
  await panel.find('#suggestions [aria-selected=true]', 'my lines.txt').waitFor();
  await panel.input.press('Tab');
  await panel.input.pressSequentially(':2-3');
  expect(await panel.input.inputValue()).toBe('@"my lines.txt":2-3');
  await panel.input.press('Enter');
  await panel.waitForText('Done.');
  expect(model.getLastRequest().lastText.match(/alpha|beta|gamma|delta/g)).toEqual(['beta', 'gamma']);
});

test('an Edit card shows the applied indentation, not the one that the model sent', async () => {
  writeFileSync(notesFile, 'list:\n    first\n    second\n');
  model.queueResponses(createNotesEdit('first\nsecond', 'first\nthird'));
  await panel.runTurn('Edit it');
  expect(await panel.find('.tool :is(.diff-removed, .diff-added)').allTextContents()).toEqual([
    '-    second',
    '+    third',
  ]);
});
