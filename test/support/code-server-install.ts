// Installs code-server: conda-forge's build, or the npm release that ROUNDHOUSE_TEST_CODE_SERVER names, such as 4.151.0.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { getCachedDirectory, installCondaTool, runQuietly } from './tool-cache.ts';

const NODE_PACKAGE = `node-${process.platform}-${process.arch}`;
/** The modules that the server needs and that have no prebuilt binary in their package. */
const COMPILED_MODULES = ['@vscode/spdlog', '@vscode/sqlite3', '@vscode/native-watchdog', '@vscode/fs-copyfile'];

/**
 * Does the work of code-server's install script, which would download Node's headers and a Kerberos binary from hosts
 * other than the registry. The headers come from Node's npm package, and the tests do not use Kerberos.
 */
function installNpmRelease(version, directory) {
  const runNpm = (args, env) =>
    runQuietly('npm', [...args, '--no-audit', '--no-fund', '--loglevel=error'], { env: { ...process.env, ...env } });
  const installPackages = (prefix, ...specs) =>
    runNpm(['install', '--ignore-scripts', '--omit=dev', '--prefix', prefix, ...specs]);
  installPackages(directory, `code-server@${version}`);
  const packageDirectory = path.join(directory, 'node_modules/code-server');
  const { engines } = JSON.parse(readFileSync(path.join(packageDirectory, 'package.json'), 'utf8'));
  installPackages(directory, `${NODE_PACKAGE}@${engines.node}`);
  const editorDirectory = path.join(packageDirectory, 'lib/vscode');
  installPackages(editorDirectory);
  installPackages(path.join(editorDirectory, 'extensions'));
  const nodeDirectory = path.join(directory, 'node_modules', NODE_PACKAGE);
  runNpm(['rebuild', '--prefix', editorDirectory, ...COMPILED_MODULES], {
    PATH: `${nodeDirectory}/bin:${process.env.PATH}`,
    npm_config_nodedir: nodeDirectory,
  });
}

/** Returns the directory of the code-server package, and the Node executable that runs it. */
export function installCodeServer() {
  const version = process.env.ROUNDHOUSE_TEST_CODE_SERVER;
  if (!version) {
    const prefix = installCondaTool('code-server');
    return { node: path.join(prefix, 'bin/node'), packageDirectory: path.join(prefix, 'share/code-server') };
  }
  const prefix = getCachedDirectory(`code-server_${version}`, (directory) => installNpmRelease(version, directory));
  const modulesDirectory = path.join(prefix, 'node_modules');
  return {
    node: path.join(modulesDirectory, NODE_PACKAGE, 'bin/node'),
    packageDirectory: path.join(modulesDirectory, 'code-server'),
  };
}
