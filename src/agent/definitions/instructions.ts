import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { expandTilde } from '../../util/paths.ts';
import { formatUnsupportedFields } from '../settings/unsupported.ts';
import { listRuleFiles, matchesRulePatterns, parseRuleFile } from './rule-files.ts';
import { type DefinitionSource, getUserSource, readSourceFile } from './sources.ts';

const INSTRUCTION_FILE_NAMES = ['AGENTS.md', 'CLAUDE.md', '.claude/CLAUDE.md', 'CLAUDE.local.md'];
const MARKDOWN_CODE = /```[\s\S]*?```|`[^`\n]*`/g;
const IMPORT_DIRECTIVE = /(?<=^|\s)@([^\s,;)]*[^\s,;).:])/g;
const MAX_IMPORT_DEPTH = 5;

/** A rule file that applies once a file that matches `patterns` is read. */
interface ConditionalRule {
  file: string;
  body: string;
  source: DefinitionSource;
  patterns: string[];
}

/** Loads `AGENTS.md`, `CLAUDE.md` and `.claude/rules` files with their `@path` imports. Each distinct text is returned once. */
export class InstructionLoader {
  /** For the system prompt: the user's instructions, then those of the roots and their ancestors. */
  readonly systemInstructions: string;
  /** One message for each rule file that has unsupported fields. */
  readonly warnings: string[] = [];
  readonly #conditionalRules = new Map<string, ConditionalRule>();
  readonly #sources: DefinitionSource[];
  readonly #onLoadError: (message: string) => void;
  /** Whether a deny rule covers a file. */
  readonly #isDenied: (file: string) => boolean;
  #loaded = { files: new Set<string>(), texts: new Set<string>() };
  readonly #loadedForSystemPrompt: { files: Set<string>; texts: Set<string> };

  constructor(
    sources: DefinitionSource[],
    onLoadError: (message: string) => void,
    isDenied = (_file: string): boolean => false,
  ) {
    this.#isDenied = isDenied;
    this.#sources = sources;
    this.#onLoadError = onLoadError;
    const userSource = getUserSource();
    this.systemInstructions = [
      ...this.#loadFile(path.join(userSource.directory, '.claude/CLAUDE.md'), userSource),
      ...this.#loadRules(userSource),
      ...sources.flatMap((source) => this.#loadDirectory(source)),
    ].join('\n\n');
    this.#loadedForSystemPrompt = structuredClone(this.#loaded);
  }

  /** Returns a loader for another context, such as a subagent's. */
  createCopy(): InstructionLoader {
    return new InstructionLoader(this.#sources, this.#onLoadError, this.#isDenied);
  }

  /** Returns the instructions of the subdirectories that contain `file`, and the rules that match it, once each. */
  loadNestedInstructions(file: string): string[] {
    const source = this.#sources.findLast(({ directory }) => isPathInside(directory, file));
    if (!source) return [];
    const directoryTexts = [...walkUpDirectories(path.dirname(file))]
      .filter((directory) => isPathInside(source.directory, directory) && !directory.includes('node_modules'))
      .reverse()
      .flatMap((directory) => this.#loadDirectory({ ...source, directory }));
    // The patterns of a user's rule start at the working directory.
    const matchingRules = [...this.#conditionalRules.values()].filter((rule) =>
      matchesRulePatterns(rule.patterns, (rule.source.checkout ? rule.source : source).directory, file),
    );
    return [...directoryTexts, ...matchingRules.flatMap((rule) => this.#formatText(rule.file, rule.body, rule.source))];
  }

  /** Call when nested instructions leave the context, so that `loadNestedInstructions` returns them again. */
  resetNestedInstructions(): void {
    this.#loaded = structuredClone(this.#loadedForSystemPrompt);
  }

  #loadDirectory(source: DefinitionSource): string[] {
    const texts = INSTRUCTION_FILE_NAMES.flatMap((name) => this.#loadFile(path.join(source.directory, name), source));
    return [...texts, ...this.#loadRules(source)];
  }

  /** Returns the rules that always apply, and records the others. */
  #loadRules(source: DefinitionSource): string[] {
    return listRuleFiles(source.directory).flatMap((file) => {
      const rule = this.#readOnce(file, source, (content) => parseRuleFile(content, file));
      if (!rule) return [];
      const { body, patterns, unsupportedFields } = rule;
      if (unsupportedFields.length > 0) this.warnings.push(formatUnsupportedFields(file, unsupportedFields));
      if (patterns.length === 0) return this.#formatText(file, body, source);
      this.#conditionalRules.set(file, { file, body, source, patterns });
      return [];
    });
  }

  #loadFile(file: string, source: DefinitionSource, importDepth = 0): string[] {
    if (importDepth > MAX_IMPORT_DEPTH) return [];
    return this.#formatText(file, this.#readOnce(file, source, (content) => content.trim()) ?? '', source, importDepth);
  }

  /** Returns undefined if `file` is missing, invalid or already loaded. */
  #readOnce<Result>(file: string, source: DefinitionSource, parse: (content: string) => Result): Result | undefined {
    if (this.#loaded.files.has(file)) return undefined;
    this.#loaded.files.add(file);
    try {
      const content = readSourceFile(file, source);
      return content === undefined || this.#isDenied(file) ? undefined : parse(content);
    } catch (error) {
      this.#onLoadError(getErrorMessage(error));
      return undefined;
    }
  }

  /** Returns `text` under a heading, followed by its imports. */
  #formatText(file: string, text: string, source: DefinitionSource, importDepth = 0): string[] {
    const { texts } = this.#loaded;
    if (!text || texts.has(text)) return [];
    texts.add(text);
    const importedTexts = (text.replaceAll(MARKDOWN_CODE, '').match(IMPORT_DIRECTIVE) ?? []).flatMap((directive) => {
      const importedFile = path.resolve(path.dirname(file), expandTilde(directive.slice(1)));
      return this.#loadFile(importedFile, source, importDepth + 1);
    });
    const displayPath = source.checkout ? path.relative(source.checkout, file) : file;
    return [`Instructions from ${displayPath}:\n${text}`, ...importedTexts];
  }
}
