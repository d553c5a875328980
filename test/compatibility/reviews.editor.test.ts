// Opens the conversations and review records of 0.1.0 in a real editor.

import { afterAll, expect, test } from 'vitest';
import { startEditor } from '../support/editor.ts';
import { openPanel } from '../support/panel.ts';
import { openFixture } from './fixture.ts';

const fixture = await openFixture();
const { ROUNDHOUSE_HOME, FIXTURE_NODE } = fixture.env;
const editor = await startEditor({
  workspace: fixture.resolvePath('shop'),
  env: { ROUNDHOUSE_HOME, FIXTURE_NODE, ...fixture.anthropic.env },
});
const panel = await openPanel(editor);

afterAll(async () => {
  await editor.close();
  await fixture.close();
});

async function resumeConversation(title) {
  await editor.runCommand('Roundhouse: Resume Conversation');
  await editor.pickItem(title);
  await panel.find('.user', title).waitFor();
}

test.for([
  ['Read the secrets', '.env'],
  ['Plan the tax module', 'tax.js'],
])('"%s" shows its stored call on %s as denied, not as failed', async ([title, fileName]) => {
  await resumeConversation(title);
  await expect.poll(() => panel.getToolCard(fileName).getAttribute('data-status')).toMatch(/^(refused|denied)$/);
});

test('a stored review shows its decisions, and Undo restores a file from the stored checkpoint', async () => {
  await resumeConversation('Fix the sum');
  const getRow = (fileName) => panel.find('.changed-file', fileName);
  await expect.poll(() => getRow('sum.test.js').innerText()).toContain('Kept');
  expect(await getRow('tracker.mjs').innerText()).toContain('Undone');
  expect(await getRow('CHANGES.txt').innerText()).toContain('You changed it too');

  await panel.getButton('Undo sum.js').click();
  await expect.poll(() => fixture.readFile('shop/sum.js')).toBe('export const sum = (a, b) => a - b;\n');

  await panel.runTurn('What now?');
  expect(fixture.anthropic.requests.at(-1).lastText).toMatch(/sum\.js, tracker\.mjs/);
});
