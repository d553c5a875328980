// Checks that this machine can run an ONNX model, without loading onnxruntime.

import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { totalmem } from 'node:os';
import path from 'node:path';
import { RoundhouseError } from '../util/errors.ts';
import { formatByteSize } from '../util/text.ts';

/** Whether this package includes onnxruntime's native binaries for the current platform. */
export function hasOnnxRuntime(): boolean {
  const moduleDirectories = createRequire(import.meta.url).resolve.paths('onnxruntime-node') ?? [];
  const binariesPath = path.join('onnxruntime-node', 'bin', 'napi-v6', process.platform, process.arch);
  return moduleDirectories.some((directory) => existsSync(path.join(directory, binariesPath)));
}

export function assertOnnxRuntime(): void {
  if (hasOnnxRuntime()) return;
  throw new RoundhouseError(
    'no_runtime',
    `This Roundhouse package has no ONNX runtime for ${process.platform}-${process.arch}, so it cannot run local models. Choose another provider, such as Ollama; memory uses keyword search.`,
  );
}

/** Throws if `sizeBytes` reaches the total memory of the machine or container. */
export function assertFitsInMemory(modelName: string, sizeBytes: number): void {
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  if (sizeBytes < memoryBytes) return;
  throw new RoundhouseError(
    'out_of_memory',
    `${modelName} needs more than ${formatByteSize(sizeBytes)} of memory, and this machine has ${formatByteSize(memoryBytes)}. Choose a smaller model.`,
  );
}

/**
 * Electron's allocator aborts the process on a block of 2 GiB. ONNX Runtime's arena doubles its blocks until it asks for
 * one, and a memory pattern merges all tensors of a run into one block, so under Electron each tensor is allocated alone.
 */
export const getAllocatorOptions = (
  versions: NodeJS.Dict<string> = process.versions,
): { enableCpuMemArena?: false; enableMemPattern?: false } =>
  versions.electron ? { enableCpuMemArena: false, enableMemPattern: false } : {};
