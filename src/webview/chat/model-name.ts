/** Returns `PROVIDER:MODEL` without its provider and its vendor's prefix. */
export const formatModelName = (modelRef: string): string => modelRef.replace(/^[^:]*:(?:.*\/)?/, '');
