// `roundhouse diff`, `undo` and `redo`: show, undo and redo the changes of the project's latest turn.

import { existsSync } from 'node:fs';
import path from 'node:path';
import type { Command } from 'commander';
import { findLatestChangeLog, importLegacyConversations, listChangeLogs } from '../../agent/project-changes.ts';
import { summarizeChangedFiles, toRootRelativePath } from '../../agent/turn-changes.ts';
import type { ChangeLog } from '../../checkpoints/change-log.ts';
import type { RevertDirection } from '../../checkpoints/change-log-format.ts';
import { isBackgroundLog } from '../../checkpoints/conversation-changes.ts';
import { createPatches } from '../../checkpoints/patch.ts';
import { PARTIAL_REASON, type RevertResult, revertChanges, selectRevertibleFiles } from '../../checkpoints/revert.ts';
import { findProject, type Project } from '../../config/project.ts';
import { recoverInterruptedAccepts } from '../../swarm/accept-recovery.ts';
import { createUsageError } from '../../util/errors.ts';
import { toSingleLine } from '../../util/sanitize.ts';
import { alignColumns, formatQuantity, truncateLine } from '../../util/text.ts';
import { formatChangedFiles, formatCommandName, formatPath, printPatches } from '../changed-files.ts';
import { createCommand } from '../options.ts';
import { promptConfirmation } from '../prompt.ts';
import { formatLocalTime } from '../terminal.ts';

/** Selects the turn with `id`, or else the latest one of the conversation or the project. */
export interface ChangeScope {
  project: Project;
  id?: string;
  /** Set in an interactive conversation. */
  conversationId?: string;
}

interface RevertCommandOptions {
  yes?: boolean;
  withConflicts?: boolean;
}

const ID_DESCRIPTION = 'An id from "roundhouse diff --list", instead of the latest turn';
const SHORT_ID_LENGTH = 8;
const MAX_TITLE_LENGTH = 80;

const printLines = (lines: string[], stream: NodeJS.WriteStream = process.stdout): void =>
  void stream.write(lines.map((line) => `${line}\n`).join(''));

const formatShortId = (id: string): string => id.slice(-SHORT_ID_LENGTH).replace(/^-/, '');

const formatTitle = ({ title }: ChangeLog): string => truncateLine(toSingleLine(title), MAX_TITLE_LENGTH);

/** Returns a function that shows a path relative to the project's checkout. */
const createPathFormatter =
  (project: Project) =>
  (file: string): string =>
    formatPath(toRootRelativePath(project.checkout, file));

export async function runDiffCommand(argv: string[]): Promise<number> {
  const command = createCommand('roundhouse diff')
    .description("Prints the changes of the project's latest turn that changed files, as a unified diff.")
    .argument('[id]', ID_DESCRIPTION)
    .option('--calls', "Print each call's changes, including those that a later call replaced")
    .option('--list', 'List the turns and tasks that changed files instead')
    .parse(argv, { from: 'user' });
  const project = findProject(process.cwd());
  if (command.opts().list) return printChangeLogs(project);
  await printChanges({ project, id: command.args[0] }, { showsCalls: command.opts().calls });
  return 0;
}

export async function printChanges(scope: ChangeScope, { showsCalls = false } = {}): Promise<void> {
  const { project, id, conversationId } = scope;
  const changeLog = await findChangeLog(scope, 'undo');
  if (!changeLog) {
    const scopeName = conversationId ? 'conversation' : 'project';
    printLines([`No turn in this ${scopeName} has changes that are in effect.`], process.stderr);
    return;
  }
  const files = id === undefined ? selectRevertibleFiles(changeLog, 'undo') : changeLog.files;
  const steps = showsCalls ? changeLog.callSteps : files.flatMap((file) => file.steps);
  const getDisplayPath = (file: string): string => toRootRelativePath(project.checkout, file);
  await printPatches((options) => createPatches(project, steps, { ...options, getDisplayPath }));
}

export function runUndoCommand(argv: string[]): Promise<number> {
  const command = createCommand('roundhouse undo')
    .description("Undoes the project's latest turn that changed files, and keeps everyone else's changes.")
    .option('-y, --yes', 'Do not ask for confirmation');
  return runRevertCommand(command, 'undo', argv);
}

export function runRedoCommand(argv: string[]): Promise<number> {
  const command = createCommand('roundhouse redo')
    .description('Reverses the latest undo, rollback or discard.')
    .option('-y, --yes', 'Accepted for symmetry with undo: redo never asks');
  return runRevertCommand(command, 'redo', argv);
}

function runRevertCommand(command: Command, direction: RevertDirection, argv: string[]): Promise<number> {
  command
    .argument('[id]', ID_DESCRIPTION)
    .option('--with-conflicts', 'Write conflict markers where the same lines were changed again')
    .parse(argv, { from: 'user' });
  return revertLatestChanges({ project: findProject(process.cwd()), id: command.args[0] }, direction, command.opts());
}

/** Lists the files, and asks before an undo. Resolves to the exit code. */
export async function revertLatestChanges(
  scope: ChangeScope,
  direction: RevertDirection,
  options: RevertCommandOptions,
): Promise<number> {
  const { project } = scope;
  const changeLog = await findChangeLog(scope, direction, options.withConflicts);
  const files = changeLog ? selectRevertibleFiles(changeLog, direction, options.withConflicts) : [];
  if (direction === 'undo' && scope.id === undefined) await printSkippedBackgroundLog(scope);
  if (!changeLog || files.length === 0) {
    printLines([`There is nothing to ${direction}.`], process.stderr);
    return 1;
  }
  const toDisplayPath = createPathFormatter(project);
  const excludedNames = direction === 'undo' ? changeLog.excludedPaths.map(toDisplayPath) : [];
  printLines([
    `${direction === 'undo' ? 'Undo' : 'Redo'} "${formatTitle(changeLog)}":`,
    ...formatChangedFiles(summarizeChangedFiles(project.checkout, files)),
    ...(excludedNames.length > 0
      ? [`Not included (commits, regenerable or large files): ${excludedNames.join(', ')}`]
      : []),
  ]);
  if (direction === 'undo' && !options.yes) {
    if (!process.stdin.isTTY) throw createUsageError('Nothing was undone: there is no terminal to ask on. Add --yes.');
    if (!(await promptConfirmation(`Undo the changes to ${formatQuantity(files.length, 'file')}?`))) return 1;
  }
  const paths = files.map((file) => file.path);
  const result = await revertChanges(project, changeLog.id, direction, {
    paths,
    writeConflictMarkers: options.withConflicts,
  });
  printRevertResult(result, direction, toDisplayPath, scope.conversationId !== undefined);
  return result.notRestored.length > 0 ? 1 : 0;
}

/** Names the latest changes if they happened between turns. They can be the user's own, so only their id undoes them. */
async function printSkippedBackgroundLog({ project, conversationId = '' }: ChangeScope): Promise<void> {
  const latestLog = await findLatestChangeLog(
    project,
    'changedAt',
    (changeLog) => changeLog.id.startsWith(conversationId) && selectRevertibleFiles(changeLog, 'undo').length > 0,
  );
  if (!latestLog || !isBackgroundLog(latestLog)) return;
  const hint = `"roundhouse undo ${formatShortId(latestLog.id)}" lists and undoes them.`;
  printLines([`Files also changed between turns, while a background command ran. ${hint}`], process.stderr);
}

function printRevertResult(
  { restored, notRestored, conflicts, partial }: RevertResult,
  direction: RevertDirection,
  toDisplayPath: (file: string) => string,
  isInteractive: boolean,
): void {
  const [participle, opposite] = direction === 'undo' ? ['undone', 'redo'] : ['redone', 'undo'];
  printLines([
    ...conflicts.map((file) => `Conflict markers in ${toDisplayPath(file)}`),
    ...(restored.length > 0
      ? [
          `${formatQuantity(restored.length, 'file')} ${participle}. ${formatCommandName(opposite, isInteractive)} reverses this.`,
        ]
      : []),
  ]);
  const failureLines = notRestored.map(
    ({ path: file, reason }) => `Not ${participle}: ${toDisplayPath(file)}. ${toSingleLine(reason)}`,
  );
  for (const file of partial) failureLines.push(`Partly ${participle}: ${toDisplayPath(file)}. ${PARTIAL_REASON}`);
  if (partial.length > 0 || notRestored.some(({ isConflict }) => isConflict)) {
    failureLines.push(
      `${formatCommandName(`${direction} --with-conflicts`, isInteractive)} writes conflict markers, and replaces a binary file.`,
    );
  }
  printLines(failureLines, process.stderr);
}

/** Creates the logs of interrupted accepts, and of the turns that version 0.1.0 stored. */
async function createMissingLogs(project: Project): Promise<void> {
  await recoverInterruptedAccepts(project);
  if (existsSync(path.join(project.dataDirectory, 'checkpoints'))) await importLegacyConversations(project);
}

async function listAllChangeLogs(project: Project): Promise<ChangeLog[]> {
  await createMissingLogs(project);
  return listChangeLogs(project);
}

/** Without `id`, returns the log with the latest change that is in effect or, for a redo, with the latest undo. */
async function findChangeLog(
  { project, id, conversationId = '' }: ChangeScope,
  direction: RevertDirection,
  includesPartial = false,
): Promise<ChangeLog | undefined> {
  if (id !== undefined) {
    const matches = (await listAllChangeLogs(project)).filter((changeLog) => changeLog.id.endsWith(id));
    if (matches.length === 1) return matches[0];
    const cause = matches.length === 0 ? `No turn has the id "${id}"` : `${matches.length} turns match "${id}"`;
    throw createUsageError(`${cause}. "roundhouse diff --list" lists the ids.`);
  }
  const findLog = (): Promise<ChangeLog | undefined> =>
    findLatestChangeLog(
      project,
      direction === 'redo' ? 'undoneAt' : 'changedAt',
      (changeLog) =>
        changeLog.id.startsWith(conversationId) &&
        (direction === 'redo' || !isBackgroundLog(changeLog)) &&
        selectRevertibleFiles(changeLog, direction, includesPartial).length > 0,
    );
  const changeLog = await findLog();
  if (changeLog) return changeLog;
  // What version 0.1.0 stored is older than every log, and reading it is slow.
  await createMissingLogs(project);
  return findLog();
}

async function printChangeLogs(project: Project): Promise<number> {
  const rows = (await listAllChangeLogs(project)).map((changeLog) => {
    const { id, files, changedAt } = changeLog;
    const undoneCount = selectRevertibleFiles(changeLog, 'redo').length;
    return [
      formatShortId(id),
      formatLocalTime(changedAt),
      formatQuantity(files.length, 'file') + (undoneCount > 0 ? `, ${undoneCount} undone` : ''),
      formatTitle(changeLog),
    ];
  });
  if (rows.length > 0) printLines([alignColumns(rows)]);
  else printLines(['No turn in this project has changed files.'], process.stderr);
  return 0;
}
