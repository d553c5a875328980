// The output of `--list` and `--conversations`.

import { listConversations } from '../../agent/conversation-store.ts';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import { toAgentDefinitionJson, toConversationSummaryJson } from '../../agent/json-output.ts';
import { loadClaudeSettings } from '../../agent/settings/claude-settings.ts';
import { listSetupWarnings } from '../../agent/settings/setup-warnings.ts';
import { findProject } from '../../config/project.ts';
import { alignColumns, truncateLine } from '../../util/text.ts';
import { formatLocalTime, printJson, printToStderr, printToStdout } from '../terminal.ts';

export function printAgents(directory: string, asJson: boolean): void {
  const { agents, problems: catalogProblems } = loadDefinitionCatalog([directory]);
  const problems = [...catalogProblems, ...loadClaudeSettings([directory]).problems];
  const warnings = listSetupWarnings([directory]);
  for (const problem of problems) printToStderr(`Not loaded: ${problem}`);
  if (!asJson) for (const warning of warnings) printToStderr(warning);
  if (asJson) printJson({ agents: agents.map(toAgentDefinitionJson), problems, warnings });
  else printToStdout(alignColumns(agents.map(({ name, description }) => [name, truncateLine(description, 100)])));
}

export function printConversations(directory: string, asJson: boolean): void {
  const conversations = listConversations(findProject(directory));
  if (asJson) printJson({ conversations: conversations.map(toConversationSummaryJson) });
  else if (conversations.length === 0) process.stderr.write('This project has no conversations yet.\n');
  else {
    printToStdout(
      alignColumns(conversations.map(({ id, updatedAt, title }) => [id, formatLocalTime(updatedAt), title])),
    );
  }
}
