// Replays the last 200 commits of a repository, and compares the `stale` flag with git's own tracking of lines.
// Usage: `--repository PATH`. The published figures use expressjs/express up to 2b406871, with 1,595 cited ranges.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { startMcp } from '../test/support/mcp-client.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { printTable } from './report.ts';

const COMMIT_COUNT = 200;
/** New entries are stored at this interval, in commits. */
const CITATION_INTERVAL = 50;
const CITED_LINE_COUNTS = [1, 3, 10, 30];
const CITATIONS_PER_LINE_COUNT = 100;

const runGit = (cwd, ...args) =>
  execFileSync('git', ['-c', 'core.quotePath=false', ...args], { cwd, encoding: 'utf8', maxBuffer: 2 ** 28 });
const splitLines = (text) => text.split('\n').slice(0, -1);

function createRandomIntegerGenerator() {
  let state = 1;
  return (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
}

/** Cites random ranges that start at a non-blank line, in the files that change between `commit` and `lastCommit`. */
async function storeCitations({ cwd, server, getRandomInteger }, commit, lastCommit) {
  const changedFiles = splitLines(
    runGit(cwd, 'diff', '--name-only', '--no-renames', '--diff-filter=MD', commit, lastCommit),
  );
  const files = changedFiles
    .map((file) => ({ file, text: readFileSync(path.join(cwd, file), 'utf8') }))
    .filter(({ text }) => !text.includes('\0'))
    .map(({ file, text }) => ({ file, lines: splitLines(text) }));
  const citations = [];
  for (const lineCount of CITED_LINE_COUNTS) {
    const candidates = files.filter(({ lines }) => lines.length >= lineCount && lines.at(-lineCount).trim());
    for (let count = 0; count < CITATIONS_PER_LINE_COUNT && candidates.length > 0; ) {
      const { file, lines } = candidates[getRandomInteger(candidates.length)];
      const start = getRandomInteger(lines.length - lineCount + 1);
      if (!lines[start].trim()) continue;
      const key = `${commit}-${lineCount}-${count++}`;
      const { success } = await server.store(key, key, { sources: [`${file}:${start + 1}-${start + lineCount}`] });
      // A file such as .npmrc cannot be cited.
      if (!success) continue;
      const text = lines.slice(start, start + lineCount).join('\n');
      citations.push({ key, commit, citedFile: file, file, firstLine: start + 1, lineCount, text });
    }
  }
  return citations;
}

/** Returns, for each line of `file`, its line number at `baseCommit`, or 0 if a later commit wrote it. */
function blameFile(cwd, baseCommit, file) {
  if (!existsSync(path.join(cwd, file))) return [];
  const output = runGit(cwd, 'blame', '--first-parent', '-M', '--porcelain', `${baseCommit}..HEAD`, '--', file);
  return [...output.matchAll(/^([0-9a-f]{40}) (\d+) \d+/gm)].map(([, commit, line]) =>
    commit === baseCommit ? Number(line) : 0,
  );
}

/** The ground truth: whether the cited lines no longer exist unedited, adjacent and in order. */
const isStaleByBlame = (originalLines, { firstLine, lineCount }) =>
  !`,${originalLines},`.includes(`,${Array.from({ length: lineCount }, (_, index) => firstLine + index)},`);

/** Checks each citation of a file that the commit at HEAD changed. The other citations cannot have changed state. */
async function checkCitations({ cwd, server }, citations) {
  const changes = splitLines(runGit(cwd, 'diff', '--name-status', '-M', 'HEAD^', 'HEAD')).map((line) =>
    line.split('\t'),
  );
  const currentPaths = new Map(changes.map(([, file, newFile = file]) => [file, newFile]));
  const affected = citations.filter(({ file }) => currentPaths.has(file));
  const checks = [];
  for (const group of Map.groupBy(affected, ({ commit, file }) => `${commit} ${file}`).values()) {
    const file = currentPaths.get(group[0].file);
    const originalLines = blameFile(cwd, group[0].commit, file);
    const text = originalLines.length > 0 ? `\n${readFileSync(path.join(cwd, file), 'utf8')}\n` : '';
    for (const citation of group) {
      citation.file = file;
      const { stale } = await server.retrieve(citation.key);
      assert.equal(typeof stale, 'boolean');
      checks.push({
        lineCount: citation.lineCount,
        isFlagged: stale,
        isStale: isStaleByBlame(originalLines, citation),
        isRenamed: file !== citation.citedFile,
        hasSameText: text.includes(`\n${citation.text}\n`),
      });
    }
  }
  return checks;
}

function summarizeChecks(label, checks) {
  const formatRate = (errors, all) =>
    `${errors.length} of ${all.length} (${((100 * errors.length) / (all.length || 1)).toFixed(2)}%)`;
  const { true: changed = [], false: unchanged = [] } = Object.groupBy(checks, ({ isStale }) => isStale);
  const falsePositives = unchanged.filter(({ isFlagged }) => isFlagged);
  const falseNegatives = changed.filter(({ isFlagged }) => !isFlagged);
  return {
    'cited lines': label,
    'unchanged, but flagged': formatRate(falsePositives, unchanged),
    'of those, file renamed': falsePositives.filter(({ isRenamed }) => isRenamed).length,
    'changed, but not flagged': formatRate(falseNegatives, changed),
    'of those, same text in the file': falseNegatives.filter(({ hasSameText }) => hasSameText).length,
  };
}

export async function runBenchmark({ repository }) {
  if (!repository) return console.log('Skipped. Pass --repository PATH, a git repository with over 200 commits.');
  const cwd = createTempDirectory();
  runGit(cwd, 'clone', '--quiet', '--shared', '--no-checkout', path.resolve(repository), '.');
  const commits = splitLines(runGit(cwd, 'rev-list', '--first-parent', '--reverse', `-${COMMIT_COUNT + 1}`, 'HEAD'));
  assert.equal(commits.length, COMMIT_COUNT + 1, `${repository} has only ${commits.length} first-parent commits.`);
  const replay = { cwd, server: startMcp({ cwd }), getRandomInteger: createRandomIntegerGenerator() };
  const citations = [];
  const checks = [];
  try {
    for (const [index, commit] of commits.entries()) {
      runGit(cwd, 'checkout', '--quiet', '--force', commit);
      if (index > 0) checks.push(...(await checkCitations(replay, citations)));
      const isCitationDue = index % CITATION_INTERVAL === 0 && index < COMMIT_COUNT;
      if (isCitationDue) citations.push(...(await storeCitations(replay, commit, commits.at(-1))));
    }
  } finally {
    await replay.server.close();
  }
  console.log(`${citations.length} citations, from ${commits[0].slice(0, 8)} to ${commits.at(-1).slice(0, 8)}.\n`);
  printTable([
    ...CITED_LINE_COUNTS.map((count) =>
      summarizeChecks(
        count,
        checks.filter(({ lineCount }) => lineCount === count),
      ),
    ),
    summarizeChecks('all', checks),
  ]);
}
