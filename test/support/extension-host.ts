// Runs a test suite inside the extension host: in desktop VS Code through @vscode/test-electron, or in code-server.
import { rmSync } from 'node:fs';
import path from 'node:path';
import { downloadAndUnzipVSCode, runTests } from '@vscode/test-electron';
import { build } from 'esbuild';
import { projectRoot } from './cli.ts';
import { startCodeServer } from './code-server.ts';
import { launchBrowser } from './editor.ts';
import { createTempDirectory } from './temporary-directory.ts';

const EDITORS = ['desktop', 'code-server'];

/** Returns the desktop editor's executable, or undefined to use code-server. ROUNDHOUSE_TEST_EDITOR forces either. */
async function getDesktopExecutable() {
  const requested = process.env.ROUNDHOUSE_TEST_EDITOR;
  if (requested && !EDITORS.includes(requested)) {
    throw new Error(`ROUNDHOUSE_TEST_EDITOR must be ${EDITORS.join(' or ')}, not "${requested}".`);
  }
  if (requested === 'code-server') return undefined;
  try {
    if (process.platform === 'linux' && !process.env.DISPLAY && !process.env.WAYLAND_DISPLAY) {
      throw new Error('there is no display (try xvfb-run)');
    }
    return await downloadAndUnzipVSCode();
  } catch (error) {
    if (requested) throw error;
    console.warn(`Using code-server, because desktop VS Code is unavailable: ${error.message}`);
    return undefined;
  }
}

async function runInCodeServer({ suiteFile, workspaceDirectory, env }) {
  // Newer editors ignore the payload without this option.
  const serverEnvironment = { ...env, VSCODE_OPTIONS: 'enable-smoke-test-driver' };
  const [server, browser] = await Promise.all([startCodeServer({ env: serverEnvironment }), launchBrowser()]);
  try {
    const page = await browser.newPage();
    // The web workbench reports the end of a test run through these two globals.
    const exit = Promise.withResolvers();
    const logLines = [];
    await page.exposeFunction('codeAutomationLog', (_level, args) => logLines.push(args.join(' ')));
    await page.exposeFunction('codeAutomationExit', exit.resolve);
    const payload = JSON.stringify([
      ['extensionDevelopmentPath', `vscode-remote://${server.host}${projectRoot}`],
      ['extensionTestsPath', `vscode-remote://${server.host}${suiteFile}`],
    ]);
    await page.goto(`http://${server.host}/?${new URLSearchParams({ folder: workspaceDirectory, payload })}`);
    const exitCode = await exit.promise;
    if (exitCode !== 0) throw new Error(`The in-host suite exited with code ${exitCode}:\n${logLines.join('\n')}`);
  } finally {
    await Promise.all([browser.close(), server.close()]);
  }
}

/** Opens `workspaceDirectory` with this checkout's extension, and calls the `run()` that `entryPoint` exports. */
export async function runInExtensionHost({ entryPoint, workspaceDirectory, env }) {
  // A module gets the extension's own instance of the editor API only if it is inside the extension's directory.
  const suiteFile = path.join(projectRoot, 'test-results/in-host-suite.cjs');
  await build({ entryPoints: [entryPoint], outfile: suiteFile, bundle: true, platform: 'node', external: ['vscode'] });
  try {
    const vscodeExecutablePath = await getDesktopExecutable();
    if (!vscodeExecutablePath) return await runInCodeServer({ suiteFile, workspaceDirectory, env });
    await runTests({
      vscodeExecutablePath,
      extensionDevelopmentPath: projectRoot,
      extensionTestsPath: suiteFile,
      extensionTestsEnv: env,
      launchArgs: [workspaceDirectory, `--user-data-dir=${createTempDirectory()}`],
    });
  } finally {
    rmSync(suiteFile);
  }
}
