// Runs inside the extension host, which calls `run()`. The cases share one window and run in order.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { listDescendants } from '../../support/processes.ts';
import { FIX_TASK, NOTE, SWARM_FILE } from './scenario.ts';

const POLL_TIMEOUT_MS = 30_000;
const POLL_INTERVAL_MS = 200;

const { executeCommand } = vscode.commands;
const extension = vscode.extensions.getExtension('roundhouse.roundhouse');

const readWorkspaceFile = (name) =>
  readFileSync(path.join(vscode.workspace.workspaceFolders[0].uri.fsPath, name), 'utf8');

/** Returns the extension's child processes as `{name, pid}`, sorted by name. */
const listChildren = () =>
  listDescendants(process.pid)
    .map(({ command, pid }) => ({ name: /(\w+)-child\.js/.exec(command)?.[1], pid }))
    .filter(({ name }) => name)
    .sort((left, right) => left.name.localeCompare(right.name));

/** Retries `assertion` until it passes. After the timeout, its last error is thrown. */
async function waitForAssertion(assertion) {
  for (const deadline = Date.now() + POLL_TIMEOUT_MS; Date.now() < deadline; await delay(POLL_INTERVAL_MS)) {
    try {
      return await assertion();
    } catch {}
  }
  return assertion();
}

/** Opens a tree's row as the keyboard would, since the API cannot read a tree. Returns the active document. */
async function openTreeRow(viewId, rowIndex) {
  await executeCommand(`${viewId}.focus`);
  await executeCommand('list.focusFirst');
  await executeCommand('list.focusDown', rowIndex);
  await executeCommand('list.select');
  await delay(POLL_INTERVAL_MS);
  return vscode.window.activeTextEditor?.document;
}

const CASES = {
  async 'activates on start-up without starting a child process'() {
    await waitForAssertion(() => assert.equal(extension.isActive, true));
    assert.deepEqual(listChildren(), []);
  },

  async 'registers every command that package.json contributes'() {
    const registered = new Set(await vscode.commands.getCommands());
    const contributed = extension.packageJSON.contributes.commands.map(({ command }) => command);
    assert.ok(contributed.includes('roundhouse.runAgent'), `Contributed commands: ${contributed}`);
    assert.deepEqual(
      contributed.filter((command) => !registered.has(command)),
      [],
    );
  },

  async 'Run Agent with a task edits the file and resolves with status completed'() {
    const result = await executeCommand('roundhouse.runAgent', { task: FIX_TASK });
    assert.equal(result?.status, 'completed');
    assert.match(readWorkspaceFile('sum.js'), /a \+ b/);
  },

  async 'a run leaves exactly one MCP child and one proxy child'() {
    assert.deepEqual(
      listChildren().map(({ name }) => name),
      ['mcp', 'proxy'],
    );
  },

  async 'killed children are restarted, and the next run completes'() {
    const killedPids = listChildren().map(({ pid }) => pid);
    for (const pid of killedPids) process.kill(pid, 'SIGKILL');
    await waitForAssertion(() => {
      const restarted = listChildren().filter(({ pid }) => !killedPids.includes(pid));
      assert.deepEqual(
        restarted.map(({ name }) => name),
        ['mcp', 'proxy'],
      );
    });
    const result = await executeCommand('roundhouse.runAgent', { task: 'Say hello' });
    assert.equal(result?.status, 'completed');
  },

  async "the memory tree lists the agent's note under its namespace, and opens it"() {
    await waitForAssertion(async () => {
      const document = await openTreeRow('roundhouse.memory', 1);
      assert.equal(document?.uri.scheme, 'roundhouse-memory');
      assert.equal(document.getText(), NOTE.value);
    });
  },

  async "the swarm tree lists another process's subtask, and opens its transcript"() {
    await waitForAssertion(async () => {
      // The rows are the swarm, its task, and the subtask.
      await openTreeRow('roundhouse.swarm', 2);
      assert.match(vscode.window.tabGroups.activeTabGroup.activeTab.label, /^usage: Work by /);
    });
  },

  async "Accept Swarm Changes writes the swarm's file to the workspace"() {
    assert.throws(() => readWorkspaceFile(SWARM_FILE.file_path), { code: 'ENOENT' });
    await executeCommand('roundhouse.acceptSwarm', { taskId: process.env.ROUNDHOUSE_TEST_TASK_ID });
    assert.equal(readWorkspaceFile(SWARM_FILE.file_path), SWARM_FILE.content);
  },
};

/** Writes `{name, error}` for each case to the file that ROUNDHOUSE_TEST_RESULTS names. */
export async function run() {
  const results = [];
  for (const [name, runCase] of Object.entries(CASES)) {
    const error = await runCase().catch((failure) => failure.stack ?? String(failure));
    results.push({ name, error });
  }
  writeFileSync(process.env.ROUNDHOUSE_TEST_RESULTS, JSON.stringify(results));
}
