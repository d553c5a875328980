import { globSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL } from '../../../src/config/providers.ts';
import { startFakeHub } from '../../fakes/model-hub.ts';
import { createToyChatModel, createToyEmbeddingModel } from '../../inference/toy-models.ts';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, openPanel } from '../../support/panel.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const hub = await startFakeHub({
  [DEFAULT_CHAT_MODEL]: createToyChatModel(),
  [DEFAULT_EMBEDDING_MODEL]: createToyEmbeddingModel(),
});
const editor = await startEditor({
  workspace: createTempRepository({ 'index.js': '' }),
  env: { HF_ENDPOINT: hub.url },
  // The toy model uses one token per byte.
  settings: { 'roundhouse.provider': 'onnx', 'roundhouse.localContextTokens': 30_000 },
});
afterAll(() => Promise.all([editor.close(), hub.close()]));

const listInstalledModels = () => globSync('models/*/roundhouse-model.json', { cwd: editor.home });
const listGetRequests = () => hub.requests.filter(({ method }) => method === 'GET');

async function requestDownload(name) {
  await editor.runCommand('Roundhouse: Download Local Model');
  await editor.submitInput(name);
}

test('Download Local Model with an unknown id shows an error that names the id', async () => {
  await requestDownload('nobody/nothing');
  await editor.waitForNotification('has no model "nobody/nothing"');
});

test('the confirmation shows the download size, and Cancel sends no GET request', async () => {
  await requestDownload(DEFAULT_CHAT_MODEL);
  await editor.page.locator('.monaco-dialog-box').waitFor();
  await editor.screenshot('local-consent');
  expect(await answerDialog(editor, 'Cancel')).toMatch(/Download \d+ kB for \S+\?/);
  expect(listGetRequests()).toEqual([]);
});

test('a download shows its progress, and Cancel closes the connection and installs nothing', async () => {
  let isClosed = false;
  hub.sendWeights = (response, bytes) => {
    response.on('close', () => (isClosed = true)).write(bytes.subarray(0, bytes.length >> 1));
  };
  await requestDownload(DEFAULT_CHAT_MODEL);
  await answerDialog(editor, 'Download');
  const progress = await editor.waitForNotification(/Downloading .*: \d{3} kB of \d+ kB/);
  await editor.screenshot('local-progress');
  await progress.getByRole('button', { name: 'Cancel' }).click();
  await expect.poll(() => isClosed).toBe(true);
  expect(listInstalledModels()).toEqual([]);
  hub.sendWeights = undefined;
});

test('the first message prompts for the missing model, resumes its partial download, and gets a response', async () => {
  const panel = await openPanel(editor);
  await panel.send('Hello');
  await panel.answerApproval('Download');
  await panel.waitForText('Hi!');
  await panel.waitUntilIdle();
  await editor.screenshot('local-answer');
  expect(listGetRequests().at(-1).headers.range).toMatch(/^bytes=[1-9]/);
});

test('after downloading the search models and removing the chat model, only the embedding model is installed', async () => {
  await editor.runCommand('Roundhouse: Download Memory Search Models');
  await answerDialog(editor, 'Download');
  await editor.waitForNotification('Semantic memory search is ready');
  await editor.runCommand('Roundhouse: Remove Local Model');
  await editor.pickItem(DEFAULT_CHAT_MODEL);
  await answerDialog(editor, 'Remove');
  await expect.poll(listInstalledModels).toEqual([expect.stringContaining('MiniLM')]);
});
