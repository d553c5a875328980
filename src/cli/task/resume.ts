// Finds the conversation that `--continue` or `--resume` names, and the model that it continues on.

import { findConversationModel } from '../../agent/conversation-model.ts';
import { listConversationFiles, readConversationEvents } from '../../agent/conversation-store.ts';
import { findProject, type Project } from '../../config/project.ts';
import {
  assertProviderConfigured,
  isCoreProvider,
  isModelPath,
  listProviders,
  parseModelRef,
  splitModelRef,
} from '../../config/providers.ts';
import { loadSettings } from '../../config/settings.ts';
import { createUsageError } from '../../util/errors.ts';
import type { TaskOptions } from './options.ts';

/** Sets `resume` to the conversation's id, and `provider` and `model` to its own unless a flag changes them. */
export function applyResumeOptions(options: TaskOptions, directory: string): TaskOptions {
  if (!options.continue && options.resume === undefined) return options;
  const project = findProject(directory);
  const resume = resolveConversationId(options, project);
  const storedModel = findConversationModel(readConversationEvents(project, resume));
  return { ...options, resume, ...(storedModel && getModelOptions(options, storedModel)) };
}

function resolveConversationId(options: TaskOptions, project: Project): string {
  if (options.resume !== undefined) {
    if (options.continue) throw createUsageError('Give --continue or --resume, not both.');
    return options.resume;
  }
  const [latestConversation] = listConversationFiles(project);
  if (latestConversation) return latestConversation.id;
  throw createUsageError('This project has no conversation to continue. Start one without --continue.');
}

/** `--model` alone stays on the stored provider, and `--provider` that names the stored one keeps the stored model. */
function getModelOptions({ provider, model }: TaskOptions, storedModel: string): Partial<TaskOptions> {
  const storedProvider = splitModelRef(storedModel).provider;
  if (provider && provider.trim().toLowerCase() !== storedProvider) return {};
  const providers = listProviders(loadSettings());
  const namesProvider =
    model && (parseModelRef(providers, model) || (isModelPath(model) && isCoreProvider(storedProvider)));
  if (namesProvider) return {};
  assertProviderConfigured(providers, storedModel);
  return { provider: storedProvider, model: model || storedModel };
}
