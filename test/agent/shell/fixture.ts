import { chmodSync } from 'node:fs';
import path from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { createTempDirectory, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { createToolFixture } from '../tools/fixture.ts';

/** Creates a home directory with `homeFiles`, and in it the repository `code/app` with `files` committed. */
export function createHomeFixture({ files = { 'a.txt': 'a\n' }, homeFiles = {}, env = {}, settings, ...options } = {}) {
  const home = createTempDirectory({ '.gitconfig': '[user]\n\tname = Ada\n\temail = ada@example.com\n' });
  const root = path.join(home, 'code/app');
  writeFiles(home, homeFiles);
  writeFiles(root, files);
  for (const name of Object.keys(homeFiles).filter((file) => file.includes('/bin/')))
    chmodSync(path.join(home, name), 0o755);
  for (const [name, value] of Object.entries({ HOME: home, XDG_CONFIG_HOME: undefined, ...env })) {
    vi.stubEnv(name, value?.replaceAll('~', home));
  }
  onTestFinished(() => vi.unstubAllEnvs());
  for (const args of [
    ['init', '-q', '-b', 'main'],
    ['add', '-A'],
    ['commit', '-qm', 'Start'],
  ])
    runGitSync(root, ...args);
  const fixture = createToolFixture({}, { root, getSettings: () => loadSettings(settings), ...options });
  return Object.assign(fixture, {
    home,
    runGit: (...args) => runGitSync(root, ...args),
    /** Returns the output of a command, whether it succeeds or fails. */
    getOutput: (command, parameters) => fixture.callBash(command, parameters).catch((error) => error.message),
    /** Returns the titles of the approval requests since the previous call. */
    takeTitles: () => fixture.approvalRequests.splice(0).map(({ title }) => title.replaceAll(home, '~')),
  });
}
