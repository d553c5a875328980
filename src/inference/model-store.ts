// Locates ONNX models on disk: those downloaded to the data directory, and those that the user names by path.
import { existsSync, globSync, statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';
import { DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL, isModelPath } from '../config/providers.ts';
import { createNewerFormatError, createUsageError, RoundhouseError } from '../util/errors.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { parseJsonc } from '../util/jsonc.ts';
import { expandTilde, getDataPath } from '../util/paths.ts';

export type ModelKind = 'chat' | 'search';

export interface InstalledModel {
  name: string;
  directory: string;
  /** The ONNX file, relative to `directory`. */
  weightsPath: string;
  /** Changes whenever the weights change. */
  revision: string;
}

export interface ModelFile {
  path: string;
  size: number;
  /** A SHA-256 digest, or git's SHA-1 blob id for a small file. */
  checksum?: string;
}

/** The files of a hub model. It is written after the last file, so a model without a manifest is not installed. */
export interface ModelManifest {
  name: string;
  kind: ModelKind;
  weights: ModelFile;
  files: ModelFile[];
}

/** The format of `MANIFEST_FILE`. */
interface StoredManifest {
  version: number;
  name: string;
  kind: 'chat' | 'search';
  weights: StoredFile;
  files: StoredFile[];
}

interface StoredFile {
  path: string;
  size: number;
  checksum?: string;
}

const MANIFEST_FILE = 'roundhouse-model.json';
const MANIFEST_VERSION = 1;
const HUB_ID_PATTERN = /^\w[\w.-]*(\/\w[\w.-]*)?$/;

/** Chat models lose less accuracy to 4-bit blocks than to 8-bit activations; search models are accurate at 8 bits. */
const PREFERRED_VARIANTS: Record<ModelKind, string[]> = {
  chat: ['model_q4', 'model_quantized', 'model', 'decoder_model_merged_quantized', 'decoder_model_merged'],
  search: ['model_quantized', 'model_quint8_avx2', 'model'],
};
/** Used only if a model has no preferred variant. Half precision targets GPUs and is slower on a CPU. */
const FALLBACK_VARIANTS = ['model_int8', 'model_q4f16', 'model_fp16'];

export const REQUIRED_MODEL_FILES: string[] = ['config.json', 'tokenizer.json', 'tokenizer_config.json'];

export const OPTIONAL_MODEL_FILES: Record<ModelKind, string[]> = {
  chat: ['generation_config.json', 'chat_template.jinja'],
  search: ['1_Pooling/config.json', 'config_sentence_transformers.json'],
};

export const ONNX_EXPORT_HINT: string =
  'Choose an ONNX build, such as those of onnx-community, or convert the model with "optimum-cli export onnx" and give its directory.';

/**
 * Resolves a hub id or a path to a model on disk. Returns undefined for a hub model that is not fully downloaded, and
 * throws for a path that contains no usable model.
 */
export function findInstalledModel(name: string, kind: ModelKind): InstalledModel | undefined {
  const modelPath = resolveModelPath(name);
  return modelPath ? inspectModelPath(name, modelPath, kind) : findDownloadedModel(name);
}

export function listDownloadedModels(): ModelManifest[] {
  return globSync(`*/${MANIFEST_FILE}`, { cwd: getModelsDirectory() })
    .sort()
    .flatMap((file) => readManifest(path.join(getModelsDirectory(), path.dirname(file))) ?? []);
}

export function removeDownloadedModel(modelId: string): Promise<void> {
  return rm(getDownloadDirectory(modelId), { recursive: true, force: true });
}

export function getModelsDirectory(): string {
  return getDataPath('models');
}

export function getDownloadDirectory(modelId: string): string {
  if (HUB_ID_PATTERN.test(modelId)) return path.join(getModelsDirectory(), modelId.replace('/', '--'));
  throw createUsageError(
    `"${modelId}" is neither a Hugging Face model id, such as OWNER/NAME, nor a model's directory.`,
  );
}

/** Returns the relative paths at which a model's weights may be stored, in order of preference. */
export function getWeightsCandidates(kind: ModelKind): string[] {
  return [...PREFERRED_VARIANTS[kind], ...FALLBACK_VARIANTS].flatMap((name) => [`onnx/${name}.onnx`, `${name}.onnx`]);
}

/** Parses one of a model's JSON files. Returns undefined if the file does not exist. */
export function readModelJson<Content>(directory: string, fileName: string): Content | undefined {
  const file = path.join(directory, fileName);
  return parseJsonc(readTextIfExists(file) ?? '', file) as Content | undefined;
}

/** Returns undefined if `file` does not exist. */
export function getFileSize(file: string): number | undefined {
  return statSync(file, { throwIfNoEntry: false })?.size;
}

export function writeManifest({ name, kind, weights, files }: ModelManifest): void {
  const toStoredFile = ({ path, size, checksum }: ModelFile): StoredFile => ({ path, size, checksum });
  const stored: StoredManifest = {
    version: MANIFEST_VERSION,
    name,
    kind,
    weights: toStoredFile(weights),
    files: files.map(toStoredFile),
  };
  writePrivateFile(path.join(getDownloadDirectory(name), MANIFEST_FILE), JSON.stringify(stored, null, 2));
}

function readManifest(directory: string): ModelManifest | undefined {
  // This runs on every memory search, and a failed read costs ten times as much as `existsSync`.
  if (!existsSync(path.join(directory, MANIFEST_FILE))) return undefined;
  const stored = readModelJson<StoredManifest>(directory, MANIFEST_FILE);
  if (!stored) return undefined;
  const { version, name, kind, weights, files } = stored;
  if (version <= MANIFEST_VERSION) return { name, kind, weights, files };
  throw createNewerFormatError(directory);
}

function findDownloadedModel(modelId: string): InstalledModel | undefined {
  const directory = getDownloadDirectory(modelId);
  const manifest = readManifest(directory);
  if (!manifest?.files.every((file) => getFileSize(path.join(directory, file.path)) === file.size)) return undefined;
  const { weights } = manifest;
  const revision = weights.checksum?.slice(0, 12) ?? String(weights.size);
  return { name: modelId, directory, weightsPath: weights.path, revision };
}

/** Returns the absolute path of the directory or ONNX file that `name` refers to, or undefined for a hub id. */
function resolveModelPath(name: string): string | undefined {
  const modelPath = path.resolve(expandTilde(name));
  const isPath = isModelPath(name) || (!isReservedHubId(name) && existsSync(path.join(modelPath, 'config.json')));
  return isPath ? modelPath : undefined;
}

/** Default and downloaded ids are never resolved as relative paths, or a repository could substitute its own model. */
function isReservedHubId(name: string): boolean {
  if (name === DEFAULT_CHAT_MODEL || name === DEFAULT_EMBEDDING_MODEL) return true;
  return HUB_ID_PATTERN.test(name) && existsSync(getDownloadDirectory(name));
}

function inspectModelPath(name: string, modelPath: string, kind: ModelKind): InstalledModel {
  const stats = statSync(modelPath, { throwIfNoEntry: false });
  if (!stats) throw new RoundhouseError('invalid_model', `The model ${modelPath} does not exist.`);
  if (stats.isFile() && !modelPath.endsWith('.onnx')) {
    throw new RoundhouseError('invalid_model', `${modelPath} is not an ONNX model. ${ONNX_EXPORT_HINT}`);
  }
  const directory = stats.isFile() ? getModelDirectory(modelPath) : modelPath;
  const hasFile = (file: string): boolean => existsSync(path.join(directory, file));
  const weightsPath = stats.isFile()
    ? path.relative(directory, modelPath)
    : (getWeightsCandidates(kind).find(hasFile) ?? globSync('{,onnx/}model*.onnx', { cwd: directory }).sort()[0]);
  if (!weightsPath) {
    throw new RoundhouseError('invalid_model', `${directory} contains no model.onnx. ${ONNX_EXPORT_HINT}`);
  }
  const missingFile = REQUIRED_MODEL_FILES.find((file) => !hasFile(file));
  if (missingFile) {
    throw new RoundhouseError('invalid_model', `The model directory ${directory} contains no ${missingFile}.`);
  }
  const { size, mtimeMs } = statSync(path.join(directory, weightsPath));
  return { name, directory, weightsPath, revision: `${size}-${Math.round(mtimeMs)}` };
}

/** An ONNX file is either in the model's directory or in its `onnx` subdirectory. */
function getModelDirectory(weightsFile: string): string {
  const parent = path.dirname(weightsFile);
  const isSubdirectory = path.basename(parent) === 'onnx' && !existsSync(path.join(parent, 'config.json'));
  return isSubdirectory ? path.dirname(parent) : parent;
}
