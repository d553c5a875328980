// Rewrites a 0.1.0 data directory for a new absolute path. The hash formulas here are copies of those in 0.1.0 and
// must never be imported from src: a build that hashes differently then finds no data, and the tests fail.

import { hash } from 'node:crypto';
import { readdirSync, readFileSync, renameSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';

/** The location that the archive and the recorded outputs refer to. */
export const PLACEHOLDER_LOCATION = { root: '/fixture-root', webHost: 'fixture.invalid' };

const PROJECT_NAMES = ['shop', 'notes'];
const SWARM_TABLES = ['swarms', 'agents', 'tasks', 'subtasks'];
const TEXT_FILE_PATTERN = /(\.jsonl?|[\\/]\.git|[\\/]gitdir)$/;

const hashPath = (directory) => hash('sha256', directory).slice(0, 16);
const hashApprovalRule = (rule) => hash('sha256', JSON.stringify(['always', rule]));

/** The name in `home/projects` of the data directory of the project `name`. */
export const getProjectKey = ({ root }, name) => `${name}-${hashPath(path.join(root, name))}`;

export const listFiles = (directory) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.join(entry.parentPath, entry.name));

/** Replaces the root, the web host and the path hashes of `source` in `text` with those of `target`. */
export function relocateText(text, source, target) {
  const replacements = [
    ...PROJECT_NAMES.map((name) => [source, target].map(({ root }) => hashPath(path.join(root, name)))),
    [source.root, target.root],
    [source.webHost, target.webHost],
  ];
  return replacements.reduce((result, [from, to]) => result.replaceAll(from, to), text);
}

/** Throws ENOENT if a formula above does not give the name that 0.1.0 wrote. */
function renameHashedPaths(directory, source, target) {
  const renameEntry = (parent, getName) =>
    renameSync(path.join(parent, getName(source)), path.join(parent, getName(target)));
  const projectsDirectory = path.join(directory, 'home/projects');
  for (const name of PROJECT_NAMES) {
    renameEntry(projectsDirectory, (location) => getProjectKey(location, name));
    const checkpointsDirectory = path.join(projectsDirectory, getProjectKey(target, name), 'checkpoints');
    renameEntry(checkpointsDirectory, ({ root }) => hashPath(path.join(root, name)));
  }
  const consentDirectory = path.join(projectsDirectory, getProjectKey(target, 'shop'), 'consent');
  renameEntry(consentDirectory, ({ root }) => hashApprovalRule(`read ${path.join(root, 'library')}`));
  renameEntry(consentDirectory, ({ webHost }) => hashApprovalRule(`fetch ${webHost}`));
}

/** Keeps the modification time, which orders conversations. */
function rewriteTextFile(file, transformText) {
  const { atime, mtime } = statSync(file);
  writeFileSync(file, transformText(readFileSync(file, 'utf8')));
  utimesSync(file, atime, mtime);
}

function rewriteSwarmRecords(file, transformText) {
  const database = new DatabaseSync(file);
  database.function('transform_text', transformText);
  for (const table of SWARM_TABLES) database.exec(`UPDATE ${table} SET record = transform_text(record)`);
  // Free pages would keep the previous paths.
  database.exec('VACUUM');
  database.close();
}

/** Rewrites the fixture in `directory`, whose contents refer to the location `source`, to refer to `target`. */
export function relocateFixture(directory, source, target) {
  renameHashedPaths(directory, source, target);
  const transformText = (text) => relocateText(text, source, target);
  for (const file of listFiles(directory)) {
    if (TEXT_FILE_PATTERN.test(file)) rewriteTextFile(file, transformText);
    else if (path.basename(file) === 'swarms.db') rewriteSwarmRecords(file, transformText);
  }
}
