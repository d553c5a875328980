// The list of messages, tool calls and notices in a conversation.
import type { RefObject, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Icon } from '../components/icon.tsx';
import { MarkdownView } from '../components/markdown-view.tsx';
import { memoizeComponent } from '../components/memo.ts';
import type { HelpItem, TranscriptItem } from '../protocol.ts';
import { ChangesCard } from './changes-card.tsx';
import { RecalledMemoryCard, StoredMemoryCard } from './memory-card.tsx';
import { NoticeRow } from './notice-row.tsx';
import { ToolCard } from './tool-card.tsx';
import { findLastUserIndex, ITEMS_PER_CHUNK, type TranscriptChunk, type TranscriptChunks } from './transcript-state.ts';
import { UserMessage } from './user-message.tsx';
import { HandoffCard, VerificationCard } from './verification-card.tsx';
import { copyText, openFile, postToExtension } from './vscode-api.ts';

/** The last chunk can hold a single item, so it takes two to fill the viewport. */
const EAGER_CHUNK_COUNT = 2;
/** Unrendered chunks share a placeholder per section, because each placeholder costs time in every frame. */
const CHUNKS_PER_SECTION = 25;
const PRERENDER_MARGIN = '1000px 0px';

/**
 * Renders the last chunks, and loads and renders an earlier one when it is about to be scrolled into view.
 * `isIdle` is true if the conversation can start a turn.
 */
export function Transcript({ chunks, isIdle }: { chunks: TranscriptChunks; isIdle: boolean }): VNode {
  const lastUserIndex = findLastUserIndex(chunks);
  const firstEagerIndex = chunks.length - EAGER_CHUNK_COUNT;
  const renderChunk = (items: TranscriptChunk, chunkIndex: number): VNode => (
    <Chunk
      items={items}
      startIndex={chunkIndex * ITEMS_PER_CHUNK}
      isEager={chunkIndex >= firstEagerIndex}
      isIdle={isIdle}
      // Clamped, so that the props of earlier chunks do not change.
      lastUserOffset={Math.min(ITEMS_PER_CHUNK, lastUserIndex - chunkIndex * ITEMS_PER_CHUNK)}
    />
  );
  const sections = Array.from({ length: Math.ceil(chunks.length / CHUNKS_PER_SECTION) }, (_, sectionIndex) => {
    const [start, end] = [sectionIndex * CHUNKS_PER_SECTION, (sectionIndex + 1) * CHUNKS_PER_SECTION];
    const renderChunks = (): VNode[] =>
      chunks.slice(start, end).map((items, offset) => renderChunk(items, start + offset));
    return <Section isEager={end > firstEagerIndex} renderChunks={renderChunks} />;
  });
  // `aria-live` is off because a screen reader would read every streamed fragment. The page announces the final text.
  return (
    <div class="transcript" role="log" aria-label="Conversation" aria-live="off">
      {sections}
    </div>
  );
}

/** Returns the ref for a placeholder, and whether it is eager or has come near the viewport. The latter stays true. */
function useLazyRendering(isEager: boolean): [RefObject<HTMLDivElement | null>, boolean] {
  const elementRef = useRef<HTMLDivElement>(null);
  const [isRequested, setRequested] = useState(isEager);
  useEffect(() => {
    const element = elementRef.current;
    if (isRequested || !element) return;
    const observer = new IntersectionObserver(
      (entries) => entries.some(({ isIntersecting }) => isIntersecting) && setRequested(true),
      { root: element.closest('.scroller'), rootMargin: PRERENDER_MARGIN },
    );
    observer.observe(element);
    return () => observer.disconnect();
  }, [isRequested]);
  return [elementRef, isRequested];
}

function Section({ isEager, renderChunks }: { isEager: boolean; renderChunks(): VNode[] }): VNode {
  const [elementRef, isRequested] = useLazyRendering(isEager);
  return (
    <div class="chunk-section" style={{ '--chunk-count': CHUNKS_PER_SECTION }} ref={elementRef}>
      {isRequested && renderChunks()}
    </div>
  );
}

interface ChunkProps {
  items: TranscriptChunk;
  startIndex: number;
  isEager: boolean;
  isIdle: boolean;
  lastUserOffset: number;
}

const Chunk = memoizeComponent(({ items, startIndex, isEager, isIdle, lastUserOffset }: ChunkProps) => {
  const [elementRef, isRequested] = useLazyRendering(isEager);
  const isLoaded = !items.includes(undefined);
  useEffect(() => {
    if (isRequested && !isLoaded) postToExtension({ type: 'loadItems', endIndex: startIndex + ITEMS_PER_CHUNK });
  }, [isRequested, isLoaded]);
  const isRendered = isRequested && isLoaded;
  const renderItem = (item: TranscriptItem | undefined, offset: number): VNode | undefined =>
    item && <Item item={item} isActionable={isIdle && (item.kind === 'user' || offset > lastUserOffset)} />;
  return (
    <div class={isRendered ? `chunk ${isEager ? '' : 'deferred'}` : 'chunk placeholder'} ref={elementRef}>
      {isRendered && items.map(renderItem)}
    </div>
  );
});

/** `isActionable` shows the buttons that start a turn: Edit on any message, and the remediations of the last turn. */
const Item = memoizeComponent(
  ({ item, isActionable }: { item: TranscriptItem; isActionable: boolean }): VNode | null => {
    switch (item.kind) {
      case 'user':
        return <UserMessage key={item.messageIndex} item={item} canEdit={isActionable} />;
      case 'text':
        return item.text ? <MarkdownView text={item.text} onOpenFile={openFile} onCopy={copyText} /> : null;
      case 'thinking':
        return item.text ? <Thinking text={item.text} /> : null;
      case 'tool':
        return <ToolCard item={item} />;
      case 'changes':
        return <ChangesCard item={item} />;
      case 'recalledMemory':
        return <RecalledMemoryCard item={item} />;
      case 'storedMemory':
        return <StoredMemoryCard item={item} />;
      case 'verification':
        return <VerificationCard item={item} />;
      case 'handoff':
        return <HandoffCard item={item} />;
      case 'help':
        return <CommandList commands={item.commands} />;
      case 'notice':
        return <NoticeRow {...item} remediations={isActionable ? item.remediations : undefined} />;
    }
  },
);

function CommandList({ commands }: Pick<HelpItem, 'commands'>): VNode {
  return (
    <dl class="command-list">{commands.map(({ name, description }) => [<dt>/{name}</dt>, <dd>{description}</dd>])}</dl>
  );
}

function Thinking({ text }: { text: string }): VNode {
  return (
    <details class="thinking">
      <summary class="row">
        <Icon name="lightbulb" />
        Thinking
        <Icon name="chevron-right" />
      </summary>
      <div class="thought">{text}</div>
    </details>
  );
}
