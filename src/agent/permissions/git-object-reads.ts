// Detects git commands that print committed files whatever their attributes are. No mount can hide one git object.
import { readGitRecords, readGitText } from '../../git/runner.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import { getGitSubcommandArgs, type Invocation } from './command-parser.ts';

const RAW_CONTENT_COMMAND =
  /^(cat-file(?! -[tse] )|unpack-file|pack-objects|archive|fast-export|bundle|(grep|diff\S*|log|show|whatchanged|format-patch)(?= ).* (-\w*a\w*|--text|--binary))( |$)/;
/** Given a blob's id, these have no path by which to look up its attributes. */
const BLOB_PRINTING_SUBCOMMAND = /^(show|diff|grep)$/;
const OBJECT_ID = /^[\da-f]{4,64}(?=\^\{\w*\}$|$)/i;

/** `root` is a directory of the repository. */
export async function readsGitObjects(invocation: Invocation, root: string, signal: AbortSignal): Promise<boolean> {
  const args = getGitSubcommandArgs(invocation);
  if (RAW_CONTENT_COMMAND.test(args.join(' '))) return true;
  if (!BLOB_PRINTING_SUBCOMMAND.test(args[0] ?? '')) return false;
  const objectIds = args.flatMap((arg) => OBJECT_ID.exec(arg) ?? []);
  if (objectIds.length === 0) return false;
  const options = { cwd: root, input: `${objectIds.join('\n')}\n`, signal, allowedExitCodes: [128] };
  return /^blob$/m.test(await readGitText(['cat-file', '--batch-check=%(objecttype)'], options));
}

/** Returns a tracked secret file if one of `invocations` reads git's objects. */
export async function findExposedSecretFile(
  invocations: Invocation[],
  root: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const results = await Promise.all(invocations.map((invocation) => readsGitObjects(invocation, root, signal)));
  if (!results.includes(true)) return undefined;
  const trackedFiles = await readGitRecords(['ls-files', '-z', ':/'], { cwd: root, signal, allowedExitCodes: [128] });
  return trackedFiles.find(isSecretFile);
}
