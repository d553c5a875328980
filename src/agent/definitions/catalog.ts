// Loads the agents, slash commands and skills in the `.claude` directories of the user and the project.
import path from 'node:path';
import { createUsageError, getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { formatFileList, truncateLine } from '../../util/text.ts';
import { formatUnsupportedFields } from '../settings/unsupported.ts';
import { type AgentDefinition, BUILT_IN_AGENTS } from './agent-definition.ts';
import { listUnknownFields, type MarkdownDocument, parseMarkdownDocument } from './front-matter.ts';
import { readRestrictions } from './restrictions.ts';
import {
  type DefinitionSource,
  getProjectSources,
  getUserSource,
  listMarkdownFiles,
  readSourceFile,
} from './sources.ts';

const MARKDOWN_EXCEPT_README = /(?<!(^|\/)readme)\.md$/i;
const SKILL_DIRECTORY_VARIABLE = /\$\{CLAUDE_SKILL_DIR\}/g;
/** Fields that only describe a file, and have no effect in Claude Code either. */
const DESCRIPTIVE_FIELDS = 'name description argument-hint author version license tags category metadata compatibility';
/** For each subdirectory of `.claude`, the files that count as definitions, and the fields that are applied. */
const DEFINITION_FILES = {
  agents: {
    pattern: MARKDOWN_EXCEPT_README,
    maxDepth: 5,
    fields: 'tools allowedTools disallowedTools permissionMode readOnly provider model maxTurns skills',
  },
  commands: { pattern: MARKDOWN_EXCEPT_README, maxDepth: 5, fields: 'arguments disable-model-invocation' },
  skills: { pattern: /\/skill\.md$/i, maxDepth: 1, fields: 'arguments disable-model-invocation user-invocable' },
};
const MAX_LISTED_FILES = 3;

/** A slash command or a skill. */
export interface PromptDefinition {
  name: string;
  description: string;
  body: string;
  /** The names of the positional arguments, for `$NAME` placeholders. */
  argumentNames?: string[];
  isModelInvocable?: boolean;
}

interface SkillDefinition extends PromptDefinition {
  directory: string;
  isUserInvocable: boolean;
}

export interface DefinitionCatalog {
  agents: AgentDefinition[];
  /** The lower-case names that agent files define, including files that did not load. */
  agentFileNames: string[];
  /** Slash commands, including skills. A user message that starts with one is expanded. */
  commands: PromptDefinition[];
  /** The skills that the model may load. */
  skills: SkillDefinition[];
  /** The skills and slash commands that the `Skill` tool offers. A skill replaces a command of its name. */
  modelPrompts: PromptDefinition[];
  /** One `FILE:LINE: message` for each file that failed to load. */
  problems: string[];
  /** One message for each set of files with the same unsupported fields. */
  warnings: string[];
}

/** A file that did not load still replaces the agent of its name, which would otherwise run without its restrictions. */
interface InvalidAgent {
  name: string;
}

interface DefinitionFile {
  document: MarkdownDocument;
  file: string;
  /** The path within `agents`, `commands` or `skills`, with forward slashes. */
  relativePath: string;
  source: DefinitionSource;
}

interface LoadedFile<Definition> {
  definition: Definition;
  file: string;
}

/** The project's definitions override the user's, which override the built-in agents. */
export function loadDefinitionCatalog(roots: string[]): DefinitionCatalog {
  const sources = [getUserSource(), ...getProjectSources(roots)];
  const problems = new Set<string>();
  const filesByUnsupportedFields = new Map<string, Set<string>>();

  function loadDefinitions<Definition extends { name: string }>(
    subdirectory: keyof typeof DEFINITION_FILES,
    convert: (definitionFile: DefinitionFile) => Definition,
    convertInvalid: (file: string, content: string | undefined) => Definition[] = () => [],
  ): Definition[] {
    const { pattern, maxDepth, fields } = DEFINITION_FILES[subdirectory];
    return sources.flatMap((source) => {
      const directory = path.join(source.directory, '.claude', subdirectory);
      const relativePaths = listMarkdownFiles(directory, maxDepth).filter((name) => pattern.test(name));
      const loadedFiles = relativePaths.flatMap((relativePath): LoadedFile<Definition>[] => {
        const file = path.join(directory, relativePath);
        let content: string | undefined;
        try {
          content = readSourceFile(file, source);
          if (content === undefined) return [];
          const document = parseMarkdownDocument(content, file);
          const definition = convert({ document, file, relativePath, source });
          const key = listUnknownFields(document, `${DESCRIPTIVE_FIELDS} ${fields}`).join(', ');
          if (key)
            filesByUnsupportedFields.set(key, (filesByUnsupportedFields.get(key) ?? new Set<string>()).add(file));
          return [{ definition, file }];
        } catch (error) {
          const hasLocation = getErrorCode(error) === 'invalid_file';
          problems.add(hasLocation ? getErrorMessage(error) : `${file}:1: ${getErrorMessage(error)}`);
          return convertInvalid(file, content).map((definition) => ({ definition, file }));
        }
      });
      const groups = Map.groupBy(loadedFiles, ({ definition }) => definition.name.toLowerCase());
      return [...groups.values()].flatMap((group) => resolveDuplicates(group, problems));
    });
  }

  const agentFiles = loadDefinitions<AgentDefinition | InvalidAgent>('agents', toAgent, toInvalidAgent);
  const agents = deduplicateByName([...BUILT_IN_AGENTS, ...agentFiles]).filter(
    (agent): agent is AgentDefinition => 'prompt' in agent,
  );
  const skills = deduplicateByName(loadDefinitions('skills', toSkill));
  const commands = loadDefinitions('commands', toCommand);
  const userSkills = skills.filter((skill) => skill.isUserInvocable);
  return {
    agents,
    agentFileNames: agentFiles.map(({ name }) => name.toLowerCase()),
    commands: deduplicateByName([...userSkills, ...commands]),
    skills: skills.filter((skill) => skill.isModelInvocable),
    modelPrompts: deduplicateByName([...commands, ...skills]).filter((prompt) => prompt.isModelInvocable),
    problems: [...problems],
    warnings: [...filesByUnsupportedFields].map(([fields, files]) =>
      formatUnsupportedFields(formatFileList([...files], MAX_LISTED_FILES), [fields]),
    ),
  };
}

/**
 * `group` has the files of one directory that define one name. The last one applies, as in Claude Code, unless that
 * could drop a restriction of another. Each file that does not apply is added to `problems`.
 */
function resolveDuplicates<Definition extends { name: string }>(
  group: LoadedFile<Definition>[],
  problems: Set<string>,
): Definition[] {
  const last = group.at(-1);
  if (!last) return [];
  const { name } = last.definition;
  const restrictions = group.map(({ definition }) => {
    const { tools, disallowedTools, permissionMode, readOnly } = definition as Partial<AgentDefinition>;
    return JSON.stringify([tools?.toSorted(), disallowedTools?.toSorted(), permissionMode, readOnly]);
  });
  const isAmbiguous = new Set(restrictions).size > 1;
  for (const { file } of group.filter((loadedFile) => isAmbiguous || loadedFile !== last)) {
    const otherFiles = formatFileList(
      group.map((other) => other.file).filter((other) => other !== file),
      MAX_LISTED_FILES,
    );
    const cause = isAmbiguous ? `${otherFiles}, with other restrictions, so none runs` : `${last.file}, which is used`;
    problems.add(`${file}:1: the name "${name}" is also in ${cause}. Rename one.`);
  }
  // Only agents have restrictions, and `{ name }` is an `InvalidAgent`.
  return [isAmbiguous ? ({ name } as Definition) : last.definition];
}

/** Ignores case. Throws a usage error that lists the known agents if there is no match. */
export function findAgentDefinition({ agents, problems }: DefinitionCatalog, name: string): AgentDefinition {
  const agent = agents.find((candidate) => candidate.name.toLowerCase() === name.trim().toLowerCase());
  if (agent) return agent;
  const message = `Unknown agent "${name}". Choose one of: ${agents.map((known) => known.name).join(', ')}.`;
  throw createUsageError([message, ...problems.map((problem) => `Not loaded: ${problem}`)].join('\n'));
}

/** Keeps the last definition of each name, ignoring case. */
function deduplicateByName<Definition extends { name: string }>(definitions: Definition[]): Definition[] {
  return [...new Map(definitions.map((definition) => [definition.name.toLowerCase(), definition])).values()];
}

function toAgent({ document, file, source }: DefinitionFile): AgentDefinition {
  const name = document.getString('name');
  if (!name) throw document.createFieldError('name', 'an agent needs front matter with a name, between "---" lines.');
  return {
    name,
    description: document.getString('description') ?? '',
    prompt: document.body,
    ...readRestrictions(document),
    provider: document.getString('provider'),
    model: document.getString('model'),
    maxTurns: readMaxTurns(document),
    skills: listNames(document.writtenFields.skills),
    repositoryFile: source.checkout && file,
  };
}

function readMaxTurns(document: MarkdownDocument): number | undefined {
  const value = document.getString('maxTurns');
  if (value === undefined) return undefined;
  if (/^[1-9]\d*$/.test(value)) return Number(value);
  throw document.createFieldError('maxTurns', `maxTurns must be a positive integer, not "${value}".`);
}

function toInvalidAgent(file: string, content = ''): InvalidAgent[] {
  const name = /^name:[ \t]*["']?([^"'\n#]+)/im.exec(content)?.[1]?.trim();
  return [{ name: name ?? path.basename(file, path.extname(file)) }];
}

function toPrompt(document: MarkdownDocument, name: string): PromptDefinition {
  const description = document.getString('description') ?? truncateLine(document.body, 80);
  return {
    name,
    description,
    body: document.body,
    argumentNames: listNames(document.writtenFields.arguments),
    isModelInvocable: !document.getBoolean('disable-model-invocation'),
  };
}

/** Accepts a list or a string. Files of other tools have objects in such fields, which are skipped. */
function listNames(value: unknown): string[] {
  return [value].flat().flatMap((item) => (typeof item === 'string' ? (item.match(/[^\s,]+/g) ?? []) : []));
}

/** `git/review.md` defines the command `git:review`. */
function toCommand({ document, relativePath }: DefinitionFile): PromptDefinition {
  return toPrompt(document, relativePath.slice(0, -'.md'.length).replaceAll('/', ':'));
}

function toSkill({ document, file }: DefinitionFile): SkillDefinition {
  const directory = path.dirname(file);
  const prompt = toPrompt(document, document.getString('name') ?? path.basename(directory));
  const body = prompt.body.replaceAll(SKILL_DIRECTORY_VARIABLE, () => directory);
  return {
    ...prompt,
    body: `This skill's files are in ${directory}.\n\n${body}`,
    directory,
    isUserInvocable: document.getString('user-invocable') === undefined || document.getBoolean('user-invocable'),
  };
}
