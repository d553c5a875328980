// Approval prompts on a real pseudoterminal.
import { existsSync, globSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createCliFixture } from '../agent/cli-fixture.ts';
import { createDeferredResponse, createToolCallResponse } from '../support/scripted-model.ts';

const PROMPT = '[N]o: ';
const WRITE_FILE = createToolCallResponse('Write', { file_path: 'new.txt', content: 'x' });
const FETCH_PAGE = createToolCallResponse('WebFetch', { url: 'http://127.0.0.1:9/page' });

/** Starts a run in `mode`, and types `earlyKeys` while the model generates `response`. */
async function startRun(response, { earlyKeys = '', mode = 'ask' } = {}) {
  const deferredResponse = createDeferredResponse(response);
  const fixture = await createCliFixture((request) => (request.step === 0 ? deferredResponse(request) : 'Done.'));
  const terminal = fixture.startInTerminal(['--task', 'Go', '--permission-mode', mode]);
  await deferredResponse.requested;
  terminal.type(earlyKeys);
  await terminal.waitForText(earlyKeys.trim().slice(-1));
  deferredResponse.release();
  await terminal.waitForText(PROMPT);
  return { ...fixture, terminal, hasFile: () => existsSync(path.join(fixture.cwd, 'new.txt')) };
}

describe.skipIf(process.platform !== 'linux')('a terminal prompt', () => {
  test.for([
    ['a complete line', 'y\n'],
    ['several lines', 'y\ny\ny\n'],
    ['a line without Enter', 'y'],
  ])('discards %s typed before it, so Enter denies', async ([, earlyKeys]) => {
    const { terminal, hasFile, getToolResults } = await startRun(WRITE_FILE, { earlyKeys });
    terminal.type('\n');
    const { code, screen } = await terminal.exited;
    expect(code).toBe(0);
    expect(getToolResults()[0].text).toMatch(/^Refused: .*what you need\.$/);
    expect(screen).toContain('Refused: ');
    expect(screen).not.toContain('Do not retry');
    expect(hasFile()).toBe(false);
  });

  test('stores no rule for an "a" typed before it', async () => {
    const { terminal, dataDirectory } = await startRun(FETCH_PAGE, { earlyKeys: 'a\n', mode: 'default' });
    terminal.type('n\n');
    expect((await terminal.exited).screen).toContain('[a]lways');
    expect(globSync('projects/*/consent/*', { cwd: dataDirectory })).toEqual([]);
  });

  test('accepts "y" typed after it, although earlier input was discarded', async () => {
    const { terminal, hasFile } = await startRun(WRITE_FILE, { earlyKeys: 'and another thi' });
    terminal.type('y\n');
    expect(await terminal.exited).toMatchObject({ code: 0 });
    expect(hasFile()).toBe(true);
  });

  test('treats a sentence as a denial, and sends it to the model', async () => {
    const { terminal, hasFile, getToolResults } = await startRun(WRITE_FILE);
    terminal.type('yes, but call it old.txt\n');
    await terminal.exited;
    expect(getToolResults()[0].text).toContain("The user's reason: yes, but call it old.txt");
    expect(hasFile()).toBe(false);
  });

  test('exits with 130 on Ctrl+C', async () => {
    const { terminal } = await startRun(WRITE_FILE);
    terminal.type('\x03');
    expect(await terminal.exited).toMatchObject({ code: 130 });
  });
});
