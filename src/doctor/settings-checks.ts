// `doctor` checks of the permission rules, hooks and other settings that a user shares with Claude Code.

import { RULE_BEHAVIORS } from '../agent/permissions/rule-syntax.ts';
import { loadClaudeSettings } from '../agent/settings/claude-settings.ts';
import { listRuleErrors } from '../agent/settings/session-settings.ts';
import { inspectSetup } from '../agent/settings/setup-warnings.ts';
import type { Settings } from '../config/settings.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { formatQuantity } from '../util/text.ts';
import { createOkResult, createProblemResult, createWarningResult, type Finding } from './finding.ts';

/** Returns no finding if nothing is configured. */
export function checkAgentSettings(settings: Settings, roots: string[]): Finding[] {
  const { files, problems } = loadClaudeSettings(roots);
  const sources = [...files, { path: 'The permissions setting', hooks: [], ...settings.permissions }];
  const summaries = sources.flatMap((source) => {
    const counts = RULE_BEHAVIORS.map((behavior) => [source[behavior]?.length ?? 0, `${behavior} rule`] as const);
    const quantities = [...counts, [source.hooks.length, 'hook'] as const]
      .filter(([count]) => count > 0)
      .map(([count, noun]) => formatQuantity(count, noun));
    return quantities.length > 0 ? `${source.path}: ${quantities.join(', ')}.` : [];
  });
  const { loadErrors, warnings } = inspectSetup(roots, settings);
  const createFindings = (name: string, messages: string[], createResult: typeof createOkResult): Finding[] =>
    messages.map((message) => ({ name, ...createResult(toSingleLine(message)) }));
  return [
    ...createFindings('Rules', [...problems, ...listRuleErrors(settings)], createProblemResult),
    ...createFindings('Rules', summaries, createOkResult),
    ...createFindings('Not loaded', loadErrors, createWarningResult),
    ...createFindings('Unsupported', warnings, createWarningResult),
  ];
}
