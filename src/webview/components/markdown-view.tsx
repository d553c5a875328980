// The view of a Markdown text, which is updated incrementally while the text streams.
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { type FileLink, parseFileLink } from '../../util/file-links.ts';
import { announceStatus } from './live-region.tsx';
import { type OpenList, renderPartialMarkdown } from './markdown.ts';

const COPY_FEEDBACK_MS = 1500;
// Beyond this length, new text in an open code block is highlighted only when the block ends.
const MAX_REHIGHLIGHTED_LENGTH = 1500;
const CODE_FENCE = /```|~~~/;

interface MarkdownViewProps {
  text: string;
  onOpenFile(file: FileLink): void;
  onCopy(text: string): void;
}

export function MarkdownView({ text, onOpenFile, onCopy }: MarkdownViewProps): VNode {
  const rootRef = useRef<HTMLDivElement>(null);
  const rendererRef = useRef<IncrementalRenderer | undefined>(undefined);
  useLayoutEffect(() => {
    if (!rendererRef.current?.tryAppend(text)) {
      rendererRef.current = new IncrementalRenderer(rootRef.current as HTMLElement, text);
    }
  }, [text]);

  function handleClick(event: MouseEvent): void {
    const target = (event.target as Element).closest<HTMLElement>('[data-file], [data-copy]');
    if (!target) return;
    // VS Code would otherwise also follow the link.
    event.preventDefault();
    event.stopPropagation();
    if (target.dataset.file === undefined) copyCodeBlock(target);
    else onOpenFile(parseFileLink(target.dataset.file));
  }

  function copyCodeBlock(copyButton: Element): void {
    onCopy(copyButton.previousElementSibling?.textContent ?? '');
    announceStatus('Copied');
    copyButton.classList.add('copied');
    setTimeout(() => copyButton.classList.remove('copied'), COPY_FEEDBACK_MS);
  }

  // biome-ignore lint/a11y: the handler is delegated to links and buttons, which Enter also clicks.
  return <div class="prose" ref={rootRef} onClick={handleClick} />;
}

/** Owns the children of `root`. Each append parses only the last blocks again, whatever the length of the text. */
class IncrementalRenderer {
  readonly #pendingElement: Element;
  #text: string;
  #pendingSource: string;
  #longCodeBlock: Element | null = null;
  #openList: OpenList | undefined;

  constructor(root: HTMLElement, text: string) {
    const { stableHtml, pendingHtml, pendingSource } = renderPartialMarkdown(text);
    root.innerHTML = `${stableHtml}<div>${pendingHtml}</div>`;
    this.#pendingElement = root.lastElementChild as Element;
    this.#text = text;
    this.#pendingSource = pendingSource;
  }

  /** Returns false if `text` does not start with the rendered text. */
  tryAppend(text: string): boolean {
    if (!text.startsWith(this.#text)) return false;
    const delta = text.slice(this.#text.length);
    const mayCloseFence = CODE_FENCE.test(this.#pendingSource.slice(-4) + delta);
    this.#text = text;
    this.#pendingSource += delta;
    if (this.#longCodeBlock && !mayCloseFence) this.#longCodeBlock.append(delta);
    else if (!this.#tryAppendToList(delta)) this.#renderPendingSource();
    return true;
  }

  /** Parses only the last items of the open list. Returns false if `delta` ends the list or changes its other items. */
  #tryAppendToList(delta: string): boolean {
    const list = this.#openList;
    if (!list?.stableItemCount) return false;
    const { pendingHtml, openList } = renderPartialMarkdown(list.pendingSource + delta);
    if (!openList?.isOnlyBlock || openList.isLoose !== list.isLoose) return false;
    // Each item follows a text node with a line feed.
    const startIndex = 2 * list.stableItemCount;
    reconcileChildren(
      this.#pendingElement.lastElementChild as Node,
      parseHtml(pendingHtml).firstChild as Node,
      startIndex,
    );
    this.#openList = { ...openList, stableItemCount: list.stableItemCount + openList.stableItemCount };
    return true;
  }

  #renderPendingSource(): void {
    const { stableHtml, pendingHtml, pendingSource, endsInCodeBlock, openList } = renderPartialMarkdown(
      this.#pendingSource,
    );
    this.#pendingElement.insertAdjacentHTML('beforebegin', stableHtml);
    reconcileChildren(this.#pendingElement, parseHtml(pendingHtml));
    this.#openList = openList;
    this.#pendingSource = pendingSource;
    const isLongCodeBlock = endsInCodeBlock && pendingSource.length > MAX_REHIGHLIGHTED_LENGTH;
    this.#longCodeBlock = isLongCodeBlock ? this.#pendingElement.querySelector(':scope > :last-child code') : null;
  }
}

const parseHtml = (html: string): DocumentFragment =>
  Object.assign(document.createElement('template'), { innerHTML: html }).content;

/**
 * Makes the children of `target` from `startIndex` on equal those of `source`. Equal nodes are kept, which avoids a
 * relayout per word.
 */
function reconcileChildren(target: Node, source: Node, startIndex = 0): void {
  const oldNodes = [...target.childNodes].slice(startIndex);
  const newNodes = [...source.childNodes];
  for (const extraNode of oldNodes.slice(newNodes.length)) extraNode.remove();
  for (const [index, newNode] of newNodes.entries()) {
    const oldNode = oldNodes[index];
    if (!oldNode) target.appendChild(newNode);
    else if (oldNode.isEqualNode(newNode)) continue;
    else if (oldNode.cloneNode().isEqualNode(newNode.cloneNode())) reconcileChildren(oldNode, newNode);
    else oldNode.replaceWith(newNode);
  }
}
