import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { readdirSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { deflateSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { getMaxDocumentTokens } from '../../src/proxy/transform/document-tokens.ts';
import { formatLocalDate } from '../../src/usage/format.ts';
import { publishEditorDailyCap } from '../../src/usage/ledger.ts';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import { createUserFixture, recordCharges, startTestProvider, withTestLedger } from './fixture.ts';

const UNUSED_PID = 2 ** 30;
const respondWithTokenPerByte = ({ bytes, body }) => ({
  text: 'Done.',
  usage: { input: bytes, output: body.max_tokens },
});
const getDailyCap = async (user) => (await user.getUsageReport()).dailyCap?.usd;

function executeInLedger({ home }, sql) {
  const database = new DatabaseSync(path.join(home, 'ledger.db'), { timeout: 5000 });
  database.exec(sql);
  database.close();
}

test.each([
  [640_000, 402],
  [150_000, 200],
])('a prompt of %d bytes at one token per byte gets %d under a cap of $0.50, which holds', async (size, status) => {
  const fake = await startTestProvider('anthropic', respondWithTokenPerByte);
  const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
  const request = { run: 'run', cap: 0.5, model: 'claude-sonnet-5-6', max_tokens: 32_000, text: '7'.repeat(size) };
  expect((await proxy.sendMessage(request)).status).toBe(status);
  expect((await proxy.getRunSpend({ run: 'run' })).costUsd).toBeLessThanOrEqual(0.5);
});

test("a prompt that extends a counted one is reserved for by the provider's count, and another is not", async () => {
  const fake = await startTestProvider('gemini');
  const settings = { prices: { 'gemini:gemini-3.8-flash': { input: 10, output: 0 } } };
  const proxy = await createUserFixture({ fakes: [fake], settings }).startProxy();
  const getStatus = async (...texts) => {
    const messages = texts.map((content, index) => ({ role: index % 2 ? 'assistant' : 'user', content }));
    return (await proxy.sendMessage({ run: 'run', cap: 1.1, messages })).status;
  };
  const text = 'word '.repeat(20_000);
  expect(await getStatus(text)).toBe(200);
  expect(await getStatus('7'.repeat(100_000))).toBe(402);
  expect(await getStatus(text, 'Done.', '7'.repeat(70_000))).toBe(402);
  expect(await getStatus(text, 'Done.', 'More.')).toBe(200);
});

test("another process reserves for a resumed conversation by the provider's earlier count", async () => {
  const settings = { prices: { 'gemini:gemini-3.8-flash': { input: 10, output: 0 } } };
  const user = createUserFixture({ fakes: [await startTestProvider('gemini')], settings });
  const messages = [{ role: 'user', content: 'word '.repeat(20_000) }];
  const firstProxy = await user.startProxy();
  await firstProxy.sendMessage({ run: 'first', cap: 5, messages });
  await firstProxy.stop();
  messages.push({ role: 'assistant', content: 'Done.' }, { role: 'user', content: 'More.' });
  expect((await (await user.startProxy()).sendMessage({ run: 'second', cap: 0.5, messages })).status).toBe(200);
});

/** Creates a PDF of one page with `lineCount` lines of 1,000 digits. */
function createPdfSource(lineCount) {
  const stream = deflateSync(`BT /F 0.5 Tf 1 TL 10 780 Td ${`(${'7'.repeat(1000)})'\n`.repeat(lineCount)} ET`);
  const font = '<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>';
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    '<</Type/Pages/Kids[3 0 R]/Count 1>>',
    `<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources${font}>>`,
    `<</Length ${stream.length}/Filter/FlateDecode>>\nstream\n${stream.toString('latin1')}\nendstream`,
  ].map((object, index) => `${index + 1} 0 obj\n${object}\nendobj\n`);
  const text = `%PDF-1.4\n${objects.join('')}trailer\n<</Root 1 0 R>>\n%%EOF`;
  return { type: 'base64', media_type: 'application/pdf', data: Buffer.from(text, 'latin1').toString('base64') };
}

test('under a cap of $0.30, a short PDF is sent, and a dense PDF, an unreadable one and a URL are not', async () => {
  const fake = await startTestProvider('anthropic');
  const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
  const getStatus = async (source, cap = 0.3) => {
    const messages = [{ role: 'user', content: [{ type: 'document', source }] }];
    return (await proxy.sendMessage({ run: 'run', cap, model: 'claude-sonnet-5-6', messages })).status;
  };
  const urlSource = { type: 'url', url: 'https://example.test/a.pdf' };
  expect(await getStatus(createPdfSource(5))).toBe(200);
  expect(await getStatus(createPdfSource(300))).toBe(402);
  expect(await getStatus({ ...createPdfSource(1), data: 'AAAA' })).toBe(402);
  expect(await getStatus(urlSource)).toBe(402);
  expect(await getStatus(urlSource, 5)).toBe(200);
});

test('a PDF is parsed in a child process, and counts the whole context window if that is killed', async () => {
  const countTokens = (lineCount) => {
    const messages = [{ role: 'user', content: [{ type: 'document', source: createPdfSource(lineCount) }] }];
    return getMaxDocumentTokens({ messages }, 200_000);
  };
  expect(await countTokens(1)).toBeLessThan(10_000);
  const killChild = ({ process: child }) => child.once('spawn', () => child.kill());
  subscribe('child_process', killChild);
  onTestFinished(() => void unsubscribe('child_process', killChild));
  expect(await countTokens(2)).toBe(200_000);
});

test('a model with no known price stays under the cap at $15 and $75 per million tokens', async () => {
  const fake = await startTestProvider('anthropic', respondWithTokenPerByte);
  const user = createUserFixture({ fakes: [fake], settings: { maxCostPerDay: 1 } });
  const proxy = await user.startProxy();
  const responses = [];
  while (responses.length < 8) responses.push(await proxy.sendMessage({ model: 'claude-novel-9', max_tokens: 4000 }));

  const { usage, costUsd } = (await user.getUsageReport()).today;
  expect((usage.input_tokens * 15 + usage.output_tokens * 75) / 1e6).toBeLessThanOrEqual(1);
  expect(usage.output_tokens).toBeGreaterThan(12_000);
  expect(costUsd).toBeNull();
  expect(responses.at(-1).body.error.message).toMatch(/no known price.*prices setting/);
});

test('a server with a key under the name ollama is capped', async () => {
  const fake = await startTestProvider('ollama');
  const settings = { maxCostPerDay: 1, providers: { ollama: { keyVariable: 'GATEWAY_KEY' } } };
  const user = createUserFixture({ fakes: [fake], settings });
  recordCharges(user.home, [[0, 'gemini:gemini-3.8-flash', 'client', {}, 1]]);
  const proxy = await user.startProxy(['-p', 'ollama'], { GATEWAY_KEY: 'key' });
  expect((await proxy.sendMessage()).code).toBe('daily_cap_reached');
});

test("lowering maxCostPerDay ends today's increase", async () => {
  const fake = await startTestProvider('gemini');
  const user = createUserFixture({ fakes: [fake], settings: { maxCostPerDay: 5 } });
  recordCharges(user.home, [[0, 'gemini:gemini-3.8-flash', 'client', {}, 2]]);
  await user.runCommand(['usage', '--allow', '10']);
  expect(await getDailyCap(user)).toBe(15);

  user.writeSettings({ maxCostPerDay: 1 });
  expect(await getDailyCap(user)).toBe(1);
  expect((await (await user.startProxy()).sendMessage()).code).toBe('daily_cap_reached');
});

test('an increase stored by 0.1.0 applies until maxCostPerDay changes', async () => {
  const user = createUserFixture({ settings: { maxCostPerDay: 5 } });
  recordCharges(user.home, []);
  executeInLedger(user, `INSERT INTO limits VALUES ('${formatLocalDate()}', 2)`);
  expect(await getDailyCap(user)).toBe(7);
  user.writeSettings({ maxCostPerDay: 1 });
  expect(await getDailyCap(user)).toBe(1);
});

test("opening an editor profile can only lower the editor's cap, and changing the setting replaces it", () => {
  const { home } = createUserFixture();
  const steps = [
    [5, false],
    [0, false],
    [9, false],
    [3, false],
    [9, true],
    [0, true],
  ];
  const caps = steps.map(([usd, isChanged]) =>
    withTestLedger(home, (ledger) => {
      publishEditorDailyCap(usd, isChanged);
      return ledger.getDailyCap(0);
    }),
  );
  expect(caps).toEqual([5, 5, 5, 3, 9, undefined]);
});

test('a live request whose PID does not exist for other processes is charged once', async () => {
  const response = createDeferredResponse();
  const fake = await startTestProvider('gemini', response);
  const user = createUserFixture({ fakes: [fake] });
  const proxy = await user.startProxy();
  const pendingMessage = proxy.sendMessage({ run: 'run' });
  await expect.poll(() => fake.requests).toHaveLength(1);
  executeInLedger(user, `UPDATE holds SET pid = ${UNUSED_PID}`);

  await user.getUsageReport();
  response.release();
  await pendingMessage;

  expect((await user.getUsageReport()).today).toMatchObject({ requests: 1, estimatedRequests: 0 });
  await proxy.stop();
  expect(readdirSync(path.join(user.home, 'reservation-locks'))).toEqual([]);
});

test.each([
  ['whose PID is reused', `UPDATE holds SET pid = ${process.pid}`],
  ['of version 0.1.0', "UPDATE holds SET charge_if_lost = json_remove(charge_if_lost, '$.owner')"],
])('the request of a killed process %s is charged by estimate', async (_, sql) => {
  const fake = await startTestProvider('gemini', neverRespond);
  const user = createUserFixture({ fakes: [fake] });
  const proxy = await user.startProxy();
  const pendingMessage = proxy.sendMessage({ run: 'run' }).catch(() => {});
  await expect.poll(() => fake.requests).toHaveLength(1);
  await proxy.stop('SIGKILL');
  await pendingMessage;
  executeInLedger(user, sql);

  expect((await user.getUsageReport()).today).toMatchObject({ requests: 1, estimatedRequests: 1 });
});
