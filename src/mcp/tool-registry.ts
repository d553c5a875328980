// Lists the server's tools, and dispatches a call: validates its input, runs it, and serializes the result or error.

import * as z from 'zod/mini';
import type { McpToolDeclaration, McpToolResult } from '../agent/mcp/protocol.ts';
import { normalizeSubtasks } from '../swarm/plan.ts';
import { formatErrorMessage, getErrorStack, RoundhouseError } from '../util/errors.ts';
import { assertJsonValueCount } from '../util/input-limits.ts';
import { omitNullValues } from '../util/json.ts';
import { log } from '../util/logger.ts';
import { findSimilarName } from '../util/spelling.ts';
import { takeHead } from '../util/text.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../util/validation.ts';
import { MEMORY_TOOLS } from './memory-tools.ts';
import { recallTool } from './recall-tool.ts';
import { SWARM_TOOLS } from './swarm-tools.ts';
import { sharingStatusTool } from './team-memory.ts';
import type { McpCallContext, McpToolDefinition } from './tool.ts';

const TOOLS = [...MEMORY_TOOLS, recallTool, sharingStatusTool, ...SWARM_TOOLS];
const LISTED_TOOLS = TOOLS.filter(({ unlisted }) => !unlisted);

/** The JSON text of every tool result. A success also has the fields that the tool returned. */
type ToolResultJson = { success: true } | { success: false; code: string; message: string };

export const listTools = (): McpToolDeclaration[] =>
  LISTED_TOOLS.map(({ name, description, inputSchema, annotations }) => ({
    name,
    description,
    inputSchema: toCompactJsonSchema(inputSchema),
    annotations,
  }));

/** Never rejects: an error becomes a result with `isError`, which the model can read and act on. */
export async function callTool(
  name: string,
  input: Record<string, unknown>,
  call: McpCallContext,
): Promise<McpToolResult> {
  log.debug('MCP call', { tool: name, client: call.clientName });
  try {
    const tool = getTool(name);
    return createTextResult({ success: true, ...(await tool.run(parseInput(tool, input), call)) });
  } catch (error) {
    const isExpected = error instanceof RoundhouseError;
    if (!isExpected && !call.signal.aborted) log.error(`${name} failed`, { stack: getErrorStack(error) });
    const code = isExpected ? error.code : 'internal_error';
    return { ...createTextResult({ success: false, code, message: formatErrorMessage(error) }), isError: true };
  }
}

function getTool(name: string): McpToolDefinition {
  const tool = TOOLS.find((candidate) => candidate.name === name);
  if (tool) return tool;
  const toolNames = LISTED_TOOLS.map((candidate) => candidate.name).join(', ');
  throw new RoundhouseError('unknown_tool', `There is no tool "${takeHead(name, 100)}". The tools are ${toolNames}.`);
}

function parseInput(tool: McpToolDefinition, input: Record<string, unknown>): Record<string, unknown> {
  assertJsonValueCount(input, `The input of ${tool.name}`);
  rejectMisspelledParameters(tool, input);
  const normalizedInput = {
    ...input,
    subtasks: 'subtasks' in tool.inputSchema.shape ? normalizeSubtasks(input.subtasks) : undefined,
  };
  const parsed = tool.inputSchema.safeParse(omitNullValues(normalizedInput), ZOD_PARSE_OPTIONS);
  if (parsed.success) return parsed.data;
  throw new RoundhouseError('invalid_arguments', `${tool.name}: ${formatZodIssues(parsed.error)}.`);
}

/** Unknown parameters are ignored, so a misspelled `verify` or `maxAgents` would silently not apply. */
function rejectMisspelledParameters({ name, inputSchema }: McpToolDefinition, input: Record<string, unknown>): void {
  const absentNames = Object.keys(inputSchema.shape).filter((parameter) => !(parameter in input));
  for (const parameter of Object.keys(omitNullValues(input))) {
    const similarName = parameter in inputSchema.shape ? undefined : findSimilarName(parameter, absentNames);
    if (!similarName) continue;
    throw new RoundhouseError('invalid_arguments', `${name}: "${parameter}" is not a parameter. Use "${similarName}".`);
  }
}

const createTextResult = (json: ToolResultJson): McpToolResult => ({
  content: [{ type: 'text', text: JSON.stringify(json) }],
});

/** Omits `$schema` and the safe-integer bounds, which cost tokens and give a model no information. */
function toCompactJsonSchema(inputSchema: McpToolDefinition['inputSchema']): McpToolDeclaration['inputSchema'] {
  const { $schema: _, ...schema } = z.toJSONSchema(inputSchema, {
    io: 'input',
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema as McpToolDeclaration['inputSchema'];
}
