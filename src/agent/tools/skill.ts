import * as z from 'zod/mini';
import { truncateLine } from '../../util/text.ts';
import type { PromptDefinition } from '../definitions/catalog.ts';
import { expandPrompt } from '../definitions/slash-commands.ts';
import { defineTool, type ToolDefinition } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const LISTING_BUDGET_CHARACTERS = 8000;

/** Returns a line for each definition. With many of them, the descriptions are shortened to fit the budget. */
export function formatDefinitionListing(definitions: { name: string; description: string }[]): string {
  const maxLength = Math.min(Math.max(Math.floor(LISTING_BUDGET_CHARACTERS / definitions.length), 40), 500);
  return definitions.map(({ name, description }) => `- ${name}: ${truncateLine(description, maxLength)}`).join('\n');
}

/** Loading a skill is a read, which a read-only subagent may do too, so its shell commands are left to the caller. */
const deferShellCommand = async (command: string): Promise<string> => `[Run with Bash for this text: ${command}]`;

/** The tool's description lists the skills, and a call returns the body of one, with its arguments substituted. */
export function createSkillTool(skills: PromptDefinition[]): ToolDefinition {
  return defineTool(BUILT_IN_TOOLS.skill, {
    description: `Load a skill's instructions before a task that it fits.\n${formatDefinitionListing(skills)}`,
    schema: z.object({ skill: z.string(), args: z.optional(z.string()) }),
    prepare: ({ skill: skillName, args = '' }) => ({
      async run() {
        const skill = skills.find(({ name }) => name === skillName);
        if (skill) return (await expandPrompt(skill, args, deferShellCommand)).text;
        throw new Error(`No skill is named ${skillName}. Choose from: ${skills.map(({ name }) => name).join(', ')}.`);
      },
    }),
  });
}
