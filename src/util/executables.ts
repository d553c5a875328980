// Resolves program names to absolute paths. Windows would otherwise search the working directory first.
import { existsSync } from 'node:fs';
import path from 'node:path';

export interface HostSystem {
  platform: NodeJS.Platform;
  env: NodeJS.ProcessEnv;
  exists(file: string): boolean;
}

export const CURRENT_SYSTEM: HostSystem = { platform: process.platform, env: process.env, exists: existsSync };

/**
 * Skips relative PATH entries, which would resolve to executables in the workspace. On Windows, `.exe` is appended to
 * a name without an extension.
 */
export function findOnPath(name: string, { platform, env, exists }: HostSystem = CURRENT_SYSTEM): string | undefined {
  const { join, delimiter, isAbsolute, extname } = platform === 'win32' ? path.win32 : path.posix;
  const fileName = platform === 'win32' && !extname(name) ? `${name}.exe` : name;
  const directories = (env.PATH ?? '').split(delimiter).map((directory) => directory.replace(/^"(.*)"$/, '$1'));
  return directories
    .filter((directory) => isAbsolute(directory))
    .map((directory) => join(directory, fileName))
    .find(exists);
}
