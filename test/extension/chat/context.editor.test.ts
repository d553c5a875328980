import { afterAll, afterEach, beforeEach, expect, test } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import {
  createDeferredResponse,
  createDroppedStream,
  createToolCallResponse,
  startScriptedModel,
} from '../../support/scripted-model.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const workspaceRoot = createTempRepository({
  'tsconfig.json': '{"include": ["src", "src/.ssh/*"]}',
  'src/cart.ts': [
    'export class Cart {',
    '  addItem(price: number): number {',
    '    const rounded = Math.round(price);',
    '    return rounded;',
    '  }',
    '}',
    '',
  ].join('\n'),
  'src/shop.ts': "// Calls addItem once.\nimport { Cart } from './cart';\nnew Cart().addItem(3);\n",
  'src/.ssh/keys.ts': "import { Cart } from '../cart';\nnew Cart().addItem(1234567);\n",
});
const model = await startScriptedModel();
const settings = { 'roundhouse.model': 'anthropic/claude-sonnet-5.6' };
const editor = await startEditor({ workspace: workspaceRoot, env: model.env, settings });
let panel = await openPanel(editor);

beforeEach(() => panel.startNewConversation());
afterEach(() => expect(model.rejections).toEqual([]));
afterAll(() => Promise.all([editor.close(), model.close()]));

async function querySymbols(input) {
  model.queueResponses(createToolCallResponse('Symbols', input));
  await panel.runTurn('Look it up');
  return model.getLastToolResult();
}

test('Symbols is declared only after ToolSearch loads it, and finds a workspace symbol with no file open', async () => {
  model.queueResponses(createToolCallResponse('ToolSearch', { query: 'references' }));
  await panel.runTurn('Load it');
  expect(model.requests.slice(-2).map(({ toolNames }) => toolNames.includes('Symbols'))).toEqual([false, true]);
  expect(await querySymbols({ operation: 'symbols', name: 'addItem' })).toMatch(
    /^src\/cart\.ts:2: method Cart\.addItem/,
  );
});

test('Symbols returns a definition, an outline, and references except those in a secret file', async () => {
  const query = { name: 'addItem', file_path: 'src/shop.ts' };
  expect(await querySymbols({ operation: 'definition', ...query })).toBe(
    'src/cart.ts:2: addItem(price: number): number {',
  );
  expect((await querySymbols({ operation: 'references', ...query })).split('\n').sort()).toEqual([
    expect.stringMatching(/^\[Omitted: \d+ in secret files/),
    'src/cart.ts:2: addItem(price: number): number {',
    'src/shop.ts:3: new Cart().addItem(3);',
  ]);
  expect(await querySymbols({ operation: 'symbols', file_path: 'src/cart.ts' })).toBe(
    '1: class Cart\n2: method Cart.addItem',
  );
});

test('Symbols gives no text from outside the workspace, asks before a secret file, and names a missing identifier', async () => {
  expect(await querySymbols({ operation: 'definition', name: 'Math.round', file_path: 'src/cart.ts' })).toMatch(
    /lib\.es5\.d\.ts:\d+: \(outside the workspace\)$/,
  );
  expect(await querySymbols({ operation: 'references', name: 'add', file_path: 'src/cart.ts' })).toContain(
    'src/cart.ts does not contain the identifier add.',
  );
  model.queueResponses(createToolCallResponse('Symbols', { operation: 'symbols', file_path: 'src/.ssh/keys.ts' }));
  await panel.send('Look it up');
  await panel.answerApproval('Deny');
  await panel.waitUntilIdle();
  expect(model.getLastToolResult()).toContain('Refused');
});

test('the context meter shows a breakdown, and a /compact that is queued during a turn runs after it', async () => {
  const firstResponse = createDeferredResponse('It adds items.');
  model.queueResponses(createToolCallResponse('Read', { file_path: 'src/cart.ts' }), 'Read it.');
  await panel.runTurn('Read the cart');
  await panel.find('.context').click();
  await panel.find('.prose td', 'Read results').waitFor();
  await panel.waitUntilIdle();

  model.queueResponses(firstResponse, 'The story so far.', 'Continuing.');
  await panel.send('What does it do?');
  await firstResponse.requested;
  await panel.send('/compact now');
  await panel.send('And then this');
  firstResponse.release();
  await panel.waitForText(/It adds items.*Compacted the context.*Continuing/s);
  expect(model.getLastRequest().userTexts).toEqual([expect.stringMatching(/The story so far.*And then this$/s)]);
  await editor.page.screenshot({ path: 'test-results/context-breakdown.png' });
});

test('a dropped response is shown once, and a stopped command keeps its output, also after a reload', async () => {
  const runTests = createToolCallResponse('Bash', { command: 'echo waiting for port $((8000+80)); sleep 600' });
  model.queueResponses(createDroppedStream('Running the'), { text: 'Running the tests.', ...runTests });
  await panel.send('Run the tests');
  await panel.find('.tool-output', 'port 8080').waitFor();
  await panel.getButton('Stop').click();
  await panel.waitUntilIdle();
  for (const isReloaded of [false, true]) {
    if (isReloaded) {
      await editor.reload();
      panel = await openPanel(editor);
    }
    expect(await panel.getToolCard('port 8080').getAttribute('data-status')).toBe('stopped');
    expect((await panel.find('.transcript').innerText()).match(/Running the/g)).toHaveLength(1);
  }
  await editor.page.screenshot({ path: 'test-results/stopped-command.png' });
});
