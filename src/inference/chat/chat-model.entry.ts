// The worker process that runs a chat model. `chat-client.ts` is its client.
import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import type { InstalledModel } from '../model-store.ts';
import { serveModelRequests } from '../model-worker.ts';
import { ChatModel } from './chat-model.ts';
import type { ChatWorkerRequest, LocalChatEvent, LocalChatResult } from './types.ts';

// One generation already uses every core, so requests run sequentially.
const requestQueue = new PQueue({ concurrency: 1 });
let currentModel: ChatModel | undefined;

serveModelRequests<ChatWorkerRequest, LocalChatEvent, LocalChatResult>((request, context) =>
  requestQueue.add(async () => {
    context.signal.throwIfAborted();
    return (await getOrLoadModel(request.model)).generate(request, context);
  }),
);

/** Only one model is in memory at a time. */
async function getOrLoadModel(installed: InstalledModel): Promise<ChatModel> {
  if (currentModel && isDeepStrictEqual(currentModel.installed, installed)) return currentModel;
  await currentModel?.unload();
  currentModel = undefined;
  currentModel = await ChatModel.load(installed);
  return currentModel;
}
