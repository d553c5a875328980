import { afterAll, expect, test } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { createDeferredResponse, createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const workspaceRoot = createTempRepository({
  'src/cart.js': 'export function total(items) {\n  return items.reduce((sum, item) => sum + item.price, 0);\n}\n',
  'check.sh': 'echo "ok 1 - counts quantities"\necho "ok 2 - an empty cart is free"\n',
});
const model = await startScriptedModel();
const editor = await startEditor({ workspace: workspaceRoot, env: model.env });
const panel = await openPanel(editor);
afterAll(() => Promise.all([editor.close(), model.close()]));

const sidebar = editor.page.locator('.part.sidebar');

/** Returns the names of the elements that extend past the page's right edge, other than inside a horizontal scroller. */
const listOverflowingElements = () =>
  [...document.querySelectorAll('main, footer, :is(main, footer) :is(button, fieldset, table):not(.prose *)')]
    .filter((element) => element.getBoundingClientRect().left + element.scrollWidth > window.innerWidth + 1)
    .filter((element) => getComputedStyle(element).textOverflow !== 'ellipsis')
    .map(({ tagName, className }) => `${tagName}.${className}`);

/** Saves a screenshot per theme and width in test-results. Asserts that the text color differs by theme, and that nothing overflows. */
async function checkEachTheme(screenName) {
  const textColors = new Set();
  for (const [theme, name] of Object.entries({ light: 'light', contrast: 'high-contrast', dark: 'dark' })) {
    await editor.setTheme(theme);
    await panel.find(`body.vscode-${name}`).waitFor();
    textColors.add(await panel.find('body').evaluate((body) => getComputedStyle(body).color));
    for (const widthPx of [200, 300]) {
      await editor.setSidebarWidth(widthPx);
      await panel.frame.waitForFunction((expected) => Math.abs(window.innerWidth - expected) < 5, widthPx);
      await sidebar.screenshot({
        path: `test-results/panel-${screenName}-${theme}-${widthPx}.png`,
        animations: 'disabled',
      });
      expect(await panel.frame.evaluate(listOverflowingElements)).toEqual([]);
    }
  }
  expect([...textColors]).toHaveLength(3);
}

test('the conversation has more than 80% of the height of the sidebar', async () => {
  const { height } = await sidebar.boundingBox();
  await expect.poll(() => panel.frame.evaluate(() => window.innerHeight)).toBeGreaterThan(0.8 * height);
});

const todos = [
  { content: 'Count quantities in the total', status: 'completed' },
  { content: 'Run the checks', status: 'in_progress' },
];
const finalResponse = createDeferredResponse(
  '`total` in `src/cart.js:2` ignored **quantities**. It now reads:\n\n```js\nsum + item.price * item.quantity\n```\n\n- Both checks pass.\n- No caller had to change.',
);

test('a pending approval uses the theme colors and does not overflow, in each theme', async () => {
  const file_path = 'src/cart.js';
  const editResponse = createDeferredResponse(
    createToolCallResponse('Edit', {
      file_path,
      old_string: 'sum + item.price',
      new_string: 'sum + item.price * item.quantity',
    }),
  );
  model.queueResponses(
    {
      thinking: 'The total may skip quantities.',
      text: 'I will look at the cart first.',
      ...createToolCallResponse('Read', { file_path }),
    },
    editResponse,
    createToolCallResponse('TodoWrite', { todos }),
    createToolCallResponse('Bash', { command: 'sh check.sh' }),
    finalResponse,
  );
  await panel.send('The total is wrong in @src/cart.js');
  await editResponse.requested;
  await panel.find('.chooseMode').click();
  await editor.pickItem(/Ask/);
  await panel.find('.chooseMode', 'Ask').waitFor();
  editResponse.release();
  await panel.approval.waitFor();
  await editor.screenshot('panel-edit-approval');
  await panel.answerApproval('Allow once');
  await panel.find('.approval', 'check.sh').waitFor();
  await panel.send('Keep the name as it is');
  await checkEachTheme('approval');
});

test('a finished turn uses the theme colors and does not overflow, in each theme', async () => {
  await panel.answerApproval('Allow once');
  finalResponse.release();
  await panel.getButton('Review').click();
  await editor.page.locator('.monaco-diff-editor').waitFor();
  await checkEachTheme('finished');
});

test('an error notice uses the theme colors and does not overflow, and @ then opens the suggestions', async () => {
  model.queueResponses(createToolCallResponse('Read', { file_path: 'gone.js' }), {
    error: { status: 402, message: 'Insufficient credits.' },
  });
  await panel.send('Now the discounts');
  await panel.answerApproval('Allow once');
  await panel.find('.notice.error').waitFor();
  await panel.waitUntilIdle();
  await checkEachTheme('failure');
  await panel.input.pressSequentially('@c');
  await panel.find('#suggestions [role=option]').first().waitFor();
  await editor.screenshot('panel-suggestions');
  await panel.input.clear();
});

test('questions and a plan use the theme colors and do not overflow, in each theme', async () => {
  const options = [
    { label: 'Per item', description: 'Each line of the cart is rounded to cents.' },
    { label: 'Once, on the total', description: 'Matches the invoice service.' },
  ];
  const plan =
    '## Add discounts\n\n1. Add `applyDiscount` to `src/cart.js`.\n2. Round **once**, on the total.\n3. Run the checks.';
  model.queueResponses(
    createToolCallResponse('AskUserQuestion', { questions: [{ header: 'Rounding', question: 'When?', options }] }),
    createToolCallResponse('ExitPlanMode', { plan }),
  );
  await panel.startNewConversation();
  await panel.send('/mode plan');
  await panel.send('/model anthropic/claude-sonnet-5.6');
  await panel.send('Plan the discounts');
  await panel.frame.getByRole('radio', { name: 'Once' }).check();
  await checkEachTheme('questions');
  await panel.answerApproval('Answer');
  await panel.find('.plan').waitFor();
  await checkEachTheme('plan');
  await panel.getButton('Auto').click();
  await panel.getButton('Carry out').click();
  await panel.waitUntilIdle();
});

test('a message that is being edited uses the theme colors and does not overflow, in each theme', async () => {
  await panel.getButton('Edit and run again').click();
  await checkEachTheme('editing');
});

test('the welcome screen uses the theme colors and does not overflow, in each theme', async () => {
  await panel.startNewConversation();
  await checkEachTheme('welcome');
});
