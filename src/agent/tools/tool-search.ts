// The ToolSearch tool: declares deferred MCP tools on demand, so that they cost no tokens until they are needed.
import * as z from 'zod/mini';
import { formatFileList, truncateLine } from '../../util/text.ts';
import { defineTool, type ToolDefinition } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_KEYWORD_MATCHES = 5;
const MAX_OMITTED_NAMES = 10;
const MAX_LISTING_CHARACTERS = 1200;

interface DeferredTools {
  /** For the tool's description: the names of deferred tools, and of servers that are still starting. */
  listing: string[];
  getCandidates(signal: AbortSignal): Promise<ToolDefinition[]>;
  declareTools(tools: ToolDefinition[]): void;
}

export const createToolSearchTool = ({ listing, getCandidates, declareTools }: DeferredTools): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.toolSearch, {
    description: `Load more tools, by keywords or by "select:NAME,NAME". Available: ${formatListing(listing)}`,
    schema: z.object({ query: z.string() }),
    prepare: ({ query }, { addNote }) => ({
      async run({ signal }) {
        const { matches, omittedNames = [] } = searchTools(await getCandidates(signal), query);
        if (matches.length === 0) throw new Error('No tool matches. Try other keywords.');
        declareTools(matches);
        if (omittedNames.length > 0)
          addNote(`These match too, and are not loaded: ${formatFileList(omittedNames, MAX_OMITTED_NAMES)}`);
        return `Loaded, and ready to call: ${matches.map(({ name }) => name).join(', ')}`;
      },
    }),
  });

function formatListing(listing: string[]): string {
  const text = listing.join(' ');
  return text.length > MAX_LISTING_CHARACTERS
    ? `${truncateLine(text, MAX_LISTING_CHARACTERS)} (keywords find the rest)`
    : text;
}

/** Returns the tools that `query` names exactly, or else the best keyword matches. */
function searchTools(tools: ToolDefinition[], query: string): { matches: ToolDefinition[]; omittedNames?: string[] } {
  const keywords: string[] = query.toLowerCase().match(/[\p{L}\p{N}_-]+/gu) ?? [];
  const exactMatches = tools.filter(({ name }) => keywords.includes(name.toLowerCase()));
  if (exactMatches.length > 0) return { matches: exactMatches };
  const rankedTools = tools
    .map((tool) => ({ tool, score: keywords.reduce((sum, keyword) => sum + scoreKeyword(tool, keyword), 0) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ tool }) => tool);
  const omittedNames = rankedTools.slice(MAX_KEYWORD_MATCHES).map(({ name }) => name);
  return { matches: rankedTools.slice(0, MAX_KEYWORD_MATCHES), omittedNames };
}

function scoreKeyword({ name, description }: ToolDefinition, keyword: string): number {
  return (
    (name.toLowerCase().endsWith(`__${keyword}`) ? 10 : 0) +
    (name.toLowerCase().includes(keyword) ? 3 : 0) +
    (description.toLowerCase().includes(keyword) ? 1 : 0)
  );
}
