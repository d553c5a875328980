import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { installCodeServer } from './code-server-install.ts';
import { createTempDirectory } from './temporary-directory.ts';

const DEFAULT_SETTINGS = {
  'workbench.startupEditor': 'none',
  'workbench.tips.enabled': false,
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'workbench.welcomePage.walkthroughs.openOnInstall': false,
  'extensions.autoCheckUpdates': false,
  'extensions.ignoreRecommendations': true,
  'telemetry.telemetryLevel': 'off',
  'git.openRepositoryInParentFolders': 'never',
  'files.autoSave': 'off',
  'remote.autoForwardPorts': false,
};

/** Installs the extension in `directory`, or each one in its subdirectories, as a symlink. */
function linkExtensions(directory, extensionsDirectory) {
  const sources = existsSync(path.join(directory, 'package.json'))
    ? [directory]
    : readdirSync(directory).map((name) => path.join(directory, name));
  mkdirSync(extensionsDirectory);
  for (const source of sources) symlinkSync(source, path.join(extensionsDirectory, path.basename(source)));
}

/**
 * Starts VS Code's server on a free port, with a temporary user data directory. `extensions` are .vsix files to install,
 * and `linkedDirectory` has unpacked extensions.
 */
export async function startCodeServer({ env = {}, settings = {}, extensions = [], linkedDirectory, trusted = true }) {
  const { node, packageDirectory } = installCodeServer();
  const data = createTempDirectory({ 'User/settings.json': JSON.stringify({ ...DEFAULT_SETTINGS, ...settings }) });
  const commonArgs = [
    path.join(packageDirectory, 'out/node/entry.js'),
    ...['--user-data-dir', data, '--extensions-dir', path.join(data, 'extensions')],
    ...['--config', path.join(data, 'config.yaml')],
  ];
  // Only newer versions read these. They otherwise keep shared state in the home directory.
  const editorOptions = `shared-data-dir=${path.join(data, 'shared')} ${env.VSCODE_OPTIONS ?? ''}`;
  const options = { env: { ...process.env, EXTENSIONS_GALLERY: '{}', ...env, VSCODE_OPTIONS: editorOptions } };
  if (linkedDirectory) linkExtensions(linkedDirectory, path.join(data, 'extensions'));
  for (const file of extensions) execFileSync(node, [...commonArgs, '--install-extension', file], options);

  const flags = ['--auth', 'none', '--bind-addr', '127.0.0.1:0', '--disable-telemetry', '--disable-update-check'];
  if (trusted) flags.push('--disable-workspace-trust');
  const server = spawn(node, [...commonArgs, ...flags], {
    ...options,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const killServer = () =>
    server.exitCode === null && server.signalCode === null && process.kill(-server.pid, 'SIGKILL');
  process.once('exit', killServer);
  const host = await new Promise((resolve, reject) => {
    server.once('exit', (code) => reject(new Error(`code-server exited with code ${code}.`)));
    createInterface(server.stdout).on('line', (line) => {
      const address = line.match(/listening on http:\/\/([\d.:]+)/)?.[1];
      if (address) resolve(address);
    });
  });

  async function closeServer() {
    process.off('exit', killServer);
    if (killServer()) await once(server, 'exit');
  }
  return { host, data, pid: server.pid, close: closeServer };
}
