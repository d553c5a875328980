import type { Settings } from '../../config/settings.ts';
import { loadDefinitionCatalog } from '../definitions/catalog.ts';
import { InstructionLoader } from '../definitions/instructions.ts';
import { getProjectSources } from '../definitions/sources.ts';
import { readServerCatalog } from '../mcp/server-config.ts';
import { loadClaudeSettings } from './claude-settings.ts';

interface SetupReport {
  /** What the user's and the project's files configure, and Roundhouse does not apply. */
  warnings: string[];
  /** The definitions, instructions and MCP servers that did not load. A run continues without them. */
  loadErrors: string[];
}

export function inspectSetup(roots: string[], settings: Pick<Settings, 'mcpServers'>): SetupReport {
  const claudeSettings = loadClaudeSettings(roots);
  const catalog = loadDefinitionCatalog(roots);
  const loadErrors = [...catalog.problems];
  const instructions = new InstructionLoader(getProjectSources(roots), (message) => loadErrors.push(message));
  const servers = readServerCatalog(roots, settings, claudeSettings);
  return {
    warnings: [claudeSettings, catalog, instructions, servers].flatMap(({ warnings }) => warnings),
    loadErrors: [...loadErrors, ...servers.inactiveServers.flatMap(({ error }) => error ?? [])],
  };
}

/** Covers files only, and not Roundhouse's own settings. */
export const listSetupWarnings = (roots: string[]): string[] => inspectSetup(roots, { mcpServers: {} }).warnings;
