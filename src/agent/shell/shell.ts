// Selects the shell for this platform and builds the wrapper script that runs a command in it.
import path from 'node:path';
import { CURRENT_SYSTEM, findOnPath, type HostSystem } from '../../util/executables.ts';
import { quoteForShell } from '../../util/text.ts';

export interface Shell {
  name: 'bash' | 'sh' | 'bash (Git for Windows)' | 'PowerShell';
  file: string;
}

/** The executable and arguments for `spawn`. */
export interface SpawnSpec {
  file: string;
  args: string[];
  /** Variables to add to the environment of the process. */
  env?: Record<string, string>;
}

/** The command is passed in this environment variable, so that no layer has to quote it. */
export const SCRIPT_VARIABLE = 'ROUNDHOUSE_SCRIPT';
const INVOCATION_VARIABLE = 'ROUNDHOUSE_INVOCATION';

/** Prefers bash to the user's login shell, because models write bash syntax. */
export function findShell(system: HostSystem = CURRENT_SYSTEM): Shell {
  const { platform, env, exists } = system;
  if (platform !== 'win32') {
    const bashPath = findOnPath('bash', system) ?? ['/bin/bash'].find(exists);
    return bashPath ? { name: 'bash', file: bashPath } : { name: 'sh', file: '/bin/sh' };
  }
  // The bash.exe on the PATH belongs to WSL, which has a different file system and different programs.
  const { join } = path.win32;
  const gitPath = findOnPath('git.exe', system);
  const installDirectories = [
    ...(gitPath ? [join(gitPath, '../..'), join(gitPath, '../../..')] : []),
    join(env.ProgramFiles ?? 'C:\\Program Files', 'Git'),
  ];
  const bashPath = installDirectories.map((directory) => join(directory, 'bin', 'bash.exe')).find(exists);
  if (bashPath) return { name: 'bash (Git for Windows)', file: bashPath };
  const builtInPath = join(env.SystemRoot ?? 'C:\\Windows', 'System32/WindowsPowerShell/v1.0/powershell.exe');
  return { name: 'PowerShell', file: findOnPath('pwsh.exe', system) ?? builtInPath };
}

/**
 * Returns a script that runs the command and then prints `exitMarker` and the exit code, so the exit is detected even
 * while a daemon keeps stdout open. `cat` makes stdout a real pipe: `/dev/stderr` cannot be opened on Node's sockets.
 * File descriptor 9 keeps the script, and with it the sandbox, alive for child processes that redirect their output.
 */
export function createWrapperScript({ name, file }: Shell, exitMarker: string): string {
  if (name === 'PowerShell') {
    return [
      "$ProgressPreference = 'SilentlyContinue'; $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new()",
      `$global:ok = $false; try { Invoke-Expression ($env:${SCRIPT_VARIABLE} + [char]10 + '$global:ok = $?') | Out-Default } catch { $_ | Out-Default }`,
      '$code = if ($global:ok) { 0 } elseif ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }',
      `[Console]::Out.Write('${exitMarker}' + $code + ';'); exit $code`,
    ].join('; ');
  }
  // Git's `bin/bash.exe` is a native launcher, so the script would pass through a Windows command line.
  const executable = name === 'bash (Git for Windows)' ? '"$BASH"' : quoteForShell(file);
  const body = `${executable} -c "$script" ${name === 'sh' ? 'sh' : 'bash'} 9>&1; printf '${exitMarker}%d;' $?`;
  return `script=$${SCRIPT_VARIABLE}; unset ${SCRIPT_VARIABLE}; { ${body}; } 2>&1 | PATH="$PATH:/bin:/usr/bin" cat`;
}

/**
 * Git's bash parses its own command line: it collapses `\\`, and truncates an argument at 8,186 characters. It therefore
 * gets `script` in the environment.
 */
export function createShellInvocation({ name, file }: Shell, script: string): SpawnSpec {
  if (name === 'PowerShell') return { file, args: ['-NoProfile', '-NonInteractive', '-Command', script] };
  if (name !== 'bash (Git for Windows)') return { file, args: ['-c', script] };
  const args = ['-c', `eval "unset ${INVOCATION_VARIABLE}; $${INVOCATION_VARIABLE}"`];
  return { file, args, env: { [INVOCATION_VARIABLE]: script } };
}
