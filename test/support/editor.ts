// Drives a real VS Code (code-server) through Chromium.
import path from 'node:path';
import { chromium } from 'playwright-core';
import which from 'which';
import { projectRoot } from './cli.ts';
import { startCodeServer } from './code-server.ts';
import { createTempDirectory } from './temporary-directory.ts';

const THEMES = { dark: 'Dark Modern', light: 'Light Modern', contrast: 'Dark High Contrast' };
const TIMEOUT_MS = 60_000;

/** Every window opened so far. */
export const windows = [];

function findBrowser() {
  const names = [process.env.ROUNDHOUSE_TEST_BROWSER ?? [], 'chromium', 'chromium-browser', 'google-chrome'].flat();
  const browser = names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!browser) throw new Error('Install Chromium, or set ROUNDHOUSE_TEST_BROWSER to the path of Chrome.');
  return browser;
}

export const launchBrowser = () =>
  chromium.launch({ executablePath: findBrowser(), args: ['--disable-gpu', '--disable-quic'] });

async function findFrame(page, selector) {
  for (const frame of page.frames().filter((candidate) => candidate !== page.mainFrame())) {
    const found = await frame
      .locator(selector)
      .count()
      .catch(() => 0);
    if (found > 0) return frame;
  }
}

/** Returns the user actions of one editor window. */
function createWindowDriver(page) {
  const widget = page.locator('.quick-input-widget');
  const input = widget.locator('input:visible').last();
  const getRow = (label) => widget.locator('.monaco-list-row:visible', { hasText: label }).first();
  const modelStatus = page.locator('[id="roundhouse.roundhouse.roundhouse.model"]');
  const waitUntilReady = () => modelStatus.waitFor();

  async function quickOpen(text, label) {
    // A web view or terminal that has the focus may swallow the first key.
    for (let attempt = 0; ; attempt++) {
      await page.keyboard.press('F1');
      try {
        await input.fill(text, { timeout: 5000 });
        return await getRow(label).click({ timeout: 10_000 });
      } catch (error) {
        if (attempt === 4) throw error;
        // In the panel, Escape would stop the agent.
        if (await widget.isVisible()) await page.keyboard.press('Escape');
      }
    }
  }

  const window = {
    page,
    waitUntilReady,
    modelStatus,
    /** Runs a command from the palette by its title, such as "Roundhouse: Run Agent". */
    runCommand: (title) => quickOpen(`>${title}`, title),
    openFile: (name) => quickOpen(name, path.basename(name)),
    /** Clicks the first item of the open quick pick that contains `label`. */
    pickItem: (label) => getRow(label).click(),
    /** Types into the open input box, and accepts it. */
    async submitInput(text) {
      await widget.locator('.quick-input-message:visible').waitFor();
      await input.fill(text);
      await input.press('Enter');
    },
    /** Waits for a notification that contains `text`, and returns its locator. */
    async waitForNotification(text) {
      const item = page.locator('.notification-list-item', { hasText: text }).first();
      await item.waitFor();
      return item;
    },
    /** Waits for the web view that contains `selector`, and returns its frame. */
    async waitForWebview(selector) {
      for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await page.waitForTimeout(200)) {
        const frame = await findFrame(page, selector);
        if (frame) return frame;
      }
      throw new Error(`No web view contains ${selector}.`);
    },
    screenshot: (name) =>
      page.screenshot({ path: path.join(projectRoot, 'test-results', `${name}.png`), animations: 'disabled' }),
    /** `dark`, `light` or `contrast`. */
    async setTheme(theme) {
      await window.runCommand('Preferences: Color Theme');
      await getRow(THEMES.dark).waitFor();
      await input.fill(THEMES[theme]);
      await getRow(THEMES[theme]).click();
      await page
        .locator(`.monaco-workbench.${{ dark: 'vs-dark', light: 'vs', contrast: 'hc-black' }[theme]}`)
        .waitFor();
    },
    /** Drags the sidebar's edge. Its default width is 300 px. */
    async setSidebarWidth(widthPx) {
      const { x, width } = await page.locator('.part.sidebar').boundingBox();
      await page.mouse.move(x + width, 400);
      await page.mouse.down();
      await page.mouse.move(x + widthPx, 400, { steps: 5 });
      await page.mouse.up();
      await page.mouse.move(x + width, 0);
    },
    async reload() {
      await Promise.all([page.waitForEvent('load'), window.runCommand('Developer: Reload Window')]);
      await waitUntilReady();
    },
  };
  return window;
}

/**
 * Opens a real VS Code in a browser, with this checkout's build or with the package `vsix`.
 * Options: `workspace` (a directory or .code-workspace file), `env`, `settings`, `theme`, `trusted`, and
 * `extensionDirectory`, a directory of extensions to load instead of this checkout.
 */
export async function startEditor({
  workspace,
  env,
  settings,
  theme = 'dark',
  trusted,
  vsix,
  extensionDirectory = projectRoot,
} = {}) {
  // Newer editors load a development path only in their smoke test mode, which hides notifications and dialogs.
  const isLinked = !vsix && Boolean(process.env.ROUNDHOUSE_TEST_CODE_SERVER);
  const home = env?.ROUNDHOUSE_HOME ?? createTempDirectory();
  const [server, browser] = await Promise.all([
    startCodeServer({
      env: { ...env, ROUNDHOUSE_HOME: home },
      settings: { 'workbench.colorTheme': THEMES[theme], ...settings },
      extensions: vsix ? [vsix] : [],
      linkedDirectory: isLinked ? extensionDirectory : undefined,
      trusted,
    }),
    launchBrowser(),
  ]);
  const permissions = ['clipboard-read', 'clipboard-write'];
  const session = await browser.newContext({ viewport: { width: 1360, height: 860 }, permissions });
  session.setDefaultTimeout(TIMEOUT_MS);

  /** Opens another window of the same editor. */
  async function openWindow(workspacePath) {
    const payload =
      vsix || isLinked ? [] : [['extensionDevelopmentPath', `vscode-remote://${server.host}${extensionDirectory}`]];
    const location = workspacePath
      ? { [workspacePath.endsWith('.code-workspace') ? 'workspace' : 'folder']: workspacePath }
      : { ew: 'true' };
    const query = new URLSearchParams({ ...location, payload: JSON.stringify(payload) });
    const window = createWindowDriver(await session.newPage());
    windows.push(window);
    await window.page.goto(`http://${server.host}/?${query}`);
    await window.waitUntilReady();
    return window;
  }

  const closeEditor = () => Promise.all([browser.close(), server.close()]);
  try {
    return { ...(await openWindow(workspace)), home, server, openWindow, close: closeEditor };
  } catch (error) {
    await session.pages()[0]?.screenshot({ path: path.join(projectRoot, 'test-results/failed-start.png') });
    await closeEditor();
    throw error;
  }
}
