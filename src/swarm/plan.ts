// Parses a plan, which is a list of subtasks, from a file or a model's response, and validates its dependency graph.

import { getNodeValue, type ParseError, parseTree } from 'jsonc-parser';
import * as z from 'zod/mini';
import { RoundhouseError } from '../util/errors.ts';
import { isJsonObject, type JsonObject } from '../util/json.ts';
import { findSimilarName, normalizeName } from '../util/spelling.ts';
import { ZOD_PARSE_OPTIONS } from '../util/validation.ts';
import type { PlannedSubtask } from './state/options.ts';

/** The start of a JSON object, or of an array of objects. */
const JSON_START_PATTERN = /\{\s*"|\[\s*\{/g;
const SUBTASK_FIELDS = ['id', 'task', 'description', 'agent'];
const DEPENDENCY_FIELDS = ['dependsOn', 'dependencies'];

const idSchema = z.pipe(z.union([z.string(), z.number()]), z.transform(String));
const optionalTextSchema = z.nullish(z.string());
const lenientPlanSchema = z.array(
  z.object({
    id: z.nullish(idSchema),
    task: optionalTextSchema,
    description: optionalTextSchema,
    agent: optionalTextSchema,
    dependsOn: z.optional(z.array(idSchema)),
  }),
);

export const createInvalidPlanError = (message: string): RoundhouseError =>
  new RoundhouseError('invalid_plan', message);

/** Parses an array of subtasks, or an object that holds one. Common aliases of the field names are accepted. */
export function parsePlan(value: unknown): PlannedSubtask[] {
  const { subtasks, tasks, plan } = Object(value);
  const parsed = lenientPlanSchema.safeParse(normalizeSubtasks(subtasks ?? tasks ?? plan ?? value), ZOD_PARSE_OPTIONS);
  if (!parsed.success) {
    throw createInvalidPlanError(`The plan is not a list of subtasks. ${z.prettifyError(parsed.error)}`);
  }
  return parsed.data.map((entry, index) => ({
    id: entry.id ?? String(index + 1),
    task: entry.task ?? entry.description ?? '',
    agent: entry.agent || undefined,
    dependsOn: entry.dependsOn ?? [],
  }));
}

/** Applies `normalizeSubtask` to a list of objects. Any other value is returned as is, for its schema to reject. */
export function normalizeSubtasks(entries: unknown): unknown {
  if (!Array.isArray(entries) || !entries.every(isJsonObject)) return entries;
  const getId = (entry: JsonObject, index: number): string =>
    String(Object.entries(entry).find(([field]) => normalizeName(field) === 'id')?.[1] ?? index + 1);
  const ids = new Set(entries.map(getId));
  return entries.map((entry, index) => normalizeSubtask(entry, getId(entry, index), ids));
}

/**
 * Corrects the case and separators of field names, and merges all dependency fields. An unknown field is ignored,
 * unless it resembles a known one or names other subtasks, because ignoring it could then change the order of work.
 */
function normalizeSubtask(entry: JsonObject, id: string, ids: Set<string>): JsonObject {
  const knownFields = [...SUBTASK_FIELDS, ...DEPENDENCY_FIELDS];
  const isOtherId = (value: unknown): boolean => String(value) !== id && ids.has(String(value));
  const subtask: JsonObject = {};
  const dependencies: unknown[] = [];
  for (const [field, value] of Object.entries(entry)) {
    const knownField = knownFields.find((name) => normalizeName(name) === normalizeName(field));
    if (!knownField) {
      const namesSubtask = Array.isArray(value) ? value.some(isOtherId) : typeof value === 'string' && isOtherId(value);
      const expectedField = findSimilarName(field, ['agent', ...DEPENDENCY_FIELDS]) ?? (namesSubtask && 'dependsOn');
      if (!expectedField) continue;
      throw createInvalidPlanError(`Subtask "${id}" has the unknown field "${field}". Use "${expectedField}".`);
    }
    if (DEPENDENCY_FIELDS.includes(knownField)) dependencies.push(value ?? []);
    else if (knownField in subtask) throw createInvalidPlanError(`Subtask "${id}" has "${knownField}" twice.`);
    else subtask[knownField] = value;
  }
  return dependencies.length === 0 ? subtask : { ...subtask, dependsOn: [...new Set(dependencies.flat())] };
}

/** Parses the last plan in `response`, which may be fenced or surrounded by prose. Returns undefined if there is none. */
export function extractPlan(response: string): PlannedSubtask[] | undefined {
  const value = extractJsonValues(response.trimEnd()).findLast(looksLikePlan);
  return value === undefined ? undefined : parsePlan(value);
}

/** Returns each complete JSON object, or array of objects, in `text`. */
function extractJsonValues(text: string): unknown[] {
  const values: unknown[] = [];
  let endOffset = 0;
  for (const { index } of text.matchAll(JSON_START_PATTERN)) {
    if (index < endOffset) continue;
    const errors: ParseError[] = [];
    const node = parseTree(text.slice(index), errors, { allowTrailingComma: true });
    if (!node) continue;
    endOffset = index + node.length;
    const isWellFormed =
      /[\]}]/.test(text.charAt(endOffset - 1)) && errors.every(({ offset }) => offset >= node.length);
    // A truncated response must not be accepted as a shorter plan.
    const isTruncated = endOffset === text.length && errors.some(({ offset }) => offset === node.length);
    if (isWellFormed && !isTruncated) values.push(getNodeValue(node));
  }
  return values;
}

const hasAnyKey = (value: unknown, keys: string[]): boolean => keys.some((key) => key in Object(value));

const looksLikePlan = (value: unknown): boolean =>
  Array.isArray(value) ? hasAnyKey(value[0], ['task', 'description']) : hasAnyKey(value, ['subtasks', 'tasks', 'plan']);

/** Throws `invalid_plan` for the first error in the plan's size, ids, task texts or dependencies. */
export function validatePlanStructure(plan: PlannedSubtask[], maxSubtasks: number): void {
  if (plan.length === 0) throw createInvalidPlanError('The plan has no subtasks.');
  if (plan.length > maxSubtasks) {
    throw createInvalidPlanError(
      `The plan has ${plan.length} subtasks, but the limit (swarmMaxSubtasks) allows only ${maxSubtasks}.`,
    );
  }
  const subtasksById = new Map<string, PlannedSubtask>();
  for (const subtask of plan) {
    const { id, task } = subtask;
    if (!id.trim()) throw createInvalidPlanError('A subtask has an empty id.');
    if (!task.trim()) throw createInvalidPlanError(`Subtask "${id}" has an empty task.`);
    if (subtasksById.has(id)) throw createInvalidPlanError(`Duplicate id: two subtasks are called "${id}".`);
    subtasksById.set(id, subtask);
  }
  for (const { id, dependsOn } of plan) {
    const unknownId = dependsOn?.find((dependencyId) => !subtasksById.has(dependencyId));
    if (unknownId !== undefined) {
      throw createInvalidPlanError(`Subtask "${id}" depends on the unknown id "${unknownId}".`);
    }
  }
  const cycle = findDependencyCycle(subtasksById);
  if (cycle) throw createInvalidPlanError(`The dependencies form a cycle: ${cycle.join(' → ')}.`);
}

/** Returns the ids along a cycle, with the first repeated at the end, found by depth-first search. */
function findDependencyCycle(subtasksById: Map<string, PlannedSubtask>): string[] | undefined {
  const acyclicIds = new Set<string>();
  const visitSubtask = (id: string, stack: string[]): string[] | undefined => {
    if (acyclicIds.has(id)) return undefined;
    if (stack.includes(id)) return [...stack.slice(stack.indexOf(id)), id];
    for (const dependencyId of subtasksById.get(id)?.dependsOn ?? []) {
      const cycle = visitSubtask(dependencyId, [...stack, id]);
      if (cycle) return cycle;
    }
    acyclicIds.add(id);
    return undefined;
  };
  return [...subtasksById.keys()].map((id) => visitSubtask(id, [])).find(Boolean);
}
