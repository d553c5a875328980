// Offers the models of a running Ollama or LM Studio to a command that has no key and would otherwise need a download.
import type { ModelSelection } from '../config/model-selection.ts';
import { formatModelRef, getModelNameVariants, type ModelRef, type Provider } from '../config/providers.ts';
import { findLocalServers } from '../inference/local-servers.ts';
import { isHostedModel } from '../usage/pricing.ts';
import { RoundhouseError } from '../util/errors.ts';
import { quoteForShell } from '../util/text.ts';
import { promptText } from './prompt.ts';
import { printToStderr } from './terminal.ts';

/**
 * Returns the accepted model, or undefined if no server has one or the user declines. `isPreapproved` accepts the first.
 * Without a terminal, it throws an error that names the option to use.
 */
export async function offerLocalServer(
  providers: Provider[],
  selection: ModelSelection,
  { isPreapproved, canPrompt }: { isPreapproved: boolean; canPrompt: boolean },
): Promise<ModelRef | undefined> {
  const matchesSelection = (model: string): boolean =>
    !selection.isModelNamed || getModelNameVariants(selection.model).includes(model);
  // A model that the server forwards to a hosted service is used only when named with its provider.
  const offers = (await findLocalServers(providers)).flatMap(({ provider, models }) =>
    models
      .filter((model) => matchesSelection(model) && !isHostedModel(provider, model))
      .map((model) => ({ provider: provider.id, model, label: provider.label })),
  );
  const [firstOffer] = offers;
  if (!firstOffer) return undefined;
  if (!isPreapproved && !(canPrompt && process.stdin.isTTY && process.stderr.isTTY)) {
    throw new RoundhouseError(
      'model_not_downloaded',
      `No API key is set, but ${firstOffer.label} is running. To use it, add ${formatModelOption(firstOffer)} or --yes. To download a small model instead, add --provider onnx --yes.`,
    );
  }
  const offer = isPreapproved ? firstOffer : await promptForOffer(offers);
  if (!offer) return undefined;
  printToStderr(`Using ${offer.label}. To select this model directly, add ${formatModelOption(offer)}.`);
  return { provider: offer.provider, model: offer.model };
}

const formatModelOption = (modelRef: ModelRef): string => `--model ${quoteForShell(formatModelRef(modelRef))}`;

async function promptForOffer<Offer extends ModelRef & { label: string }>(offers: Offer[]): Promise<Offer | undefined> {
  printToStderr('No API key is set, but these models are available:');
  for (const [index, { label, model }] of offers.entries()) printToStderr(`  ${index + 1}. ${label}: ${model}`);
  for (;;) {
    const answer = (await promptText('Number of the model to use, or "n" for none [1]: '))?.trim();
    if (answer === undefined || /^no?$/i.test(answer)) return undefined;
    const offer = offers[/^(y(es)?)?$/i.test(answer) ? 0 : Number(answer) - 1];
    if (offer) return offer;
  }
}
