// `npm start`: opens VS Code on this checkout's extension or, given arguments, runs the command line.
import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { createInterface } from 'node:readline/promises';
import { downloadAndUnzipVSCode, resolveCliArgsFromVSCodeExecutablePath } from '@vscode/test-electron';
import which from 'which';
import { buildAll } from '../esbuild.mjs';

const EDITOR_COMMANDS = [
  'code',
  'code-insiders',
  'codium',
  '/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code',
];
const INSTALL_HINT = `To use the editor, install VS Code from https://code.visualstudio.com, put "code" on your PATH, and run npm start again.
For an editor on another machine, run "npm run package" and install the .vsix there.`;

const projectRoot = path.resolve(import.meta.dirname, '..');

function runCli(args: string[]): number | null {
  // The CLI handles Ctrl+C itself, and this process must outlive it to pass on its exit code.
  process.on('SIGINT', () => {});
  // npm changes to the package root, but the task concerns the directory where npm was invoked.
  const options = { cwd: process.env.INIT_CWD, stdio: 'inherit' } as const;
  return spawnSync(process.execPath, [path.join(projectRoot, 'dist/cli.js'), ...args], options).status;
}

/** Returns the command of an installed editor, else of a copy downloaded to `.vscode-test`, else undefined. */
async function resolveEditorCommand(): Promise<string[] | undefined> {
  const installed = EDITOR_COMMANDS.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (installed) return [installed];
  if (process.platform === 'linux' && !process.env.DISPLAY && !process.env.WAYLAND_DISPLAY) {
    console.error('No VS Code was found, and there is no display to open a downloaded one on.');
    return undefined;
  }
  console.error('No VS Code was found. Downloading one to .vscode-test.');
  try {
    return resolveCliArgsFromVSCodeExecutablePath(await downloadAndUnzipVSCode());
  } catch (error) {
    console.error(`VS Code could not be downloaded: ${error instanceof Error ? error.message : error}`);
    return undefined;
  }
}

function openEditor(command: string[]): number | null {
  const [program = '', ...args] = [...command, '--new-window', `--extensionDevelopmentPath=${projectRoot}`];
  if (process.platform !== 'win32') return spawnSync(program, args, { stdio: 'inherit' }).status;
  // On Windows the editor's launcher is a batch file, which only a shell can run.
  return spawnSync([program, ...args].map((word) => `"${word}"`).join(' '), { stdio: 'inherit', shell: true }).status;
}

/** Returns an empty string if stdin ends before a line is entered. */
async function promptForTask(): Promise<string> {
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: 'Task: ' });
  lines.prompt();
  const { value = '' } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value.trim();
}

async function continueInTerminal(): Promise<number | null> {
  console.error(`${INSTALL_HINT}\nContinuing in the terminal.`);
  const task = await promptForTask();
  if (task) return runCli([`--task=${task}`]);
  console.error('\nNo task was given. Pass one as: npm start -- --task "Explain this project"');
  return 1;
}

async function main(args: string[]): Promise<number | null> {
  await buildAll();
  if (args.length > 0) return runCli(args);
  const editorCommand = await resolveEditorCommand();
  return editorCommand ? openEditor(editorCommand) : continueInTerminal();
}

process.exitCode = (await main(process.argv.slice(2))) ?? 1;
