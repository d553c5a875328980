// Decides which tools an agent may call, and which of them are declared to the model.
import { getErrorMessage } from '../util/errors.ts';
import { isSmallModel, type ModelLimits } from './agent-run.ts';
import type { AgentDefinition } from './definitions/agent-definition.ts';
import {
  correctServerRules,
  createAllowList,
  listNamedAgents,
  matchesAnyRule,
  toCanonicalToolName,
} from './definitions/tool-rules.ts';
import type { McpServerManager } from './mcp/server-manager.ts';
import { getServerToolPrefix } from './mcp/tool-adapter.ts';
import { estimateTokens } from './messages.ts';
import { PermissionDeniedError } from './permissions/approvals.ts';
import { isTrainedOnApplyPatch } from './tools/apply-patch.ts';
import { createToolSet, type ToolDefinition, type ToolSet } from './tools/tool-definition.ts';
import { BUILT_IN_TOOLS, getToolMetadata, type ToolMetadata } from './tools/tool-metadata.ts';
import { createToolSearchTool } from './tools/tool-search.ts';

const { read, write, edit, multiEdit, applyPatch, bash, grep, glob, memoryStore, memoryRetrieve, memorySearch } =
  BUILT_IN_TOOLS;
/** The built-in tools that are declared to a small model, unless the agent has an allow list. */
const SMALL_MODEL_TOOL_NAMES = [read, write, edit, bash, grep, glob, memoryStore, memoryRetrieve, memorySearch].map(
  ({ name }) => name,
);
/** Above this size, the tools of the user's MCP servers are deferred to ToolSearch. */
const MAX_SERVER_TOOL_TOKENS = 2500;
const SERVER_STARTUP_TIMEOUT_MS = 15_000;

interface ToolRestrictions {
  /** The `tools` lists of the agent and of its caller. A tool must match each of them. */
  allowLists: string[][];
  denyList: string[];
  /** Omits the `write` tools, which the permission policy would always deny to a read-only agent. */
  isReadOnly: boolean;
  /** Whether a permission rule denies every call of a tool. */
  isDeniedByRule?(toolName: string): boolean;
}

const namesAgent = (rules: string[], name: string): boolean =>
  listNamedAgents(rules)?.includes(name.toLowerCase()) ?? false;

export class ToolRegistry implements ToolSet {
  /** Every tool except those of the user's MCP servers. Some are bound to a run, so each turn sets them. */
  builtInTools: ToolDefinition[] = [];
  /** Built-in tools that are declared only after ToolSearch has returned them. */
  onDemandTools: ToolDefinition[] = [];
  readonly #restrictions: ToolRestrictions;
  readonly #servers: McpServerManager;
  /** The deferred tools that ToolSearch has returned. */
  readonly #loadedToolNames = new Set<string>();
  #searchTool: ToolDefinition | undefined;
  #initialServerTools: { cacheKey: string; tools: ToolDefinition[] } | undefined;

  constructor(restrictions: ToolRestrictions, servers: McpServerManager) {
    this.#restrictions = restrictions;
    this.#servers = servers;
  }

  listKnownTools(): ToolDefinition[] {
    return [
      ...this.builtInTools,
      ...this.onDemandTools,
      ...(this.#searchTool ? [this.#searchTool] : []),
      ...this.#servers.tools,
    ];
  }

  waitForTools(signal: AbortSignal): Promise<void> {
    return this.#servers.waitForStartup(signal, SERVER_STARTUP_TIMEOUT_MS);
  }

  /** The tool of a server that is still starting has generic metadata. */
  findTool(name: string): ToolMetadata | undefined {
    if (this.#isServerStarting(name)) return getToolMetadata(name);
    return this.#getCallableTools().findTool(toCanonicalToolName(name));
  }

  /** Waits for a server that is still starting: the model may know its tool from instructions or an earlier turn. */
  async resolveTool(name: string, signal: AbortSignal): Promise<ToolDefinition> {
    if (this.#isServerStarting(name)) await this.waitForTools(signal);
    const canonicalName = toCanonicalToolName(name);
    try {
      return await this.#getCallableTools().resolveTool(canonicalName, signal);
    } catch (error) {
      const isRestricted = createToolSet(this.listKnownTools()).findTool(canonicalName);
      throw isRestricted ? new PermissionDeniedError(getErrorMessage(error)) : error;
    }
  }

  getDeclaredTools(limits: ModelLimits): ToolDefinition[] {
    if (limits.tools === false) return [];
    const isSmall = isSmallModel(limits);
    const usesSmallSet = isSmall && this.#restrictions.allowLists.length === 0;
    const builtInTools = this.filterAllowedTools(this.builtInTools).filter(
      ({ name }) => (!usesSmallSet || SMALL_MODEL_TOOL_NAMES.includes(name)) && this.#suitsModel(name, limits),
    );
    // Changing the declarations invalidates the provider's cache, so only a changed server or model size does that.
    const cacheKey = `${this.#servers.revision} ${isSmall}`;
    if (this.#initialServerTools?.cacheKey !== cacheKey) {
      this.#initialServerTools = { cacheKey, tools: this.#selectInitialServerTools(limits) };
    }
    const initialTools = this.#initialServerTools.tools;
    const loadedTools = this.#getLoadableTools().filter(
      ({ name }) => this.#loadedToolNames.has(name) && !initialTools.some((tool) => tool.name === name),
    );
    return [...builtInTools, ...initialTools, ...loadedTools];
  }

  filterAllowedTools(tools: ToolDefinition[]): ToolDefinition[] {
    const { allowLists, denyList, isReadOnly } = this.#restrictions;
    return tools.filter(
      ({ name, kind }) =>
        !(isReadOnly && kind === 'write') &&
        !matchesAnyRule(denyList, name) &&
        !this.#restrictions.isDeniedByRule?.(name) &&
        allowLists.every((rules) => matchesAnyRule(rules, name)),
    );
  }

  get allowLists(): string[][] {
    return this.#restrictions.allowLists;
  }

  /** Whether each `Task(NAME)` list that restricts this agent has `name`. */
  canRunAgent(name: string): boolean {
    return this.allowLists.every((rules) => listNamedAgents(rules)?.includes(name.toLowerCase()) ?? true);
  }

  isAgentNamed(name: string): boolean {
    return this.allowLists.some((rules) => namesAgent(rules, name));
  }

  /** A subagent has its own restrictions and its caller's, except an allow list that names it in `Task(NAME)`. */
  createSubagentRegistry({ name, tools, disallowedTools = [], readOnly }: AgentDefinition): ToolRegistry {
    const { denyList, isReadOnly } = this.#restrictions;
    const restrictions = {
      ...this.#restrictions,
      allowLists: [...this.allowLists.filter((rules) => !namesAgent(rules, name)), ...(tools ? [tools] : [])],
      denyList: [...denyList, ...disallowedTools],
      isReadOnly: isReadOnly || readOnly,
    };
    return new ToolRegistry(restrictions, this.#servers);
  }

  /** Returns the instructions of the MCP servers whose tools the agent may call. */
  listServerInstructions(): string[] {
    return this.#servers.listInstructions((tools) => this.filterAllowedTools(tools).length > 0);
  }

  /** Whether the restrictions can allow any tool of `server`. Otherwise it need not be started. */
  canUseServer(server: string): boolean {
    const { allowLists, denyList } = this.#restrictions;
    const prefix = getServerToolPrefix(server);
    const namesServer = (rules: string[]): boolean =>
      matchesAnyRule(rules, prefix) || rules.some((rule) => rule.startsWith(prefix));
    return allowLists.every(namesServer) && !matchesAnyRule(denyList, prefix);
  }

  /** Returns the allow list for swarm workers that this agent starts, or undefined if the agent is unrestricted. */
  getWorkerAllowList(): string[] | undefined {
    const { allowLists, denyList, isReadOnly } = this.#restrictions;
    if (allowLists.length === 0 && denyList.length === 0 && !isReadOnly) return undefined;
    const toolNames = this.filterAllowedTools(this.builtInTools).map(({ name }) => name);
    return createAllowList(toolNames, allowLists);
  }

  /** A model is declared MultiEdit or apply_patch, whichever it knows. An allow list has to name the tool for that. */
  #suitsModel(name: string, { model }: ModelLimits): boolean {
    if (name !== multiEdit.name && name !== applyPatch.name) return true;
    const isListed = this.#restrictions.allowLists.every((rules) => rules.includes(name));
    return isListed && isTrainedOnApplyPatch(model) === (name === applyPatch.name);
  }

  #isServerStarting(toolName: string): boolean {
    return this.#servers.startingServers.some((server) => toolName.startsWith(getServerToolPrefix(server)));
  }

  #getCallableTools(): ToolSet {
    const searchTools = this.#searchTool ? [this.#searchTool] : [];
    return createToolSet([...this.filterAllowedTools(this.builtInTools), ...searchTools, ...this.#getLoadableTools()]);
  }

  #getLoadableTools(): ToolDefinition[] {
    return [...this.filterAllowedTools(this.onDemandTools), ...this.#getServerTools()];
  }

  #getServerTools(): ToolDefinition[] {
    const { tools } = this.#servers;
    const correctedRules = correctServerRules(
      this.#restrictions.denyList,
      tools.map(({ name }) => name),
    );
    return this.filterAllowedTools(tools).filter(({ name }) => !matchesAnyRule(correctedRules, name));
  }

  /** Returns the servers' tools if they fit the token limit, and ToolSearch if any are deferred or still starting. */
  #selectInitialServerTools(limits: ModelLimits): ToolDefinition[] {
    const tools = this.#getServerTools();
    const declarations = tools.map(({ name, description, inputSchema, kind }) => ({
      name,
      description,
      inputSchema,
      readOnly: kind === 'read',
    }));
    const fitsLimit = estimateTokens(declarations) <= Math.min(MAX_SERVER_TOOL_TOKENS, limits.contextWindow / 20);
    const onDemandTools = isSmallModel(limits) ? [] : this.filterAllowedTools(this.onDemandTools);
    this.#searchTool = this.#createSearchTool(fitsLimit ? [] : tools, onDemandTools);
    return [...(fitsLimit ? tools : []), ...(this.#searchTool ? [this.#searchTool] : [])];
  }

  #createSearchTool(deferredTools: ToolDefinition[], onDemandTools: ToolDefinition[]): ToolDefinition | undefined {
    const getPrefix = ({ name }: ToolDefinition): string => name.slice(0, name.indexOf('__', 'mcp__'.length) + 2);
    const groups = [...Map.groupBy(deferredTools, getPrefix)];
    const listing = [
      ...onDemandTools.map(({ name, description }) => `${name} (${description.split('.')[0]})`),
      ...this.#servers.startingServers
        .filter((server) => this.canUseServer(server))
        .map((server) => `${getServerToolPrefix(server)}*`),
      ...groups.map(([prefix, group]) => `${prefix}* (${group.length} tools)`),
      ...groups.flatMap(([prefix, group]) => group.map(({ name }) => name.slice(prefix.length))),
    ];
    if (listing.length === 0) return undefined;
    return createToolSearchTool({
      listing,
      getCandidates: async (signal) => {
        await this.waitForTools(signal);
        return this.#getLoadableTools();
      },
      declareTools: (tools) => {
        for (const { name } of tools) this.#loadedToolNames.add(name);
      },
    });
  }
}
