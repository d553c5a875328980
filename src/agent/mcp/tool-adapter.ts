// Converts MCP tool declarations and results to the agent's `ToolDefinition` and `ToolResult`.
import { isDeepStrictEqual } from 'node:util';
import { getErrorMessage } from '../../util/errors.ts';
import { isJsonObject, type JsonObject } from '../../util/json.ts';
import { truncateMiddle } from '../../util/text.ts';
import { createTextBlock, extractText } from '../messages.ts';
import type { OutputStore } from '../output-store.ts';
import { createImageBlock } from '../tools/image.ts';
import type { ToolDefinition, ToolResult } from '../tools/tool-definition.ts';
import { getToolMetadata } from '../tools/tool-metadata.ts';
import type { McpContent, McpToolDeclaration, McpToolResult } from './protocol.ts';

const MAX_DESCRIPTION_CHARACTERS = 2000;
const MAX_TEXT_CHARACTERS = 60_000;

export const sanitizeName = (name: string): string => name.replaceAll(/[^\w-]/g, '_');

export const getServerToolPrefix = (server: string): string => `mcp__${sanitizeName(server)}__`;

export const isReadOnlyMcpTool = (tool: McpToolDeclaration): boolean => tool.annotations?.readOnlyHint === true;

/** `name` is the name that the model sees. The server validates the input against the tool's schema. */
export function adaptMcpTool(
  name: string,
  tool: McpToolDeclaration,
  prepare: ToolDefinition<JsonObject>['prepare'],
): ToolDefinition<JsonObject> {
  return {
    ...getToolMetadata(name),
    kind: isReadOnlyMcpTool(tool) ? 'read' : 'execute',
    description: truncateMiddle(tool.description || tool.name, MAX_DESCRIPTION_CHARACTERS),
    inputSchema: flattenTopLevelCombinators(tool.inputSchema),
    parseInput(input) {
      if (isJsonObject(input)) return input;
      throw new Error('Give the arguments as one JSON object.');
    },
    prepare,
  };
}

/** Providers reject the whole request if a tool's schema has `anyOf`, `oneOf` or `allOf` at the top level. */
function flattenTopLevelCombinators(schema: McpToolDeclaration['inputSchema']): ToolDefinition['inputSchema'] {
  const { $schema: _dialect, anyOf, oneOf, allOf, ...rest } = schema;
  const subschemas = [anyOf, oneOf, allOf].filter(Array.isArray).flat();
  if (subschemas.length === 0) return rest;
  const properties = Object.assign({}, ...subschemas.map((subschema) => subschema?.properties), rest.properties);
  return { ...rest, properties };
}

/** Throws the text of an error result. */
export function toToolResult(
  { content, structuredContent, isError }: McpToolResult,
  outputs: OutputStore | undefined,
): ToolResult {
  const blocks = content
    .map((item) => toContentBlock(item, outputs))
    .filter((block) => block.type !== 'text' || block.text.trim());
  if (structuredContent && !isRepeatedInText(structuredContent, content)) {
    blocks.push(toContentBlock({ type: 'text', text: JSON.stringify(structuredContent) }, outputs));
  }
  if (isError) throw new Error(extractText(blocks));
  return blocks.some(({ type }) => type === 'image') ? blocks : extractText(blocks);
}

/** Most servers repeat their structured result as JSON text. Others wrap a text result in an object with one field. */
function isRepeatedInText(structuredContent: JsonObject, content: McpContent[]): boolean {
  const values = Object.values(structuredContent);
  const forms = values.length === 1 ? [structuredContent, ...values] : [structuredContent];
  const isForm = (value: unknown): boolean => forms.some((form) => isDeepStrictEqual(form, value));
  return content.some((item) => {
    if (item.type !== 'text') return false;
    try {
      return isForm(item.text) || isForm(JSON.parse(item.text));
    } catch {
      return false;
    }
  });
}

function toContentBlock(content: McpContent, outputs: OutputStore | undefined): Exclude<ToolResult, string>[number] {
  switch (content.type) {
    case 'text': {
      const { text } = content;
      const note = text.length > MAX_TEXT_CHARACTERS && outputs?.saveWithNote('The full output', text);
      return createTextBlock(truncateMiddle(text, MAX_TEXT_CHARACTERS) + (note ? `\n${note}` : ''));
    }
    case 'resource_link':
      return createTextBlock(`${content.name}: ${content.uri}`);
    case 'resource': {
      const { resource } = content;
      const text = 'text' in resource ? resource.text : `[${resource.uri} is binary, and omitted]`;
      return toContentBlock({ type: 'text', text }, outputs);
    }
    case 'image':
      try {
        return createImageBlock(Buffer.from(content.data, 'base64'), 'The image');
      } catch (error) {
        return createTextBlock(`[Omitted. ${getErrorMessage(error)}]`);
      }
    default:
      return createTextBlock(`[${content.mimeType} content is omitted]`);
  }
}
