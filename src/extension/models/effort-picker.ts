// The picker's entry for the `effort` setting.
import * as vscode from 'vscode';
import { getModelNameVariants, type ModelRef } from '../../config/providers.ts';
import { EFFORT_LEVELS, type Settings } from '../../config/settings.ts';
import type { WindowContext } from '../common/feature.ts';
import { updateUserSetting } from '../common/settings.ts';
import type { SetupItem } from './escalation-picker.ts';

const LABEL = 'Reasoning effort';

export function createEffortItem(context: WindowContext, modelRef: ModelRef, effort: Settings['effort']): SetupItem {
  async function pickEffort(): Promise<void> {
    const items = listEffortLevels(context, modelRef).then((levels) =>
      ['', ...levels].map((level) => ({
        label: level || "The model's default",
        description: level === effort ? 'in use' : undefined,
        detail: levels.length === 0 ? `${modelRef.model} has no effort levels` : undefined,
        level,
      })),
    );
    const placeHolder = 'For every model, from the next request. A model that lacks the level uses its nearest';
    const picked = await vscode.window.showQuickPick(items, { title: LABEL, placeHolder });
    if (picked) await updateUserSetting('effort', picked.level);
  }
  return { label: `$(lightbulb) ${LABEL}…`, description: effort || "the model's default", applySetup: pickEffort };
}

/** Returns all levels unless the provider's model list gives those of `model`. */
async function listEffortLevels(context: WindowContext, { provider, model }: ModelRef): Promise<string[]> {
  const models = await context.listModels(provider).catch(() => []);
  const info = models.find((candidate) => getModelNameVariants(model).includes(candidate.model));
  if (info?.thinking === false) return [];
  // A model that takes a thinking budget instead of a level gets a budget for each level.
  if (info?.thinkingTypes?.includes('enabled') && !info.efforts?.length) return [...EFFORT_LEVELS];
  return EFFORT_LEVELS.filter((level) => info?.efforts?.includes(level) ?? true);
}
