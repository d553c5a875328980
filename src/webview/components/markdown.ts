// Renders a model's Markdown to HTML that runs no script and loads no resource.
import highlighter from 'highlight.js/lib/common';
import MarkdownIt from 'markdown-it';
import { isFileReference } from '../../util/file-links.ts';

const WEB_URL = /^(?:https?:\/\/|mailto:)/i;
const URL_SCHEME_OR_HOST = /^(?:[a-z][a-z\d+.-]+:(?!\d)|[/\\]{2})/i;
const TASK_LIST_MARKER = /^\[([ xX])\](?= )/;
const MAX_HIGHLIGHTED_LENGTH = 20_000;
const COPY_BUTTON_HTML = '<button type="button" class="text-button" data-copy aria-label="Copy code"></button>';

function highlightCode(code: string, language: string): string {
  if (code.length > MAX_HIGHLIGHTED_LENGTH || !highlighter.getLanguage(language)) return '';
  return highlighter.highlight(code, { language, ignoreIllegals: true }).value;
}

const markdown = new MarkdownIt({ html: false, linkify: true, breaks: true, highlight: highlightCode });
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

// Fuzzy matching would parse `main.py` and `README.md` as domain names.
markdown.linkify.set({ fuzzyLink: false });
markdown.validateLink = (url) => WEB_URL.test(url) || !URL_SCHEME_OR_HOST.test(url);

/** VS Code opens web URLs, and the webview opens any other target as a file. The tooltip shows the real target. */
function renderLinkStartTag(url: string): string {
  if (WEB_URL.test(url)) return `<a href="${escapeHtml(url)}" title="${escapeHtml(url)}">`;
  const path = escapeHtml(markdown.normalizeLinkText(url));
  return `<a href="#" data-file="${path}" title="Open ${path}">`;
}

rules.link_open = (tokens, index) => renderLinkStartTag(String(tokens[index]?.attrGet('href') ?? ''));

// An image becomes a link: it would otherwise be fetched without a click, and its URL could exfiltrate data.
rules.image = (tokens, index) =>
  `${renderLinkStartTag(String(tokens[index]?.attrGet('src') ?? ''))}${escapeHtml(tokens[index]?.content || 'image')}</a>`;

markdown.core.ruler.before('inline', 'task_list', ({ tokens }) => {
  for (const [index, token] of tokens.entries()) {
    if (token.type !== 'inline' || tokens[index - 2]?.type !== 'list_item_open') continue;
    token.content = token.content.replace(TASK_LIST_MARKER, (_marker, state) => (state === ' ' ? '☐' : '☑'));
  }
});

rules.code_inline = (tokens, index) => {
  const text = tokens[index]?.content ?? '';
  const html = `<code>${escapeHtml(text)}</code>`;
  const isInLink = tokens[index - 1]?.type === 'link_open';
  return isFileReference(text) && !isInLink ? `${renderLinkStartTag(text)}${html}</a>` : html;
};

const defaultFenceRule = rules.fence;
rules.fence = (...args) => `<div class="code-block">${defaultFenceRule?.(...args)}${COPY_BUTTON_HTML}</div>`;

/** The top-level list that a text ends in. */
export interface OpenList {
  /** Whether its items are rendered as paragraphs, which one blank line between any two of them causes. */
  isLoose: boolean;
  isOnlyBlock: boolean;
  /** The number of items before the last two, which more text cannot change while `isLoose` stays the same. */
  stableItemCount: number;
  /** The Markdown source of the other items. */
  pendingSource: string;
}

type Token = ReturnType<typeof markdown.parse>[number];

const sliceLines = (text: string, startLineIndex: number): string =>
  text
    .split(/(?<=\n|\r(?!\n))/)
    .slice(startLineIndex)
    .join('');

function findOpenList(text: string, tokens: Token[]): OpenList | undefined {
  if (!tokens.at(-1)?.type.endsWith('list_close')) return undefined;
  const startIndex = tokens.findLastIndex(({ level, map }) => level === 0 && map);
  const listTokens = tokens.slice(startIndex);
  const items = listTokens.filter(({ type, level }) => type === 'list_item_open' && level === 1);
  const stableItemCount = Math.max(0, items.length - 2);
  return {
    isLoose: listTokens.some(({ type, level, hidden }) => type === 'paragraph_open' && level === 2 && !hidden),
    isOnlyBlock: startIndex === 0,
    stableItemCount,
    pendingSource: sliceLines(text, items[stableItemCount]?.map?.[0] ?? 0),
  };
}

interface PartialMarkdown {
  /** The HTML of the blocks that more text cannot change. */
  stableHtml: string;
  pendingHtml: string;
  /** The Markdown source of `pendingHtml`. */
  pendingSource: string;
  /** True if the text ends inside a fenced code block. */
  endsInCodeBlock: boolean;
  openList: OpenList | undefined;
}

/** Renders text that is still being streamed. All but its last two top-level blocks are stable. */
export function renderPartialMarkdown(text: string): PartialMarkdown {
  const environment = {};
  const tokens = markdown.parse(text, environment);
  const firstPendingToken = tokens.filter(({ level, map }) => level === 0 && map).at(-2);
  const splitIndex = firstPendingToken ? tokens.indexOf(firstPendingToken) : 0;
  const stableLineCount = splitIndex > 0 ? (firstPendingToken?.map?.[0] ?? 0) : 0;
  const renderTokens = (slice: Token[]): string => markdown.renderer.render(slice, markdown.options, environment);
  const lastToken = tokens.at(-1);
  return {
    stableHtml: renderTokens(tokens.slice(0, splitIndex)),
    pendingHtml: renderTokens(tokens.slice(splitIndex)),
    pendingSource: sliceLines(text, stableLineCount),
    endsInCodeBlock: lastToken?.type === 'fence' && lastToken.content !== '' && text.endsWith(lastToken.content),
    openList: findOpenList(text, tokens),
  };
}
