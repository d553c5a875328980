import { truncateMiddle } from './text.ts';

const MAX_MESSAGE_LENGTH = 20_000;

/** An error with a stable `code` and a user-facing message that states the cause and the remediation. */
export class RoundhouseError extends Error {
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** An invalid argument or option. The command line exits with code 2. */
export const createUsageError = (message: string): RoundhouseError => new RoundhouseError('usage', message);

/** The format version stored in `file` is higher than this build supports. */
export const createNewerFormatError = (file: string): RoundhouseError =>
  new RoundhouseError(
    'store_too_new',
    `${file} was written by a newer Roundhouse, and is left untouched. Update to open it.`,
  );

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** For output: a message can quote input of any size. */
export const formatErrorMessage = (error: unknown): string =>
  truncateMiddle(getErrorMessage(error), MAX_MESSAGE_LENGTH);

export const getErrorCode = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

/** ENOTDIR means that a parent of the path is a file. */
export const isMissingFileError = (error: unknown): boolean =>
  ['ENOENT', 'ENOTDIR'].includes(getErrorCode(error) ?? '');

export const getErrorStack = (error: unknown): string | undefined => (error as Error | undefined)?.stack;

/** Prefers the message of `error.cause`, because a failed `fetch` reports its reason only there. */
export const getErrorCauseMessage = (error: unknown): string =>
  getErrorMessage((error as Error).cause ?? error) || getErrorMessage(error);
