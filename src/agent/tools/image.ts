import type { ImageBlockParam } from '@anthropic-ai/sdk/resources/messages';
import { imageSize } from 'image-size';

const MEDIA_TYPES = { png: 'image/png', jpg: 'image/jpeg', gif: 'image/gif', webp: 'image/webp' } as const;
const MAX_IMAGE_BYTES = 3_750_000;
const MAX_SIDE_PIXELS = 8000;

function readImageHeader(bytes: Buffer): ReturnType<typeof imageSize> | undefined {
  try {
    return imageSize(bytes);
  } catch {
    return undefined;
  }
}

/** Validates the image, because one that the provider rejects would fail every later request of the conversation. */
export function createImageBlock(bytes: Buffer, displayName: string): ImageBlockParam {
  const header = readImageHeader(bytes);
  const mediaType = MEDIA_TYPES[header?.type as keyof typeof MEDIA_TYPES];
  if (!header || !mediaType) throw new Error(`${displayName} is binary, and not a valid PNG, JPEG, GIF or WebP image.`);
  if (bytes.length > MAX_IMAGE_BYTES || Math.max(header.width, header.height) > MAX_SIDE_PIXELS) {
    throw new Error(
      `${displayName} is over ${MAX_IMAGE_BYTES / 1e6} MB or ${MAX_SIDE_PIXELS} pixels a side. Read a smaller copy.`,
    );
  }
  return { type: 'image', source: { type: 'base64', media_type: mediaType, data: bytes.toString('base64') } };
}
