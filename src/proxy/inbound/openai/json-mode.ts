import { isBlank } from '../../core/messages.ts';
import type { ResponseEncoder } from '../protocol.ts';

const CODE_FENCE = /^```\w*(?!\w)(.*)```$/s;

/**
 * JSON mode has no schema for a provider to enforce, so the model is only instructed, and may still put its JSON in a
 * code fence. Returns an encoder that withholds a text block that starts with a backtick, and removes its fence.
 */
export function removeCodeFences(encoder: ResponseEncoder): ResponseEncoder {
  /** Undefined while deltas are forwarded. */
  let withheldText: string | undefined;
  let isFenced = false;
  return {
    formatErrorFrame: encoder.formatErrorFrame?.bind(encoder),
    encode(event): void {
      if (event.type === 'block_start') {
        withheldText = event.block.type === 'text' ? '' : undefined;
        isFenced = false;
      } else if (event.type === 'block_delta' && withheldText !== undefined) {
        withheldText += event.text;
        if (isFenced || isBlank(event.text)) return;
        isFenced = event.text.trimStart().startsWith('`');
        if (isFenced) return;
        encoder.encode({ type: 'block_delta', text: withheldText });
        withheldText = undefined;
        return;
      } else if (event.type === 'block_end' && withheldText) {
        encoder.encode({
          type: 'block_delta',
          text: CODE_FENCE.exec(withheldText.trim())?.[1]?.trim() ?? withheldText,
        });
      }
      encoder.encode(event);
    },
  };
}
