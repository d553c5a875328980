/** A request that the real service would reject with the HTTP status `status`. */
export class RequestRejectedError extends Error {
  constructor(message, status = 400) {
    super(message);
    this.status = status;
  }
}

export function assertRequest(condition, message, status) {
  if (!condition) throw new RequestRejectedError(message, status);
}

export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

export function assertOnlyKeys(object, allowedKeys, formatMessage) {
  for (const key of Object.keys(object)) assertRequest(allowedKeys.includes(key), formatMessage(key));
}

/** Splits `text` into stream deltas of at most 16 characters. */
export const splitIntoDeltas = (text) => text?.match(/.{1,16}/gsu) ?? [];

export const formatSseFrame = (value) => `data: ${JSON.stringify(value)}\n\n`;
