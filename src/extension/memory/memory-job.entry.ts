// A worker thread that runs one long memory operation, and posts its result.
import { parentPort, workerData } from 'node:worker_threads';
import type { Project } from '../../config/project.ts';
import { deleteSelections, type EntrySelection, purgeSelections, undoOperation } from '../../memory/bulk-changes.ts';
import { importClaudeCodeMemory } from '../../memory/claude-code-import.ts';
import type { ImportSummary, MemoryOperation } from '../../memory/entry.ts';
import { exportMemoryFile } from '../../memory/export.ts';
import { formatEntryCount, formatImportSummary, formatOperationUndo, formatPurgeSummary } from '../../memory/format.ts';
import { type ConflictPolicy, importMemoryFile } from '../../memory/import.ts';
import { recoverMemory } from '../../memory/recovery.ts';
import { MemoryService } from '../../memory/service.ts';

export type MemoryJob =
  | { kind: 'export'; file: string; namespace?: string }
  | { kind: 'import'; file: string; policy: ConflictPolicy }
  | { kind: 'import-claude-code' }
  | { kind: 'recover'; oldRoot: string }
  | { kind: 'delete'; selections: EntrySelection[] }
  | { kind: 'purge'; selections: EntrySelection[]; scope: 'all' | 'history' }
  | { kind: 'undo'; operation: MemoryOperation }
  | { kind: 'open' };

export interface MemoryJobScope {
  project: Project;
  /** The window's team database, which can differ from the one that the store used last. */
  teamTarget?: string;
}

export interface MemoryJobResult {
  message: string;
  /** The bulk operation that the job ran, if any. */
  operationId?: number;
  /** Whether an import skipped entries because the stored ones are newer. */
  hasSuperseded?: boolean;
}

const toImportResult = (verb: string, summary: ImportSummary): MemoryJobResult => ({
  message: formatImportSummary(verb, summary),
  operationId: summary.operationId,
  hasSuperseded: summary.superseded > 0,
});

function runJob(memory: MemoryService, job: MemoryJob): MemoryJobResult {
  switch (job.kind) {
    case 'export':
      return {
        message: `Exported ${formatEntryCount(exportMemoryFile(memory, job.file, job.namespace))} to ${job.file}.`,
      };
    case 'import':
      return toImportResult('Imported', importMemoryFile(memory, job.file, job.policy));
    case 'import-claude-code':
      return toImportResult('Imported', importClaudeCodeMemory(memory, 'keep-newer'));
    case 'recover':
      return toImportResult('Recovered', recoverMemory(memory, job.oldRoot));
    case 'delete': {
      const { entryCount, operationId } = deleteSelections(memory, job.selections);
      return { message: `Deleted ${formatEntryCount(entryCount)}.`, operationId };
    }
    case 'purge':
      return { message: formatPurgeSummary(purgeSelections(memory, job.selections, job.scope)) };
    case 'undo':
      return { message: formatOperationUndo(job.operation, undoOperation(memory, job.operation.id)) };
    case 'open':
      // Opening the stores reverts any interrupted operation.
      memory.getStores();
      return { message: '' };
  }
}

const { project, teamTarget, job } = workerData as MemoryJobScope & { job: MemoryJob };
const memory = new MemoryService(project);
memory.setTeamTarget(teamTarget);
try {
  parentPort?.postMessage(runJob(memory, job));
} finally {
  memory.close();
}
