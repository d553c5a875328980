import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { spawnCli } from '../support/cli.ts';
import { testOnLinux } from '../support/platform.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockWriteCall } from './fixture.ts';
import { startTestSwarm } from './support.ts';

const FILES = {
  'lines.txt': Array.from({ length: 8000 }, (_, index) => `${(index * 7919) % 8000}\n`).join(''),
  'run.sh': 'echo hello\n',
  'latin1.txt': Buffer.from('caf\xe9\r\n', 'latin1'),
  'image.bin': Buffer.from([0, 1, 2]),
  'old name.txt': 'This file is renamed.\n',
  entry: 'This file becomes a directory.\n',
};
const CHANGE_COMMAND = [
  'sort -n -o lines.txt lines.txt',
  'chmod +x run.sh',
  "printf 'th\\351' >> latin1.txt",
  "printf '\\377' >> image.bin",
  "mv 'old name.txt' 'né \"w\".txt'",
  'rm entry && mkdir entry && touch entry/empty && echo a > entry.txt',
  'ln -s run.sh link',
].join(' && ');

async function runTask(response, options) {
  const script = { plan: JSON.stringify(createPlan('a')), a: [response] };
  const swarm = await startTestSwarm(script, { ...options, server: false });
  const task = JSON.parse((await swarm.runSwarmCli('--task', 'Job', '--yes', '--json')).stdout);
  expect(task.status).toBe('completed');
  const readStdout = async (...args) =>
    Buffer.concat(await spawnCli(args, { cwd: swarm.directory, env: swarm.env }).stdout.toArray());
  return { swarm, task, readStdout };
}

/** Returns the id of the tree that `patch` makes of `FILES`. */
function applyPatch(patch) {
  const directory = createTempRepository(FILES);
  execFileSync('git', ['apply', '--index'], { cwd: directory, input: patch, stdio: 'pipe' });
  return runGitSync(directory, 'write-tree');
}

testOnLinux("swarm diff equals git's patch before and after accept, and git apply reproduces the branch", async () => {
  const { swarm, task, readStdout } = await runTask(mockBashCall(CHANGE_COMMAND), { files: FILES });
  const gitPatch = execFileSync('git', ['diff', '--binary', 'HEAD', task.branch], { cwd: swarm.directory });
  const patch = await readStdout('swarm', 'diff', task.taskId);
  expect(patch.toString('latin1')).toBe(gitPatch.toString('latin1'));
  expect(patch.toString()).toContain('old mode 100644\nnew mode 100755\n');
  const branchTree = swarm.runGit('rev-parse', `${task.branch}^{tree}`);
  expect(applyPatch(patch)).toBe(branchTree);

  expect(await swarm.runSwarmCli('accept', task.taskId, '--yes')).toMatchObject({ code: 0 });
  expect((await readStdout('swarm', 'diff', task.taskId)).toString('latin1')).toBe(gitPatch.toString('latin1'));
  expect(applyPatch(await readStdout('diff'))).toBe(branchTree);
});

testOnLinux('swarm diff of a task outside git applies with git apply', async () => {
  const directory = createTempDirectory(FILES);
  const { task, readStdout } = await runTask(mockBashCall(CHANGE_COMMAND), { directory });
  const patch = await readStdout('swarm', 'diff', task.taskId);
  runGitSync(directory, 'init', '-q');
  runGitSync(directory, 'add', '-A');
  expect(applyPatch(patch)).toBe(runGitSync(directory, 'write-tree'));
});

test("swarm diff ignores the repository's diff.noprefix, color.ui and diff.external", async () => {
  const { swarm, task, readStdout } = await runTask(mockWriteCall('a.txt'));
  for (const [name, value] of Object.entries({
    'diff.noprefix': 'true',
    'color.ui': 'always',
    'diff.external': 'false',
  }))
    swarm.runGit('config', name, value);
  expect((await readStdout('swarm', 'diff', task.taskId)).toString()).toMatch(
    /^diff --git a\/a.txt b\/a.txt\nnew file mode 100644\n.*\n--- \/dev\/null\n\+\+\+ b\/a.txt\n@@ -0,0 \+1 @@\n\+a.txt\n$/,
  );
});
