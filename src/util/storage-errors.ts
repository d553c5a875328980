// Maps SQLite result codes and file system error codes to `store_*` errors that state a remediation.

import { getErrorCode, getErrorMessage, RoundhouseError } from './errors.ts';

type StorageErrorFactory = (file: string, cause: string) => RoundhouseError;

export const createCorruptStoreError: StorageErrorFactory = (file, cause) =>
  new RoundhouseError(
    'store_damaged',
    `${file} is damaged (${cause}), and was not modified. Restore it from a backup, or move it aside to start with an empty one.`,
  );

export const createReadOnlyStoreError: StorageErrorFactory = (file, cause) =>
  new RoundhouseError(
    'store_read_only',
    `${file} cannot be written (${cause}). Make it and its directory writable, or set ROUNDHOUSE_HOME to a writable directory.`,
  );

const createLockedStoreError: StorageErrorFactory = (file) =>
  new RoundhouseError('store_locked', `${file} is locked by another program. Close that program, or try again later.`);

const createDiskFullError: StorageErrorFactory = (file) =>
  new RoundhouseError('store_full', `The disk that holds ${file} is full, so nothing was saved. Free some space.`);

const createIoError: StorageErrorFactory = (file, cause) =>
  new RoundhouseError(
    'store_failed',
    `${file} could not be read or written (${cause}). Check that its disk is not full, over quota or disconnected.`,
  );

/** Keyed by SQLite primary result code or by errno name. */
const ERROR_FACTORIES: Record<number | string, StorageErrorFactory> = {
  3: createReadOnlyStoreError, // SQLITE_PERM
  5: createLockedStoreError, // SQLITE_BUSY
  6: createLockedStoreError, // SQLITE_LOCKED
  8: createReadOnlyStoreError, // SQLITE_READONLY
  10: createIoError, // SQLITE_IOERR
  11: createCorruptStoreError, // SQLITE_CORRUPT
  13: createDiskFullError, // SQLITE_FULL
  14: createReadOnlyStoreError, // SQLITE_CANTOPEN
  15: createLockedStoreError, // SQLITE_PROTOCOL
  26: createCorruptStoreError, // SQLITE_NOTADB
  EACCES: createReadOnlyStoreError,
  EEXIST: createReadOnlyStoreError,
  ENOTDIR: createReadOnlyStoreError,
  EPERM: createReadOnlyStoreError,
  EROFS: createReadOnlyStoreError,
  EDQUOT: createDiskFullError,
  ENOSPC: createDiskFullError,
  EFBIG: createIoError,
  EIO: createIoError,
};

/** Converts an error from accessing `file` to a `store_*` error. Returns an unrecognized `error` unchanged. */
export function toStorageError(error: unknown, file: string): unknown {
  const resultCode = (error as { errcode?: number } | undefined)?.errcode;
  const createError = ERROR_FACTORIES[resultCode === undefined ? String(getErrorCode(error)) : resultCode & 0xff];
  return createError ? createError(file, getErrorMessage(error)) : error;
}
