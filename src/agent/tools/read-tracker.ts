import { hash } from 'node:crypto';

const hashContent = (content: string): string => hash('sha256', content);

/** Tracks which version of each file the model has read, and which excerpts of it are still in its context. */
export class FileReadTracker {
  readonly #files = new Map<string, { contentHash: string; excerptIds: Set<string> }>();

  listFiles(): string[] {
    return [...this.#files.keys()];
  }

  hasRead(file: string): boolean {
    return this.#files.has(file);
  }

  /** Whether the model has read `file` with a different content. */
  isStale(file: string, content: string): boolean {
    return this.hasRead(file) && this.#files.get(file)?.contentHash !== hashContent(content);
  }

  /** Records that the model knows this content. Returns true if the excerpt `excerptId` was already in its context. */
  recordRead(file: string, content: string, excerptId?: string): boolean {
    const contentHash = hashContent(content);
    const previous = this.#files.get(file);
    const excerptIds = previous?.contentHash === contentHash ? previous.excerptIds : new Set<string>();
    this.#files.set(file, { contentHash, excerptIds });
    if (excerptId === undefined) return false;
    const wasInContext = excerptIds.has(excerptId);
    excerptIds.add(excerptId);
    return wasInContext;
  }

  /** Call when tool results leave the context, so that the next read returns the text again. */
  clearExcerpts(): void {
    for (const { excerptIds } of this.#files.values()) excerptIds.clear();
  }
}
