// Bounds the tokens of a request's documents. A PDF is compressed and a URL has no content, so size does not bound them.

import { hash } from 'node:crypto';
import { createBoundedCache } from '../../util/bounded-cache.ts';
import { type ContentBlock, type MessagesRequest, toBlocks } from '../core/messages.ts';

/** Assumed for a model whose context window is unknown. */
const DEFAULT_CONTEXT_WINDOW = 1_000_000;
const MAX_CACHED_DOCUMENTS = 1000;

/** Every later request of a conversation repeats its documents. */
const getCachedTokenCount = createBoundedCache<Promise<number>>(MAX_CACHED_DOCUMENTS);

/** Returns the most tokens that the documents can use. One that cannot be read can fill `contextWindow`. */
export async function getMaxDocumentTokens(
  { messages }: MessagesRequest,
  contextWindow = DEFAULT_CONTEXT_WINDOW,
): Promise<number> {
  const sumBlockTokens = async (blocks: ContentBlock[]): Promise<number> => {
    let tokenCount = 0;
    for (const block of blocks) {
      if (block.type === 'tool_result') tokenCount += await sumBlockTokens(toBlocks(block.content));
      if (block.type !== 'document' || block.source.type === 'text' || block.source.type === 'content') continue;
      const maxTokens = block.source.type === 'base64' ? await getMaxPdfTokens(block.source.data) : Infinity;
      tokenCount += Math.min(maxTokens, contextWindow);
    }
    return tokenCount;
  };
  return sumBlockTokens(messages.flatMap(({ content }) => (Array.isArray(content) ? content : [])));
}

function getMaxPdfTokens(base64: string): Promise<number> {
  return getCachedTokenCount(hash('sha256', base64), () =>
    import('../../pdf/pdf-reader.ts')
      .then(({ countPdfTokens }) => countPdfTokens(Buffer.from(base64, 'base64'), DEFAULT_CONTEXT_WINDOW))
      .catch(() => Infinity),
  );
}
