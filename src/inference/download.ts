// Plans model downloads, and runs them with resumption and checksum verification.

import { createHash } from 'node:crypto';
import { constants, createReadStream } from 'node:fs';
import { open, rename, rm, statfs } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Settings } from '../config/settings.ts';
import { getErrorCauseMessage, getErrorCode, RoundhouseError } from '../util/errors.ts';
import { createPrivateDirectory } from '../util/paths.ts';
import { formatByteSize } from '../util/text.ts';
import { fetchModelManifest, openHubFile } from './hub-client.ts';
import {
  findInstalledModel,
  getDownloadDirectory,
  getFileSize,
  type ModelFile,
  type ModelKind,
  type ModelManifest,
  writeManifest,
} from './model-store.ts';
import { assertFitsInMemory, assertOnnxRuntime } from './runtime.ts';

interface DownloadOptions {
  signal?: AbortSignal;
  /** Called each time that `percent`, an integer, increases. */
  onProgress(downloadedBytes: number, percent: number): void;
}

interface FileDownloadOptions {
  signal?: AbortSignal;
  onProgress(fileBytes: number): void;
}

const SHA256_HEX_LENGTH = 64;

/** Returns the manifest to download, or an empty list if the model is installed. */
export function planChatModelDownload(name: string, signal?: AbortSignal): Promise<ModelManifest[]> {
  return planModelDownload(name, 'chat', signal);
}

/** Returns the manifests of the configured embedding and rerank models that are not installed. */
export async function planSearchModelDownloads(
  { embeddingModel, rerankModel }: Settings,
  signal?: AbortSignal,
): Promise<ModelManifest[]> {
  const names = [embeddingModel, rerankModel].filter(Boolean);
  return (await Promise.all(names.map((name) => planModelDownload(name, 'search', signal)))).flat();
}

/** Downloads `models` to the data directory. Partial files are kept, so that an interrupted download can resume. */
export async function downloadModels(models: ModelManifest[], { signal, onProgress }: DownloadOptions): Promise<void> {
  const totalBytes = getTotalDownloadSize(models);
  let completedBytes = 0;
  let reportedPercent = 0;
  function reportProgress(fileBytes: number): void {
    const percent = Math.floor((100 * (completedBytes + fileBytes)) / totalBytes);
    if (percent > reportedPercent) onProgress(completedBytes + fileBytes, percent);
    reportedPercent = Math.max(reportedPercent, percent);
  }
  for (const model of models) {
    await assertDiskSpace(model);
    for (const file of model.files) {
      await downloadFile(model.name, file, { signal, onProgress: reportProgress });
      completedBytes += file.size;
      reportProgress(0);
    }
    writeManifest(model);
  }
}

export function getTotalDownloadSize(models: ModelManifest[]): number {
  return models.flatMap((model) => model.files).reduce((sum, file) => sum + file.size, 0);
}

export function formatModelNames(models: ModelManifest[]): string {
  return models.map(({ name }) => name).join(' and ');
}

export function formatDownloadSummary(models: ModelManifest[]): string {
  return `${formatModelNames(models)} (${formatByteSize(getTotalDownloadSize(models))})`;
}

async function planModelDownload(name: string, kind: ModelKind, signal?: AbortSignal): Promise<ModelManifest[]> {
  assertOnnxRuntime();
  if (findInstalledModel(name, kind)) return [];
  const models = [await fetchModelManifest(name, kind, signal)];
  assertFitsInMemory(name, getTotalDownloadSize(models));
  return models;
}

async function assertDiskSpace({ name, files }: ModelManifest): Promise<void> {
  const getDownloadedBytes = (file: ModelFile): number =>
    getFileSize(getPartialPath(name, file)) ?? getFileSize(getFinalPath(name, file)) ?? 0;
  const requiredBytes = files.reduce((sum, file) => sum + file.size - getDownloadedBytes(file), 0);
  const directory = createPrivateDirectory(getDownloadDirectory(name));
  const { bavail, bsize } = await statfs(directory);
  const freeBytes = bavail * bsize;
  if (freeBytes >= requiredBytes) return;
  throw new RoundhouseError(
    'disk_full',
    `${name} needs ${formatByteSize(requiredBytes)} in ${directory}, which has ${formatByteSize(freeBytes)} free. Free up disk space, or set ROUNDHOUSE_HOME to another disk.`,
  );
}

async function downloadFile(modelId: string, file: ModelFile, options: FileDownloadOptions): Promise<void> {
  const partialPath = getPartialPath(modelId, file);
  const finalPath = getFinalPath(modelId, file);
  if (await verifyFile(finalPath, file)) return;
  createPrivateDirectory(path.dirname(finalPath));
  await downloadWithResume(modelId, file, options);
  try {
    if (await verifyFile(partialPath, file)) return await rename(partialPath, finalPath);
  } catch (error) {
    if (getErrorCode(error) !== 'ENOENT') throw error;
  }
  await rm(partialPath, { force: true });
  // Another process may have completed and renamed the same file first.
  if (await verifyFile(finalPath, file)) return;
  throw new RoundhouseError(
    'download_failed',
    `${file.path} of ${modelId} does not match its size or checksum. Start the download again.`,
  );
}

/** Retries after a dropped connection as long as each attempt adds bytes to the partial file. */
async function downloadWithResume(modelId: string, file: ModelFile, options: FileDownloadOptions): Promise<void> {
  const getPartialSize = (): number => getFileSize(getPartialPath(modelId, file)) ?? 0;
  const offset = getPartialSize();
  if (offset > 0 && offset >= file.size) return;
  try {
    await downloadFromOffset(modelId, file, offset, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    if (error instanceof RoundhouseError) throw error;
    if (getPartialSize() > offset && getErrorCode(error) !== 'ENOSPC')
      return downloadWithResume(modelId, file, options);
    throw new RoundhouseError(
      'download_failed',
      `The download of ${modelId} was interrupted (${getErrorCauseMessage(error)}). Start it again to resume.`,
    );
  }
}

/** Writes at explicit offsets, not in append mode, so that concurrent downloads of one file write identical bytes. */
async function downloadFromOffset(
  modelId: string,
  file: ModelFile,
  offset: number,
  { signal, onProgress }: FileDownloadOptions,
): Promise<void> {
  const { startOffset, body } = await openHubFile(modelId, file.path, offset, signal);
  const handle = await open(getPartialPath(modelId, file), constants.O_WRONLY | constants.O_CREAT, 0o600);
  async function* readWithProgress(): AsyncIterable<Uint8Array> {
    let fileBytes = startOffset;
    for await (const chunk of body) {
      yield chunk;
      fileBytes += chunk.length;
      onProgress(fileBytes);
    }
  }
  await pipeline(readWithProgress, handle.createWriteStream({ start: startOffset, flush: true }));
}

/** Whether the file at `filePath` has the expected size and checksum. */
async function verifyFile(filePath: string, { size, checksum }: ModelFile): Promise<boolean> {
  if (getFileSize(filePath) !== size) return false;
  if (!checksum) return true;
  const hash =
    checksum.length === SHA256_HEX_LENGTH ? createHash('sha256') : createHash('sha1').update(`blob ${size}\0`);
  await pipeline(createReadStream(filePath), hash);
  return hash.digest('hex') === checksum;
}

function getFinalPath(modelId: string, file: ModelFile): string {
  return path.join(getDownloadDirectory(modelId), file.path);
}

/** The name includes the checksum, so that a download never resumes from the bytes of another revision. */
function getPartialPath(modelId: string, file: ModelFile): string {
  return `${getFinalPath(modelId, file)}.${file.checksum?.slice(0, 12) ?? file.size}.part`;
}
