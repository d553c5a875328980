import { build } from 'esbuild';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../support/cli.ts';
import { launchBrowser } from '../support/editor.ts';

const PAGE_SCRIPT = `
import { h, render } from 'preact';
import { MarkdownView } from './src/webview/components/markdown-view.tsx';
window.renderPrefixes = (prefixes) => {
  const root = document.createElement('div');
  for (const text of prefixes) render(h(MarkdownView, { text }), root);
  const pending = root.firstChild.lastElementChild;
  pending.replaceWith(...pending.childNodes);
  return root.innerHTML;
};`;
const LINES = [
  '- **one**',
  '- two',
  '- [x] done',
  '  - nested',
  '  indented',
  'lazy',
  '',
  '1. first',
  '* star',
  '- - -',
];

test('lists that are streamed in chunks of any size give the same elements as when rendered whole', async () => {
  const stdin = { contents: PAGE_SCRIPT, resolveDir: projectRoot };
  const { outputFiles } = await build({ stdin, bundle: true, write: false });
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.addScriptTag({ content: outputFiles[0].text });

  const line = fc.oneof(fc.constant('- item'), fc.constantFrom(...LINES));
  const cases = fc.sample(fc.tuple(fc.array(line, { minLength: 6, maxLength: 16 }), fc.integer({ min: 1, max: 12 })), {
    seed: 1,
    numRuns: 300,
  });
  for (const [lines, chunkLength] of cases) {
    const text = lines.join('\n');
    const chunkCount = Math.ceil(text.length / chunkLength);
    const prefixes = Array.from({ length: chunkCount }, (_, index) => text.slice(0, (index + 1) * chunkLength));
    const [streamed, whole] = await page.evaluate((inputs) => inputs.map(window.renderPrefixes), [prefixes, [text]]);
    expect(streamed, text).toBe(whole);
  }
});
