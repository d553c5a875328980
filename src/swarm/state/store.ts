// SQLite persistence for a project's swarms, agents and tasks, and the per-task file locks.
import { existsSync } from 'node:fs';
import path from 'node:path';
import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { isFileLocked, tryAcquireFileLock } from '../../db/file-lock.ts';
import { createStatementCache, openDatabase, runInTransaction } from '../../db/sqlite.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { createPrivateDirectory } from '../../util/paths.ts';
import {
  fromStoredAgent,
  fromStoredSubtask,
  fromStoredSwarm,
  fromStoredTask,
  type StoredAgent,
  type StoredSubtask,
  type StoredSwarm,
  type StoredTask,
  toStoredAgent,
  toStoredSubtask,
  toStoredSwarm,
  toStoredTask,
} from './serialization.ts';
import {
  endTask,
  getParentTaskId,
  isTaskActive,
  type Subtask,
  type Swarm,
  type SwarmAgent,
  type SwarmTask,
} from './task.ts';

const DATABASE_FILE_NAME = 'swarms.db';
const MAX_LISTED_INACTIVE_TASKS = 20;
/** Longer than `isFileLocked` in another process holds the lock to test it. */
const LOCK_TIMEOUT_MS = 250;

const MIGRATIONS = [
  `CREATE TABLE swarms (id TEXT PRIMARY KEY, record TEXT NOT NULL);
   CREATE TABLE agents (id TEXT PRIMARY KEY, swarm_id TEXT NOT NULL, record TEXT NOT NULL);
   CREATE INDEX agents_by_swarm ON agents (swarm_id);
   CREATE TABLE tasks (id TEXT PRIMARY KEY, parent_id TEXT, is_active INTEGER NOT NULL, record TEXT NOT NULL);
   CREATE INDEX tasks_by_parent ON tasks (parent_id);
   CREATE INDEX tasks_by_activity ON tasks (is_active);
   CREATE TABLE subtasks (task_id TEXT, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (task_id, number));
   CREATE TABLE cancellations (task_id TEXT NOT NULL, subtask_id TEXT);`,
];

/** Matches a row of `tasks` that awaits the user: a draft, unresolved changes, or the work of `listUnappliedWork`. */
const IS_UNSETTLED_SQL = `CASE coalesce(record ->> 'resolution', '')
  WHEN '' THEN coalesce(record ->> 'isHeld', record ->> 'base', record ->> 'changeLogIds', record ->> 'checkpoints') NOTNULL
  WHEN 'accepted' THEN record ->> 'hasUnappliedFiles' OR json_array_length(record, '$.repairBranches') OR EXISTS (
    SELECT 1 FROM subtasks WHERE task_id = tasks.id AND subtasks.record ->> 'status' != 'completed'
      AND json_array_length(subtasks.record, '$.keptBranches') + json_array_length(subtasks.record, '$.keptFolders'))
  END`;

interface CancellationRequest {
  taskId: string;
  /** Undefined to cancel the whole task. */
  subtaskId: string | undefined;
}

/** The store is shared by all of a project's processes. Only the holder of a task's lock may save that task. */
export class SwarmStore {
  readonly project: Project;
  readonly #database: DatabaseSync;
  readonly #prepare: (sql: string) => StatementSync;
  readonly #lockDirectory: string;

  /** Whether the project's database file exists. The constructor creates it. */
  static exists(project: Project): boolean {
    return existsSync(path.join(project.dataDirectory, DATABASE_FILE_NAME));
  }

  constructor(project: Project) {
    this.project = project;
    this.#database = openDatabase(ensureProjectDataPath(project, DATABASE_FILE_NAME), MIGRATIONS);
    this.#prepare = createStatementCache(this.#database);
    this.#lockDirectory = path.join(project.dataDirectory, 'task-locks');
  }

  saveSwarm(swarm: Swarm): void {
    const sql = 'INSERT INTO swarms VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record';
    this.#prepare(sql).run(swarm.id, JSON.stringify(toStoredSwarm(swarm)));
  }

  /** Returns the newest swarm that is not private to a task. */
  getLatestSwarm(): Swarm | undefined {
    const clause = "swarms WHERE record ->> 'origin' != 'private' ORDER BY rowid DESC LIMIT 1";
    return this.#selectRecords<StoredSwarm>(clause).map(fromStoredSwarm)[0];
  }

  addAgent(agent: SwarmAgent): void {
    const record = JSON.stringify(toStoredAgent(agent));
    this.#prepare('INSERT INTO agents VALUES (?, ?, ?)').run(agent.id, agent.swarmId, record);
  }

  removeAgent(agent: SwarmAgent): void {
    this.#prepare('DELETE FROM agents WHERE id = ?').run(agent.id);
  }

  listAgents(swarmId: string): SwarmAgent[] {
    return this.#selectRecords<StoredAgent>('agents WHERE swarm_id = ? ORDER BY rowid', swarmId).map(fromStoredAgent);
  }

  /** Saves `task` and its subtasks in one transaction. */
  saveTask(task: SwarmTask): void {
    runInTransaction(this.#database, () => this.#saveTaskAndSubtasks(task));
  }

  /** Like `saveTask`, and deletes the stored subtasks that `task` no longer has. */
  replaceSubtasks(task: SwarmTask): void {
    runInTransaction(this.#database, () => {
      this.#prepare('DELETE FROM subtasks WHERE task_id = ?').run(task.id);
      this.#saveTaskAndSubtasks(task);
    });
  }

  /** Saves the fields of `task` without its subtasks. */
  saveTaskRow(task: SwarmTask): void {
    const record = JSON.stringify(toStoredTask(task));
    this.#prepare(
      `INSERT INTO tasks VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET is_active = excluded.is_active, record = excluded.record`,
    ).run(task.id, getParentTaskId(task) ?? null, Number(isTaskActive(task)), record);
  }

  saveSubtask(task: SwarmTask, subtask: Subtask): void {
    const record = JSON.stringify(toStoredSubtask(subtask));
    this.#prepare('REPLACE INTO subtasks VALUES (?, ?, ?)').run(task.id, subtask.number, record);
  }

  findTask(taskId: string): SwarmTask | undefined {
    this.markInterruptedTasks();
    return this.#selectTasks('id = ?', taskId)[0];
  }

  getTask(taskId: string): SwarmTask {
    const task = this.findTask(taskId);
    if (task) return task;
    throw new RoundhouseError(
      'unknown_task',
      `This project has no task "${taskId}". The swarm's status lists its tasks.`,
    );
  }

  /** Lists the top-level tasks that are active, unsettled or recent, newest first. */
  listRecentTasks(): SwarmTask[] {
    this.markInterruptedTasks();
    const recentIds = `SELECT id FROM tasks WHERE parent_id IS NULL AND is_active = 0 ORDER BY rowid DESC LIMIT ${MAX_LISTED_INACTIVE_TASKS}`;
    const isListed = `is_active = 1 OR id IN (${recentIds}) OR ${IS_UNSETTLED_SQL}`;
    return this.#selectTasks(`parent_id IS NULL AND (${isListed}) ORDER BY rowid DESC`);
  }

  /** Lists the tasks whose `worktreesExpireAt` has passed. */
  listExpiredTasks(): SwarmTask[] {
    return this.#selectTasks("record ->> 'worktreesExpireAt' <= ?", Date.now());
  }

  /** Lists the tasks that the workers of `taskId` started, oldest first. */
  listChildTasks(taskId: string): SwarmTask[] {
    return this.#selectTasks('parent_id = ? ORDER BY rowid', taskId);
  }

  /** Returns the number of inactive top-level tasks that are too old for `listRecentTasks`. */
  countOlderTasks(): number {
    const row = this.#prepare('SELECT count(*) AS count FROM tasks WHERE parent_id IS NULL AND is_active = 0').get();
    return Math.max(0, Number(row?.count) - MAX_LISTED_INACTIVE_TASKS);
  }

  /** Marks as interrupted each active task whose lock is free, because the process that ran it has exited. */
  markInterruptedTasks(): void {
    if (this.#listOrphanedTaskIds().length === 0) return;
    // The query is repeated inside the transaction, because a task may have just ended or been resumed.
    runInTransaction(this.#database, () => {
      for (const task of this.#listOrphanedTaskIds().flatMap((taskId) => this.#selectTasks('id = ?', taskId))) {
        endTask(task, 'interrupted');
        this.#saveTaskAndSubtasks(task);
      }
    });
  }

  /** Returns the function that releases the exclusive lock on `taskId`, or undefined if the lock is held. */
  tryAcquireTaskLock(taskId: string): (() => void) | undefined {
    return tryAcquireFileLock(path.join(createPrivateDirectory(this.#lockDirectory), taskId), LOCK_TIMEOUT_MS);
  }

  /** Acquires the exclusive lock on `taskId` and returns its release function. Throws `task_busy` if it is held. */
  acquireTaskLock(taskId: string): () => void {
    const unlock = this.tryAcquireTaskLock(taskId);
    if (unlock) return unlock;
    throw new RoundhouseError('task_busy', `${taskId} is still running. Wait for it, or cancel it first.`);
  }

  /** Acquires the lock on an existing task, then reads the task. */
  getTaskForUpdate(taskId: string): { task: SwarmTask; unlock(): void } {
    // The first read rejects an unknown id before it becomes a file name, and marks an orphaned task as interrupted.
    const unlock = this.acquireTaskLock(this.getTask(taskId).id);
    return { task: this.getTask(taskId), unlock };
  }

  /** Records a request for the process that runs the task to poll. Does nothing if the task is inactive. */
  requestCancellation({ taskId, subtaskId }: CancellationRequest): void {
    const sql = 'INSERT INTO cancellations SELECT id, ? FROM tasks WHERE id = ? AND is_active = 1';
    this.#prepare(sql).run(subtaskId ?? null, taskId);
  }

  listCancellationRequests(): CancellationRequest[] {
    return this.#prepare('SELECT task_id, subtask_id FROM cancellations')
      .all()
      .map((row) => ({ taskId: row.task_id as string, subtaskId: (row.subtask_id as string | null) ?? undefined }));
  }

  /** Returns a value that changes whenever any connection writes to the database. */
  getRevision(): string {
    const sql = "SELECT data_version || '.' || total_changes() AS revision FROM pragma_data_version";
    return this.#prepare(sql).get()?.revision as string;
  }

  close(): void {
    this.#database.close();
  }

  #selectRecords<Stored>(fromClause: string, ...parameters: SQLInputValue[]): Stored[] {
    const rows = this.#prepare(`SELECT record FROM ${fromClause}`).all(...parameters);
    return rows.map((row) => JSON.parse(row.record as string));
  }

  #selectTasks(whereClause: string, ...parameters: SQLInputValue[]): SwarmTask[] {
    return this.#selectRecords<StoredTask>(`tasks WHERE ${whereClause}`, ...parameters).map((storedTask) => {
      const subtasks = this.#selectRecords<StoredSubtask>('subtasks WHERE task_id = ? ORDER BY number', storedTask.id);
      return fromStoredTask(storedTask, subtasks.map(fromStoredSubtask));
    });
  }

  #saveTaskAndSubtasks(task: SwarmTask): void {
    this.saveTaskRow(task);
    for (const subtask of task.subtasks) this.saveSubtask(task, subtask);
    if (!isTaskActive(task)) this.#prepare('DELETE FROM cancellations WHERE task_id = ?').run(task.id);
  }

  #listOrphanedTaskIds(): string[] {
    return this.#prepare('SELECT id FROM tasks WHERE is_active = 1')
      .all()
      .map((row) => row.id as string)
      .filter((taskId) => !isFileLocked(path.join(this.#lockDirectory, taskId)));
  }
}
