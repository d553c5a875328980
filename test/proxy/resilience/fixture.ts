export const FALLBACK_MODEL = 'openrouter:deepseek/deepseek-v4.1-flash';

/** A scripted provider error. `fields` are `retryAfter`, `daily` and `message`. */
export const createErrorResponse = (status, fields) => ({ error: { status, ...fields } });
