import { afterAll, afterEach, expect, test } from 'vitest';
import { createTrackerEntry, formatVariable, startOAuthTracker } from '../../agent/mcp/fixture.ts';
import { startEditor } from '../../support/editor.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';

const { url, provider } = await startOAuthTracker(afterAll);
const projectConfig = {
  inputs: [{ id: 'key', type: 'promptString', description: 'The API key', password: true }],
  servers: { tracker: createTrackerEntry({ KEY: formatVariable('input:key') }) },
};
const userConfig = { mcpServers: { remote: { type: 'http', url }, broken: { command: 'no-such-program' } } };
const editor = await startEditor({
  workspace: createTempRepository({ '.vscode/mcp.json': JSON.stringify(projectConfig) }),
  env: {
    HOME: createTempDirectory(),
    CLAUDE_CONFIG_DIR: createTempDirectory({ '.claude.json': JSON.stringify(userConfig) }),
  },
});
const { page } = editor;
afterAll(() => editor.close());
afterEach(({ task }) => task.result.state === 'fail' && editor.screenshot('servers-failed'));

const pane = page.locator('.pane', { has: page.locator('.pane-header', { hasText: 'MCP Servers' }) });
const getRow = (text) => pane.locator('.monaco-list-row', { hasText: text }).first();

test("the view shows each server's state and error", async () => {
  await editor.runCommand('Roundhouse: Check MCP Servers');
  await getRow(/remote.*needs sign-in/).waitFor();
  // The list renders only the rows that fit.
  const otherHeaders = page.locator('.sidebar .pane-header[aria-expanded="true"]', { hasNotText: 'MCP Servers' });
  while (await otherHeaders.count()) await otherHeaders.first().locator('.title').click();
  await getRow(/tracker.*needs approval/).waitFor();
  await expect.poll(() => getRow('no-such-program').innerText()).toContain('Command not found');
  await editor.screenshot('servers');
});

test('"Review and approve" asks for approval and for the input, then connects', async () => {
  await getRow('Review and approve').click();
  await page.getByRole('button', { name: 'Always Allow' }).click();
  await editor.submitInput('secret-value');
  await getRow(/tracker.*connected, 2 tools/).click();
  expect(await getRow('close_ticket').innerText()).toBe('close_ticket');
});

test('"Sign in" completes OAuth in the browser, and "Sign Out" deletes the tokens', async () => {
  // Older versions of code-server open a loopback URL without its path and query, so the test follows the copied link.
  await page.evaluate('window.open = () => null');
  await getRow('Sign in…').click();
  const notification = await editor.waitForNotification('Continue in your browser');
  await page.bringToFront();
  await notification.getByRole('button', { name: 'Copy Link' }).click();
  const readClipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await expect.poll(readClipboard).toContain('/authorize?');
  await (await page.context().newPage()).goto(await readClipboard());
  await page.bringToFront();
  await getRow(/remote.*connected, 2 tools/).waitFor();
  expect(provider.issuedTokens).toHaveLength(2);
  await editor.screenshot('servers-connected');
  await getRow(/remote.*connected/).click({ button: 'right' });
  await page.getByRole('menuitem', { name: 'Sign Out' }).hover();
  await page.keyboard.press('Enter');
  await getRow(/remote.*not started/).hover();
  await getRow('remote').getByRole('button', { name: 'Reconnect' }).click();
  await getRow(/remote.*needs sign-in/).waitFor();
});
