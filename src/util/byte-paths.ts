// A file name on Linux is any sequence of bytes. As in Python's `surrogateescape`, each byte that is not part of valid
// UTF-8 is represented by a lone surrogate from U+DC80 to U+DCFF, so that a string can name every file.
import { isUtf8 } from 'node:buffer';
import * as fs from 'node:fs';

const ESCAPE_OFFSET = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;
/** In latin1 text: a byte that is not ASCII, with as many continuation bytes as it would need as a lead byte. */
const NON_ASCII_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

/** Decodes one path or a list of them. `encodePath` returns the same bytes. */
export function decodePath(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(NON_ASCII_SEQUENCE, (text) => {
    const sequence = Buffer.from(text, 'latin1');
    return isUtf8(sequence)
      ? sequence.toString()
      : String.fromCharCode(...Array.from(sequence, (byte) => ESCAPE_OFFSET + byte));
  });
}

export const encodePath = (text: string): Buffer =>
  Buffer.concat(
    text
      .split(ESCAPED_BYTE)
      .map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) & 0xff) : Buffer.from(part))),
  );

/** Encodes `paths` as the NUL-terminated records of a `-z` command. */
export const encodePathRecords = (paths: string[]): Buffer => encodePath(paths.map((file) => `${file}\0`).join(''));

export const decodePathRecords = (output: Buffer): string[] => decodePath(output).split('\0').slice(0, -1);

/** Returns the argument with which a function of `node:fs` finds `file`. */
const toFsPath = (file: string): string | Buffer => (file.isWellFormed() ? file : encodePath(file));

/** Lists `directory`. A symlink to a directory is not a directory. */
export const listDirectoryEntries = (directory: string): { name: string; isDirectory: boolean }[] =>
  fs
    .readdirSync(toFsPath(directory), { withFileTypes: true, encoding: 'buffer' })
    .map((entry) => ({ name: decodePath(entry.name), isDirectory: entry.isDirectory() }));

/** Wraps a function of `node:fs` whose first `pathCount` parameters are paths. */
function acceptEscapedPaths<FsFunction extends (...args: never[]) => unknown>(
  fsFunction: FsFunction,
  pathCount = 1,
): FsFunction {
  const encodeArgument = (value: unknown, index: number): unknown =>
    index < pathCount && typeof value === 'string' ? toFsPath(value) : value;
  return ((...args: unknown[]) =>
    Reflect.apply(fsFunction, undefined, args.map(encodeArgument))) as unknown as FsFunction;
}

export const accessSync = acceptEscapedPaths(fs.accessSync);
export const chmodSync = acceptEscapedPaths(fs.chmodSync);
export const copyFileSync = acceptEscapedPaths(fs.copyFileSync, 2);
export const existsSync = acceptEscapedPaths(fs.existsSync);
export const linkSync = acceptEscapedPaths(fs.linkSync, 2);
export const lstatSync = acceptEscapedPaths(fs.lstatSync);
export const mkdirSync = acceptEscapedPaths(fs.mkdirSync);
export const openSync = acceptEscapedPaths(fs.openSync);
export const readFileSync = acceptEscapedPaths(fs.readFileSync);
export const readlinkSync = acceptEscapedPaths(fs.readlinkSync);
export const renameSync = acceptEscapedPaths(fs.renameSync, 2);
export const rmdirSync = acceptEscapedPaths(fs.rmdirSync);
export const statSync = acceptEscapedPaths(fs.statSync);
export const symlinkSync = acceptEscapedPaths(fs.symlinkSync, 2);
export const unlinkSync = acceptEscapedPaths(fs.unlinkSync);
export const writeFileSync = acceptEscapedPaths(fs.writeFileSync);
