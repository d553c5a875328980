// Reads `.claude/rules/**/*.md`: instructions that apply always or, with `paths`, once a matching file is read.
import path from 'node:path';
import type ignore from 'ignore';
import { toPosixPath } from '../../util/path-resolution.ts';
import { normalizeName } from '../../util/spelling.ts';
import { listUnknownFields, type MarkdownDocument, parseMarkdownDocument } from './front-matter.ts';
import { listMarkdownFiles } from './sources.ts';

const MAX_DIRECTORY_DEPTH = 10;
const MAX_PATTERN_COUNT = 1000;
/** An item of a comma-separated list. A comma in braces does not separate. */
const PATTERN_LIST_ITEM = /(?:\{[^{}]*\}|[^,\n])+/g;
const INNERMOST_BRACES = /\{([^{}]*)\}/;

interface RuleFile {
  body: string;
  /** In the syntax of `.gitignore`. Empty if the rule always applies. */
  patterns: string[];
  unsupportedFields: string[];
}

export function listRuleFiles(directory: string): string[] {
  const rulesDirectory = path.join(directory, '.claude/rules');
  return listMarkdownFiles(rulesDirectory, MAX_DIRECTORY_DEPTH).map((name) => path.join(rulesDirectory, name));
}

export function parseRuleFile(content: string, file: string): RuleFile {
  const document = parseMarkdownDocument(content, file);
  const pathsField = Object.keys(document.writtenFields).find((name) => normalizeName(name) === 'paths');
  return {
    body: document.body,
    patterns: pathsField ? readPatterns(document, pathsField) : [],
    unsupportedFields: listUnknownFields(document, 'paths name description title'),
  };
}

function readPatterns(document: MarkdownDocument, field: string): string[] {
  const items = [document.writtenFields[field] ?? []].flat();
  if (items.some((item) => typeof item !== 'string')) {
    throw document.createFieldError(field, 'paths must be a list of patterns. Put each in quotes.');
  }
  let patterns = (items.join('\n').match(PATTERN_LIST_ITEM) ?? []).map((item) => item.trim()).filter(Boolean);
  while (patterns.some((pattern) => INNERMOST_BRACES.test(pattern))) {
    patterns = patterns.flatMap((pattern) => {
      const alternatives = INNERMOST_BRACES.exec(pattern)?.[1]?.split(',') ?? [''];
      return alternatives.map((alternative) => pattern.replace(INNERMOST_BRACES, () => alternative.trim()));
    });
    if (patterns.length <= MAX_PATTERN_COUNT) continue;
    throw document.createFieldError(field, `paths expands to more than ${MAX_PATTERN_COUNT} patterns.`);
  }
  return patterns.every((pattern) => pattern === '**') ? [] : patterns.map((pattern) => pattern.replace(/^\.\//, '/'));
}

export function matchesRulePatterns(patterns: string[], baseDirectory: string, file: string): boolean {
  // Loaded on first use, because most projects have no such rule.
  const createMatcher: typeof ignore = require('ignore');
  const relativePath = toPosixPath(path.relative(baseDirectory, file));
  return createMatcher.isPathValid(relativePath) && createMatcher().add(patterns).ignores(relativePath);
}
