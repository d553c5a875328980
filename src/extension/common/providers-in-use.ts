// The providers that this window has chosen outside the settings: in the picker, or in a conversation.
const providerIds = new Set<string>();

/** From then on, the provider's shared key variables are withheld from commands and MCP servers. */
export const markProviderInUse = (providerId: string): void => void providerIds.add(providerId);

export const listProvidersInUse = (): string[] => [...providerIds];
