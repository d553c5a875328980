// Converts the files and images of a user message to content blocks.

import type { Base64ImageSource } from '@anthropic-ai/sdk/resources/messages';
import { getErrorMessage } from '../util/errors.ts';
import type { UserInput } from './host.ts';
import { wrapInTag } from './markers.ts';
import { type ContentBlock, createTextBlock } from './messages.ts';
import type { ToolResult } from './tools/tool-definition.ts';
import type { ToolExecutor } from './tools/tool-executor.ts';
import { BUILT_IN_TOOLS } from './tools/tool-metadata.ts';

export async function createAttachmentBlocks(
  { files = [], images = [] }: UserInput,
  executor: ToolExecutor,
  signal: AbortSignal,
): Promise<ContentBlock[]> {
  const blocks: ContentBlock[] = [];
  for (const file of files) blocks.push(...(await createFileBlocks(file, executor, signal)));
  for (const { mediaType, base64 } of images) {
    blocks.push({
      type: 'image',
      source: { type: 'base64', media_type: mediaType, data: base64 } as Base64ImageSource,
    });
  }
  return blocks;
}

/** A file without `text` is loaded by a Read call, so that its size limits and permissions apply. */
async function createFileBlocks(
  { path, text, startLine, endLine }: NonNullable<UserInput['files']>[number],
  executor: ToolExecutor,
  signal: AbortSignal,
): Promise<ContentBlock[]> {
  const input = {
    file_path: path,
    offset: startLine,
    limit: startLine && (endLine ?? startLine) - startLine + 1,
  };
  const readContent = async (): Promise<ToolResult> => {
    if (text === undefined) return executor.execute({ name: BUILT_IN_TOOLS.read.name, input, signal });
    executor.checkReadRules(path);
    return text;
  };
  const content = await readContent().catch((error) => `Not read: ${getErrorMessage(error)}`);
  const linesAttribute = startLine ? ` lines="${startLine}-${endLine ?? startLine}"` : '';
  const attributes = `path=${JSON.stringify(path)}${linesAttribute}`;
  if (typeof content === 'string') return [createTextBlock(wrapInTag('file', content, attributes))];
  return [createTextBlock(`<file ${attributes}>`), ...content, createTextBlock('</file>')];
}
