import { existsSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findProject } from '../../src/config/project.ts';
import { ConversationWorktree } from '../../src/swarm/conversation-worktree.ts';
import { SwarmService } from '../../src/swarm/service.ts';
import { createTempRepository, runGitSync, writeFiles } from '../support/temporary-directory.ts';

async function createWorktree(subdirectory = '') {
  const checkout = createTempRepository({ 'app/a.txt': 'one\n', '.gitignore': '*.local\n' });
  writeFiles(checkout, { 'app/uncommitted.txt': 'mine\n' });
  const project = findProject(checkout);
  const root = path.join(checkout, subdirectory);
  const worktree = await ConversationWorktree.create(project, 'id', root, new AbortController().signal);
  const service = new SwarmService(project);
  onTestFinished(() => service.close());
  const acceptTask = () => service.acceptTask(worktree.taskId, { confirm: async () => true });
  return { checkout, project, worktree, service, acceptTask };
}

test('a worktree for a subdirectory has the uncommitted files, and no task until a file changes', async () => {
  const { worktree, checkout } = await createWorktree('app');
  expect(readFileSync(path.join(worktree.root, 'uncommitted.txt'), 'utf8')).toBe('mine\n');
  await worktree.saveChanges('Title');
  expect(worktree.taskId).toBeUndefined();
  expect(runGitSync(checkout, 'branch', '--list', 'roundhouse-*')).toBe('');
  expect(() => worktree.beforeWrite(path.join(checkout, 'app/a.txt'), true)).toThrow("user's own copy");
});

test('an ignored file is accepted if a tool wrote it, also after a reload, and not if a command did', async () => {
  const { worktree, checkout, project, service } = await createWorktree();
  worktree.beforeWrite(path.join(worktree.root, 'tool.local'), true);
  writeFiles(worktree.root, { 'tool.local': 'x', 'command.local': 'x' });
  const reloaded = ConversationWorktree.load(project, 'id');
  await reloaded.saveChanges('Title');
  const { files } = await service.acceptTask(reloaded.taskId, { confirm: async () => true });
  expect(files).toEqual(['tool.local']);
  expect(existsSync(path.join(checkout, 'command.local'))).toBe(false);
  expect((await reloaded.saveChanges('Title')).resolution).toBe('accepted');
});

test('a change made after the last save of an accepted task becomes a new task with only that change', async () => {
  const { worktree, acceptTask } = await createWorktree();
  writeFiles(worktree.root, { 'first.txt': 'x' });
  await worktree.saveChanges('Title');
  writeFiles(worktree.root, { 'second.txt': 'x' });
  expect((await acceptTask()).files).toEqual(['first.txt']);
  expect((await worktree.saveChanges('Title')).resolution).toBeUndefined();
  expect((await acceptTask()).files).toEqual(['second.txt']);
});

test('removing a worktree keeps its changes acceptable', async () => {
  const { worktree, project, acceptTask } = await createWorktree();
  writeFiles(worktree.root, { 'app/a.txt': 'two\n' });
  await worktree.saveChanges('Title');
  await worktree.remove();
  expect(ConversationWorktree.load(project, 'id')).toBeUndefined();
  expect((await acceptTask()).files).toEqual(['app/a.txt']);
});

test('a worktree whose directory was deleted loads and reports isDeleted, and its saved changes stay acceptable', async () => {
  const { worktree, project, acceptTask } = await createWorktree();
  writeFiles(worktree.root, { 'app/a.txt': 'two\n' });
  await worktree.saveChanges('Title');
  rmSync(worktree.directory, { recursive: true });
  const reloaded = ConversationWorktree.load(project, 'id');
  expect(await reloaded.saveChanges('Title')).toEqual({ isDeleted: true, skippedRepositories: [] });
  await reloaded.remove();
  expect(ConversationWorktree.load(project, 'id')).toBeUndefined();
  expect((await acceptTask()).files).toEqual(['app/a.txt']);
});
