// Decides whether each access that a tool call requests is allowed, needs the user's approval, or is denied.

import { statSync } from 'node:fs';
import path from 'node:path';
import { isInUserCheckout, walkUpDirectories } from '../../config/project.ts';
import { PERMISSION_MODES, type PermissionMode, type Settings } from '../../config/settings.ts';
import { isPathInside, isUncPath, resolveSymlinks } from '../../util/path-resolution.ts';
import { truncateMiddle } from '../../util/text.ts';
import type { ApprovalRequest } from '../host.ts';
import { getCredentialDirectory } from '../mcp/credential-store.ts';
import { type ApprovalOptions, Approvals, PermissionDeniedError } from './approvals.ts';
import { getConfiguredCapabilities, getRealTargets } from './capabilities.ts';
import type { CommandApprover, CommandGrant, CommandPermissions } from './command-permissions.ts';
import type { PathClassifier, PathRisk, ResolvedPath } from './path-classifier.ts';
import { matchesCommandPattern } from './patterns.ts';
import type { PermissionRequest } from './permission-request.ts';
import { RULE_FILE_WARNING, type RuleDecision } from './permission-rules.ts';
import { assertLeadCanApprove } from './remote-approvals.ts';
import { evaluateRequest, isInAdditionalDirectory } from './rule-evaluation.ts';

const MEMORY_SCOPE_REASONS = {
  project: undefined,
  global: 'Agents in all your projects read the global namespace.',
  team: 'Your colleagues and their agents read team namespaces.',
};
const PLAN_MODE_DENIAL = 'Refused: this is read-only (plan) mode. Describe the change instead of making it.';
const MAX_DIFF_CHARACTERS = 100_000;
const MAX_DETAIL_CHARACTERS = 4000;
const RISK_REASONS: Record<PathRisk, string> = {
  secret: 'It may contain secrets.',
  outside: 'It is outside the workspace.',
  autoExecuted: 'It can make code run later.',
};

type RequestOfType<Type> = Extract<PermissionRequest, { type: Type }>;

/** The conditions under which a command may run. Other requests are granted without conditions. */
export interface PermissionGrant extends Partial<CommandGrant> {
  /** Set if a command that the sandbox blocks may not be retried with more access. The text is written for the model. */
  retryDeniedReason?: string;
}

/** The tool call that makes a request. */
export interface Requester {
  id: string;
  signal: AbortSignal;
  /** The decision of a hook or of a rule. It covers the whole call, until `authorize` narrows it to one request. */
  decision?: RuleDecision;
}

export interface PermissionPolicyOptions extends ApprovalOptions {
  /** The `Bash(…)` patterns of each tool list that has any. A command must match one pattern of every list. */
  commandPatternLists?: string[][];
  /** A swarm worker's commands cannot change the user's checkout, refs or stash. */
  isWorker?: boolean;
  getSettings(): Settings;
}

/** Returns the mode that allows the least. */
export const getStrictestMode = (...modes: (PermissionMode | undefined)[]): PermissionMode =>
  PERMISSION_MODES.findLast((mode) => modes.includes(mode)) ?? 'plan';

const toReadRule = (directory: string): string => `read ${directory}`;
function describeRisk(risk: PathRisk | undefined, { absolutePath, realPath }: ResolvedPath): string | undefined {
  if (!risk) return undefined;
  return absolutePath === realPath ? RISK_REASONS[risk] : `It resolves to ${realPath}. ${RISK_REASONS[risk]}`;
}

async function createDiff({ file, oldText, newText }: RequestOfType<'write-file'>): Promise<string> {
  const { createPatch } = await import('diff');
  const patch = createPatch(file.displayPath, oldText, newText, undefined, undefined, { context: 3, timeout: 1000 });
  return truncateMiddle(patch?.slice(patch.indexOf('\n--- ') + 1) ?? newText, MAX_DIFF_CHARACTERS);
}

/**
 * The only place where plan mode is enforced. It denies every type of request that it does not list.
 * Returns undefined for a request to which the normal rules apply.
 */
async function authorizeInPlanMode(
  request: PermissionRequest,
  signal: AbortSignal,
): Promise<PermissionGrant | undefined> {
  switch (request.type) {
    case 'read-file':
    case 'fetch-url':
    case 'call-tool':
      return undefined;
    case 'call-mcp-tool':
      if (request.isReadOnly) return undefined;
      throw new PermissionDeniedError('This run is read-only, and this tool may have side effects.');
    case 'run-command': {
      const { analysis, hasSandbox, requestedCapabilities } = request;
      const { createWholeGrant } = await import('./command-permissions.ts');
      const needsMoreAccess = (): boolean =>
        [requestedCapabilities, analysis.requirements, analysis.programRequirements].some(({ length }) => length > 0);
      if (hasSandbox && !needsMoreAccess()) {
        const retryDeniedReason = 'This is read-only (plan) mode: no writes, no network, no hidden files';
        return { ...createWholeGrant(analysis, 'read-only'), retryDeniedReason };
      }
      if (!hasSandbox && (await analysis.getRequiredPrefixes(signal))?.length === 0)
        return createWholeGrant(analysis, 'none');
      throw new PermissionDeniedError(`${PLAN_MODE_DENIAL} Only commands known to just read the workspace can run.`);
    }
    default:
      throw new PermissionDeniedError(PLAN_MODE_DENIAL);
  }
}

export class PermissionPolicy {
  readonly #options: PermissionPolicyOptions;
  readonly #paths: PathClassifier;
  readonly #approvals: Approvals;
  #commandPermissions: Promise<CommandPermissions> | undefined;

  constructor(options: PermissionPolicyOptions, paths: PathClassifier) {
    this.#options = options;
    this.#paths = paths;
    this.#approvals = new Approvals(options);
  }

  /** Prompts the user if `request` needs approval. Throws if it is not allowed. */
  async authorize(request: PermissionRequest, requester: Requester): Promise<PermissionGrant> {
    const { id, signal } = requester;
    const call = { id, signal, decision: await evaluateRequest(this.#paths, request, requester.decision, signal) };
    if (request.type === 'run-command') this.#checkCommandPatterns(request.analysis.command);
    const planModeGrant = this.#mode === 'plan' ? await authorizeInPlanMode(request, call.signal) : undefined;
    if (!planModeGrant) return (await this.#authorizeByType(request, call)) ?? {};
    if (request.type === 'run-command' && call.decision?.behavior === 'ask') {
      await this.#requireApproval(
        { kind: 'command', title: 'Run this command?', detail: request.analysis.displayText },
        call,
      );
    }
    return planModeGrant;
  }

  /** An ask rule has the effect of the `ask` mode on the requests that it covers. */
  #isAskMode({ decision }: Requester): boolean {
    return this.#mode === 'ask' || decision?.behavior === 'ask';
  }

  get #mode(): PermissionMode {
    return this.#options.getPermissionMode();
  }

  #authorizeByType(request: PermissionRequest, call: Requester): Promise<CommandGrant> | Promise<void> {
    switch (request.type) {
      case 'read-file':
        return this.#authorizeRead(request.file, call);
      case 'open-for-write':
        return this.#authorizeOpenForWrite(request, call);
      case 'write-file':
        return this.#authorizeWrite(request, call);
      case 'run-command':
        return this.#authorizeCommand(request, call);
      case 'retry-command':
        return this.#authorizeRetry(request, call);
      case 'keep-created-files':
        return this.#authorizeCreatedFiles(request.files, call);
      case 'fetch-url':
        return this.#authorizeFetch(request, call);
      case 'call-mcp-tool':
        return this.#authorizeMcpCall(request, call);
      case 'call-tool':
        return this.#authorizeToolCall(request, call);
      case 'control-swarm':
        return this.#authorizeSwarmControl(request, call);
      case 'write-memory':
        return this.#authorizeMemoryWrite(request, call);
    }
  }

  async #authorizeRead(file: ResolvedPath, call: Requester): Promise<void> {
    const risk = this.#paths.getReadRisk(file);
    if (risk && isPathInside(resolveSymlinks(getCredentialDirectory()), file.realPath)) {
      throw new PermissionDeniedError('Refused: the credentials of MCP servers cannot be read.');
    }
    if (!risk && !this.#isAskMode(call)) return;
    const { displayPath, realPath } = file;
    const reason = describeRisk(risk, file);
    const request = { kind: 'read', title: `Read ${displayPath}?`, detail: realPath, reason } as const;
    if (risk) this.#checkRemoteAccess('read', [realPath], call);
    if (risk !== 'outside') return this.#requireApproval(request, call);
    const configuredPaths = getRealTargets(
      getConfiguredCapabilities(this.#options.getSettings(), this.#paths),
      'read',
      'write',
    );
    if (!this.#isAskMode(call) && configuredPaths.some((directory) => isPathInside(directory, realPath))) return;
    if ([...walkUpDirectories(realPath)].some((ancestor) => this.#isStoredRuleAllowed(toReadRule(ancestor), call)))
      return;
    const isDirectory = !isUncPath(file.realPath) && statSync(realPath, { throwIfNoEntry: false })?.isDirectory();
    const directory = isDirectory ? realPath : path.dirname(realPath);
    await this.#requireApproval({ ...request, always: `reading in ${directory}` }, call, [toReadRule(directory)]);
  }

  /** The error of a failed edit reveals the file's content, so an existing file with a read risk needs read approval. */
  async #authorizeOpenForWrite({ file, wasRead }: RequestOfType<'open-for-write'>, call: Requester): Promise<void> {
    if (wasRead || (!this.#paths.getReadRisk(file) && call.decision?.behavior !== 'ask')) return;
    if (isUncPath(file.realPath) || statSync(file.realPath, { throwIfNoEntry: false }))
      await this.#authorizeRead(file, call);
  }

  async #authorizeWrite(request: RequestOfType<'write-file'>, call: Requester): Promise<void> {
    const { file } = request;
    const { isWorker, project } = this.#options;
    const risk = this.#paths.getWriteRisk(file);
    // No setting lets a worker change the user's own files without approval.
    const isUserFile = isWorker && risk && isInUserCheckout(project, file.realPath);
    const isWorkspaceFile = !risk || (risk === 'outside' && !isUserFile && isInAdditionalDirectory(this.#paths, file));
    const isRuleFile = this.#paths.rules?.isProtectedTarget(file.realPath);
    if (isWorkspaceFile && !isRuleFile && !this.#isAskMode(call)) return;
    if (!isWorkspaceFile) this.#checkRemoteAccess('write', [file.realPath], call);
    const title = `${request.isDeletion ? 'Delete' : 'Change'} ${file.displayPath}?`;
    const detail = await createDiff(request);
    if (isRuleFile) {
      return this.#promptUser({ kind: 'edit', title, detail, reason: RULE_FILE_WARNING, requiresUser: true }, call, []);
    }
    await this.#requireApproval(
      { kind: 'edit', title, detail, reason: describeRisk(risk, file) },
      isUserFile ? { ...call, decision: undefined } : call,
    );
  }

  /** An allow rule applies on a remote worker only if the worker has it too, so it needs no check. */
  #checkRemoteAccess(type: 'read' | 'write', files: string[], { decision }: Requester): void {
    const { remoteLimits } = this.#options;
    if (!remoteLimits || decision?.behavior === 'allow') return;
    const capabilities = files.map((target) => ({ type, target }));
    assertLeadCanApprove(capabilities, remoteLimits, this.#paths);
  }

  #checkCommandPatterns(command: string): void {
    const unmatchedPatterns = this.#options.commandPatternLists?.findLast(
      (patterns) => !patterns.some((pattern) => matchesCommandPattern(pattern, command)),
    );
    if (!unmatchedPatterns) return;
    throw new PermissionDeniedError(
      `This agent may run only single commands that match: ${unmatchedPatterns.join(', ')}.`,
    );
  }

  async #authorizeCommand(request: RequestOfType<'run-command'>, call: Requester): Promise<CommandGrant> {
    return (await this.#getCommandPermissions()).authorizeCommand(request, this.#createCommandApprover(call));
  }

  async #authorizeRetry({ analysis, requirements }: RequestOfType<'retry-command'>, call: Requester): Promise<void> {
    await (await this.#getCommandPermissions()).authorizeRetry(
      analysis,
      requirements,
      this.#createCommandApprover(call),
    );
  }

  /** Loaded with the first command, because it imports the shell parser. */
  #getCommandPermissions(): Promise<CommandPermissions> {
    this.#commandPermissions ??= import('./command-permissions.ts').then(
      (module) => new module.CommandPermissions(this.#options, this.#paths),
    );
    return this.#commandPermissions;
  }

  #createCommandApprover(call: Requester): CommandApprover {
    return {
      signal: call.signal,
      isAskMode: this.#isAskMode(call),
      decision: call.decision,
      isRuleAllowed: (rule) => this.#isStoredRuleAllowed(rule, call),
      requireApproval: (request, rules) => this.#promptUser(request, call, rules),
    };
  }

  #isStoredRuleAllowed(rule: string, call: Requester): boolean {
    return !this.#isAskMode(call) && this.#approvals.isRuleAllowed(rule);
  }

  async #authorizeToolCall({ tool, input }: RequestOfType<'call-tool'>, call: Requester): Promise<void> {
    if (call.decision?.behavior !== 'ask') return;
    const detail = truncateMiddle(JSON.stringify(input, null, 2), MAX_DETAIL_CHARACTERS);
    await this.#requireApproval({ kind: 'tool', title: `Call ${tool}?`, detail }, call);
  }

  #authorizeCreatedFiles(files: string[], call: Requester): Promise<void> {
    this.#checkRemoteAccess('write', files, call);
    const title = `Keep ${files.map((file) => this.#paths.getDisplayPath(file)).join(', ')}, which a command created?`;
    const reason = RISK_REASONS.autoExecuted;
    const requiresUser = files.some((file) => this.#paths.rules?.isProtectedTarget(file)) || undefined;
    return this.#requireApproval({ kind: 'edit', title, reason, detail: files.join('\n'), requiresUser }, call);
  }

  async #authorizeFetch(
    { url, redirectedFrom, isSandboxServer }: RequestOfType<'fetch-url'>,
    call: Requester,
  ): Promise<void> {
    if (isSandboxServer && !this.#isAskMode(call)) return;
    const { host, href } = url;
    const title = `Fetch a page from ${host}?`;
    const reason = redirectedFrom && `${redirectedFrom.host} redirects there.`;
    const request = { kind: 'fetch', title, detail: href, reason, always: `pages from ${host}` } as const;
    return this.#requireApproval(request, call, [`fetch ${host}`]);
  }

  async #authorizeMcpCall(request: RequestOfType<'call-mcp-tool'>, call: Requester): Promise<void> {
    const { server, tool, qualifiedName, isReadOnly, input } = request;
    if (isReadOnly && !this.#isAskMode(call)) return;
    const title = `Call ${tool} on the MCP server "${server}"?`;
    const detail = truncateMiddle(JSON.stringify(input, null, 2), MAX_DETAIL_CHARACTERS);
    const always = `${tool} on "${server}"`;
    await this.#requireApproval({ kind: 'tool', title, detail, always }, call, [`tool ${qualifiedName}`]);
  }

  async #authorizeSwarmControl({ tool, input }: RequestOfType<'control-swarm'>, call: Requester): Promise<void> {
    if (!this.#isAskMode(call)) return;
    const detail = truncateMiddle(JSON.stringify(input, null, 2), MAX_DETAIL_CHARACTERS);
    await this.#requireApproval({ kind: 'tool', title: `Call the swarm tool ${tool}?`, detail }, call);
  }

  async #authorizeMemoryWrite(request: RequestOfType<'write-memory'>, call: Requester): Promise<void> {
    const { isDelete, isShared, namespace, key, value } = request;
    const isGlobal = String(namespace).trim().toLowerCase() === 'global';
    const scope = isShared ? 'team' : isGlobal ? 'global' : 'project';
    if (scope === 'project' && !this.#isAskMode(call)) return;
    const title = `${isDelete ? 'Delete this note from' : 'Store this note in'} ${scope} memory?`;
    const valueText = typeof value === 'string' ? value : String(JSON.stringify(value));
    const detail = isDelete ? String(key) : `${key}: ${truncateMiddle(valueText, MAX_DETAIL_CHARACTERS)}`;
    const reason = MEMORY_SCOPE_REASONS[scope];
    await this.#requireApproval({ kind: 'tool', title, detail, reason }, call);
  }

  async #requireApproval(request: ApprovalRequest, call: Requester, rules: string[] = []): Promise<void> {
    if (call.decision?.behavior !== 'allow') await this.#promptUser(request, call, rules);
  }

  /** Neither a stored approval nor `--yes` answers an ask rule, so `always` is not offered for one. */
  #promptUser(request: ApprovalRequest, { id, signal, decision }: Requester, rules: string[]): Promise<void> {
    if (decision?.behavior !== 'ask') return this.#approvals.requireApproval({ ...request, callId: id }, rules, signal);
    const reason = [decision.reason, request.reason].filter(Boolean).join(' ');
    return this.#approvals.requireApproval({ ...request, reason, requiresUser: true, callId: id }, [], signal);
  }
}
