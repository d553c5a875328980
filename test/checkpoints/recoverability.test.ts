// Interleaves agent calls, the user's writes, kills, undo, redo and pruning, and checks that nothing the user wrote is lost.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { buildSync } from 'esbuild';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { listChangeLogs } from '../../src/agent/project-changes.ts';
import { ChangeRecorder } from '../../src/checkpoints/change-recorder.ts';
import { loadChangeLog } from '../../src/checkpoints/change-recovery.ts';
import { createPatches } from '../../src/checkpoints/patch.ts';
import { pruneCheckpoints } from '../../src/checkpoints/pruning.ts';
import { revertChanges, selectRevertibleFiles } from '../../src/checkpoints/revert.ts';
import { findProject } from '../../src/config/project.ts';
import { readTextIfExists } from '../../src/util/files.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';
import { readTree } from './fixture.ts';

const name = fc.constantFrom('a.txt', 'b.txt', 'ignored/data.db');
const lineIndex = fc.nat(3);
const agentEdit = fc.record({ name, lineIndex, kind: fc.constantFrom('insert', 'replace', 'overwrite', 'delete') });
const userWrite = fc.record({ name, lineIndex });
/** SIGKILL comes before the call ends, or before the process's `operationNumber`-th file operation if that is earlier. */
const kill = fc.record({ operationNumber: fc.integer({ min: 1, max: 16 }), allowsEnd: fc.boolean() });
const operation = fc.oneof(
  { weight: 3, arbitrary: fc.record({ type: fc.constant('write'), userWrite }) },
  {
    weight: 4,
    arbitrary: fc.record({
      type: fc.constantFrom('fileTool', 'command'),
      agentEdit,
      concurrentWrite: fc.option(userWrite, { freq: 2 }),
      kill: fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, { weight: 2, arbitrary: kill }),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({ type: fc.constantFrom('undo', 'undo', 'redo'), writeConflictMarkers: fc.boolean() }),
  },
  { weight: 1, arbitrary: fc.record({ type: fc.constant('endTurn') }) },
);

/** Every line is unique. The user only inserts lines, so each one that they write has to remain recoverable. */
class Workspace {
  root = createTempDirectory({ '.gitignore': 'ignored/\n', 'a.txt': 'user a\n', 'ignored/data.db': 'user data\n' });
  project = findProject(this.root);
  userLines = ['user a', 'user data'];
  /** The user's lines that a call's change set includes, because they were written while it ran. */
  concurrentLines = new Set();
  #sequenceNumber = 0;
  #recorder: ChangeRecorder | undefined;
  readonly #callScript: string;

  constructor(callScript) {
    this.#callScript = callScript;
  }

  listLines() {
    return Object.values(readTree(this.root)).flatMap((text) => text.split('\n'));
  }

  writeAsUser({ name, lineIndex }, isDuringCall = false) {
    const line = `user ${this.#sequenceNumber++}`;
    this.#writeLines(name, this.#readLines(name).toSpliced(lineIndex, 0, line));
    this.userLines.push(line);
    if (isDuringCall) this.concurrentLines.add(line);
  }

  async runCall({ type, agentEdit: { name, lineIndex, kind }, concurrentWrite, kill }) {
    const file = path.join(this.root, name);
    const call = await (kill ? this.#beginKilledCall(type, file, kill) : this.#beginCall(type, file));
    if (!call) return;
    const line = `agent ${this.#sequenceNumber++}`;
    if (kind === 'delete') rmSync(file, { force: true });
    else if (kind === 'overwrite') this.#writeLines(name, [line]);
    else this.#writeLines(name, this.#readLines(name).toSpliced(lineIndex, kind === 'replace' ? 1 : 0, line));
    if (concurrentWrite) this.writeAsUser(concurrentWrite, true);
    await call.end();
  }

  async endTurn() {
    await this.#recorder?.close();
    this.#recorder = undefined;
  }

  async revertLatest(direction, writeConflictMarkers) {
    await this.endTurn();
    const changeLogs = await listChangeLogs(this.project);
    if (direction === 'redo') changeLogs.sort((left, right) => right.undoneAt - left.undoneAt);
    const changeLog = changeLogs.find((candidate) => selectRevertibleFiles(candidate, direction).length > 0);
    if (!changeLog) return;
    await revertChanges(this.project, changeLog.id, direction, { writeConflictMarkers });
  }

  #beginCall(type, file) {
    const logId = `turn-${this.#sequenceNumber++}`;
    this.#recorder ??= new ChangeRecorder({ project: this.project, roots: [this.root], logId, title: logId });
    return type === 'command' ? this.#recorder.beginCommand() : this.#recorder.beginFileWrites([file]);
  }

  /** Continues the turn in a child process. Returns undefined if that is killed before the call has begun. */
  async #beginKilledCall(type, file, { operationNumber, allowsEnd }) {
    const logId = this.#recorder?.logId ?? `turn-${this.#sequenceNumber++}`;
    await this.endTurn();
    const preload = path.join(import.meta.dirname, '../swarm/kill-at-call.cjs');
    const args = ['--no-warnings', '--require', preload, this.#callScript, this.root, logId];
    const child = spawn(process.execPath, type === 'command' ? args : [...args, file], {
      env: { ...process.env, KILL_DIRECTORY: this.project.dataDirectory, KILL_AT_CALL: String(operationNumber) },
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const killed = once(child, 'exit').then(([, signal]) => void expect(signal).toBe('SIGKILL'));
    const waitForLine = () => Promise.race([once(child.stdout, 'data'), killed]);
    const end = async () => {
      if (allowsEnd) {
        child.stdin.write('\n');
        await waitForLine();
      }
      child.kill('SIGKILL');
      await killed;
    };
    return (await waitForLine()) && { end };
  }

  #readLines(name) {
    return (readTextIfExists(path.join(this.root, name)) ?? '').split('\n').filter(Boolean);
  }

  #writeLines(name, lines) {
    writeFiles(this.root, { [name]: lines.map((line) => `${line}\n`).join('') });
  }
}

/** Returns every line that the files hold now, or after undoing or redoing any one log and reversing that again. */
async function collectRecoverableLines(workspace) {
  const { project } = workspace;
  const lines = new Set(workspace.listLines());
  const revertLog = async (logId, direction, paths) => {
    const result = await revertChanges(project, logId, direction, { paths, writeConflictMarkers: true });
    for (const line of workspace.listLines()) lines.add(line);
    return result;
  };
  for (const { id } of await listChangeLogs(project)) {
    for (const [direction, opposite] of [
      ['undo', 'redo'],
      ['redo', 'undo'],
    ]) {
      const initialTree = readTree(workspace.root);
      const changeLog = await loadChangeLog(project, id);
      const paths = selectRevertibleFiles(changeLog, direction).map((file) => file.path);
      expect((await revertLog(id, direction, paths)).notRestored).toEqual([]);
      await revertLog(id, opposite, paths);
      // Conflict markers also complete a partial undo or redo, which then adds to the files.
      if (changeLog.files.every(({ skippedSteps }) => !skippedSteps[opposite])) {
        expect(readTree(workspace.root)).toEqual(initialTree);
      }
    }
  }
  return lines;
}

/** Returns what `roundhouse diff --calls` prints for all logs. */
async function readCallPatches(project) {
  const steps = (await listChangeLogs(project)).flatMap(({ callSteps }) => callSteps);
  return (await Array.fromAsync(createPatches(project, steps, { getDisplayPath: String }))).join('');
}

test('every line that the user wrote is recoverable by undo and redo, and each of them reverses the other', async () => {
  const callScript = path.join(createTempDirectory(), 'call.mjs');
  buildSync({
    entryPoints: [path.join(import.meta.dirname, 'recorded-call-process.ts')],
    outfile: callScript,
    bundle: true,
    platform: 'node',
    format: 'esm',
  });
  const property = fc.asyncProperty(fc.array(operation, { minLength: 6, maxLength: 14 }), async (operations) => {
    const workspace = new Workspace(callScript);
    for (const step of operations) {
      if (step.type === 'write') workspace.writeAsUser(step.userWrite);
      else if (step.type === 'undo' || step.type === 'redo')
        await workspace.revertLatest(step.type, step.writeConflictMarkers);
      else if (step.type === 'endTurn') await workspace.endTurn();
      else await workspace.runCall(step);
    }
    await workspace.endTurn();
    // This state makes a collection due.
    writeFiles(workspace.project.dataDirectory, {
      'checkpoints/pruning.json': '{"version":1,"startedAt":0,"collectedAt":0,"byteCount":0}',
    });
    await pruneCheckpoints(workspace.project, { checkpointMaxAgeDays: 30, checkpointMaxSizeMb: 200 });
    const recoverableLines = await collectRecoverableLines(workspace);
    const callPatches = await readCallPatches(workspace.project);
    const isRecoverable = (line) =>
      recoverableLines.has(line) || (workspace.concurrentLines.has(line) && callPatches.includes(`+${line}\n`));
    expect(workspace.userLines.filter((line) => !isRecoverable(line))).toEqual([]);
  });
  await fc.assert(property, { seed: 13, numRuns: 30, endOnFailure: true });
}, 120_000);
