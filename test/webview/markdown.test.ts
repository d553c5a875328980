import fc from 'fast-check';
import { expect, test } from 'vitest';
import { renderPartialMarkdown } from '../../src/webview/components/markdown.ts';

function renderMarkdown(text) {
  const { stableHtml, pendingHtml } = renderPartialMarkdown(text);
  return stableHtml + pendingHtml;
}

const PROPERTY_OPTIONS = { seed: 7, numRuns: 300 };

const createTextArbitrary = (fragments) =>
  fc.array(fc.constantFrom(...fragments), { maxLength: 40, size: 'max' }).map((selected) => selected.join(''));

test('streaming Markdown in chunks of any size gives the same HTML as rendering it whole', () => {
  const markdown = createTextArbitrary([
    ...['word', ' ', '\n', '\n\n', '# ', '- ', '1. ', '> ', '**', '`'],
    ...['```js\n', '\n```\n', '|a|b|\n|-|-|\n'],
  ]);
  const property = fc.property(markdown, fc.integer({ min: 1, max: 9 }), (text, chunkSize) => {
    let stableHtml = '';
    let partial = { stableHtml: '', pendingSource: '', pendingHtml: '' };
    for (let offset = 0; offset < text.length; offset += chunkSize) {
      partial = renderPartialMarkdown(partial.pendingSource + text.slice(offset, offset + chunkSize));
      stableHtml += partial.stableHtml;
    }
    expect(stableHtml + partial.pendingHtml).toBe(renderMarkdown(text));
  });
  fc.assert(property, PROPERTY_OPTIONS);
});

test('no input renders a tag, attribute or URL that runs a script or loads a resource', () => {
  const markup = createTextArbitrary([
    ...['<img src=x>', '<script>', '"', '>', '<', '[a](', '![a](', ')', '`', '```', '\n', ' onclick=x ', 'a.js'],
    ...['javascript:x', 'command:x', 'data:text/html,x', 'https://example.com/', '//example.com', '&#106;'],
  ]);
  const property = fc.property(markup, (text) => {
    for (const [tag, tagName] of renderMarkdown(text).matchAll(/<(\w+)[^>]*>/g)) {
      expect(['p', 'br', 'a', 'code', 'pre', 'div', 'span', 'button', 'blockquote']).toContain(tagName);
      expect(tag.replaceAll(/"[^"]*"/g, '')).not.toMatch(/ (on\w+|src)=/);
      if (tagName === 'a') expect(tag).toMatch(/^<a href="(#"|https:\/\/|mailto:)/);
    }
  });
  fc.assert(property, PROPERTY_OPTIONS);
});

test.for([
  ['```js\nconst a', true],
  ['```js\nconst a\n```', false],
  ['```js\nconst a\n```\n', false],
  ['plain', false],
])('endsInCodeBlock for %j is %s', ([text, expected]) => {
  expect(renderPartialMarkdown(text).endsInCodeBlock).toBe(expected);
});

test('[ ] and [x] render as checkboxes in list items only', () => {
  expect(renderMarkdown('- [ ] open\n- [x] done\n\n[x] stays')).toMatch(/☐ open.*☑ done.*\[x\] stays/s);
});
