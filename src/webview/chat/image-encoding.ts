// Converts pasted and dropped images to what providers accept.
import type { PastedImage } from '../protocol.ts';

const SUPPORTED_MEDIA_TYPES = ['image/png', 'image/jpeg', 'image/webp'];
// Providers reject larger images, and downscale images that are well below these limits.
const MAX_IMAGE_DIMENSION_PX = 2000;
const MAX_IMAGE_BYTES = 3_500_000;

/** Encodes `file` in a format and size that every provider accepts. Rejects if it cannot be decoded as an image. */
export async function encodeImage(file: Blob): Promise<PastedImage> {
  const image = await convertToSupportedImage(file);
  const dataUrl = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(image);
  });
  return { mediaType: image.type, base64: dataUrl.slice(dataUrl.indexOf(',') + 1) };
}

async function convertToSupportedImage(file: Blob): Promise<Blob> {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, MAX_IMAGE_DIMENSION_PX / Math.max(bitmap.width, bitmap.height));
  if (scale === 1 && file.size <= MAX_IMAGE_BYTES && SUPPORTED_MEDIA_TYPES.includes(file.type)) return file;
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  canvas.getContext('2d')?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  const png = await canvas.convertToBlob({ type: 'image/png' });
  return png.size <= MAX_IMAGE_BYTES ? png : canvas.convertToBlob({ type: 'image/jpeg', quality: 0.85 });
}
