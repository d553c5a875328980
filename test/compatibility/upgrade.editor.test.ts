// Uses 0.1.0 in a real editor, then replaces it with this build. ROUNDHOUSE_TEST_RELEASE names a built checkout of 0.1.0.

import { cpSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../support/cli.ts';
import { startEditor } from '../support/editor.ts';
import { openPanel } from '../support/panel.ts';
import { createToolCallResponse, startScriptedModel } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';

const releaseDirectory = process.env.ROUNDHOUSE_TEST_RELEASE;

function installBuild(checkout, extensionDirectory) {
  rmSync(extensionDirectory, { recursive: true });
  for (const name of ['package.json', 'dist', 'media'])
    cpSync(path.join(checkout, name), path.join(extensionDirectory, name), { recursive: true });
  symlinkSync(path.join(checkout, 'node_modules'), path.join(extensionDirectory, 'node_modules'), 'junction');
}

test.runIf(releaseDirectory)(
  'the key, model, mode, conversation, draft and review of 0.1.0 survive an update',
  async () => {
    const model = await startScriptedModel('openrouter');
    const workspace = createTempRepository({ 'a.txt': 'one\n' });
    const extensionDirectory = createTempDirectory();
    installBuild(releaseDirectory, extensionDirectory);
    const { ROUNDHOUSE_OPENROUTER_BASE_URL } = model.env;
    const editor = await startEditor({ workspace, extensionDirectory, env: { ROUNDHOUSE_OPENROUTER_BASE_URL } });
    onTestFinished(() => Promise.all([editor.close(), model.close()]));

    await editor.runCommand('Roundhouse: Choose Provider and Model');
    await editor.pickItem('OpenRouter');
    await editor.submitInput(model.key);
    await editor.pickItem('qwen/qwen3-coder');
    const releasePanel = await openPanel(editor);
    model.queueResponses(
      createToolCallResponse('Read', { file_path: 'a.txt' }),
      createToolCallResponse('Edit', { file_path: 'a.txt', old_string: 'one', new_string: 'two' }),
      'The number is changed.',
    );
    await releasePanel.runTurn('Change the number');
    await releasePanel.getButton('Undo a.txt').waitFor();
    await releasePanel.frame.getByRole('button', { name: /^Permission mode/ }).click();
    await editor.pickItem('Every read, edit and command asks');
    await releasePanel.find('.picker-label', 'Ask').waitFor();
    await releasePanel.input.fill('An unsent draft');

    installBuild(projectRoot, extensionDirectory);
    await editor.reload();
    const panel = await openPanel(editor);
    await panel.waitForText('The number is changed.');
    await expect.poll(() => panel.input.inputValue()).toBe('An unsent draft');
    await expect.poll(() => panel.find('.picker-label').allInnerTexts()).toEqual(['coder', 'Ask', 'qwen3-coder']);
    await editor.screenshot('upgrade-from-0.1.0');
    await panel.getButton('Undo a.txt').click();
    await expect.poll(() => readFileSync(path.join(workspace, 'a.txt'), 'utf8')).toBe('one\n');
    await panel.runTurn('What now?');
    expect(model.getLastRequest()).toMatchObject({
      model: 'qwen/qwen3-coder',
      json: expect.stringContaining('Change the number'),
    });
    expect(model.getLastRequest().lastText).toContain('What now?');
  },
);
