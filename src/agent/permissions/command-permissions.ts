// Decides which capabilities each part of a command runs with, and asks the user for those that no stored grant covers.

import { hash } from 'node:crypto';
import path from 'node:path';
import { ensureProjectDataPath, isInUserCheckout, type Project } from '../../config/project.ts';
import { readConfigFile, readDirectoryEntries, writePrivateFile } from '../../util/files.ts';
import { isPathInside, resolveSymlinks } from '../../util/path-resolution.ts';
import { PermissionDeniedError, type StorableApprovalRequest } from './approvals.ts';
import {
  type Capability,
  describeCapabilities,
  formatCapability,
  hasCapability,
  parseCapability,
  type RemoteLimits,
  type Requirement,
  subtractCapabilities,
} from './capabilities.ts';
import type { CommandAnalysis, SandboxMode } from './command-analysis.ts';
import { getGitSubcommandArgs } from './command-parser.ts';
import type { CommandPart } from './command-parts.ts';
import { isAllowedByRules } from './command-rule-matching.ts';
import { namesDestructiveOperation } from './destructive-operations.ts';
import { getGitEffect, isGitStash } from './git-commands.ts';
import type { PathClassifier } from './path-classifier.ts';
import type { RuleDecision } from './permission-rules.ts';
import { RULE_FILE_WARNING } from './permission-rules.ts';
import { assertLeadCanApprove } from './remote-approvals.ts';

export interface CommandPermissionRequest {
  analysis: CommandAnalysis;
  hasSandbox: boolean;
  /** What the model asked for by name, with the `allow` and `unsandboxed` parameters. */
  requestedCapabilities: Capability[];
}

/** One shell's share of a command. */
export interface CommandStep {
  operator: CommandPart['operator'];
  analysis: CommandAnalysis;
  capabilities: Capability[];
}

export interface CommandGrant {
  /** The widest mode of any step. */
  sandboxMode: SandboxMode;
  steps: CommandStep[];
}

/** The approvals of one tool call. */
export interface CommandApprover {
  signal: AbortSignal;
  /** Whether the mode or an ask rule makes every command need approval. */
  isAskMode: boolean;
  decision: RuleDecision | undefined;
  isRuleAllowed(rule: string): boolean;
  /** Stores `rules` on an `always` decision. Throws on a denial. */
  requireApproval(request: StorableApprovalRequest, rules: string[]): Promise<void>;
}

interface CommandPermissionOptions {
  project: Project;
  /** A swarm worker's commands never leave the sandbox, or change the user's checkout, refs or stash. */
  isWorker?: boolean;
  remoteLimits?: RemoteLimits;
}

/** The requirements of one part that the user has yet to approve. Without `prefix`, `always` is not offered. */
interface PendingGrant {
  prefix: string | undefined;
  requirements: Requirement[];
  /** The programs that would all get `requirements`, because they run in one shell. */
  sharedShellPrograms: string[];
}

const REQUESTED_REASON = 'The agent says that it needs more than the sandbox allows.';
const UNSANDBOXED: Capability = { type: 'unsandboxed', target: '' };

/** Allows a prefix where there is no sandbox. In a sandbox, it covers only what the prefix is known to need. */
const toCommandRule = (prefix: string): string => `command ${prefix}`;
const toCapabilityRule = (prefix: string, capability: Capability): string =>
  `sandbox ${JSON.stringify([prefix, formatCapability(capability)])}`;
/** Takes the place of a prefix in the grants for one exact command line. No prefix starts with it. */
const EXACT_LINE_MARKER = '\n';
const toExactLinePrefix = ({ displayText }: CommandAnalysis): string => EXACT_LINE_MARKER + displayText;
/** Programs that share a shell have no common prefix. They get no lasting way out of the sandbox. */
const getExactLinePrefix = (analysis: CommandAnalysis, requirements: Requirement[]): string | undefined =>
  analysis.sharedShellPrograms.length > 0 && !hasCapability(requirements, 'unsandboxed')
    ? toExactLinePrefix(analysis)
    : undefined;
const describePrefix = (prefix: string): string =>
  prefix.startsWith(EXACT_LINE_MARKER) ? 'this exact command line' : `commands that start with ${prefix}`;
/** Rules are stored as hashes, so this directory lists the capabilities to look up for a prefix. */
const getGrantIndexPath = (prefix: string): string => path.join('consent', 'capabilities', hash('sha256', prefix));

/** Runs a command in one step, with `capabilities`. */
export const createWholeGrant = (
  analysis: CommandAnalysis,
  sandboxMode: SandboxMode,
  capabilities: Capability[] = [],
): CommandGrant => ({
  sandboxMode,
  steps: [
    { operator: ';', analysis, capabilities: sandboxMode === 'none' ? [UNSANDBOXED, ...capabilities] : capabilities },
  ],
});

export class CommandPermissions {
  readonly #options: CommandPermissionOptions;
  readonly #paths: PathClassifier;
  /** The commands that were requested as `unsandboxed` and ran with a narrower stored grant. A second request asks. */
  readonly #narrowedCommands = new Set<string>();

  constructor(options: CommandPermissionOptions, paths: PathClassifier) {
    this.#options = options;
    this.#paths = paths;
  }

  async authorizeCommand(request: CommandPermissionRequest, approver: CommandApprover): Promise<CommandGrant> {
    if (!request.hasSandbox) return this.#authorizeWithoutSandbox(request, approver);
    const { analysis } = request;
    const isNarrowed = await this.#canNarrowRequest(request, approver);
    const requested = (isNarrowed ? [] : request.requestedCapabilities).map((capability) => ({
      ...capability,
      reason: REQUESTED_REASON,
    }));
    const isUnsandboxed = hasCapability(requested, 'unsandboxed') && !this.#options.isWorker;
    const parts = isUnsandboxed ? [{ operator: ';' as const, analysis }] : analysis.parts;
    const steps: CommandStep[] = [];
    const pendingGrants: PendingGrant[] = [];
    let destructiveOperation: string | undefined;
    let isEveryPartAllowed = true;
    for (const { operator, analysis: part } of parts) {
      const listed = this.#listRequirements(part, requested);
      const requirements = isUnsandboxed ? listed : await markIncidentalExposure(part, listed, approver.signal);
      const prefix = await part.getGrantPrefix(hasCapability(requirements, 'unsandboxed'), approver.signal);
      const stored = [prefix, ...new Set([part, analysis].map(toExactLinePrefix))].flatMap((key) =>
        this.#listStoredCapabilities(key, approver),
      );
      const isCoveredByPrefix = prefix !== undefined && approver.isRuleAllowed(toCommandRule(prefix));
      const isAllowed = this.#isAllowedByRule(part, approver);
      const known = [
        ...stored,
        ...part.implicitCapabilities,
        ...(isCoveredByPrefix ? part.programRequirements : []),
        ...(isAllowed ? listRuleGrants(part, requirements) : []),
      ];
      isEveryPartAllowed &&= isAllowed || part.isDirectoryChange;
      // A later command of this prefix can name any other content or file, so such an approval is not stored.
      const namesProtectedPath = hasCapability(subtractCapabilities(requirements, requested), 'read', 'write');
      // A request applies to the whole command, so it does not show which part needs it.
      const isAmbiguous = requested.length > 0 && (parts.length > 1 || part.isReadOnly);
      pendingGrants.push({
        prefix: namesProtectedPath || isAmbiguous ? undefined : (prefix ?? getExactLinePrefix(part, requirements)),
        requirements: subtractCapabilities(requirements, known).map((requirement) =>
          this.#markDeniedPathExposure(part, requirement),
        ),
        sharedShellPrograms: (requested.length > 0 ? analysis : part).sharedShellPrograms,
      });
      const applied = stored.filter(
        ({ type }) =>
          type !== 'unsandboxed' && (type !== 'git' || !hasCapability(part.implicitCapabilities, 'git-add')),
      );
      const capabilities = subtractCapabilities([...requirements, ...part.implicitCapabilities, ...applied], []);
      steps.push({ operator, analysis: part, capabilities });
      const isConfined = !hasCapability(requirements, 'unsandboxed', 'write');
      destructiveOperation ??= await this.#findUnapprovedDestruction(part, isConfined, approver);
    }
    const isAskMode = approver.isAskMode && !isEveryPartAllowed && !this.#isAllowedByRule(analysis, approver);
    if (destructiveOperation || isAskMode || pendingGrants.some(({ requirements }) => requirements.length > 0)) {
      await this.#requestGrants(analysis, pendingGrants, { destructiveOperation }, approver);
    }
    return createGrant(analysis, steps);
  }

  /** Offers the capabilities that a step lacked. */
  async authorizeRetry(
    analysis: CommandAnalysis,
    requirements: Requirement[],
    approver: CommandApprover,
  ): Promise<void> {
    for (const requirement of requirements) this.#checkWorkerRequirement(requirement);
    const isAllowed = this.#isAllowedByRule(analysis, approver);
    if (isAllowed && subtractCapabilities(requirements, listRuleGrants(analysis, requirements)).length === 0) return;
    const isSecret = ({ type, target }: Requirement): boolean =>
      type === 'variable' || this.#paths.getReadRisk(this.#paths.resolvePath(target)) === 'secret';
    // A reader prints what it is given, and git stores it where every command can read it.
    const printsSecret = (analysis.isReadOnly || analysis.isGitOnly) && requirements.some(isSecret);
    const prefix = printsSecret ? undefined : await analysis.getGrantPrefix(false, approver.signal);
    const exactLinePrefix = requirements.some(isSecret) ? undefined : getExactLinePrefix(analysis, requirements);
    const { sharedShellPrograms } = analysis;
    await this.#requestGrants(
      analysis,
      [{ prefix: prefix ?? exactLinePrefix, requirements, sharedShellPrograms }],
      { isRetry: true },
      approver,
    );
  }

  async #authorizeWithoutSandbox(request: CommandPermissionRequest, approver: CommandApprover): Promise<CommandGrant> {
    const { analysis } = request;
    const variables = request.requestedCapabilities.filter(({ type }) => type === 'variable');
    const isAllowed =
      variables.length === 0 && this.#isAllowedByRule(analysis, approver) && !analysis.namesProtectedPath;
    if (isAllowed && !(await this.#findUnapprovedDestruction(analysis, false, approver))) {
      return createWholeGrant(analysis, 'none');
    }
    const destructiveOperation = await analysis.findDestructiveOperation(false, approver.signal);
    const needsPrompt = destructiveOperation || variables.length > 0 || approver.isAskMode;
    const prefixes = needsPrompt ? undefined : await analysis.getRequiredPrefixes(approver.signal);
    const newPrefixes = prefixes?.filter((prefix) => !approver.isRuleAllowed(toCommandRule(prefix)));
    if (newPrefixes?.length !== 0) {
      const title = variables.length > 0 ? `Let this command ${describeCapabilities(variables)}?` : 'Run this command?';
      const reason = destructiveOperation ?? 'This machine has no sandbox to run it in.';
      const always = newPrefixes && `commands that start with ${newPrefixes.join(', or ')}`;
      await approver.requireApproval(
        { kind: 'command', title, reason, detail: analysis.displayText, always },
        newPrefixes?.map(toCommandRule) ?? [],
      );
    }
    return createWholeGrant(analysis, 'none', variables);
  }

  #isAllowedByRule(analysis: CommandAnalysis, { decision }: CommandApprover): boolean {
    const { rules } = this.#paths;
    return decision ? decision.behavior === 'allow' : rules !== undefined && isAllowedByRules(rules, analysis);
  }

  /** Undo cannot reverse a destructive operation, so only a hook, or an allow rule that names it, approves it. */
  async #findUnapprovedDestruction(
    analysis: CommandAnalysis,
    isConfined: boolean,
    { decision, signal }: CommandApprover,
  ): Promise<string | undefined> {
    const { rules } = this.#paths;
    if (decision?.behavior === 'allow' && decision.isHookDecision) return undefined;
    if (decision?.behavior !== 'ask' && rules && isAllowedByRules(rules, analysis, namesDestructiveOperation))
      return undefined;
    return analysis.findDestructiveOperation(isConfined, signal);
  }

  /** Outside the sandbox nothing enforces the deny rules for paths, so `--yes` lets only git's own commands leave it. */
  #markDeniedPathExposure(part: CommandAnalysis, requirement: Requirement): Requirement {
    if (requirement.type === 'write' && this.#paths.rules?.isProtectedTarget(resolveSymlinks(requirement.target))) {
      return { ...requirement, reason: `${requirement.reason} ${RULE_FILE_WARNING}`, requiresUser: true };
    }
    if (requirement.type !== 'unsandboxed' || !this.#paths.rules?.deniedPatterns.length) return requirement;
    const runsOnlyGit = part.isGitOnly && !part.canSetGitProgram;
    if (runsOnlyGit && hasCapability(part.programRequirements, 'unsandboxed')) return requirement;
    const warning = 'Outside the sandbox, it can reach the files that your deny rules cover.';
    return { ...requirement, reason: `${requirement.reason} ${warning}`, requiresUser: true };
  }

  /** Returns true if stored grants cover what each part is known to need, so that `unsandboxed` is probably needless. */
  async #canNarrowRequest(
    { analysis, requestedCapabilities }: CommandPermissionRequest,
    approver: CommandApprover,
  ): Promise<boolean> {
    if (requestedCapabilities.length !== 1 || !hasCapability(requestedCapabilities, 'unsandboxed')) return false;
    const writingParts = analysis.parts.map((part) => part.analysis).filter((part) => !part.isReadOnly);
    for (const part of writingParts) {
      const prefix = await part.getGrantPrefix(false, approver.signal);
      if (!prefix || part.programRequirements.length === 0) return false;
      const isAllowed = (capability: Capability): boolean =>
        approver.isRuleAllowed(toCapabilityRule(prefix, capability));
      if (isAllowed(UNSANDBOXED)) return false;
      if (!approver.isRuleAllowed(toCommandRule(prefix)) && !part.programRequirements.every(isAllowed)) return false;
    }
    if (writingParts.length === 0 || this.#narrowedCommands.has(analysis.command)) return false;
    this.#narrowedCommands.add(analysis.command);
    return true;
  }

  #listRequirements(part: CommandAnalysis, requested: Requirement[]): Requirement[] {
    const isRequested = ({ type, target }: Requirement): boolean =>
      requested.some((capability) =>
        type === 'read'
          ? /^(read|write)$/.test(capability.type) && isPathInside(capability.target, target)
          : capability.type === type && capability.target === target,
      );
    // A missing file keeps its prediction, which says to create it as a file.
    const predicted = part.requirements.filter((requirement) => requirement.isFile || !isRequested(requirement));
    const requirements = [...predicted, ...requested];
    if (this.#options.isWorker) return this.#confineWorker(part, requirements);
    if (!hasCapability(requirements, 'unsandboxed')) return requirements;
    // Outside the sandbox, a hidden path or variable that the text names is exposed too, so its prompt remains.
    const isNeeded = ({ type, requiresUser }: Requirement): boolean =>
      type === 'unsandboxed' ||
      type === 'variable' ||
      (requiresUser === true && !hasCapability(requested, 'unsandboxed'));
    return requirements.filter(isNeeded);
  }

  #confineWorker({ invocations }: CommandAnalysis, requirements: Requirement[]): Requirement[] {
    const changesSharedState = invocations.some((invocation) => {
      const isReadOnlyRemote = /^(clone|ls-remote)$/.test(getGitSubcommandArgs(invocation)[0] ?? '');
      return isGitStash(invocation) || (getGitEffect(invocation) === 'remote' && !isReadOnlyRemote);
    });
    if (changesSharedState) {
      throw new PermissionDeniedError(
        "Refused: an agent in a worktree cannot use the stash or the remotes of the user's repository. To set changes aside, copy the files to $TMPDIR.",
      );
    }
    for (const requirement of requirements) this.#checkWorkerRequirement(requirement);
    return requirements.map((requirement) =>
      requirement.type === 'unsandboxed' ? { ...requirement, type: 'packages' } : requirement,
    );
  }

  #checkWorkerRequirement({ type, target }: Requirement): void {
    const { project, isWorker } = this.#options;
    if (!isWorker || type !== 'write' || this.#paths.findRoot(target)) return;
    if (!isInUserCheckout(project, target)) return;
    throw new PermissionDeniedError(
      `Refused: ${target} is in the user's checkout, which an agent in a worktree cannot change.`,
    );
  }

  #listStoredCapabilities(prefix: string | undefined, approver: CommandApprover): Capability[] {
    if (!prefix) return [];
    const directory = path.join(this.#options.project.dataDirectory, getGrantIndexPath(prefix));
    return readDirectoryEntries(directory)
      .map(({ name }) => readConfigFile(path.join(directory, name)))
      .filter(Boolean)
      .map(parseCapability)
      .filter((capability) => approver.isRuleAllowed(toCapabilityRule(prefix, capability)));
  }

  async #requestGrants(
    { displayText }: CommandAnalysis,
    pendingGrants: PendingGrant[],
    { destructiveOperation, isRetry }: { destructiveOperation?: string; isRetry?: boolean },
    approver: CommandApprover,
  ): Promise<void> {
    const grants = pendingGrants.filter(({ requirements }) => requirements.length > 0);
    const requirements = grants.flatMap((grant) => grant.requirements);
    const { remoteLimits } = this.#options;
    if (remoteLimits) assertLeadCanApprove(requirements, remoteLimits, this.#paths);
    const storable = grants.flatMap(({ prefix, requirements }) => (prefix ? [{ prefix, requirements }] : []));
    const offersAlways = !destructiveOperation && storable.length === grants.length && grants.length > 0;
    const title = isRetry
      ? `The sandbox blocked this command. Let it ${describeCapabilities(requirements)}, and run it again?`
      : `Let this command ${describeCapabilities(requirements)}?`;
    const descriptions = storable.map(
      (grant) => `${describePrefix(grant.prefix)} to ${describeCapabilities(grant.requirements)}`,
    );
    const sharedPrograms = [...new Set(grants.flatMap((grant) => grant.sharedShellPrograms))];
    const reasons = [
      ...(destructiveOperation ? [destructiveOperation] : new Set(requirements.map(({ reason }) => reason))),
      ...(sharedPrograms.length > 0 ? [`This applies to each of: ${sharedPrograms.join(', ')}.`] : []),
    ];
    const entries = offersAlways
      ? storable.flatMap(({ prefix, requirements }) => requirements.map((capability) => ({ prefix, capability })))
      : [];
    await approver.requireApproval(
      {
        kind: 'command',
        title: requirements.length > 0 ? title : 'Run this command?',
        reason: reasons.join(' ') || undefined,
        detail: displayText,
        always: offersAlways ? [...new Set(descriptions)].join(', and ') : undefined,
        ...(storable.some(({ prefix }) => prefix.startsWith(EXACT_LINE_MARKER)) && {
          description: `${displayText} to ${describeCapabilities(requirements)}`,
        }),
        ...(requirements.some(({ requiresUser }) => requiresUser) && { requiresUser: true }),
      },
      entries.map(({ prefix, capability }) => toCapabilityRule(prefix, capability)),
    );
    for (const { prefix, capability } of entries) {
      if (!approver.isRuleAllowed(toCapabilityRule(prefix, capability))) continue;
      const text = formatCapability(capability);
      writePrivateFile(
        ensureProjectDataPath(this.#options.project, getGrantIndexPath(prefix), hash('sha256', text)),
        text,
      );
    }
  }
}

/**
 * Returns the requirements that an allow rule for `part` answers. It exposes no hidden path or variable, and lets a
 * command leave the sandbox only if its program is known to need that.
 */
const listRuleGrants = (part: CommandAnalysis, requirements: Requirement[]): Requirement[] =>
  requirements.filter(({ type, requiresUser }) =>
    type === 'unsandboxed'
      ? !requiresUser && hasCapability(part.programRequirements, 'unsandboxed') && !part.namesProtectedPath
      : type !== 'read' && type !== 'write' && type !== 'variable',
  );

/** A part leaves the sandbox as a whole. If that shows hidden files to another of its programs, `--yes` is not enough. */
async function markIncidentalExposure(
  part: CommandAnalysis,
  requirements: Requirement[],
  signal: AbortSignal,
): Promise<Requirement[]> {
  const program = hasCapability(requirements, 'unsandboxed') && (await part.findIncidentalReader(signal));
  if (!program) return requirements;
  const warning = `Its shell also runs ${program}, which could then read hidden files. Separate commands avoid that.`;
  return requirements.map((requirement) =>
    requirement.type === 'unsandboxed'
      ? { ...requirement, reason: `${requirement.reason} ${warning}`, requiresUser: true }
      : requirement,
  );
}

/** Parts with equal capabilities share one shell. */
function createGrant(analysis: CommandAnalysis, steps: CommandStep[]): CommandGrant {
  const allCapabilities = steps.flatMap((step) => step.capabilities);
  const confinedMode = analysis.isReadOnly ? 'read-only' : 'workspace-write';
  const sandboxMode = hasCapability(allCapabilities, 'unsandboxed') ? 'none' : confinedMode;
  const isUniform = steps.every(
    ({ analysis: part, capabilities }) =>
      part.isDirectoryChange || subtractCapabilities(allCapabilities, capabilities).length === 0,
  );
  return {
    sandboxMode,
    steps: isUniform ? [{ operator: ';', analysis, capabilities: subtractCapabilities(allCapabilities, []) }] : steps,
  };
}
