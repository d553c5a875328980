// The team database: the commands that set and remove its URL.

import type { CommandHandlers, WindowContext } from '../common/feature.ts';

export function registerDatabaseFeature({ databaseUrlStore }: WindowContext): CommandHandlers {
  return {
    setDatabaseUrl: async () => (await import('./commands.ts')).promptForDatabaseUrl(databaseUrlStore),
    removeDatabaseUrl: async () => (await import('./commands.ts')).removeDatabaseUrl(databaseUrlStore),
  };
}
