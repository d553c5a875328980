// Applies the permission rules to a tool call and to each access that it requests. Deny precedes ask, and ask allow.
import path from 'node:path';
import { isPathInside } from '../../util/path-resolution.ts';
import { PermissionDeniedError } from './approvals.ts';
import type { Capability } from './capabilities.ts';
import { isAutoExecutedPath, type PathClassifier, type ResolvedPath } from './path-classifier.ts';
import type { PermissionRequest } from './permission-request.ts';
import type { FileAccess, PermissionRule, PermissionRules, RuleDecision } from './permission-rules.ts';
import type { RuleBehavior } from './rule-syntax.ts';

const ALLOW_DECISION: RuleDecision = { behavior: 'allow' };

export function throwIfDenied(rule: PermissionRule | undefined): void {
  if (!rule) return;
  const hint = ' Do not retry it or work around it.';
  throw new PermissionDeniedError(`Refused: the deny rule ${rule.description} covers this.${hint}`, hint);
}

/** Throws if `findRule` finds a deny rule. `otherDecision` is that of a hook, or of a rule for the whole call. */
function selectDecision(
  findRule: (behavior: RuleBehavior) => PermissionRule | undefined,
  otherDecision: RuleDecision | undefined,
): RuleDecision | undefined {
  throwIfDenied(findRule('deny'));
  const askRule = findRule('ask');
  if (askRule) return { behavior: 'ask', reason: `The ask rule ${askRule.description} covers it.` };
  return otherDecision ?? (findRule('allow') && ALLOW_DECISION);
}

export const evaluateCall = (
  rules: PermissionRules | undefined,
  { name, input }: { name: string; input: unknown },
  hookDecision: RuleDecision | undefined,
): RuleDecision | undefined => selectDecision((behavior) => rules?.findCallRule(behavior, name, input), hookDecision);

/** No rule allows a write that can make code run later, and only one that names a secret file allows access to it. */
function evaluateFileAccess(
  paths: PathClassifier,
  access: FileAccess,
  file: ResolvedPath,
  callDecision: RuleDecision | undefined,
): RuleDecision | undefined {
  const { rules } = paths;
  const decision = selectDecision((behavior) => rules?.findPathRule(behavior, access, file), callDecision);
  if (decision?.behavior !== 'allow') return decision;
  const risk = access === 'read' ? paths.getReadRisk(file) : paths.getWriteRisk(file);
  const isAutoExecuted = risk === 'autoExecuted' || (risk !== undefined && isAutoExecutedPath(file.realPath));
  if (access === 'edit' && isAutoExecuted) return undefined;
  if (risk !== 'secret') return decision;
  const specifier = rules?.findPathRule('allow', access, file)?.specifier ?? '';
  return path.basename(specifier) === path.basename(file.realPath) ? decision : undefined;
}

function checkCapabilities(paths: PathClassifier, rules: PermissionRules, capabilities: Capability[]): void {
  for (const { type, target } of capabilities) {
    if (type === 'host') throwIfDenied(rules.findDomainRule('deny', target));
    if (type === 'read' || type === 'write') {
      throwIfDenied(rules.findPathRule('deny', type === 'read' ? 'read' : 'edit', paths.resolvePath(target)));
    }
  }
}

/** A command's allow rules apply to each of its parts, so `CommandPermissions` evaluates them. */
async function evaluateCommand(
  paths: PathClassifier,
  { analysis, hasSandbox, requestedCapabilities }: Extract<PermissionRequest, { type: 'run-command' }>,
  callDecision: RuleDecision | undefined,
  signal: AbortSignal,
): Promise<RuleDecision | undefined> {
  const { rules } = paths;
  if (!rules) return callDecision;
  const { findCommandRule, findIndirectPathRule, findNamedPathRule } = await import('./command-rule-matching.ts');
  const findRule = (behavior: RuleBehavior): PermissionRule | undefined =>
    behavior === 'allow'
      ? undefined
      : (findCommandRule(rules, behavior, analysis.command) ??
        findNamedPathRule(rules, behavior, analysis, hasSandbox));
  const decision = selectDecision(findRule, callDecision);
  checkCapabilities(paths, rules, [...requestedCapabilities, ...analysis.programRequirements]);
  throwIfDenied(await findIndirectPathRule(rules, analysis, hasSandbox, signal));
  return decision;
}

/** Returns `decision`, unless the command can print a committed secret file. No allow rule answers that question. */
async function askIfSecretIsExposed(
  { roots: [root] }: PathClassifier,
  { analysis }: Extract<PermissionRequest, { type: 'run-command' }>,
  decision: RuleDecision | undefined,
  signal: AbortSignal,
): Promise<RuleDecision | undefined> {
  const { findExposedSecretFile } = await import('./git-object-reads.ts');
  const secretFile = await findExposedSecretFile(analysis.requirementContext.invocations, root, signal);
  if (!secretFile) return decision;
  return {
    behavior: 'ask',
    reason: `It reads git's objects, which include ${secretFile}. That file may contain secrets.`,
  };
}

/** Throws `PermissionDeniedError` if a deny rule covers `request`. */
export async function evaluateRequest(
  paths: PathClassifier,
  request: PermissionRequest,
  callDecision: RuleDecision | undefined,
  signal: AbortSignal,
): Promise<RuleDecision | undefined> {
  const { rules } = paths;
  if (!rules && !callDecision && request.type !== 'run-command') return undefined;
  switch (request.type) {
    case 'read-file':
      return evaluateFileAccess(paths, 'read', request.file, callDecision);
    case 'open-for-write':
      throwIfDenied(rules?.findPathRule('deny', 'edit', request.file));
      // The question about the whole call is asked with its diff.
      return evaluateFileAccess(
        paths,
        'read',
        request.file,
        callDecision?.behavior === 'allow' ? callDecision : undefined,
      );
    case 'write-file':
      return evaluateFileAccess(paths, 'edit', request.file, callDecision);
    case 'run-command':
      return askIfSecretIsExposed(paths, request, await evaluateCommand(paths, request, callDecision, signal), signal);
    case 'retry-command':
      if (rules) checkCapabilities(paths, rules, request.requirements);
      return callDecision;
    case 'keep-created-files':
      for (const file of request.files) throwIfDenied(rules?.findPathRule('deny', 'edit', paths.resolvePath(file)));
      return undefined;
    case 'fetch-url':
      return selectDecision((behavior) => rules?.findDomainRule(behavior, request.url.hostname), callDecision);
    default:
      return callDecision;
  }
}

/** Whether `file` is an ordinary file in one of the `additionalDirectories`, which are edited like the workspace. */
export const isInAdditionalDirectory = ({ rules }: PathClassifier, { realPath }: ResolvedPath): boolean =>
  rules?.additionalDirectories.some(
    (directory) =>
      isPathInside(directory, realPath) && !isAutoExecutedPath(path.relative(path.dirname(directory), realPath)),
  ) ?? false;
