// Error messages for zod schema validation.

import type * as z from 'zod/mini';
import englishLocale from 'zod/v4/locales/en.js';

/** Pass to `safeParse`. Without a locale, `zod/mini` reports every issue as "Invalid input". */
export const ZOD_PARSE_OPTIONS: z.core.ParseContext<z.core.$ZodIssue> = { error: englishLocale().localeError };

/** Formats all issues on one line, each as `path.to.field: message`. */
export const formatZodIssues = ({ issues }: z.core.$ZodError): string =>
  issues.map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message)).join('; ');
