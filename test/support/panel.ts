const MAX_FILL_ATTEMPTS = 5;

/** Opens the conversation panel of `window` (from `startEditor`). After a reload, open it again. */
export async function openPanel(window) {
  await window.runCommand('Roundhouse: Go to Conversation');
  return findPanel(window);
}

/** Waits for a panel that opens by itself. `selector` distinguishes it from other panels. */
export async function findPanel(window, selector = '.composer .picker-label') {
  const frame = await window.waitForWebview(selector);
  const findElement = (selector, hasText) => frame.locator(selector, { hasText });
  const input = frame.getByRole('textbox', { name: 'Message' });
  const getButton = (name) => frame.getByRole('button', { name, exact: true }).last();

  const panel = {
    frame,
    input,
    /** A locator in the page, by selector and optional text. */
    find: findElement,
    /** The last visible button with this name, such as "Stop", "Keep all" or "Undo src/a.js". */
    getButton,
    /** The pending approval request. */
    approval: findElement('.approval'),
    /** The latest card of changed files. */
    changes: findElement('.changes:visible').last(),
    /** The latest tool card that contains `text`. Its `data-status` is running, waiting, done, failed, denied or stopped. */
    getToolCard: (text) => findElement('.tool', text).last(),
    /** Waits until the conversation shows `text`. */
    waitForText: (text) => findElement('.transcript', text).waitFor(),
    /** Waits until no turn is running. */
    waitUntilIdle: () => findElement('body:not(.running)').waitFor(),
    /** Sends a message, or queues it, without waiting. */
    async send(text) {
      // The editor focuses a view through an outer frame, and text that is typed at that moment is lost.
      for (let attempt = 0; attempt < MAX_FILL_ATTEMPTS; attempt++) {
        await input.fill(text);
        if ((await input.inputValue()) === text) break;
      }
      await input.press('Enter');
    },
    /** Sends a message and waits for the end of its turn. */
    async runTurn(text) {
      const sentCount = await findElement('.user').count();
      await panel.send(text);
      await findElement('.user').nth(sentCount).waitFor();
      await panel.waitUntilIdle();
    },
    /** Clicks "Allow once", "Always allow" or "Deny"; at a cap, "Continue" or "Stop here". */
    answerApproval: (label) => panel.approval.getByRole('button', { name: label }).click(),
    /** Presses a shortcut such as `Alt+y` in the text box, once the card accepts input. */
    async pressApprovalShortcut(keys) {
      await panel.approval.locator('button.primary:enabled').waitFor();
      await input.press(keys);
    },
    async startNewConversation() {
      if (await findElement('.welcome').isVisible()) return;
      await window.runCommand('Roundhouse: New Conversation');
      await findElement('.welcome:visible').waitFor();
    },
  };
  return panel;
}

/** Clicks a button of the editor's modal dialog, and returns the dialog's text. */
export async function answerDialog({ page }, label) {
  const dialog = page.locator('.monaco-dialog-box');
  const text = await dialog.innerText();
  await dialog.getByRole('button', { name: label, exact: true }).click();
  return text;
}
