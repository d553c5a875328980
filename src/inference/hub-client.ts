// HTTP client for the Hugging Face Hub, or the mirror in HF_ENDPOINT.

import { DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL } from '../config/providers.ts';
import { getErrorCauseMessage, RoundhouseError } from '../util/errors.ts';
import { type FetchResponse, httpFetch } from '../util/http-client.ts';
import {
  getWeightsCandidates,
  type ModelFile,
  type ModelKind,
  type ModelManifest,
  ONNX_EXPORT_HINT,
  OPTIONAL_MODEL_FILES,
  REQUIRED_MODEL_FILES,
} from './model-store.ts';

interface HubRequestOptions {
  method?: 'HEAD';
  redirect?: 'manual';
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const INACTIVITY_TIMEOUT_MS = 60_000;
const MAX_REDIRECTS = 5;

/** Lists the files to download for `modelId`, with their sizes and checksums. */
export async function fetchModelManifest(
  modelId: string,
  kind: ModelKind,
  signal?: AbortSignal,
): Promise<ModelManifest> {
  async function findExistingFiles(paths: string[]): Promise<ModelFile[]> {
    const files = await Promise.all(paths.map((path) => fetchFileMetadata(modelId, path, signal)));
    return files.filter((file) => file !== undefined);
  }
  const configFiles = await findExistingFiles([...REQUIRED_MODEL_FILES, ...OPTIONAL_MODEL_FILES[kind]]);
  if (configFiles.length === 0) throw createModelNotFoundError(modelId, 404);
  const [weights] = await findExistingFiles(getWeightsCandidates(kind));
  if (!weights) throw new RoundhouseError('model_unavailable', `${modelId} has no ONNX weights. ${ONNX_EXPORT_HINT}`);
  const missingPath = REQUIRED_MODEL_FILES.find((path) => !configFiles.some((file) => file.path === path));
  if (missingPath) {
    throw new RoundhouseError('model_unavailable', `${modelId} cannot be used, as it has no ${missingPath}.`);
  }
  const externalDataFiles = await findExternalDataFiles(modelId, weights.path, signal);
  return { name: modelId, kind, weights, files: [...configFiles, weights, ...externalDataFiles] };
}

/** Requests a file from `offset`. `startOffset` is 0 if the hub ignores the Range header. */
export async function openHubFile(
  modelId: string,
  path: string,
  offset: number,
  signal?: AbortSignal,
): Promise<{ startOffset: number; body: AsyncIterable<Uint8Array> }> {
  const headers = offset > 0 ? { range: `bytes=${offset}-` } : undefined;
  const response = await sendHubRequest(getFileUrl(modelId, path), { headers, signal });
  if (response.ok && response.body) return { startOffset: response.status === 206 ? offset : 0, body: response.body };
  await response.body?.cancel();
  throw createStatusError(modelId, response.status);
}

/** Large weights are stored next to the graph file, in one external data file or several numbered ones. */
async function findExternalDataFiles(modelId: string, graphPath: string, signal?: AbortSignal): Promise<ModelFile[]> {
  const files: ModelFile[] = [];
  let file =
    (await fetchFileMetadata(modelId, `${graphPath}_data`, signal)) ??
    (await fetchFileMetadata(modelId, `${graphPath}.data`, signal));
  while (file) {
    files.push(file);
    file = await fetchFileMetadata(modelId, `${graphPath}_data_${files.length}`, signal);
  }
  return files;
}

/** Returns undefined if the model has no file at `path`. */
async function fetchFileMetadata(modelId: string, path: string, signal?: AbortSignal): Promise<ModelFile | undefined> {
  const url = getFileUrl(modelId, path);
  let response = await sendHeadRequest(url, signal);
  const etag = response.headers.get('x-linked-etag') ?? response.headers.get('etag') ?? '';
  const isRedirectWithoutSize = response.headers.has('location') && !response.headers.has('x-linked-size');
  if (isRedirectWithoutSize) response = await sendHubRequest(url, { method: 'HEAD', signal });
  if (response.status === 404) return undefined;
  if (response.status >= 400) throw createStatusError(modelId, response.status);
  const size = response.headers.get('x-linked-size') ?? response.headers.get('content-length');
  if (!size)
    throw new RoundhouseError('hub_unreachable', `${getHubHost()} returned no size for ${path} of ${modelId}.`);
  return { path, size: Number(size), checksum: /\b([\da-f]{64}|[\da-f]{40})\b/.exec(etag)?.[1] };
}

/** Follows same-origin redirects only: the ETags of the hub's storage servers are not checksums. */
async function sendHeadRequest(url: string, signal?: AbortSignal, redirectCount = 0): Promise<FetchResponse> {
  const response = await sendHubRequest(url, { method: 'HEAD', redirect: 'manual', signal });
  const location = response.headers.get('location');
  const target = location ? new URL(location, url) : undefined;
  const shouldFollow = redirectCount < MAX_REDIRECTS && target?.origin === new URL(url).origin;
  return shouldFollow ? sendHeadRequest(target.href, signal, redirectCount + 1) : response;
}

async function sendHubRequest(url: string, options: HubRequestOptions): Promise<FetchResponse> {
  const token = process.env.HF_TOKEN?.trim();
  // `fetch` removes the authorization header when it follows a redirect to another origin.
  const headers = {
    'accept-encoding': 'identity',
    ...(token && { authorization: `Bearer ${token}` }),
    ...options.headers,
  };
  try {
    return await httpFetch(url, { ...options, headers, inactivityTimeoutMs: INACTIVITY_TIMEOUT_MS });
  } catch (error) {
    options.signal?.throwIfAborted();
    throw new RoundhouseError(
      'hub_unreachable',
      `Could not reach the model hub at ${getHubHost()} (${getErrorCauseMessage(error)}). Check the network, or set HF_ENDPOINT to a mirror.`,
    );
  }
}

function createStatusError(modelId: string, status: number): RoundhouseError {
  if ([401, 403, 404].includes(status)) return createModelNotFoundError(modelId, status);
  return new RoundhouseError(
    'hub_unreachable',
    `${getHubHost()} returned HTTP ${status} for ${modelId}. Try again later.`,
  );
}

function createModelNotFoundError(modelId: string, status: number): RoundhouseError {
  // The names of the default models are correct and public, so the cause is the network or the mirror.
  if (modelId === DEFAULT_CHAT_MODEL || modelId === DEFAULT_EMBEDDING_MODEL) {
    return new RoundhouseError(
      'model_unavailable',
      `${getHubHost()} returned HTTP ${status} for ${modelId}. A firewall may block it, or a mirror may lack it. Check the network, HF_ENDPOINT and HF_TOKEN.`,
    );
  }
  return new RoundhouseError(
    'model_unavailable',
    `${getHubHost()} has no model "${modelId}" that you may download. Check the name; a private or gated model needs HF_TOKEN.`,
  );
}

function getHubUrl(): string {
  return (process.env.HF_ENDPOINT?.trim() || 'https://huggingface.co').replace(/\/+$/, '');
}

function getHubHost(): string {
  return URL.parse(getHubUrl())?.host ?? getHubUrl();
}

function getFileUrl(modelId: string, path: string): string {
  return `${getHubUrl()}/${modelId}/resolve/main/${path}`;
}
