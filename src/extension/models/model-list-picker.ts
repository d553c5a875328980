// The quick pick that lists one provider's models.
import * as vscode from 'vscode';
import type { Provider } from '../../config/providers.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { getErrorMessage } from '../../util/errors.ts';

/** An item has either a `model`, or an `action` whose result is the picked model. */
export interface ModelItem extends vscode.QuickPickItem {
  model?: string;
  action?(): Promise<string | undefined>;
}

interface ModelListOptions {
  currentModel?: string;
  listModels(): Promise<ModelInfo[]>;
  /** Returns the remediation items for a failure of `listModels`. */
  createErrorItems?(error: unknown): ModelItem[];
}

const TOKEN_COUNT_FORMAT = new Intl.NumberFormat('en', { notation: 'compact' });
const PRICE_FORMAT = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD', maximumFractionDigits: 3 });

/** Opens immediately, and adds the provider's model list when it arrives. The user may also type any model name. */
export async function pickModel(
  provider: Provider,
  { currentModel, listModels, createErrorItems }: ModelListOptions,
): Promise<string | undefined> {
  const quickPick = Object.assign(vscode.window.createQuickPick<ModelItem>(), {
    title: `${provider.label}: choose a model`,
    placeholder: provider.presetId === 'azure' ? 'Type the name of your deployment' : 'Pick one, or type its name',
  });
  let modelItems = createModelItems(provider, currentModel, []);

  function updateItems(): void {
    const model = quickPick.value.trim();
    const isListed = modelItems.some((item) => item.model === model);
    // If the typed text were the label, it would be the best match, and Enter would select a partially typed name.
    const typedItem = { label: '$(edit) Use as typed', description: model, alwaysShow: true, model };
    quickPick.items = model && !isListed ? [...modelItems, typedItem] : modelItems;
  }

  async function loadModelList(): Promise<void> {
    try {
      modelItems = createModelItems(provider, currentModel, await listModels());
      if (modelItems.length === 0) quickPick.placeholder = formatEmptyListHint(provider);
    } catch (error) {
      const detail = `$(warning) ${getErrorMessage(error)}`;
      modelItems = [...(createErrorItems?.(error) ?? []), ...modelItems].map((item, index) =>
        index === 0 ? { ...item, detail } : item,
      );
    }
    quickPick.busy = false;
    updateItems();
  }

  const { promise, resolve } = Promise.withResolvers<ModelItem | undefined>();
  quickPick.onDidChangeValue(updateItems);
  // A click on an initial item may be reported after the provider's list replaced the items, with an empty selection.
  quickPick.onDidAccept(() => quickPick.selectedItems[0] && resolve(quickPick.selectedItems[0]));
  quickPick.onDidHide(() => resolve(undefined));
  quickPick.busy = true;
  updateItems();
  quickPick.show();
  void loadModelList();
  const picked = await promise.finally(() => quickPick.dispose());
  return picked?.action ? picked.action() : picked?.model;
}

const formatEmptyListHint = ({ label, protocol }: Provider): string =>
  protocol === 'vscode-lm'
    ? 'No models. Install an extension such as GitHub Copilot, and sign in'
    : `${label} lists no model. Type a name`;

/** `currentModel` and the provider's default come first. A local server's default appears only if it is listed. */
function createModelItems(
  provider: Provider,
  currentModel: string | undefined,
  listedModels: ModelInfo[],
): ModelItem[] {
  const details = new Map(listedModels.map((info) => [info.model, formatModelDetail(info)]));
  const lacksDefault = provider.isLocal && provider.protocol !== 'onnx' && !details.has(provider.defaultModel);
  const modelNames = new Set(
    [currentModel, lacksDefault ? '' : provider.defaultModel, ...details.keys()].flatMap((name) => name || []),
  );
  return [...modelNames].map((model) => ({
    label: model,
    description: model === currentModel ? 'in use' : model === provider.defaultModel ? 'default' : undefined,
    detail: details.get(model),
    model,
  }));
}

/** Formats the price, context window and tool support, omitting what is unknown. */
function formatModelDetail(info: ModelInfo): string {
  const contextWindow = info.contextWindow && `${TOKEN_COUNT_FORMAT.format(info.contextWindow)} context`;
  const toolSupport = info.tools !== undefined && (info.tools ? 'tools' : 'no tools');
  return [formatModelPrice(info), contextWindow, toolSupport].filter(Boolean).join(' · ');
}

function formatModelPrice({ price }: ModelInfo): string {
  if (!price) return 'price unknown';
  if (price.input === 0 && price.output === 0) return 'free';
  return `${PRICE_FORMAT.format(price.input)} in, ${PRICE_FORMAT.format(price.output)} out per 1M`;
}
